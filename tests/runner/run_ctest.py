#!/usr/bin/env python3
"""Runs CTest in a build folder, and then lists every test and case that skipped, by reason.

Usage: run_ctest.py BUILD [CTEST_OPTION]...

With CUBATCH_STRICT_SKIPS=ON, it fails if the reason for a skip is not in ALLOWED_REASONS.
"""

from __future__ import annotations

import ast
import os
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

# Each pattern must match a whole reason. Anything that CI can install does not belong here.
ALLOWED_REASONS = [
    # Hardware, and cases that apply to one backend only.
    "this machine has (no|a) GPU",
    "users' kernels need the GPU",
    "the other backend's run checks this",
    "only the CPU backend can imitate this fault",
    "what needs (the GPU|the GPU and NPP|MPS)",
    "too little memory",
    # What the kernel or the container permits.
    "being (two|several) users needs root",
    "only root can be another user",
    "this user cannot mount a private /dev/shm",
    "this kernel has no hugetlb",
    "this process may not have enough descriptors",
    "nvidia-smi lists no processes here, not even the running daemon",
    # PyTorch takes gigabytes to install, and the sample files are not part of the project.
    ".* has no (PyTorch|CuPy)",
    "what needs PyTorch( and MPS)?",
    "/.* is absent",
    # Python cannot load a library that is built with a sanitizer.
    "what needs (OpenCV|ONNX Runtime), and a build without sanitizers",
]
NO_REASON = 'no reason was given: print "skipped: REASON", or use skip_because() in C'


def skips_in(output: str) -> Iterator[tuple[str, str]]:
    """Yields the case and the reason of each skip. The case is empty if it has no name."""
    case, has_reason = "", False
    for line in output.splitlines():
        # These lines start a case in cmocka and in unittest.
        if found := re.match(r"\[ RUN +\] (\w+)|\s*(\w+) \([\w.]+\)", line):
            case, has_reason = found[1] or found[2], False

        if found := re.search(r"(?:^|\.\.\. )skipped: (.*)", line):  # our own programs
            has_reason = True
            yield case, found[1]
        elif found := re.search(r"""\bskipped ('.*'|".*")$""", line):  # unittest
            yield case, ast.literal_eval(found[1])
        elif found := re.match(r"SKIPPED \[\d+\] (\S+): (.*)", line):  # pytest
            yield found[1], found[2]
        elif line == f"[  SKIPPED ] {case}" and not has_reason:  # cmocka
            yield case, NO_REASON

        if re.match(r"\[ +(OK|FAILED|SKIPPED) +\]|Ran \d+ tests? in ", line):
            case = ""


def read_skips(log: Path, not_run_log: Path) -> dict[str, set[str]]:
    """Returns the names of the skipped tests and cases, under each reason."""
    not_run = re.findall(r"\d+:(.*)", not_run_log.read_text()) if not_run_log.exists() else []
    _, *parts = re.split(r"(?m)^\d+/\d+ Test: (.*)$", log.read_text(errors="replace"))
    skips: dict[str, set[str]] = {}
    for test, output in zip(parts[::2], parts[1::2]):
        found = list(skips_in(output))
        if test in not_run and not found:
            found = [("", NO_REASON)]
        for case, reason in found:
            skips.setdefault(reason, set()).add(f"{test}/{case}" if case else test)
    return skips


def print_skips(title: str, skips: dict[str, set[str]]) -> None:
    print(f"\n{title}")
    for reason, names in sorted(skips.items()):
        lines = textwrap.wrap(" ".join(sorted(names)), 96, break_long_words=False)
        print(f"  {reason}", *lines, sep="\n    ")


def main(build: Path, options: list[str]) -> int:
    logs = build / "Testing/Temporary"
    log, not_run_log = logs / "LastTest.log", logs / "LastTestsDisabled.log"
    # CTest leaves an earlier run's files in place if it has nothing to write to them.
    for path in (log, not_run_log):
        path.unlink(missing_ok=True)
    status = subprocess.call(["ctest", "--output-on-failure", *options], cwd=build)
    skips = read_skips(log, not_run_log) if log.exists() else {}
    if skips:
        print_skips("Skipped, by reason:", skips)
    refused = {
        reason: names
        for reason, names in skips.items()
        if not any(re.fullmatch(pattern, reason) for pattern in ALLOWED_REASONS)
    }
    if refused and os.environ.get("CUBATCH_STRICT_SKIPS") == "ON":
        print_skips("These must not skip in CI. Install what they need, in .ci/run:", refused)
        return status or 1
    return status


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
