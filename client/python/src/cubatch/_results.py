"""What a job makes, as NumPy and Python have it."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from . import _native
from ._errors import ProtocolError
from ._native import Result, Shape

Layout = tuple[tuple[int, ...], "np.dtype[Any]"]

# Each record's fields, as a structured type.
RECORDS: dict[int, np.dtype[Any]] = {
    _native.STATS: np.dtype([(name, "u8") for name in ("count", "min", "max", "sum", "runs")]),
    _native.BBOX: np.dtype([(name, "u8") for name in ("nonzero", "x", "y", "width", "height")]),
    _native.SUM: np.dtype([("count", "u8"), ("sum", "f8")]),
    _native.HISTOGRAM: np.dtype([("bins", "u8", (256,))]),
}


def layout_of(shape: Shape) -> Layout:
    """A record has no axes, and a structured type."""
    kind = shape.format
    if kind in RECORDS:
        return (), RECORDS[kind]
    if kind in (_native.GRAY, _native.RGB, _native.BGR):
        colour = () if kind == _native.GRAY else (3,)
        return (shape.height, shape.width, *colour), np.dtype("u1")
    if kind in (_native.TENSOR_F32, _native.TENSOR_F16):
        sample = "f4" if kind == _native.TENSOR_F32 else "f2"
        return (shape.channels, shape.height, shape.width), np.dtype(sample)
    if kind in (_native.F32, _native.BYTES):
        dtype = np.dtype("f4" if kind == _native.F32 else "u1")
        return (shape.size // dtype.itemsize,), dtype
    raise ProtocolError(f"the daemon makes format {kind}, which this package does not know")


def read_record(result: Result) -> dict[str, Any]:
    """For the records that fit a result, which is all but a histogram."""
    kind = result.shape.format
    if kind == _native.SUM:
        return dict(zip(("count", "sum"), struct.unpack_from("Qd", result.record)))
    record: dict[str, Any] = dict(zip(RECORDS[kind].names or (), result.record[:5]))
    if record.get("count") == 0:
        record.update(min=None, max=None)
    return record
