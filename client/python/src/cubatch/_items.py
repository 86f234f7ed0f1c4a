"""A job's input, which is one item or a stack of equal items."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from ctypes import c_char_p, c_uint64, c_void_p
from typing import Any, NamedTuple, Union

import numpy as np

from . import _native
from ._buffer import Buffer
from ._errors import BadShapeError, LimitError
from ._formats import (
    UINT8,
    YUV_FORMATS,
    Shaped,
    holds_bytes,
    is_float32,
    is_plain,
    set_format,
    tell,
)
from ._memory import Array
from ._native import BYTES, F32, RANK_MAX
from ._options import FORMATS, fields_for
from ._parameters import ParameterSet
from ._spans import Use, as_array

Memory = Union[Array, Buffer]


class StackedItem(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    nbytes: int


def as_memory(data: Any) -> Memory:
    return data if isinstance(data, Buffer) else as_array(data)


def _item_of(stack: Memory, count: int, what: str) -> StackedItem:
    if stack.shape[:1] != (count,):
        raise BadShapeError(f"the stack has {count} items, and {what} is {tell(stack)}")
    shape = stack.shape[1:]
    return StackedItem(shape, stack.dtype, math.prod(shape) * stack.dtype.itemsize)


def _planes_in(data: tuple[Any, ...], name: str | None) -> list[Memory]:
    if not data or FORMATS.get(name or "") not in YUV_FORMATS:
        raise TypeError("a tuple is the planes of one YUV frame; for a batch, pass a list")
    return [as_memory(plane) for plane in data]


def element_type(item: Shaped) -> int:
    code = f"{item.dtype.kind}{item.dtype.itemsize}"
    if code not in _native.TYPES:
        raise BadShapeError(
            f"the pipeline cannot read {tell(item)}: convert it with astype to bool, an integer "
            "type, float16, float32 or float64"
        )
    if len(item.shape) > RANK_MAX:
        raise LimitError(
            f"the array has {len(item.shape)} dimensions, and the limit is {RANK_MAX}: reshape it"
        )
    return _native.TYPES.index(code)


class Input:
    """The caller's data, with the native job (`fields`) that its options describe.

    `planes` is the whole memory, and `item` the shape of one item's first plane. `count` is the
    number of items in a stack, or None. `array_type` is set if the job has the format ARRAY.
    """

    __slots__ = (
        "_has_rows",
        "_second",
        "array_type",
        "count",
        "fields",
        "item",
        "loses_its_form",
        "planes",
    )

    def __init__(
        self, data: Any, options: Mapping[str, Any], needs_types: bool, needs_axes: bool = False
    ) -> None:
        fields = self.fields = fields_for(options)
        name = options.get("format")
        self.count: int | None = None
        self.array_type: int | None = None
        self._second: Memory | None = None
        is_stack = options.get("stacked")
        if is_stack and isinstance(data, list):
            raise TypeError(
                "with stacked=True, the data is one array whose first axis is the items: use "
                "np.stack to make one from a list, or map to run several stacks"
            )
        self.planes = _planes_in(data, name) if isinstance(data, tuple) else [as_memory(data)]
        items = self._items_of_stack() if is_stack else self.planes
        item = self.item = items[0]
        self._has_rows = set_format(items, name, fields)
        if needs_types and name:
            self._refuse_reading_as(name, items)
        elif (needs_types and fields.format == BYTES and item.dtype not in (UINT8, np.bool_)) or (
            needs_axes and fields.format == F32
        ):
            self.array_type = element_type(item)
            fields.format = _native.ARRAY
        # Whether the daemon will see plain bytes, though the caller gave a type or axes.
        self.loses_its_form = (
            fields.format == BYTES and not name and (item.dtype != UINT8 or len(item.shape) != 1)
        )

    @property
    def named_array_bytes(self) -> int:
        """What the item's named arrays add to each set of parameters, or 0 if it has none."""
        return 0

    def _items_of_stack(self) -> Sequence[Shaped]:
        first = self.planes[0]
        if not first.shape:
            raise BadShapeError(f"a stack needs a first axis, and {tell(first)} has none")
        self.count = first.shape[0]
        return [_item_of(plane, self.count, "a plane") for plane in self.planes]

    def _refuse_reading_as(self, name: str, items: Sequence[Shaped]) -> None:
        for item in items:
            if not holds_bytes(item) and not (self.fields.format == F32 and is_float32(item)):
                raise BadShapeError(
                    f"with format={name!r}, the pipeline would misread the values of {tell(item)}: "
                    "leave out the format, or pass view(np.uint8) if you do mean the bytes"
                )

    def add_second(self, data: Any) -> None:
        memory = self._second = as_memory(data)
        first = self.item
        second = memory if self.count is None else _item_of(memory, self.count, "the second input")
        if not is_float32(second) and not is_plain(second):
            raise BadShapeError(f"the second input is float32, not {tell(second)}")
        have_axes = is_float32(first) and len(first.shape) > 1 and len(second.shape) > 1
        if have_axes and first.shape != second.shape:
            raise BadShapeError(f"the inputs differ in shape: {tell(first)} and {tell(second)}")

    def part(self, items: slice) -> Input:
        """Returns some of a stack's items, as a stack with a native job of its own."""
        part = copy.copy(self)
        part.fields = _native.Job.from_buffer_copy(self.fields)
        part.planes = [plane[items] for plane in self.planes]
        part.count = len(part.planes[0])
        part._second = None if self._second is None else self._second[items]
        return part

    def key(self) -> tuple[Any, ...]:
        """Items with equal keys look the same to the daemon."""
        fields = self.fields
        if self.array_type is not None:
            return self.array_type, self.item.shape
        return fields.format, fields.width, fields.height, 0 if fields.width else self.item.nbytes

    def uses(self) -> list[Use]:
        """Pairs each memory with its place in the native job."""
        fields, is_single = self.fields, self.count is None
        uses = []
        for index, plane in enumerate(self.planes):
            may_be_padded = is_single and self._has_rows[index]
            uses.append(Use(plane, fields.input[index], True, False, may_be_padded))
        if self._second is not None:
            uses.append(Use(self._second, fields.second))
        return uses

    def extend(self, fields: _native.Job, sets: list[ParameterSet]) -> _native.Extension:
        """Gives a native job an extension with the parameters, and the array's type and shape."""
        extension = fields.add_extension()
        if sets[0]:
            texts = sets[0] if len(sets) == 1 else tuple(itertools.chain.from_iterable(sets))
            extension.parameters = (c_char_p * len(texts))(*texts)
            extension.parameter_count = len(sets[0]) // 2
            extension.parameter_sets = len(sets)
        if self.array_type is not None:
            extension.type, extension.rank = self.array_type, len(self.item.shape)
            extension.dimensions = (c_uint64 * RANK_MAX)(*self.item.shape)
        return extension

    def question(self, pipeline: c_void_p, values: ParameterSet) -> _native.Job:
        """Returns a native job for one item and without its data, to describe or to measure."""
        fields = self.fields
        question = _native.Job(pipeline, 0, fields.format, fields.width, fields.height)
        question.input[0].size = self.item.nbytes
        if values or self.array_type is not None or self.named_array_bytes:
            self.extend(question, [values])
        return question
