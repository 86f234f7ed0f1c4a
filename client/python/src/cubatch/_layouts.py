"""The shapes and dtypes of a pipeline's results, as the daemon describes them."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import Any

import numpy as np

from . import _native
from ._details import Details
from ._errors import BadShapeError, ProtocolError, UnsupportedError
from ._files import is_image_file
from ._formats import advice_for, is_float32, tell
from ._items import Input
from ._link import Link
from ._memory import Array
from ._native import lib
from ._parameters import ParameterSet

CACHED_MAX = 4096
IMAGE_FORMATS = (_native.GRAY, _native.RGB, _native.BGR)


class Layout(tuple[tuple[int, ...], "np.dtype[Any]"]):
    """The pair (shape, dtype) of a result. A record has no axes, and a structured dtype."""

    _to_source: Array | None = None
    _is_from_old_daemon = False
    _has_rows = False  # whether its first axis is an image's rows, which may have padding

    @property
    def shape(self) -> tuple[int, ...]:
        return self[0]

    @property
    def dtype(self) -> np.dtype[Any]:
        return self[1]

    @property
    def to_source(self) -> Array | None:
        """A 2 x 3 matrix for an image or a tensor, and None for any other result.

        The point (x, y) of the result shows the point `to_source @ (x, y, 1)` of the input. A stack
        has a matrix for each item.
        """
        if self._is_from_old_daemon:
            raise UnsupportedError(
                "the daemon is too old to give to_source: upgrade cubatchd to 0.2 or later"
            )
        return self._to_source


# An empty stack may have no parameter values at all, and then its arrays cannot be described.
UNKNOWN = Layout(((), np.dtype(np.uint8)))


def layout_of_array(native: _native.Layout) -> Layout:
    if native.type >= len(_native.TYPES):
        raise ProtocolError(
            f"the pipeline makes elements of type {native.type}, which this package does not know"
        )
    layout = Layout((tuple(native.dimensions[: native.rank]), np.dtype(_native.TYPES[native.type])))
    if any(native.to_source):
        layout._to_source = np.array(native.to_source[:]).reshape(2, 3)
    layout._has_rows = native.format in IMAGE_FORMATS
    return layout


def _layout_from_old_daemon(native: _native.Shape) -> Layout:
    """A daemon of release 0.1 gives an array's format and size, but not its type or dimensions."""
    kind = native.format
    floats = {_native.F32: "f4", _native.TENSOR_F32: "f4", _native.TENSOR_F16: "f2"}
    dtype = np.dtype(floats.get(kind, "u1"))
    if not native.width:
        return Layout(((native.size // dtype.itemsize,), dtype))
    shape: tuple[int, ...] = native.height, native.width
    if kind != _native.GRAY:
        shape = (native.channels, *shape) if kind in floats else (*shape, native.channels)
    layout = Layout((shape, dtype))
    layout._is_from_old_daemon = True
    layout._has_rows = kind in IMAGE_FORMATS
    return layout


def _keep_axes(layouts: list[Layout], source: Input, details: Details) -> list[Layout]:
    """The daemon is given floats as one run. A result as long as that run gets the input's axes."""
    item = source.item
    if details.models or not is_float32(item):
        return layouts
    run = (item.nbytes // 4,), np.dtype("f4")
    return [Layout((item.shape, run[1])) if layout == run else layout for layout in layouts]


def require_alike(first: list[Layout], other: list[Layout], index: int) -> None:
    """Checks that item `index` of a stack has the layouts of its first item."""
    for wanted, made in zip(first, other):
        if wanted != made:
            raise BadShapeError(
                f"item {index}: its parameters make a result of shape {made.shape}, and the first "
                f"item's make {wanted.shape}; a stack's results must be alike, so resize them or "
                "send separate jobs"
            )


def stack_of(items: Sequence[Layout], count: int) -> Layout:
    """Adds a stack's first axis. `items` has one layout for all items, or one for each."""
    stack = Layout(((count, *items[0].shape), items[0].dtype))
    matrices = [item.to_source for item in items if item.to_source is not None]
    if matrices:
        stack._to_source = np.broadcast_to(np.stack(matrices), (count, 2, 3))
    return stack


class Layouts:
    """Describes one open pipeline. Each answer has a Layout for each result of one item."""

    def __init__(self, link: Link, pipeline: c_void_p, details: Details) -> None:
        self._link = link
        self._pipeline = pipeline
        self._details = details
        self._cache: dict[tuple[Any, ...], list[Layout]] = {}
        self._takes_floats: bool | None = None

    def _ask(self, source: Input, values: ParameterSet) -> list[Layout]:
        question = source.question(self._pipeline, values)
        records, call = self._details.records, self._link.call
        natives, count = (_native.Layout * _native.RESULTS_MAX)(), c_size_t()
        try:
            call(lib.cubatch_describe_results, None, byref(question), natives, byref(count))
        except BadShapeError as refusal:
            if not is_image_file(source):
                raise
            raise BadShapeError(
                f"{refusal}; the data is an image file, so add decode as the first step"
            ) from None
        except UnsupportedError:
            shape, only = _native.Shape(), records[0]
            call(lib.cubatch_describe, None, byref(question), byref(shape))
            return [Layout(((), only.dtype)) if only else _layout_from_old_daemon(shape)]
        return [
            Layout(((), record.dtype)) if record else layout_of_array(native)
            for record, native in zip(records, natives)
        ]

    def ask(self, source: Input, values: ParameterSet) -> list[Layout]:
        """Always asks the daemon, so the answer has the right `to_source` for these values."""
        return _keep_axes(self._ask(source, values), source, self._details)

    def unknown(self) -> list[Layout]:
        return [Layout(((), one.dtype)) if one else UNKNOWN for one in self._details.records]

    def find(self, source: Input, values: ParameterSet) -> list[Layout]:
        """Asks only if the shapes could be new. The answer's `to_source` may be another job's."""
        details = self._details
        # A record is the same for every item, and the job itself fails if the item does not suit.
        # But what is no picture is asked about apart, so that its refusal can say what would help.
        key: tuple[Any, ...] = (not source.fields.width,)
        if not details.makes_only_records:
            key = source.key(), details.parameters.shaping_values(values)
        layouts = self._cache.get(key)
        if not layouts:
            layouts = self._ask(source, values)
            if len(self._cache) >= CACHED_MAX:
                self._cache.clear()
            self._cache[key] = layouts
        return layouts if details.makes_only_records else _keep_axes(layouts, source, details)

    def check_as_bytes(self, source: Input, values: ParameterSet) -> None:
        """Checks an array that has a type or axes, and would go to the daemon as plain bytes."""
        # The daemon would read the bytes of a float64 or an int32 as float32.
        if self._needs_whole_floats(values):
            raise BadShapeError(
                f"the pipeline takes float32, not {tell(source.item)}: use astype(np.float32)"
            )
        try:
            self.find(source, values)
        except BadShapeError as refusal:
            raise BadShapeError(
                f"{tell(source.item)} is no image, which is uint8 HxW or HxWx3 with sides of 1 to "
                f"{_native.SIDE_MAX}: {refusal}{advice_for(source.item)}"
            ) from None

    def _needs_whole_floats(self, values: ParameterSet) -> bool:
        """Whether the pipeline refuses an input of one byte, but accepts one of four."""
        for size in (1, 4):
            if self._takes_floats is None:
                try:
                    self._ask(Input(bytes(size), {}, needs_types=False), values)
                except BadShapeError:
                    continue
                self._takes_floats = size == 4
        return bool(self._takes_floats)
