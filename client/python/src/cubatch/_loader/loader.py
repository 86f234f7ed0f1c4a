"""The class Loader. This is all that runs on the training loop's thread."""

from __future__ import annotations

import functools
import os
import warnings
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TYPE_CHECKING, Any, Literal, NoReturn

import numpy as np

from .._connection import Connection
from .._errors import BadRequestError, Error
from .._memory import Array
from .._native import c_number
from .._options import choose
from .arrays import converter_for
from .batch import Batch
from .files import Files
from .folder import find_classes
from .jobs import Jobs
from .order import Epoch, Sampling
from .pool import QUEUED_MAX, Pool

if TYPE_CHECKING:
    from typing_extensions import Self

# By default, the batches that are made ahead have about this many files, which keeps all of the
# decoder's lanes busy. They are fewer if they would take more than this much device memory, or more
# than a quarter of the daemon's budget.
PREFETCH_FILES = 1024
PREFETCH_BYTES_MAX = 768 << 20
# A signal that another thread received does not end a wait, so waits are cut into slices.
SLICE_S = 0.1


def _at_least_one(value: int, what: str) -> int:
    if c_number(value, what) < 1:
        raise BadRequestError(f"{what} must be at least 1")
    return int(value)


def _labels_for(labels: Any, count: int) -> Array:
    if labels is None:
        return np.arange(count, dtype=np.int64)
    array = np.asarray(labels)
    if array.dtype.kind not in "biuf":
        raise BadRequestError(f"labels are numbers, or arrays of one shape, not {array.dtype}")
    if array.shape[:1] != (count,):
        raise BadRequestError(f"there are {count} files, and labels has the shape {array.shape}")
    return array.astype(array.dtype.newbyteorder("="))


class Loader:
    """Iterating over it gives one epoch of (images, labels), as tensors on the daemon's GPU.

    `pipeline` starts with decode, and makes an array of one shape from any picture. `files` is a
    list of paths or of files' bytes, and `labels` has a number or an array for each. By default,
    a file's label is its index. `files` may also be a folder with a subfolder for each class,
    whose names are then in `classes`.

    The order and the random steps' draws depend only on `seed` and the epoch. Each of
    `world_size` ranks gets its own files, in the same number of batches. With `on_error="skip"`,
    a bad file gives a warning, and `skipped` has its error under its index until the next epoch.

    `prefetch` batches are made ahead, by `threads` threads. With `arrays="numpy"`, the batches
    are NumPy's arrays, and PyTorch is not needed. docs/training.md has the details.
    """

    def __init__(
        self,
        gpu: Connection,
        pipeline: str,
        files: str | os.PathLike[str] | Iterable[Any],
        labels: Any = None,
        *,
        batch_size: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        rank: int = 0,
        world_size: int = 1,
        on_error: Literal["raise", "skip"] = "raise",
        prefetch: int | None = None,
        threads: int = 12,
        arrays: Literal["torch", "numpy"] = "torch",
    ) -> None:
        if not isinstance(gpu, Connection):
            raise TypeError(f"gpu is what cubatch.connect() returns, not {type(gpu).__name__}")
        self.batch_size = _at_least_one(batch_size, "batch_size")
        world_size = _at_least_one(world_size, "world_size")
        if c_number(rank, "rank") >= world_size:
            raise BadRequestError(f"rank must be less than world_size, {world_size}, not {rank}")
        self._skips = choose({"raise": False, "skip": True}, on_error, "on_error")
        self._convert = converter_for(arrays)
        self._link = gpu._link
        opened = gpu._open(pipeline)

        self.classes: list[str] | None = None
        if isinstance(files, (str, os.PathLike)):
            if labels is not None:
                raise BadRequestError("a folder's subfolders are its labels, so pass no others")
            found = find_classes(files)
            self.classes = list(found)
            files = [path for paths in found.values() for path in paths]
            labels = np.repeat(np.arange(len(found), dtype=np.int64), [*map(len, found.values())])
        self.files = list(files)
        if not self.files:
            raise BadRequestError("the loader has no files")
        self.labels = _labels_for(labels, len(self.files))
        self._jobs = Jobs(opened, Files(self.files))
        self._sampling = Sampling(
            file_count=len(self.files),
            batch_size=self.batch_size,
            shuffle=shuffle,
            drop_last=drop_last,
            seed=c_number(seed, "seed", 64),
            rank=int(rank),
            world_size=world_size,
        )

        shape, dtype = self._jobs.layout
        shape = (min(self.batch_size, self._sampling.sample_count), *shape)
        if prefetch is None:
            room = min(PREFETCH_BYTES_MAX, gpu.capacity()["budget"] // 4)
            fitting = room // max(int(np.prod(shape)) * dtype.itemsize, 1)
            prefetch = max(min(-(-PREFETCH_FILES // self.batch_size), fitting), 2)
        self.prefetch = _at_least_one(prefetch, "prefetch")
        allocate = functools.partial(gpu.buffer, shape, dtype, lendable=True)
        # A loop has two batches for a moment, as it takes the next.
        self._pool = Pool(allocate, self.prefetch + QUEUED_MAX + 2)
        self._threads = ThreadPoolExecutor(_at_least_one(threads, "threads"), "cubatch-loader")
        self._is_closed = False
        self.epoch = 0
        self.skipped: dict[int, Error] = {}

    def __len__(self) -> int:
        """The number of batches that each rank gets in an epoch."""
        return self._sampling.batch_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Loader cannot be pickled: make one in each process")

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next epoch. Otherwise they count up from 0."""
        self.epoch = c_number(epoch, "the epoch", 63)

    def close(self) -> None:
        """Ends the threads, and frees the buffers that no batch has. Collecting it does so too."""
        self._is_closed = True
        self._threads.shutdown(wait=False)
        self._pool.clear()

    def __iter__(self) -> Generator[tuple[Any, Any], None, None]:
        self._require_open()
        epoch = Epoch(self._sampling, self.epoch)
        self.epoch += 1
        self.skipped = {}
        return self._run(epoch, self.skipped)

    def _require_open(self) -> None:
        self._link.require_open()
        if self._is_closed:
            raise BadRequestError("the loader is closed")

    def _run(
        self, epoch: Epoch, skipped: dict[int, Error]
    ) -> Generator[tuple[Any, Any], None, None]:
        numbers = iter(range(len(self)))
        ahead: deque[Batch] = deque()

        def refill() -> None:
            while len(ahead) < self.prefetch and (number := next(numbers, None)) is not None:
                buffer = self._pool.take()
                ahead.append(Batch(self._jobs, epoch, number, buffer, self._skips, self._threads))

        try:
            self._require_open()
            refill()
            while ahead:
                self._require_open()
                is_behind = not ahead[0].future.done()
                while not ahead[0].future.done():
                    wait([ahead[0].future], SLICE_S)
                ahead[0].future.result()
                batch = ahead.popleft()
                # The daemon's context takes turns on the GPU with the training loop's, and each
                # turn has a cost. So while the loader keeps up, it works in few, large bursts.
                if is_behind or len(ahead) <= self.prefetch // 2:
                    refill()
                skipped |= batch.skipped
                for error in batch.skipped.values():
                    warnings.warn(f"skipped {error}", RuntimeWarning, stacklevel=2)
                if len(batch.samples.indices):
                    yield self._hand_over(batch)
                else:
                    self._pool.give_back(batch.buffer)
                del batch
        finally:
            if not self._link.is_inherited:
                for batch in ahead:
                    self._abandon(batch)

    def _hand_over(self, batch: Batch) -> tuple[Any, Any]:
        """The generator keeps no reference to the arrays, so only the caller holds the buffer."""
        labels = self.labels[batch.samples.indices]
        arrays = self._convert(batch.buffer, labels, self._pool.is_overdrawn)
        self._pool.give_back(batch.buffer)
        return arrays

    def _abandon(self, batch: Batch) -> None:
        buffer = batch.buffer

        def reuse(future: Any) -> None:
            # A job that failed may have left the buffer lost.
            if not future.exception() and not self._is_closed:
                self._pool.give_back(buffer)

        batch.is_abandoned = True
        batch.future.add_done_callback(reuse)
