"""What an array stands for: its format, its size and its planes."""

from __future__ import annotations

from typing import Any, Union

import numpy as np

from . import _native
from ._buffer import Buffer
from ._errors import BadShapeError
from ._memory import Array
from ._native import BGR, BYTES, F32, GRAY, I420, I422, I444, NV12, RGB
from ._options import FORMATS
from ._spans import Use, as_array

Memory = Union[Array, Buffer]


def as_memory(data: Any) -> Memory:
    return data if isinstance(data, Buffer) else as_array(data)


def is_float32(memory: Memory) -> bool:
    return memory.dtype.kind == "f" and memory.dtype.itemsize == 4


def is_plain(memory: Memory) -> bool:
    """Bytes with no shape, which are whatever the options say."""
    return len(memory.shape) == 1 and memory.dtype.itemsize == 1


def tell(memory: Memory) -> str:
    return f"{memory.dtype} {memory.shape}"


def _guess_format(memory: Memory) -> int:
    shape = memory.shape
    if memory.dtype == np.uint8 and memory.nbytes:
        if len(shape) == 2 or shape[2:] == (1,):
            return GRAY
        if shape[2:] == (3,):
            return RGB
    return F32 if is_float32(memory) else BYTES


def _planes_of(kind: int, width: int, height: int) -> list[tuple[int, int]]:
    """Each plane's rows, and the bytes in a row."""
    if kind in (GRAY, RGB, BGR):
        return [(height, width if kind == GRAY else 3 * width)]
    rows = (height + 1) // 2 if kind in (NV12, I420) else height
    across = width if kind == I444 else (width + 1) // 2
    return [(height, width), *([(rows, 2 * across)] if kind == NV12 else [(rows, across)] * 2)]


def _guess_sides(kind: int, planes: list[Memory]) -> tuple[int, int]:
    """A whole YUV frame is its planes one under another, as OpenCV has it."""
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


def _has_rows(memory: Memory, rows: int, row_bytes: int) -> bool:
    return len(memory.shape) > 1 and memory.shape[0] == rows and memory.nbytes == rows * row_bytes


def _describe_image(planes: list[Memory], fields: _native.Job, name: str) -> list[Use]:
    kind = fields.format
    width, height = _guess_sides(kind, planes)
    width, height = fields.width, fields.height = fields.width or width, fields.height or height
    if not width or not height:
        raise BadShapeError(f"{name} in {tell(planes[0])} needs a width and a height")
    frame = f"a {width}x{height} {name} frame"
    layouts = _planes_of(kind, width, height)
    for plane in planes:
        if plane.dtype != np.uint8 and not is_plain(plane):
            raise BadShapeError(f"{frame} is uint8, not {tell(plane)}")
    if len(planes) == 1 and len(layouts) > 1:
        size = sum(rows * row_bytes for rows, row_bytes in layouts)
        if planes[0].nbytes != size:
            raise BadShapeError(f"{frame} is {size} bytes, and {tell(planes[0])} is not")
        if len(planes[0].shape) > 2 and kind == I444 and planes[0].shape[-2:] != (height, width):
            raise BadShapeError(f"{frame} is three planes, not {tell(planes[0])}")
        is_even = kind == NV12 and width % 2 == 0 and _has_rows(planes[0], size // width, width)
        return [Use(planes[0], fields.input[0], may_be_padded=is_even)]
    if len(planes) != len(layouts):
        raise BadShapeError(f"{frame} has {len(layouts)} planes, not {len(planes)}")
    for plane, (rows, row_bytes) in zip(planes, layouts):
        is_flat = is_plain(plane) and plane.nbytes == rows * row_bytes
        if not is_flat and not _has_rows(plane, rows, row_bytes):
            raise BadShapeError(
                f"{frame} needs {rows} rows of {row_bytes} bytes, not {tell(plane)}"
            )
    return [
        Use(plane, fields.input[index], may_be_padded=not is_plain(plane))
        for index, plane in enumerate(planes)
    ]


def describe_input(data: Any, name: str | None, fields: _native.Job) -> list[Use]:
    """Sets the job's format and sides, and returns the memory of its planes."""
    if isinstance(data, tuple):
        if not data or FORMATS.get(name or "") not in (NV12, I420, I422, I444):
            raise TypeError("a tuple is the planes of one YUV frame; for a batch, pass a list")
        planes = [as_memory(plane) for plane in data]
    else:
        planes = [as_memory(data)]
    kind = fields.format = FORMATS[name] if name else _guess_format(planes[0])
    if kind not in (BYTES, F32):
        return _describe_image(planes, fields, name or ("gray" if kind == GRAY else "rgb"))
    if fields.width or fields.height:
        raise BadShapeError(f"with a width or a height, {tell(planes[0])} needs an image's format")
    if kind == F32 and not is_float32(planes[0]) and not is_plain(planes[0]):
        raise BadShapeError(f"f32 is float32, not {tell(planes[0])}")
    return [Use(planes[0], fields.input[0])]
