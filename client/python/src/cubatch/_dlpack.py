"""Makes DLPack capsules, for memory on the host or on a GPU.

NumPy makes each capsule, and this module only corrects its device. So the deleter is NumPy's, in C.
Unlike a ctypes callback, it is safe while an exception is set, and after the interpreter has ended.
"""

from __future__ import annotations

import ctypes
import operator
from ctypes import c_char_p, c_int32, c_uint32, c_uint64, c_void_p, py_object
from typing import Any

import numpy as np

from ._memory import Array

CPU, CUDA = 1, 2
HOST = (CPU, 0)
IS_COPIED = 2
VERSIONED = b"dltensor_versioned"


class _Tensor(ctypes.Structure):
    """The start of a DLTensor, which is also the start of a DLManagedTensor."""

    _fields_ = (("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32))


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", _Tensor),
    )


_name_of = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def check_dtype(dtype: np.dtype[Any]) -> None:
    try:
        np.empty(0, dtype).__dlpack__()
    except (BufferError, TypeError):  # NumPy before 1.24 raises the second.
        raise BufferError(f"DLPack cannot describe a buffer of {dtype}") from None


def check_stream(stream: Any, device: tuple[int, int]) -> int | None:
    if stream is None:
        return None
    number = operator.index(stream)
    if number < -1:
        raise ValueError(f"stream is -1 or a CUDA stream's handle, not {number}")
    if device == HOST and number != -1:
        raise BufferError(f"host memory has no streams, so stream must be None, not {number}")
    return number


def make_capsule(
    array: Array, device: tuple[int, int], max_version: tuple[int, int] | None, is_copy: bool
) -> Any:
    """NumPy never touches the array's elements, so they may be on a GPU."""
    # The protocol lets a producer answer with the old form, which is all that NumPy had before 2.1.
    if max_version and max_version[0] >= 1 and np.lib.NumpyVersion(np.__version__) >= "2.1.0":
        capsule = array.__dlpack__(max_version=(1, 0))
    else:
        capsule = array.__dlpack__()
    name = _name_of(capsule)
    address = _pointer_of(capsule, name)
    if name == VERSIONED:
        managed = _VersionedTensor.from_address(address)
        managed.flags |= IS_COPIED if is_copy else 0
        tensor = managed.tensor
    else:
        tensor = _Tensor.from_address(address)
    tensor.device_type, tensor.device_id = device
    return capsule
