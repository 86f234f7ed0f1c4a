"""A connection to the daemon."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from ctypes import byref
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._buffer import Buffer, resident_zeros
from ._futures import Futures
from ._kernel import Code, Kernel, as_code
from ._link import Link
from ._memory import Array, ShapeLike, shared_zeros
from ._native import check, lib
from ._opened import Opened
from ._options import PRIORITIES, Options, Priority, choose
from ._queue import Queue
from ._results import Layout
from ._spans import as_array
from ._text import kernel_names

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._pipeline import Pipeline

CACHED_MAX = 64
DEPTH = 8


def socket_path(socket: str | os.PathLike[str] | None) -> str | None:
    """Absolute, so that it still holds after a change of folder or in another process."""
    return None if socket is None else os.path.abspath(os.fsdecode(socket))


class Connection:
    """Any number of threads may share one. It does not cross a fork or a pickle: a Pipeline does.

    `socket` is the path that was named, or None.
    """

    def __init__(
        self, socket: str | os.PathLike[str] | None = None, priority: Priority = "normal"
    ) -> None:
        self.socket = socket_path(socket)
        self._link = Link(self.socket)
        self._queue = Queue(self._link)
        self._futures = Futures(self._queue)
        self._opened: dict[str, Opened] = {}
        self._opening = threading.RLock()
        self._kernels: list[Kernel] = []
        self.priority = priority

    @property
    def priority(self) -> Priority:
        """Of its later jobs. On a busy GPU, each class gets four times the share of the next."""
        return self._priority

    @priority.setter
    def priority(self, name: Priority) -> None:
        check(lib.cubatch_set_priority(self._link.pointer, choose(PRIORITIES, name, "priority")))
        self._priority = name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Connection cannot be pickled: use a cubatch.Pipeline, which can")

    def close(self) -> None:
        """Unfinished jobs fail, and buffers and kernels go. Shared arrays keep their contents."""
        self._link.disconnect()
        self._opened = {}
        self._kernels = []
        self._queue.staging.clear()

    def _open_anew(self, text: str) -> Opened:
        return Opened(self._queue, self._futures, text, self._kernels)

    def _open(self, text: str) -> Opened:
        self._link.require_open()
        opened = self._opened.get(text)
        if opened:
            return opened
        with self._opening:
            if text not in self._opened:
                self._cache(text, self._open_anew(text))
            return self._opened[text]

    def _open_with_own_state(self, text: str) -> Opened:
        """For a Pipeline, which shares the cached pipeline only if that has no state."""
        with self._opening:
            opened = self._opened.get(text)
            if opened is None or opened.keeps_state:
                opened = self._open_anew(text)
                if not opened.keeps_state:
                    self._cache(text, opened)
            return opened

    def _cache(self, text: str, opened: Opened) -> None:
        stateless = [key for key, kept in self._opened.items() if not kept.keeps_state]
        for key in stateless[: 1 - CACHED_MAX]:
            del self._opened[key]
        self._opened[text] = opened

    def _drop_replaced_steps(self, kernel: Kernel) -> None:
        """Drops the cached pipelines whose steps name a new kernel, so that their texts use it.

        One without state is dropped if it has any kernel step. Opening it again loses nothing, and
        costs less than finding out the kernel's name.
        """
        has_name = functools.cache(kernel._has_name)
        self._opened = {
            text: kept
            for text, kept in self._opened.items()
            if not any(not kept.keeps_state or has_name(name) for name in kernel_names(text))
        }

    def run(
        self,
        pipeline: str,
        data: Any,
        second: Any = None,
        *,
        out: Any = None,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> Any:
        """Returns an array, or a dict for a record. A list of items gives a list of results.

        With `return_exceptions`, an item's cubatch.Error takes the place of its result.
        """
        return self._open(pipeline).run(data, second, out, return_exceptions, options)

    def map(
        self,
        pipeline: str,
        items: Iterable[Any],
        seconds: Iterable[Any] | None = None,
        *,
        out: Iterable[Any] | None = None,
        depth: int = DEPTH,
        return_exceptions: bool = False,
        **options: Unpack[Options],
    ) -> Generator[Any, None, None]:
        """Yields each item's result in order, with up to `depth` items in flight."""
        return self._open(pipeline).map(items, seconds, out, depth, return_exceptions, options)

    def submit(
        self,
        pipeline: str,
        data: Any,
        second: Any = None,
        *,
        out: Any = None,
        **options: Unpack[Options],
    ) -> Future[Any]:
        """Starts one item, and returns its future."""
        return self._open(pipeline).submit(data, second, out, options)

    async def run_async(
        self,
        pipeline: str,
        data: Any,
        second: Any = None,
        *,
        out: Any = None,
        **options: Unpack[Options],
    ) -> Any:
        """Runs one item, and never holds up the event loop."""
        return await self._futures.run(
            lambda: self._open(pipeline).start(data, second, out, options)
        )

    def pipeline(
        self, text: str, *, kernels: Iterable[str | bytes | Code] = (), **options: Unpack[Options]
    ) -> Pipeline:
        """A Pipeline with a state of its own, on this connection for as long as that lasts."""
        from ._pipeline import Pipeline

        pipeline = Pipeline(
            text, socket=self.socket, priority=self.priority, kernels=kernels, **options
        )
        pipeline._bind(self)
        return pipeline

    def describe(self, pipeline: str, data: Any, **options: Unpack[Options]) -> Layout:
        """The shape and dtype of the result. A record has no axes and a structured dtype."""
        return self._open(pipeline).describe(data, options)

    def capacity(
        self, pipeline: str | None = None, data: Any = None, **options: Unpack[Options]
    ) -> dict[str, int]:
        """The device's memory now, and how many `items` like `data` would fit a batch."""
        capacity = _native.Capacity()
        if pipeline is None:
            self._link.call(lib.cubatch_measure, None, None, byref(capacity))
        else:
            self._open(pipeline).measure(data, options, capacity)
        names = f"{_native.CAPACITY_SIZES} {_native.CAPACITY_VERSIONS}".split()
        return {name: getattr(capacity, name) for name in names}

    def zeros(self, shape: ShapeLike, dtype: DTypeLike = np.uint8) -> Array:
        """An array in shared memory, which this connection's jobs use with no copy.

        Making one takes milliseconds, so make few and slice them.
        """
        return shared_zeros(self._link, shape, dtype)

    def buffer(self, shape: ShapeLike, dtype: DTypeLike = np.uint8) -> Buffer:
        """Zeros that stay on the GPU."""
        return resident_zeros(self._queue, shape, dtype)

    def upload(self, data: Any) -> Buffer:
        """A new buffer with a copy of the array."""
        array = as_array(data)
        buffer = self.buffer(array.shape, array.dtype)
        buffer.upload(array)
        return buffer

    def load_kernel(self, code: str | bytes | Code) -> Kernel:
        """Loads a kernel to launch, or to name in a `kernel=` step, until the connection closes.

        A text whose step has the kernel's name switches to it, and starts its state afresh. Every
        other text keeps its state.
        """
        self._link.require_open()
        with self._opening:
            wanted = as_code(code)
            if self._kernels and self._kernels[-1].code == wanted:
                return self._kernels[-1]
            kernel = Kernel(self._queue, self._futures, wanted)
            self._drop_replaced_steps(kernel)
            self._kernels = [*(kept for kept in self._kernels if kept.code != wanted), kernel]
        return kernel

    def status(self) -> dict[str, Any]:
        """What `cubatch status --json` prints."""
        return dict(self._link.ask_json(lib.cubatch_daemon_status))

    def clients(self) -> list[dict[str, Any]]:
        """The other connections that this user may see."""
        return list(self._link.ask_json(lib.cubatch_list_clients)["clients"])

    def steps(self) -> list[dict[str, str]]:
        """Each step's name, usage and summary."""
        return list(self._link.ask_json(lib.cubatch_list_steps)["steps"])


def connect(
    socket: str | os.PathLike[str] | None = None, *, priority: Priority = "normal"
) -> Connection:
    """Connects to `socket`, or $CUBATCH_SOCKET, or this user's daemon, or the system's."""
    return Connection(socket, priority)
