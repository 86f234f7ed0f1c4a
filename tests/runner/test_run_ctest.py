"""Checks run_ctest.py against the real output of CTest, cmocka, unittest and pytest."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import pytest
from run_ctest import NO_REASON

RUNNER = Path(__file__).with_name("run_ctest.py")
CASES = """
import unittest

class Cases(unittest.TestCase):
    def test_quiet(self):
        self.skipTest("the user's tool is missing")

    def test_noisy(self):
        print("some output", flush=True)
        self.skipTest("too little memory")

    def test_passing(self):
        pass
"""


def run(build: Path, command: list[str], strict: str = "ON") -> tuple[int, list[str]]:
    """Runs the command as the test `one`. Returns the exit code and the lines of the report."""
    words = " ".join(f"[[{word}]]" for word in command)
    (build / "test_cases.py").write_text(CASES)
    (build / "CTestTestfile.cmake").write_text(
        f"add_test(one {words})\nset_tests_properties(one PROPERTIES SKIP_RETURN_CODE 77)\n"
    )
    environment = {**os.environ, "CUBATCH_STRICT_SKIPS": strict}
    done = subprocess.run(
        [sys.executable, RUNNER, build], env=environment, capture_output=True, text=True
    )
    report = done.stdout.partition("Skipped, by reason:\n")[2].partition("\n\n")[0]
    return done.returncode, [line.strip() for line in report.splitlines()]


def test_cmocka(tmp_path: Path) -> None:
    program = f"{os.environ['CUBATCH_BUILD']}/tests/skipping"
    report = [NO_REASON, "one/without_a_reason", "there is no widget", "one/with_a_reason"]
    assert run(tmp_path, [program]) == (1, report)


@pytest.mark.parametrize(
    ("arguments", "quiet", "noisy"),
    [
        (["unittest", "-v"], "test_quiet", "test_noisy"),
        (["pytest", "-q", "-rs"], "test_cases.py:5", "test_cases.py:8"),
    ],
)
def test_python(tmp_path: Path, arguments: list[str], quiet: str, noisy: str) -> None:
    report = ["the user's tool is missing", f"one/{quiet}", "too little memory", f"one/{noisy}"]
    assert run(tmp_path, [sys.executable, "-m", *arguments]) == (1, report)


@pytest.mark.parametrize(
    ("script", "strict", "code", "report"),
    [
        ("echo skipped: too little memory; exit 77", "ON", 0, ["too little memory", "one"]),
        ("echo skipped: there is no nvcc; exit 77", "ON", 1, ["there is no nvcc", "one"]),
        ("echo skipped: there is no nvcc; exit 77", "OFF", 0, ["there is no nvcc", "one"]),
        ("exit 77", "ON", 1, [NO_REASON, "one"]),
        ("echo skipped: too little memory; exit 3", "ON", 8, ["too little memory", "one"]),
    ],
)
def test_whole_programs(
    tmp_path: Path, script: str, strict: str, code: int, report: list[str]
) -> None:
    assert run(tmp_path, ["sh", "-c", script], strict) == (code, report)


def test_an_earlier_run_is_forgotten(tmp_path: Path) -> None:
    run(tmp_path, ["sh", "-c", "exit 77"])
    assert run(tmp_path, ["true"]) == (0, [])
