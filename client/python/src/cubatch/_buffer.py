"""Resident buffers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from ctypes import byref, c_int, c_uint64
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._errors import BadHandleError, BadShapeError
from ._memory import Array, ShapeLike, layout, on_collection
from ._native import check, lib
from ._queue import Job, Queue
from ._spans import Use, as_array, attach
from ._stream import in_order

# Copies go in chunks, so that staging stays small and overlaps the transfer.
CHUNK_BYTES = 4 << 20
CHUNKS_IN_FLIGHT = 8


class Allocation:
    """What a buffer and its slices share."""

    def __init__(self, queue: Queue, size: int) -> None:
        self.queue = queue
        self.handle = c_uint64()
        link = queue.link

        def allocate() -> None:
            check(lib.cubatch_buffer_alloc(link.pointer, size, byref(self.handle)))
            self.finalizer = on_collection(
                self, link, lib.cubatch_buffer_free, link.pointer, self.handle
            )

        link.ask(allocate)


class Buffer:
    """An array that stays on the GPU. Any input, `out` or kernel argument may be one.

    Make it with Connection.buffer or Connection.upload. Indexing its first axis gives a view.
    """

    def __init__(
        self, allocation: Allocation, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._allocation = allocation
        self._offset = offset
        self.shape = shape
        self.dtype = dtype
        self.nbytes = math.prod(shape) * dtype.itemsize

    def __repr__(self) -> str:
        return f"<cubatch.Buffer of {self.dtype}, shape {self.shape}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Buffer belongs to its connection: download it to send it elsewhere")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("the buffer has no axes")
        return self.shape[0]

    def __iter__(self) -> Iterator[Buffer]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int | slice) -> Buffer:
        rows = range(len(self))[index]
        if isinstance(rows, range) and rows.step != 1:
            raise IndexError("a slice of a buffer must have a step of 1")
        first, axes = (rows.start, (len(rows),)) if isinstance(rows, range) else (rows, ())
        offset = self._offset + first * math.prod(self.shape[1:]) * self.dtype.itemsize
        return Buffer(self._allocation, offset, axes + self.shape[1:], self.dtype)

    @property
    def place(self) -> str:
        """One of unused, device, host, lost and dead."""
        place = c_int()
        self._allocation.queue.link.call(
            lib.cubatch_buffer_locate, self._allocation.handle, byref(place)
        )
        return _native.PLACES[place.value]

    def upload(self, data: Any) -> None:
        """Replaces the contents, after the connection's earlier jobs."""
        array = as_array(data)
        if (array.shape, array.dtype.newbyteorder("=")) != (self.shape, self.dtype):
            raise BadShapeError(
                f"the buffer is {self.dtype} {self.shape}, and the data {array.dtype} {array.shape}"
            )
        self._copy(np.ascontiguousarray(array, self.dtype), is_upload=True)

    def download(self) -> Array:
        """The contents, after the connection's earlier jobs."""
        array = np.empty(self.shape, self.dtype)
        self._copy(array, is_upload=False)
        return array

    def free(self) -> None:
        """Frees it and all its views now, once their jobs have finished."""
        allocation = self._allocation
        if allocation.finalizer.alive and not allocation.queue.link.is_closed:
            allocation.queue.link.call(lib.cubatch_buffer_free, allocation.handle)
        allocation.finalizer.detach()

    def _point(self, span: Any, queue: Queue) -> None:
        if queue is not self._allocation.queue:
            raise BadHandleError("the buffer is another connection's")
        span.buffer, span.offset = self._allocation.handle.value, self._offset
        span.size = self.nbytes

    def _copy(self, array: Array, is_upload: bool) -> None:
        queue = self._allocation.queue
        here = array.reshape(-1).view(np.uint8)
        there = Buffer(self._allocation, self._offset, here.shape, here.dtype)

        def start(at: int) -> Job:
            queue.link.require_open()
            near, far = here[at : at + CHUNK_BYTES], there[at : at + CHUNK_BYTES]
            fields = _native.Job(flags=_native.COPY | (0 if at else _native.AFTER_EARLIER))
            job = Job((near, far), lambda _: None)
            source = Use(near if is_upload else far, fields.input[0])
            target = Use(far if is_upload else near, fields.output, is_read=False, is_written=True)
            attach(queue, job, [source, target])
            queue.submit(job, fields)
            return job

        for _ in in_order(queue, start, range(0, here.size, CHUNK_BYTES), CHUNKS_IN_FLIGHT):
            pass


def resident_zeros(queue: Queue, shape: ShapeLike, dtype: DTypeLike) -> Buffer:
    axes, kind, size = layout(shape, dtype)
    return Buffer(Allocation(queue, max(size, 1)), 0, axes, kind.newbyteorder("="))
