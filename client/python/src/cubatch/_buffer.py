"""Resident buffers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _dlpack, _native
from ._allocation import Allocation, Claim
from ._errors import BadHandleError, BadShapeError
from ._memory import Array, ShapeLike, layout
from ._native import lib
from ._queue import Job, Queue
from ._spans import Use, as_array, attach
from ._stream import in_order

# Copies go in chunks, so that staging stays small and overlaps the transfer.
CHUNK_BYTES = 4 << 20
CHUNKS_IN_FLIGHT = 8


class Buffer:
    """An array that stays on the GPU. Any input, `out` or kernel argument may be one.

    Make it with Connection.buffer or Connection.upload. Indexing its first axis gives a view.
    torch.from_dlpack and cupy.from_dlpack borrow its memory, with no copy.
    """

    def __init__(
        self, allocation: Allocation, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self._allocation = allocation
        self._offset = offset
        self.shape = shape
        self.dtype = dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self._span = range(offset, offset + self.nbytes)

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
        return self._allocation.locate()

    @property
    def is_borrowed(self) -> bool:
        """Whether a borrowed array has any of it, or kernels of one that was dropped are queued.

        This never waits for the GPU.
        """
        self._allocation.queue.link.require_ours()
        return bool(self._allocation.loans.within(self._span))

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._allocation.lend().device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Lends the memory, once the jobs that use it have finished. See docs/memory.md."""
        _dlpack.check_dtype(self.dtype)
        wanted = None if dl_device is None else tuple(dl_device)
        if wanted == _dlpack.HOST and (copy or not self._is_host_memory()):
            _dlpack.check_stream(stream, _dlpack.HOST)
            if copy is not None and not copy:
                raise BufferError("the buffer is on a GPU, so it cannot reach the CPU with no copy")
            return _dlpack.make_capsule(self.download(), _dlpack.HOST, max_version, is_copy=True)
        lender = self._duplicate() if copy else self
        device = lender.__dlpack_device__()
        if wanted not in (None, device):
            raise BufferError(f"the buffer is on DLPack's device {device}, not on {wanted}")
        stream = _dlpack.check_stream(stream, device)
        return _dlpack.make_capsule(
            lender._allocation.borrow(lender._span, self.shape, self.dtype, stream),
            device,
            max_version,
            is_copy=bool(copy),
        )

    def _is_host_memory(self) -> bool:
        """Finds that out without loading CUDA."""
        allocation = self._allocation
        if lent := allocation.lent:
            return lent.device == _dlpack.HOST
        return bool(allocation.queue.link.ask_json(lib.cubatch_daemon_status)["backend"] == "cpu")

    def _duplicate(self) -> Buffer:
        duplicate = resident_zeros(self._allocation.queue, self.shape, self.dtype, is_lendable=True)
        duplicate._allocation.copy_from(self._allocation, self._span)
        return duplicate

    def upload(self, data: Any) -> None:
        """Replaces the contents, after the connection's earlier jobs."""
        array = as_array(data)
        if (array.shape, array.dtype.newbyteorder("=")) != (self.shape, self.dtype):
            raise BadShapeError(
                f"the buffer is {self.dtype} {self.shape}, and the data {array.dtype} {array.shape}"
            )
        self._allocation.queue.link.require_open()
        self._allocation.loans.wait_for_job(self._span, is_written=True)  # before the first chunk
        self._copy(np.ascontiguousarray(array, self.dtype), is_upload=True)

    def download(self) -> Array:
        """The contents, after the connection's earlier jobs."""
        array = np.empty(self.shape, self.dtype)
        self._copy(array, is_upload=False)
        return array

    def free(self) -> None:
        """Frees it and all its views now, once their jobs have finished.

        Arrays that have borrowed it stay valid, and the memory goes with the last of them.
        """
        self._allocation.free()

    def _claim(self, use: Use, queue: Queue) -> Claim:
        if queue is not self._allocation.queue:
            raise BadHandleError("the buffer is another connection's")
        return Claim(self._allocation, self._span, use.is_written, use.span)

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


def resident_zeros(queue: Queue, shape: ShapeLike, dtype: DTypeLike, is_lendable: bool) -> Buffer:
    axes, kind, size = layout(shape, dtype)
    return Buffer(Allocation(queue, max(size, 1), is_lendable), 0, axes, kind.newbyteorder("="))
