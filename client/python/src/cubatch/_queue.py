"""Jobs in flight. Of the threads that wait, one reaps for all and the rest sleep.

KeyboardInterrupt may come between any two steps here. So reaped results stay in the queue's own
buffer until all are handed out, and handing one out twice does no harm.
"""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections import deque
from ctypes import byref, c_size_t
from typing import Any, Callable

from . import _native
from ._errors import DisconnectedError
from ._link import Link
from ._memory import Array, Block, Staging
from ._native import Result, check, error_for, lib

# The longest stay in C, and so the longest that Ctrl-C goes unnoticed.
SLICE_MS = 50
REAPED_MAX = 64


class Job:
    """One submitted job. It keeps alive all that the daemon may touch."""

    __slots__ = ("abandoned", "block", "copies", "held", "notify", "read", "result", "tag")

    def __init__(self, held: Any, read: Callable[[Result], Any]) -> None:
        self.held = held
        self.read = read
        self.tag = 0
        self.block: Block | None = None
        self.copies: list[tuple[Array, Array]] = []  # the caller's array, and its staged twin
        self.result: Result | None = None
        self.notify: deque[Job] | None = None  # where it goes once it has finished
        self.abandoned = False

    @property
    def staged_bytes(self) -> int:
        block = self.block
        return block.memory.size if block else 0


class Queue:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.staging = Staging(link)
        self._tags = itertools.count(1)
        self._unfinished: dict[int, Job] = {}
        self._reaping = threading.RLock()  # of this kind because it knows its owner
        self._bells: deque[threading.Lock] = deque()
        self._results = (Result * REAPED_MAX)()
        self._count = c_size_t()
        self._rounds = 0

    def submit(self, job: Job, fields: _native.Job) -> None:
        job.tag = fields.tag = next(self._tags)
        self._unfinished[job.tag] = job
        while True:
            rounds = self._rounds
            status = lib.cubatch_submit(self.link.pointer, byref(fields), 1, None, 0)
            if status != _native.FULL:
                break
            self._wait_for_round(rounds)
        if status:
            del self._unfinished[job.tag]
            self._release(job)
            self._check(status)

    def _wait_for_round(self, rounds: int) -> None:
        while self._rounds == rounds:
            self.wait_once(lambda: self._rounds != rounds)

    def _check(self, status: int) -> None:
        self.link.has_ended |= status == _native.DISCONNECTED
        check(status)

    def wait_once(self, condition: Callable[[], bool], timeout_ms: int = SLICE_MS) -> None:
        """Waits until any job finishes, or the time is up."""
        # The bell is hung first, so a thread that is reaping now will ring it when it leaves.
        bell = threading.Lock()
        bell.acquire()
        self._bells.append(bell)
        try:
            if self._reaping.acquire(blocking=False) and not condition():
                self._reap(timeout_ms)
        finally:
            try:
                self._reaping.release()
                has_reaped = True
            except RuntimeError:
                has_reaped = False
        if has_reaped:
            self._ring_bells()
        elif not condition():
            bell.acquire(timeout=timeout_ms / 1000)

    def _ring_bells(self) -> None:
        try:
            while self._bells:
                self._bells.popleft().release()
        except IndexError:  # another thread rang the last
            pass

    def _reap(self, timeout_ms: int) -> None:
        if not self._count.value:
            status = lib.cubatch_reap(
                self.link.pointer, self._results, REAPED_MAX, byref(self._count), timeout_ms
            )
            # The end is reported only once every job that went in has had its result.
            self._check(status)
        for index in range(self._count.value):
            result = self._results[index]
            job = self._unfinished.get(result.tag)
            if job:
                job.result = Result.from_buffer_copy(result)
                if job.notify is not None:
                    job.notify.append(job)
                if job.abandoned:
                    self._release(job)
                del self._unfinished[result.tag]
        self._rounds += self._count.value
        self._count.value = 0

    def _release(self, job: Job) -> None:
        block, job.block = job.block, None
        if block:
            self.staging.give_back(block)

    def collect(self, job: Job) -> Any:
        """Waits for the job, and returns its value or raises its error."""
        try:
            while job.result is None:
                self.wait_once(lambda: job.result is not None)
        except BaseException:
            self.abandon(job)
            raise
        try:
            if job.result.status:
                raise self._error_of(job.result)
            for array, staged in job.copies:
                array[...] = staged
            return job.read(job.result)
        finally:
            self._release(job)

    def _error_of(self, result: Result) -> Exception:
        error = error_for(result.status, result.message)
        if not isinstance(error, DisconnectedError):
            return error
        self.link.has_ended = True
        if self.link.is_closed:
            return DisconnectedError("the connection was closed before the job finished")
        return error

    def cancel(self, job: Job) -> None:
        """It fails only if the connection has ended, and the job with it."""
        if job.result is None:
            lib.cubatch_cancel(self.link.pointer, job.tag)

    def abandon(self, job: Job) -> None:
        """Nobody will collect the job. Its memory is kept until the daemon is done with it."""
        if job.result is None:
            job.abandoned = True
            self.cancel(job)
        else:
            self._release(job)

    def is_alive(self) -> bool:
        """Looks without waiting. A thread that is reaping now would have noticed the end."""
        if not self.link.has_ended:
            with contextlib.suppress(DisconnectedError):
                self.wait_once(lambda: False, timeout_ms=0)
        return not self.link.has_ended
