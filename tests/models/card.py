"""Takes nearly all of the GPU's free memory, through the CUDA driver."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import Any

GRANULE_BYTES = 2 << 20
LEFT_BYTES = 64 << 20
OUT_OF_MEMORY = 2


class Card:
    """The calling thread has a context of its own until `close`."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._device, context = ctypes.c_int(), ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(self._device), 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), self._device)
        self._call("cuCtxSetCurrent", context)

    def close(self) -> None:
        self._call("cuDevicePrimaryCtxRelease_v2", self._device)

    def _call(self, name: str, *arguments: Any, allowed: int = 0) -> int:
        status = getattr(self._driver, name)(*arguments)
        assert status in (0, allowed), f"{name} failed with {status}"
        return status

    def _free_bytes(self) -> int:
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._call("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(total))
        return free.value

    @contextlib.contextmanager
    def taken(self) -> Iterator[None]:
        """It asks in falling sizes, since the daemon allocates meanwhile."""
        blocks, shift = [], 0
        try:
            while (spare := self._free_bytes() - LEFT_BYTES) >= GRANULE_BYTES:
                assert shift < 20, f"{spare} bytes are free, and cannot be taken"
                size = ctypes.c_size_t(max((spare >> shift) // GRANULE_BYTES, 1) * GRANULE_BYTES)
                block = ctypes.c_uint64()
                if self._call("cuMemAlloc_v2", ctypes.byref(block), size, allowed=OUT_OF_MEMORY):
                    shift += 1
                else:
                    blocks.append(block)
            yield
        finally:
            for block in blocks:
                self._call("cuMemFree_v2", block)
