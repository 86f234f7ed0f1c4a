"""The released commits, and which of their own tests must pass against this checkout."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Release:
    commit: str
    # The names in tests/system/test_NAME.c and tests/system/test_NAME.py of that commit.
    c_suites: list[str]
    python_suites: list[str]
    # The cases that are left out, because they assert something that has changed on purpose.
    superseded: list[str]

    def superseded_in(self, file_name: str) -> list[str]:
        entries = (entry.partition("::") for entry in self.superseded)
        return [case for name, _, case in entries if name == file_name]


RELEASES = [
    Release(
        commit="1a802a3",
        c_suites=[
            *("buffers", "calls", "faults", "launches", "pieces", "queue", "shortcuts", "state"),
            "threads",
        ],
        python_suites=[
            *("arrays", "cli", "cli_kernels", "config", "files", "operator", "pixels", "protocol"),
            "quotas",
        ],
        # A case belongs here only if no program can depend on what it asserts, such as that a
        # list of steps is complete. Give each entry a comment that says what has changed.
        #   cmocka:    "test_calls.c::name_of_the_case"
        #   unittest:  "test_cli.py::Class.test_name"
        #   pytest:    "test_run.py::test_name", or "test_run.py::test_name[id]" for one row
        superseded=[
            # Without a daemon, the released command lists only the steps that existed then.
            "test_cli.py::Usage.test_steps_are_listed_with_or_without_a_daemon",
            # It expects the daemon to have only the settings that existed then.
            "test_config.py::Config.test_every_setting_has_a_key_and_a_row_in_the_manual",
            # It hides the ffmpeg program and expects an error that names it. The command now loads
            # FFmpeg's libraries, so it reads video without that program.
            "test_files.py::ThroughFfmpeg.test_without_ffmpeg",
            # It expects the daemon to have the same version number as the package.
            "test_run.py::test_connect_finds_the_service",
            # These two expect the matrix BT.2020 to be refused, by its number and by its name.
            "test_calls.c::bad_jobs_name_their_cause",
            "test_protocol.py::Lines.test_a_bad_run_names_its_cause",
        ],
    ),
]
