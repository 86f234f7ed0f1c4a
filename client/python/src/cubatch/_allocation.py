"""A resident buffer in the daemon, which jobs and borrowers take turns to use."""

from __future__ import annotations

import threading
from ctypes import byref, c_int, c_uint64
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._errors import BadHandleError, BadRequestError, LostError
from ._loans import LentMemory, Loan, Loans, borrowed_array, overlap
from ._memory import Array, on_collection
from ._native import check, lib
from ._queue import Job, Queue


class Allocation:
    """What a buffer and its slices share."""

    def __init__(self, queue: Queue, size: int, is_lendable: bool = False) -> None:
        self.queue = queue
        self.size = size
        self.handle = c_uint64()
        self.loans = Loans()
        self.lent: LentMemory | None = None
        self.is_freed = False  # This is set only if it was lent, and so may outlive `free`.
        self.may_be_lost = False  # A job that writes it has failed.
        self._lending = threading.Lock()
        link = queue.link
        call = lib.cubatch_buffer_alloc_lendable if is_lendable else lib.cubatch_buffer_alloc

        def allocate() -> None:
            check(call(link.pointer, size, byref(self.handle)))
            self._finalizer = on_collection(
                self, link, lib.cubatch_buffer_free, link.pointer, self.handle
            )

        link.ask(allocate)

    def require_unfreed(self) -> None:
        if self.is_freed:
            raise BadHandleError(f"buffer {self.handle.value} is freed")

    def locate(self) -> str:
        place = c_int()
        self.queue.link.call(lib.cubatch_buffer_locate, self.handle, byref(place))
        return "dead" if self.is_freed else _native.PLACES[place.value]

    def free(self) -> None:
        def act() -> None:
            with self._lending:
                self.is_freed |= self.lent is not None
                self.lent = None
                if self._finalizer.detach():
                    check(lib.cubatch_buffer_free(link.pointer, self.handle))

        link = self.queue.link
        if link.is_closed:
            self.lent = None
        elif self.lent:
            link.ask(act)
            link.ask(lambda: None)  # This frees the memory now, unless an array has it.
        elif self._finalizer.alive:
            link.ask(act)

    def lend(self) -> LentMemory:
        """Maps the buffer, the first time."""

        def act() -> LentMemory:
            with self._lending:
                self.require_unfreed()
                if not self.lent:
                    try:
                        self.lent = LentMemory(link, self.handle, self.loans)
                    except BadRequestError:  # It shares a slab.
                        self._move_to_own_slab()
                        self.lent = LentMemory(link, self.handle, self.loans)
                    self._finalizer.detach()
                return self.lent

        link = self.queue.link
        link.require_open()
        return self.lent or link.ask(act)

    def _move_to_own_slab(self) -> None:
        other = Allocation(self.queue, self.size, is_lendable=True)
        with self.queue.buffer_lock:
            other.copy_from(self, range(self.size))
            self.handle.value, other.handle.value = other.handle.value, self.handle.value
        other.free()

    def copy_from(self, source: Allocation, span: range) -> None:
        """Fills the start of this with a part of another, after the connection's earlier jobs."""
        fields = _native.Job(flags=_native.COPY | _native.AFTER_EARLIER)
        job = Job((self, source), lambda _: None)
        job.claims = (
            Claim(source, span, False, fields.input[0]),
            Claim(self, range(len(span)), True, fields.output),
        )
        self.queue.submit(job, fields)
        self.queue.collect(job)

    def borrow(
        self, span: range, shape: tuple[int, ...], dtype: np.dtype[Any], stream: int | None
    ) -> Array:
        """Returns an array for a capsule, once the jobs that use those bytes have finished."""
        memory = self.lend()
        self.loans.within(span)
        loan = Loan(memory.mapping, span, stream)
        try:
            with self.queue.buffer_lock:
                self.loans.add(loan)
                jobs = [
                    job
                    for job in self.queue.jobs_with_buffers()
                    if any(one.allocation is self and overlap(one.span, span) for one in job.claims)
                ]
            for job in jobs:
                self.queue.wait_for(job)
            self._require_whole()
            return borrowed_array(memory, loan, shape, dtype)
        except BaseException:
            self.loans.discard(loan)
            raise

    def _require_whole(self) -> None:
        """Asks the daemon only after a failure, so that borrowing usually costs no request."""
        if not self.may_be_lost:
            return
        self.may_be_lost = False
        try:
            if self.locate() == "lost":
                raise LostError(
                    "the buffer was lost when a job that wrote it failed: free it, and make another"
                )
        except BaseException:
            self.may_be_lost = True
            raise


class Claim(NamedTuple):
    """A job's use of some of a buffer's bytes. `target` is the native Span or Argument."""

    allocation: Allocation
    span: range
    is_written: bool
    target: Any

    def wait_for_borrowers(self) -> None:
        if self.allocation.loans:
            self.allocation.loans.wait_for_job(self.span, self.is_written)

    def point(self) -> None:
        """The caller holds the queue's `buffer_lock` until the job has been submitted."""
        allocation, span, is_written, target = self
        allocation.require_unfreed()
        if is_written:  # Another thread may have borrowed it since the caller waited.
            self.wait_for_borrowers()
        target.buffer, target.offset, target.size = allocation.handle.value, span.start, len(span)
