"""Checks that programs written for each release work with this build.

Usage: test_compat.py BACKEND [PART_OF_A_TEST_NAME]...

The releases are built from git history, unless $CUBATCH_RELEASES names a copy of the folder that
build_releases.py makes.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(1, str(HERE.parent / "system"))

import harness  # noqa: E402
from build_releases import NoHistoryError, build_releases  # noqa: E402
from harness import BACKEND, BUILD, ROOT, SAMPLES, SKIPPED  # noqa: E402
from releases import RELEASES, Release  # noqa: E402

PYTEST_PYTHON = os.environ.get("CUBATCH_TOOLS_PYTHON", sys.executable)
# A suite can hang after one of its cases has failed. The others must still run.
SUITE_LIMIT_S = 300
# On a GPU, most of a suite's time goes to starting daemons, so several suites run at once.
SUITES_AT_ONCE = max(1, len(os.sched_getaffinity(0)) // 2)


def output_of(*command: str | Path, env: dict[str, str] | None = None) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, env=env, check=True).stdout


def exported_symbols(build: Path) -> set[str]:
    """Returns each symbol as NAME@VERSION, whether or not that is its default version."""
    listed = output_of("nm", "--dynamic", "--defined-only", build / "lib/libcubatch.so")
    return {line.split()[-1].replace("@@", "@") for line in listed.splitlines()}


class Mix:
    """A folder that is laid out as a build, in which a release's tests find what they run.

    The tests and examples are the release's, and the daemon is this build's. The library and the
    cubatch command come from the folder `client`.
    """

    def __init__(self, folder: Path, released: Path, client: Path) -> None:
        self.folder = folder
        # These are copies, because a test program looks for the daemon beside its real path.
        shutil.copytree(released / "tests", folder / "tests")
        (folder / "bin").mkdir()
        for name, origin in [
            ("bin/cubatchd", BUILD),
            ("tests/cubatchd-fragile", BUILD),
            ("bin/cubatch", client),
            ("lib", client),
            ("examples", released),
        ]:
            (folder / name).symlink_to((origin / name).resolve(strict=True))
        libraries = filter(None, [str(folder / "lib"), os.environ.get("LD_LIBRARY_PATH")])
        self.environment = {
            **os.environ,
            "CUBATCH_BUILD": str(folder),
            "CUBATCH_SAMPLES": str(SAMPLES.resolve()),
            "CUBATCH_TEST_BACKEND": BACKEND,
            "LD_LIBRARY_PATH": os.pathsep.join(libraries),
            # The release's doctor has no daemon beside its real path, so it looks here.
            "PATH": os.pathsep.join([str(folder / "bin"), os.environ["PATH"]]),
        }


class ReleaseTest(unittest.TestCase):
    """The checks of one release. main makes a subclass for each."""

    release: Release
    released: Path

    def mix(self, client: Path) -> Mix:
        directory = tempfile.TemporaryDirectory(prefix="cubatch-compat-")
        self.addCleanup(directory.cleanup)
        mix = Mix(Path(directory.name), self.released, client)
        program = mix.folder / "tests" / f"test_{self.release.c_suites[0]}"
        loaded = output_of("ldd", program, env=mix.environment)
        self.assertIn(f"=> {mix.folder}/lib/libcubatch.so", loaded)
        return mix

    def run_suites(self, mix: Mix, commands: dict[str, list[str | Path]]) -> None:
        """Takes each suite's command, by the suite's file name."""

        def run(file_name: str) -> subprocess.CompletedProcess[bytes]:
            superseded = " ".join(["", *self.release.superseded_in(file_name), ""])
            return subprocess.run(
                ["timeout", str(SUITE_LIMIT_S), *commands[file_name]],
                cwd=self.released / "source",
                env={**mix.environment, "CUBATCH_SUPERSEDED": superseded},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            )

        with ThreadPoolExecutor(SUITES_AT_ONCE) as pool:
            for file_name, done in zip(commands, pool.map(run, commands)):
                # The output is passed on, so that the cases that a suite skips are reported.
                print(f"\n-- {file_name} of {self.release.commit}")
                print(done.stdout.decode(errors="replace"), flush=True)
                with self.subTest(file_name):
                    self.assertIn(done.returncode, (0, SKIPPED), f"{file_name} failed: see above")

    def run_c_suites(self, mix: Mix) -> None:
        programs = [mix.folder / f"tests/test_{name}" for name in self.release.c_suites]
        self.run_suites(mix, {f"{path.name}.c": [path, BACKEND] for path in programs})

    def run_python_suites(self, mix: Mix) -> None:
        folder, runner = self.released / "source/tests/system", HERE / "unittest_filter.py"
        paths = [folder / f"test_{name}.py" for name in self.release.python_suites]
        self.run_suites(mix, {path.name: [sys.executable, runner, path, BACKEND] for path in paths})

    def test_its_library_with_this_daemon(self) -> None:
        self.run_c_suites(self.mix(self.released))

    def test_its_c_programs_with_this_library(self) -> None:
        self.run_c_suites(self.mix(BUILD))

    def test_its_command_and_protocol_with_this_daemon(self) -> None:
        self.run_python_suites(self.mix(self.released))

    def test_its_scripts_and_examples_with_this_command_and_library(self) -> None:
        self.run_python_suites(self.mix(BUILD))

    def test_its_python_package_with_this_daemon(self) -> None:
        if subprocess.call([PYTEST_PYTHON, "-c", "import pytest"], stderr=subprocess.DEVNULL):
            self.skipTest(f"{PYTEST_PYTHON} has no pytest")
        # Installing the wheel does not involve the daemon, and Dask only calls the package.
        options = [f"--ignore=tests/python/test_{name}.py" for name in ("dask", "wheel")]
        options += [f"--deselect=tests/python/{case}" for case in self.release.superseded]
        pytest = [PYTEST_PYTHON, "-m", "pytest", "-q", "-rs", "-pno:cacheprovider", "--rootdir=."]
        command: list[str | Path] = [*pytest, "tests/python", *options]
        self.run_suites(self.mix(self.released), {"tests/python": command})

    def check_config(self, path: Path) -> int:
        """Runs a job under the config file, and returns the daemon's memory budget."""
        data = bytes(range(200)) * 3
        with harness.Daemon("--config", path) as daemon:
            command = [self.released / "bin/cubatch", "run", "stats", "-"]
            done = harness.run(*command, input=data, env=daemon.environment())
            self.assertEqual(done.returncode, 0, done.errors)
            record = json.loads(done.stdout)
            self.assertEqual(record, {**record, **harness.stats_of(data)})
            return int(daemon.status()["memory"]["budget"])

    def test_its_packaged_config_file(self) -> None:
        self.check_config(self.released / "source/packaging/cubatch.json")

    def test_a_config_file_with_all_its_settings(self) -> None:
        # One of the release's own tests checks that this table is complete.
        script = "import json, test_config; print(json.dumps(test_config.EVERY_SETTING))"
        folder = self.released / "source/tests/system"
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            subprocess.run([sys.executable, "-c", script], cwd=folder, stdout=file, check=True)
            self.assertEqual(self.check_config(Path(file.name)), 64 << 20)

    def test_its_examples_compile_with_this_header(self) -> None:
        examples = sorted(self.released.glob("source/client/examples/*.c"))
        self.assertTrue(examples)
        flags = ["-std=c11", "-D_GNU_SOURCE", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        compiler = os.environ.get("CC", "cc")
        done = harness.run(compiler, *flags, f"-I{ROOT}/client/include", "-fsyntax-only", *examples)
        self.assertEqual(done.returncode, 0, done.errors)

    def test_its_symbols_and_their_versions_are_still_exported(self) -> None:
        released = exported_symbols(self.released)
        self.assertIn("cubatch_connect@CUBATCH_0.1", released)
        self.assertEqual(released - exported_symbols(BUILD), set())


def main() -> None:
    harness.skip_without_backend(BACKEND)
    try:
        folder = Path(os.environ.get("CUBATCH_RELEASES") or build_releases(BUILD)).resolve()
    except NoHistoryError as reason:
        harness.skip_all(str(reason))
    suite = unittest.TestSuite()
    loader = unittest.TestLoader()
    loader.testNamePatterns = [f"*{word}*" for word in sys.argv[2:]] or None
    for release in RELEASES:
        released = folder / release.commit
        if not (released / "source").is_dir():
            sys.exit(f"{released}/source is missing: CUBATCH_RELEASES must name a whole copy")
        members = {"release": release, "released": released}
        suite.addTest(loader.loadTestsFromTestCase(type(release.commit, (ReleaseTest,), members)))
    if not suite.countTestCases():
        sys.exit(f"no test has {' or '.join(sys.argv[2:])} in its name")
    sys.exit(not unittest.TextTestRunner(verbosity=2).run(suite).wasSuccessful())


if __name__ == "__main__":
    main()
