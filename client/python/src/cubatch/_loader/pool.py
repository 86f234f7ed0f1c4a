"""The buffers of a loader's batches. One is used again only when its borrower is done with it."""

from __future__ import annotations

import weakref
from collections import deque
from typing import Callable

from .._buffer import Buffer

# A loop that never waits for the GPU drops its batches long before their kernels run. Once this
# many buffers are held only by queued kernels, the pool waits for those, and does not grow.
QUEUED_MAX = 3
# Each buffer costs the daemon a handle, a descriptor and at least 2 MiB. So a caller who keeps this
# many batches gets copies of the later ones.
KEPT_MAX = 32


def _is_kept(buffer: Buffer) -> bool:
    """Whether a borrowed array of it still exists."""
    return any(not loan.is_dropped for loan in list(buffer._allocation.loans))


class Pool:
    """It remembers the last `size_max` buffers that it was given back.

    An older one belongs to the arrays that borrow it, and is freed with the last of them. Each
    change is one operation on a deque, so any thread may give a buffer back.
    """

    def __init__(self, allocate: Callable[[], Buffer], size_max: int) -> None:
        self._allocate = allocate
        self._buffers: deque[Buffer] = deque(maxlen=size_max)
        self._lent: weakref.WeakSet[object] = weakref.WeakSet()
        self._lent_max = size_max + KEPT_MAX

    @property
    def is_overdrawn(self) -> bool:
        """Whether the caller is keeping so many buffers that it should be lent no more."""
        return len(self._lent) >= self._lent_max

    def give_back(self, buffer: Buffer) -> None:
        """No job may be writing it, but it may be borrowed."""
        if memory := buffer._allocation.lent:
            self._lent.add(memory)
        self._buffers.append(buffer)

    def take(self) -> Buffer:
        """Returns a buffer that nothing reads or writes."""
        dropped = [buffer for buffer in self._buffers.copy() if not _is_kept(buffer)]
        found = next((buffer for buffer in dropped if not buffer.is_borrowed), None)
        if found is None and len(dropped) >= QUEUED_MAX:
            found = dropped[0]
            found._allocation.loans.wait_for_job(found._span, is_written=True)
        if found is None:
            return self._allocate()
        try:
            self._buffers.remove(found)
        except ValueError:  # Another thread has taken it, or pushed it out.
            return self.take()
        return found

    def clear(self) -> None:
        self._buffers.clear()
