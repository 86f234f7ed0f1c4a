"""Fills one batch's buffer on other threads, and deals with its bad files."""

from __future__ import annotations

import math
from concurrent.futures import Executor, Future, wait

import numpy as np

from .._buffer import Buffer
from .._errors import (
    BadDataError,
    DeniedError,
    Error,
    LimitError,
    SystemCallError,
    UnsupportedError,
)
from .jobs import Failures, Jobs
from .order import Epoch

# A thread reads up to this many files and then submits them together. That is eight rounds of the
# seven JPEG decoders that an H100 has.
PART_FILES_MAX = 56
# These are a file's own faults. Any other failure is raised, even if bad files are skipped.
BAD_FILE = (BadDataError, DeniedError, LimitError, SystemCallError, UnsupportedError)


def equal_parts(count: int) -> list[slice]:
    """Splits a batch's rows. Equal parts end together, so the decoder needs fewer time slices."""
    part_count = math.ceil(count / PART_FILES_MAX)
    ends = [count * part // part_count for part in range(part_count + 1)]
    return [slice(start, end) for start, end in zip(ends, ends[1:])]


class Batch:
    """Once `future` is done, nothing more writes the buffer.

    The buffer then starts with the results of `samples`, and `skipped` has each bad file's error
    under its index in the data set. The work stops early once `is_abandoned` is set.
    """

    def __init__(
        self, jobs: Jobs, epoch: Epoch, number: int, buffer: Buffer, skips: bool, threads: Executor
    ) -> None:
        self._jobs, self._epoch, self._number, self._skips = jobs, epoch, number, skips
        self.buffer = buffer
        self.samples = epoch.batch(number)
        self.skipped: dict[int, Error] = {}
        self.is_abandoned = False
        *parts, last = equal_parts(len(self.samples.indices))
        earlier = [threads.submit(self._run, part) for part in parts]
        # The executor starts its tasks in order, so the last never waits for one that has not.
        self.future = threads.submit(self._finish, last, earlier)

    def _run(self, rows: slice) -> Failures:
        if self.is_abandoned:
            return {}
        return self._jobs.run(self.samples.pick(rows), self.buffer, rows.start)

    def _finish(self, rows: slice, earlier: list[Future[Failures]]) -> None:
        try:
            last = self._run(rows)
        finally:
            wait(earlier)
        failures = {row: error for part in earlier for row, error in part.result().items()} | last
        if failures:
            self._leave_out(failures)
            self._top_up()

    def _check_may_skip(self, failures: Failures) -> None:
        for error in failures.values():
            if not self._skips or not isinstance(error, BAD_FILE):
                raise error

    def _leave_out(self, failures: Failures) -> None:
        """The files after a bad one run again, which closes the gap and keeps their order."""
        while failures:
            self._check_may_skip(failures)
            indices = self.samples.indices
            self.skipped |= {int(indices[row]): error for row, error in failures.items()}
            self.samples = self.samples.pick(np.delete(np.arange(len(indices)), list(failures)))
            failures = self._run(slice(min(failures), None))

    def _top_up(self) -> None:
        sampling, tried, tried_at_success = self._epoch.sampling, 0, 0
        own_skipped = dict(self.skipped)
        while (size := len(self.samples.indices)) < sampling.batch_size_min:
            if tried - tried_at_success >= sampling.file_count:
                first = next(iter(own_skipped.values()))
                raise BadDataError(f"every file is bad, so no batch can be made: {first}")
            more = self._epoch.substitutes(self._number, tried, sampling.batch_size_min - size)
            self.samples = self.samples.joined(more)
            self._leave_out(self._run(slice(size, None)))
            tried += len(more.indices)
            if len(self.samples.indices) > size:
                tried_at_success = tried
        # A bad substitute is reported with the batch that it belongs to.
        self.skipped = own_skipped
