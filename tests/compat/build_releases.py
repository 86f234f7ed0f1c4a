"""Exports each release from git history and builds it, in BUILD/releases/COMMIT.

Usage: build_releases.py BUILD

The folder BUILD/releases works wherever it is copied to. The object files stay outside it.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from releases import RELEASES, Release

HERE = Path(__file__).resolve().parent
GIT = ["git", "-C", str(HERE.parents[1])]


class NoHistoryError(Exception):
    """A release cannot be exported on this machine."""


def call(*command: str | Path) -> None:
    """Shows the command's output only if it fails."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
    if done.returncode:
        sys.stderr.buffer.write(done.stdout)
    done.check_returncode()


def export(commit: str, source: Path) -> None:
    if not shutil.which("git"):
        raise NoHistoryError("git is not installed")
    if subprocess.call([*GIT, "cat-file", "-e", commit], stderr=subprocess.DEVNULL):
        raise NoHistoryError(
            f"this checkout's git history lacks the release {commit}: use a full clone, or name "
            "a built copy in CUBATCH_RELEASES"
        )
    source.parent.mkdir(parents=True, exist_ok=True)
    # The folder gets its name last, so that an interrupted export is not taken for a whole one.
    with tempfile.TemporaryDirectory(dir=source.parent) as scratch:
        archive = Path(scratch, "source.tar")
        call(*GIT, "archive", "--prefix=source/", "--output", archive, commit)
        call("tar", "--extract", "--file", archive, "--directory", scratch)
        Path(scratch, "source").rename(source)


def build_release(release: Release, folder: Path, objects: Path) -> None:
    if not (folder / "source").exists():
        export(release.commit, folder / "source")
    suites = ";".join(release.c_suites)
    call("cmake", "-S", HERE, "-B", objects, f"-DRELEASE={folder}", f"-DSUITES={suites}")
    call("cmake", "--build", objects, "--parallel", str(len(os.sched_getaffinity(0))))


def build_releases(build: Path) -> Path:
    """Builds what is out of date, and returns the folder that has a folder for each release."""
    releases, objects = build / "releases", build / "release-objects"
    objects.mkdir(parents=True, exist_ok=True)
    # CTest may run the test for both backends at once.
    with (objects / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        for release in RELEASES:
            build_release(release, releases / release.commit, objects / release.commit)
    return releases


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(build_releases(Path(sys.argv[1]).resolve()))
    except NoHistoryError as reason:
        sys.exit(f"build_releases.py: {reason}")
