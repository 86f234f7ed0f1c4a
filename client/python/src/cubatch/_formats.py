"""Works out an item's format and size from its arrays and the job's options."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from . import _native
from ._errors import BadShapeError
from ._native import BGR, BYTES, F32, GRAY, I420, I422, I444, NV12, RGB, SIDE_MAX
from ._options import FORMATS

YUV_FORMATS = (NV12, I420, I422, I444)
# Comparing with a dtype is faster than comparing with np.uint8, and every job does it.
UINT8 = np.dtype(np.uint8)


class Shaped(Protocol):
    """An array, a Buffer, or one item of a stack."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    @property
    def nbytes(self) -> int: ...


def is_float32(item: Shaped) -> bool:
    return item.dtype.kind == "f" and item.dtype.itemsize == 4


def is_plain(item: Shaped) -> bool:
    """Whether it is a flat run of bytes, which can hold any format that the options name."""
    return len(item.shape) == 1 and item.dtype.itemsize == 1


def holds_bytes(item: Shaped) -> bool:
    """Whether each element has the same value as its byte. That is not so for int8."""
    return item.dtype.itemsize == 1 and item.dtype.kind != "i"


def tell(item: Shaped) -> str:
    return f"{item.dtype} {item.shape}"


def advice_for(item: Shaped) -> str:
    """Returns the end of a message that refuses an array as a picture. It may be empty."""
    shape = item.shape
    if item.dtype != UINT8 or len(shape) != 3 or shape[2] in (1, 3):
        return ""
    ways = []
    if shape[2] in (2, 4):
        colours = ":3" if shape[2] == 4 else "0"
        ways.append(f"if its last channel is alpha, pass array[..., {colours}]")
    if shape[0] in (1, 3, 4):
        planes = "array[:3]" if shape[0] == 4 else "array"
        ways.append(f"if its channels come first, pass np.moveaxis({planes}, 0, -1)")
    return "".join(f"; {way}" for way in ways)


def _guess_format(item: Shaped) -> int:
    shape = item.shape
    if len(shape) > 1 and item.dtype == UINT8 and item.nbytes and max(shape) <= SIDE_MAX:
        if len(shape) == 2 or shape[2:] == (1,):
            return GRAY
        if shape[2:] == (3,):
            return RGB
    return F32 if is_float32(item) else BYTES


def _planes_of(kind: int, width: int, height: int) -> list[tuple[int, int]]:
    """Returns each plane's number of rows, and the bytes in a row."""
    if kind in (GRAY, RGB, BGR):
        return [(height, width if kind == GRAY else 3 * width)]
    rows = (height + 1) // 2 if kind in (NV12, I420) else height
    across = width if kind == I444 else (width + 1) // 2
    return [(height, width), *([(rows, 2 * across)] if kind == NV12 else [(rows, across)] * 2)]


def _guess_sides(kind: int, planes: Sequence[Shaped]) -> tuple[int, int]:
    """A YUV frame in one array has its planes one under another, as in OpenCV."""
    shape = planes[0].shape
    if len(shape) < 2:
        return 0, 0
    if kind in (RGB, BGR) and len(shape) == 2:
        return shape[1] // 3, shape[0]
    if kind in (GRAY, RGB, BGR) or len(planes) > 1:
        return shape[1], shape[0]
    if len(shape) > 2:
        return 0, 0
    return shape[1], shape[0] * 2 // {I422: 4, I444: 6}.get(kind, 3)


def _has_rows(item: Shaped, rows: int, row_bytes: int) -> bool:
    return len(item.shape) > 1 and item.shape[0] == rows and item.nbytes == rows * row_bytes


def _set_image(planes: Sequence[Shaped], fields: _native.Job, name: str) -> list[bool]:
    kind = fields.format
    width, height = _guess_sides(kind, planes)
    width, height = fields.width, fields.height = fields.width or width, fields.height or height
    if not width or not height:
        raise BadShapeError(f"{name} in {tell(planes[0])} needs a width and a height")
    frame = f"a {width}x{height} {name} frame"
    layouts = _planes_of(kind, width, height)
    for plane in planes:
        if plane.dtype != UINT8 and not is_plain(plane):
            raise BadShapeError(f"{frame} is uint8, not {tell(plane)}")
    if len(planes) == 1 and len(layouts) > 1:
        size = sum(rows * row_bytes for rows, row_bytes in layouts)
        if planes[0].nbytes != size:
            raise BadShapeError(f"{frame} is {size} bytes, and {tell(planes[0])} is not")
        if len(planes[0].shape) > 2 and kind == I444 and planes[0].shape[-2:] != (height, width):
            raise BadShapeError(f"{frame} is three planes, not {tell(planes[0])}")
        return [kind == NV12 and width % 2 == 0 and _has_rows(planes[0], size // width, width)]
    if len(planes) != len(layouts):
        raise BadShapeError(f"{frame} has {len(layouts)} planes, not {len(planes)}")
    for plane, (rows, row_bytes) in zip(planes, layouts):
        is_flat = is_plain(plane) and plane.nbytes == rows * row_bytes
        if not is_flat and not _has_rows(plane, rows, row_bytes):
            raise BadShapeError(
                f"{frame} needs {rows} rows of {row_bytes} bytes, not {tell(plane)}"
                f"{advice_for(plane)}"
            )
    return [not is_plain(plane) for plane in planes]


def set_format(planes: Sequence[Shaped], name: str | None, fields: _native.Job) -> list[bool]:
    """Sets the job's format, width and height. `name` is the format that the options give.

    Returns, for each plane, whether its first axis is rows that may have padding between them.
    """
    kind = fields.format = FORMATS[name] if name else _guess_format(planes[0])
    if kind not in (BYTES, F32):
        return _set_image(planes, fields, name or ("gray" if kind == GRAY else "rgb"))
    if fields.width or fields.height:
        raise BadShapeError(f"with a width or a height, {tell(planes[0])} needs an image's format")
    if kind == F32 and not is_float32(planes[0]) and not is_plain(planes[0]):
        raise BadShapeError(f"f32 is float32, not {tell(planes[0])}")
    return [False]
