"""Users' kernels."""

from __future__ import annotations

import ctypes
import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from ctypes import byref, c_char_p, c_uint64, c_void_p
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from . import _native
from ._errors import (
    BadArgumentError,
    BadKernelError,
    BadPipelineError,
    BadRequestError,
    OverlapError,
)
from ._futures import Futures
from ._items import as_memory
from ._memory import Array, ShapeLike, address_of, is_shared, on_collection
from ._native import c_number, c_text, check, lib, take_text
from ._options import Timing, fields_for
from ._queue import Job, Queue
from ._spans import Use, attach

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclasses.dataclass(frozen=True)
class Code:
    """CUDA source, PTX or a cubin. `file` is its name in the compiler's messages."""

    source: str | bytes
    function: str | None = None
    options: Sequence[str] = ()
    headers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    file: str | None = None


@dataclasses.dataclass(frozen=True)
class Out:
    """Marks an array or a Buffer that a kernel writes, whatever it held."""

    memory: Any


@dataclasses.dataclass(frozen=True)
class InOut:
    """Marks one that a kernel changes in place. Such a job is never run again after a fault."""

    memory: Any


def as_code(code: str | bytes | Code) -> Code:
    return code if isinstance(code, Code) else Code(code)


def bytes_of(code: Code) -> bytes:
    return code.source.encode() if isinstance(code.source, str) else bytes(memoryview(code.source))


def _texts(texts: Sequence[str], what: str) -> Any:
    return (c_char_p * (len(texts) + 1))(*(c_text(text, what) for text in texts))


def _encode(code: Code) -> _native.Code:
    data = bytes_of(code)
    if isinstance(code.options, str):
        raise TypeError("options is a list of str")
    return _native.Code(
        data,
        len(data),
        None if code.function is None else c_text(code.function, "function"),
        None if code.file is None else c_text(code.file, "file"),
        _texts(code.options, "an option"),
        _texts([*itertools.chain(*code.headers.items())], "a header"),
    )


def _dimensions(given: ShapeLike, what: str) -> tuple[int, ...]:
    sides = given if isinstance(given, Sequence) else [given]
    # The library would take a later 0 for 1.
    if not 1 <= len(sides) <= 3 or 0 in sides:
        raise BadArgumentError(f"{what} is one to three positive numbers, not {given}")
    return tuple(c_number(side, what) for side in sides)


class Kernel:
    """A loaded kernel, from Connection.load_kernel. `log` has the compiler's warnings."""

    def __init__(self, queue: Queue, futures: Futures, code: Code) -> None:
        self.code = code
        self.log = ""
        self._queue = queue
        self._futures = futures
        self._handle = c_uint64()
        link = queue.link

        def load() -> None:
            self._load()
            on_collection(self, link, lib.cubatch_kernel_unload, link.pointer, self._handle)

        link.ask(load)

    def _load(self) -> None:
        encoded, log = _encode(self.code), c_void_p()
        status = lib.cubatch_kernel_load(
            self._queue.link.pointer, byref(encoded), byref(self._handle), byref(log)
        )
        self.log = take_text(log)
        try:
            check(status)
        except BadKernelError as failure:
            failure.log = self.log
            raise

    def _has_name(self, name: str) -> bool:
        """Whether this kernel, which was loaded last, has the name of an earlier kernel step."""
        if self.code.function:
            return self.code.function.rpartition(":")[2] == name
        return self._queue.link.ask(lambda: self._ask_for_name(name))

    def _ask_for_name(self, name: str) -> bool:
        """Finds out from the daemon, because the C API does not report a kernel's name.

        The daemon refuses to unload a kernel that an open pipeline uses. So this opens a step of
        that name, and tries to unload this kernel. If that works, it loads the kernel again, from
        the daemon's cache of compiled code.
        """
        gpu, step = self._queue.link.pointer, c_void_p()
        try:
            check(lib.cubatch_pipeline_open(gpu, c_text(f"kernel={name}", "a step"), byref(step)))
            check(lib.cubatch_kernel_unload(gpu, self._handle))
        except BadPipelineError:  # The name was a step's before, and this kernel cannot be a step.
            return True
        except BadRequestError:  # The open step uses this kernel.
            return True
        finally:
            lib.cubatch_pipeline_close(step)
        self._load()
        return False

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Kernel belongs to its connection: pickle its code, or a Pipeline")

    def launch(
        self,
        *arguments: Any,
        grid: ShapeLike,
        block: ShapeLike = 256,
        shared_bytes: int = 0,
        **timing: Unpack[Timing],
    ) -> None:
        """Runs it once, and waits.

        A NumPy scalar is a value, and None a null pointer. An array or a Buffer is memory that
        the kernel only reads, unless Out or InOut marks it.
        """
        self._queue.collect(self._start(arguments, grid, block, shared_bytes, timing))

    def submit(
        self,
        *arguments: Any,
        grid: ShapeLike,
        block: ShapeLike = 256,
        shared_bytes: int = 0,
        **timing: Unpack[Timing],
    ) -> Future[None]:
        """As `launch`, without waiting."""
        return self._futures.submit(
            lambda: self._start(arguments, grid, block, shared_bytes, timing)
        )

    def _start(
        self,
        arguments: Sequence[Any],
        grid: ShapeLike,
        block: ShapeLike,
        shared_bytes: int,
        timing: Mapping[str, Any],
    ) -> Job:
        self._queue.link.require_open()
        fields = fields_for(timing, Timing)
        encoded = (_native.Argument * len(arguments))()
        values: list[Array] = []
        uses: dict[int, Use] = {}
        for number, (given, slot) in enumerate(zip(arguments, encoded), 1):
            if isinstance(given, (np.generic, bool)):
                values.append(np.array(given, np.asarray(given).dtype.newbyteorder("=")))
                slot.data, slot.size = address_of(values[-1]), values[-1].nbytes
            elif isinstance(given, (int, float, complex)):
                raise BadArgumentError(
                    f"argument {number} is a Python {type(given).__name__}, which does not say "
                    "what the kernel takes: pass a NumPy scalar, such as np.int32(n)"
                )
            else:
                slot.kind = {Out: _native.OUT, InOut: _native.IN_OUT}.get(type(given), _native.IN)
                memory = given if slot.kind == _native.IN else given.memory
                # An output is copied in too, so that what the kernel leaves alone stays.
                if memory is not None:
                    uses[number] = Use(as_memory(memory), slot, True, slot.kind != _native.IN)
        self._check_apart(uses)
        fields.launch = ctypes.pointer(
            _native.Launch(
                self._handle,
                _dimensions(grid, "grid"),
                _dimensions(block, "block"),
                c_number(shared_bytes, "shared_bytes"),
                len(arguments),
                encoded,
            )
        )
        job = Job((self, uses, values), lambda _: None)
        attach(self._queue, job, list(uses.values()))
        self._queue.submit(job, fields)
        return job

    def _check_apart(self, uses: Mapping[int, Use]) -> None:
        """Staging would give each of two overlapping arrays a copy of its own."""
        for (first, a), (second, b) in itertools.combinations(uses.items(), 2):
            arrays = [use.memory for use in (a, b) if isinstance(use.memory, np.ndarray)]
            if len(arrays) < 2 or not (a.is_written or b.is_written):
                continue
            stay = all(x.flags.c_contiguous and is_shared(x, self._queue.link) for x in arrays)
            if not stay and np.shares_memory(arrays[0], arrays[1]):
                raise OverlapError(
                    f"arguments {first} and {second} overlap, which they may only in contiguous "
                    "shared arrays or in a Buffer"
                )
