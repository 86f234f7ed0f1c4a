"""The CUDA driver, as far as a borrower needs it. It is loaded when a buffer is first borrowed.

All work happens in the GPU's primary context, which PyTorch and CuPy use too.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Iterator
from ctypes import POINTER, byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p
from typing import Any

from ._errors import DeviceError, Error, ForkedError, NoMemoryError, UnsupportedError

LIBRARY = "libcuda.so.1"

# These have the names of cuda.h.
CUDA_ERROR_OUT_OF_MEMORY = 2
CUDA_ERROR_NO_DEVICE = 100
CUDA_ERROR_NOT_READY = 600
CU_EVENT_DISABLE_TIMING = 2
CU_MEM_ACCESS_FLAGS_PROT_READWRITE = 3
CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR = 1
CU_MEM_LOCATION_TYPE_DEVICE = 1
CU_STREAM_CAPTURE_MODE_RELAXED = 2
CU_STREAM_LEGACY = 1

CUuuid = ctypes.c_ubyte * 16


class CUmemLocation(ctypes.Structure):
    _fields_ = (("type", c_int), ("id", c_int))


class CUmemAccessDesc(ctypes.Structure):
    _fields_ = (("location", CUmemLocation), ("flags", c_int))


# The arguments of each call. Every call returns a CUresult.
CALLS: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuGetErrorName": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetUuid": (POINTER(CUuuid), c_int),
    "cuDeviceGetUuid_v2": (POINTER(CUuuid), c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(c_void_p), c_int),
    "cuCtxPushCurrent_v2": (c_void_p,),
    "cuCtxPopCurrent_v2": (POINTER(c_void_p),),
    "cuCtxRecordEvent": (c_void_p, c_void_p),
    "cuCtxSynchronize": (),
    "cuThreadExchangeStreamCaptureMode": (POINTER(c_int),),
    "cuEventCreate": (POINTER(c_void_p), c_uint),
    "cuEventRecord": (c_void_p, c_void_p),
    "cuEventQuery": (c_void_p,),
    "cuEventDestroy_v2": (c_void_p,),
    "cuMemImportFromShareableHandle": (POINTER(c_uint64), c_void_p, c_int),
    "cuMemRelease": (c_uint64,),
    "cuMemAddressReserve": (POINTER(c_uint64), c_size_t, c_size_t, c_uint64, c_uint64),
    "cuMemAddressFree": (c_uint64, c_size_t),
    "cuMemMap": (c_uint64, c_size_t, c_size_t, c_uint64, c_uint64),
    "cuMemUnmap": (c_uint64, c_size_t),
    "cuMemSetAccess": (c_uint64, c_size_t, POINTER(CUmemAccessDesc), c_size_t),
}
# Under MIG, the first gives the UUID of the whole card, and the second that of the instance.
UUID_CALLS = ("cuDeviceGetUuid", "cuDeviceGetUuid_v2")
OPTIONAL_CALLS = (*UUID_CALLS, "cuCtxRecordEvent")


class Driver:
    def __init__(self) -> None:
        self.pid = os.getpid()
        self.calls: dict[str, Any] = {}
        try:
            library = ctypes.CDLL(LIBRARY)
            for name, arguments in CALLS.items():
                if name not in OPTIONAL_CALLS or hasattr(library, name):
                    call = self.calls[name] = getattr(library, name)
                    call.restype, call.argtypes = c_int, arguments
        except (OSError, AttributeError) as cause:
            raise UnsupportedError(
                f"borrowing a buffer needs the NVIDIA driver in this process too: {cause}"
            ) from None

    def call(self, name: str, *arguments: Any, tolerated: int = 0) -> bool:
        """Returns whether the call succeeded. It raises for any failure but the tolerated one."""
        if self.pid != os.getpid():
            raise ForkedError(
                "CUDA was started before a fork, so this process cannot borrow buffers: start it "
                "with multiprocessing's spawn method"
            )
        result: int = self.calls[name](*arguments)
        if result in (0, tolerated):
            return result == 0
        text = c_char_p()
        self.calls["cuGetErrorName"](result, byref(text))  # It leaves NULL if it fails.
        kind = NoMemoryError if result == CUDA_ERROR_OUT_OF_MEMORY else DeviceError
        cause = text.value.decode() if text.value else f"error {result}"
        raise kind(f"{name} failed in this process, for a borrowed buffer: {cause}")

    def find(self, uuid: bytes) -> tuple[int, int]:
        """Returns the GPU's number in this process, and its CUdevice."""
        count, device, found = c_int(), c_int(), CUuuid()
        if self.call("cuInit", 0, tolerated=CUDA_ERROR_NO_DEVICE):
            self.call("cuDeviceGetCount", byref(count))
        for ordinal in range(count.value):
            self.call("cuDeviceGet", byref(device), ordinal)
            for name in self.calls.keys() & UUID_CALLS:
                self.call(name, byref(found), device)
                if bytes(found) == uuid:
                    return ordinal, device.value
        parts = (uuid[:4], uuid[4:6], uuid[6:8], uuid[8:10], uuid[10:])
        raise DeviceError(
            f"the buffer is on GPU-{'-'.join(part.hex() for part in parts)}, which is not among "
            f"the {count.value} that this process can see: add it to CUDA_VISIBLE_DEVICES, or "
            "connect to the daemon of another GPU"
        )


class Context:
    """One GPU's primary context. It is kept until the process ends, as the frameworks keep it."""

    def __init__(self, driver: Driver, uuid: bytes) -> None:
        self.driver = driver
        self.ordinal, device = driver.find(uuid)
        self.handle = c_void_p()
        driver.call("cuDevicePrimaryCtxRetain", byref(self.handle), device)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """Makes it current in any thread, and puts back what the thread had."""
        call = self.driver.call
        # In any other mode, a query would spoil a graph that another thread is capturing.
        mode = c_int(CU_STREAM_CAPTURE_MODE_RELAXED)
        with contextlib.ExitStack() as undo:
            call("cuCtxPushCurrent_v2", self.handle)
            undo.callback(call, "cuCtxPopCurrent_v2", byref(c_void_p()))
            call("cuThreadExchangeStreamCaptureMode", byref(mode))
            undo.callback(call, "cuThreadExchangeStreamCaptureMode", byref(mode))
            yield

    def destroy_event(self, event: c_void_p) -> None:
        # This fails only after a fork or a fault, and the event is then of no more use.
        with contextlib.suppress(Error), self.entered():
            self.driver.call("cuEventDestroy_v2", event)


@functools.cache
def _driver() -> Driver:
    return Driver()


@functools.cache
def _context(uuid: bytes) -> Context:
    return Context(_driver(), uuid)


class Event:
    """Marks the end of the work that the borrower has queued so far."""

    def __init__(self, context: Context, stream: int | None) -> None:
        self._context = context
        self._handle = c_void_p()
        driver = context.driver
        with context.entered():
            driver.call("cuEventCreate", byref(self._handle), CU_EVENT_DISABLE_TIMING)
            weakref.finalize(self, context.destroy_event, self._handle).atexit = False
            # Any other stream may be another thread's, or destroyed by now, so it is never named.
            if stream in (None, 0, CU_STREAM_LEGACY):
                driver.call("cuEventRecord", self._handle, CU_STREAM_LEGACY)
            elif "cuCtxRecordEvent" in driver.calls:
                driver.call("cuCtxRecordEvent", context.handle, self._handle)
            else:  # Before CUDA 12.5. An event that was never recorded counts as passed.
                driver.call("cuCtxSynchronize")

    def has_passed(self) -> bool:
        with self._context.entered():
            return self._context.driver.call(
                "cuEventQuery", self._handle, tolerated=CUDA_ERROR_NOT_READY
            )


class DeviceMapping:
    """A lent buffer's memory, in this process's context. The caller keeps the descriptor."""

    def __init__(self, fd: int, size: int, uuid: bytes) -> None:
        context = self._context = _context(uuid)
        call = context.driver.call
        memory, address = c_uint64(), c_uint64()
        location = CUmemLocation(CU_MEM_LOCATION_TYPE_DEVICE, context.ordinal)
        access = CUmemAccessDesc(location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE)
        kind = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
        with context.entered(), contextlib.ExitStack() as undo:
            call("cuMemImportFromShareableHandle", byref(memory), fd, kind)
            try:
                call("cuMemAddressReserve", byref(address), size, 0, 0, 0)
                undo.callback(call, "cuMemAddressFree", address, size)
                call("cuMemMap", address, size, 0, memory, 0)
                undo.callback(call, "cuMemUnmap", address, size)
                call("cuMemSetAccess", address, size, byref(access), 1)
            finally:
                call("cuMemRelease", memory)  # The mapping keeps the memory without the handle.
            self._undo = undo.pop_all()
        self.address = address.value
        self.ordinal = context.ordinal

    def record_event(self, stream: int | None) -> Event:
        return Event(self._context, stream)

    def unmap(self) -> None:
        with self._context.entered():
            self._undo.close()
