"""Points a job at its memory. An array that the daemon cannot reach is copied to staging."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._errors import BadShapeError
from ._memory import ALIGNMENT, Array, address_of, is_shared
from ._queue import CopyBack, Job, Queue

if TYPE_CHECKING:
    from ._buffer import Buffer


class Use(NamedTuple):
    memory: Array | Buffer
    span: Any  # the native Span or Argument to fill in
    is_read: bool = True
    is_written: bool = False
    may_be_padded: bool = False  # whether its first axis is an image's rows
    copy_back: CopyBack | None = None


def as_array(data: Any) -> Array:
    if isinstance(data, np.ndarray):
        array = np.asarray(data)
    elif isinstance(data, (bytes, bytearray)):
        array = np.frombuffer(data, np.uint8)
    elif hasattr(data, "__array__") or hasattr(data, "__array_interface__"):
        array = np.asarray(data)
    else:
        try:
            array = np.asarray(memoryview(data))
        except TypeError:
            raise TypeError(f"expected an array or bytes, not {type(data).__name__}") from None
    if array.dtype.hasobject:
        raise BadShapeError("an array of Python objects has no bytes to send")
    return array


def _point_at_shared(use: Use, array: Array) -> bool:
    if not array.dtype.isnative:
        return False
    if array.flags.c_contiguous:
        use.span.size = array.nbytes
    elif use.may_be_padded and array[0].flags.c_contiguous and array.strides[0] > array[0].nbytes:
        use.span.pitch = array.strides[0]
        use.span.size = array.strides[0] * (len(array) - 1) + array[0].nbytes
    else:
        return False
    use.span.data = address_of(array)
    return True


def attach(queue: Queue, job: Job, uses: list[Use]) -> None:
    staged = []
    total = 0
    for use in uses:
        memory = use.memory
        if not isinstance(memory, np.ndarray):
            job.claims += (memory._claim(use, queue),)
        elif use.is_written and not memory.flags.writeable:
            raise BadShapeError("an output array is read-only")
        elif memory.size and not (is_shared(memory, queue.link) and _point_at_shared(use, memory)):
            staged.append((use, memory, total))
            total += memory.nbytes + -memory.nbytes % ALIGNMENT
    if not staged:
        return
    block = job.block = queue.staging.borrow(total)
    for use, array, offset in staged:
        twin: Array = np.ndarray(array.shape, array.dtype.newbyteorder("="), block.memory, offset)
        if use.is_read:
            twin[...] = array
        if use.is_written:
            job.copies.append((array, twin, use.copy_back))
        use.span.data, use.span.size = block.address + offset, array.nbytes
