"""A buffer's memory as this process has mapped it, and the arrays that are borrowing it.

A loan may end in any thread, and between any two statements. So nothing here takes a lock.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import time
import weakref
from ctypes import byref, c_int, c_long, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy as np

from . import _dlpack, _native
from ._cuda import DeviceMapping, Event
from ._errors import BorrowedError, Error, SystemCallError
from ._link import Link
from ._memory import Array, on_collection
from ._native import check, lib

FIRST_NAP_S = 50e-6
NAP_S_MAX = 1e-3

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype, _libc.mmap.argtypes = c_void_p, [c_void_p, c_size_t, *[c_int] * 3, c_long]
_libc.munmap.restype, _libc.munmap.argtypes = c_int, [c_void_p, c_size_t]


class HostMapping:
    """Python's own mmap would keep a descriptor open for each buffer."""

    def __init__(self, fd: int, size: int) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        self.address: int = _libc.mmap(None, size, access, mmap.MAP_SHARED, fd, 0)
        self._size = size
        if self.address == c_void_p(-1).value:
            cause = os.strerror(ctypes.get_errno())
            raise SystemCallError(f"cannot map a buffer of {size} bytes: {cause}")

    def unmap(self) -> None:
        _libc.munmap(self.address, self._size)  # This cannot fail for a whole mapping.


class Loan:
    """One borrowed array, until it has been dropped and its queued kernels have finished."""

    def __init__(self, mapping: DeviceMapping | HostMapping, span: range, stream: int | None):
        self.span = span
        self.is_dropped = False
        self._mapping = mapping
        self._stream = stream
        self._event: Event | None = None

    def _record_event(self) -> Event | None:
        if isinstance(self._mapping, HostMapping):
            return None
        return self._mapping.record_event(self._stream)

    def drop(self) -> None:
        # If this fails, the next question tries again, and can report the error.
        try:
            with contextlib.suppress(Error):
                self._event = self._record_event()
        finally:
            self.is_dropped = True

    def is_over(self) -> bool:
        if not self.is_dropped:
            return False
        event = self._event = self._event or self._record_event()
        return not event or event.has_passed()

    def wait_for_kernels(self) -> None:
        """Waits for those that are queued now. It polls, so that Ctrl-C can end it."""
        event = self._event or self._record_event()
        nap_s = FIRST_NAP_S
        while event and not event.has_passed():
            time.sleep(nap_s)
            nap_s = min(2 * nap_s, NAP_S_MAX)


def overlap(a: range, b: range) -> bool:
    return max(a.start, b.start) < min(a.stop, b.stop)


class Loans(set[Loan]):
    """Those of one buffer and its views. Each `span` is a range of the buffer's bytes."""

    def within(self, span: range) -> list[Loan]:
        """Returns the loans that are not over, and forgets those that are."""
        self.difference_update([loan for loan in list(self) if loan.is_over()])
        return [loan for loan in list(self) if overlap(loan.span, span)]

    def wait_for_job(self, span: range, is_written: bool) -> None:
        """Orders a job after the borrowers' kernels, or refuses it if more of those may come."""
        loans = self.within(span)
        if is_written and not all(loan.is_dropped for loan in loans):
            raise BorrowedError(
                "the job would write a buffer that is borrowed: first drop every array that "
                "from_dlpack made of it, with their views, or write to another buffer"
            )
        for loan in loans:
            loan.wait_for_kernels()


class LentMemory:
    """Owns the buffer in the daemon too, so that it stays charged while any array has it."""

    def __init__(self, link: Link, handle: c_uint64, loans: Loans) -> None:
        """This waits for the daemon, so it belongs in an action of Link.ask."""
        terms = _native.Loan()
        check(lib.cubatch_buffer_lend(link.pointer, handle, byref(terms)))
        self.mapping: DeviceMapping | HostMapping
        try:
            if terms.memory == _native.CUDA_MEMORY:
                self.mapping = DeviceMapping(terms.fd, terms.size, bytes(terms.uuid))
                self.device = (_dlpack.CUDA, self.mapping.ordinal)
            else:
                self.mapping = HostMapping(terms.fd, terms.size)
                self.device = _dlpack.HOST
        finally:
            os.close(terms.fd)
        on_collection(self, link, _give_back, link.pointer, handle, self.mapping, loans)


def _give_back(
    connection: c_void_p, handle: c_uint64, mapping: DeviceMapping | HostMapping, loans: Loans
) -> None:
    # Unless its kernels are known to have finished, the memory must stay mapped.
    with contextlib.suppress(Error):
        for loan in list(loans):
            loan.wait_for_kernels()
        mapping.unmap()
    lib.cubatch_buffer_free(connection, handle)


class _Borrowed:
    """The base of a borrowed array, so it goes when the consumer calls the capsule's deleter."""

    def __init__(self, memory: LentMemory, interface: dict[str, Any]) -> None:
        self._memory = memory
        self.__array_interface__ = interface


def borrowed_array(
    memory: LentMemory, loan: Loan, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> Array:
    """The array may point at a GPU's memory, so it is only for making a capsule."""
    address = memory.mapping.address + loan.span.start
    base = _Borrowed(
        memory, {"version": 3, "shape": shape, "typestr": dtype.str, "data": (address, False)}
    )
    weakref.finalize(base, loan.drop).atexit = False
    return np.asarray(base)
