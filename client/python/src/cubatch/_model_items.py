"""The items of a pipeline with models: an array exactly as it is, or a dict of named arrays."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from . import _native
from ._buffer import Buffer
from ._details import Details
from ._errors import BadRequestError, BadShapeError, LimitError
from ._formats import UINT8, tell
from ._items import Input, StackedItem, element_type
from ._link import Link
from ._memory import Array
from ._model import Model, Port, read_ports
from ._native import BYTES, F32, c_text, lib
from ._parameters import ParameterSet
from ._spans import as_array

ALIGNMENT = 8  # the size of the largest element
PACKED_BYTES_MAX = (1 << 31) - 1  # NumPy's limit for a structured type
NUMBERS = (bool, int, float)
PYTHON_VALUES = frozenset({list, tuple, range, *NUMBERS})


def _type_of(item: Any) -> int:
    return element_type(StackedItem(item.shape, UINT8, 0) if item.dtype.kind == "b" else item)


class ArrayInput(Input):
    """An array whose type and axes reach the daemon, wherever a model may need them."""

    __slots__ = ()

    def __init__(self, data: Any, options: Mapping[str, Any], details: Details) -> None:
        super().__init__(data, options, details.needs_types)
        fields, item = self.fields, self.item
        if self.array_type is not None or (options and _names_a_frame(options)):
            return
        # Plain bytes are the same array to a model, and may be an image file that lacks decode.
        if item.dtype == UINT8 and len(item.shape) == 1:
            return
        # A picture stays one if a step other than model reads it.
        if (
            details.feeds_only_models
            or fields.format == F32
            or (fields.format == BYTES and details.feeds_a_model)
        ):
            self.array_type = _type_of(item)
            fields.format, fields.width, fields.height = _native.ARRAY, 0, 0
            self._has_rows, self.loses_its_form = [False], False


def _names_a_frame(options: Mapping[str, Any]) -> bool:
    return bool(options.get("format") or options.get("width") or options.get("height"))


class Packing(NamedTuple):
    """Where one item's arrays lie. `dtype` has a field for each, and `arrays` is for C."""

    dtype: np.dtype[Any]
    arrays: Any
    text_bytes: int  # at least what their lines take in a set of parameters


@functools.lru_cache(maxsize=1024)
def _packing_of(layout: tuple[tuple[str, np.dtype[Any], tuple[int, ...]], ...]) -> Packing:
    arrays = (_native.NamedArray * len(layout))()
    formats, offsets, size, text_bytes = [], [], 0, 0
    for native, (name, dtype, shape) in zip(arrays, layout):
        native.name = encoded = c_text(name, "an array's name")
        try:
            native.type = _type_of(StackedItem(shape, dtype, 0))
        except (BadShapeError, LimitError) as refusal:
            raise type(refusal)(f"array {name!r}: {refusal}") from None
        native.rank, native.offset = len(shape), size
        native.dimensions[: len(shape)] = shape
        formats.append((dtype.newbyteorder("="), shape))
        offsets.append(size)
        text_bytes += len(f"=bf16 {shape} {size} \n") + len(encoded)
        size += int(np.prod(shape, dtype=object)) * dtype.itemsize
        size += -size % ALIGNMENT
    if size > PACKED_BYTES_MAX:
        raise LimitError(f"the dict's arrays are {size} bytes for one item, and the limit is 2 GiB")
    names = [f"f{index}" for index in range(len(layout))]
    fields = {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
    return Packing(np.dtype(fields), arrays, text_bytes)  # type: ignore[call-overload]


def _count_items(arrays: dict[str, Array]) -> int:
    first = next(iter(arrays.values()))
    if not first.shape or any(array.shape[:1] != first.shape[:1] for array in arrays.values()):
        told = ", ".join(f"{name!r} is {tell(array)}" for name, array in arrays.items())
        raise BadShapeError(f"a stack's arrays must have the same first axis, but {told}")
    return len(first)


class NamedInput(Input):
    """Named arrays, which are packed into one run of bytes for each item."""

    __slots__ = ("_layout", "_packing")

    def __init__(self, arrays: dict[str, Array], options: Mapping[str, Any]) -> None:
        if not arrays:
            raise BadShapeError("the dict is empty: give an array for each of the model's inputs")
        if options and _names_a_frame(options):
            raise BadShapeError("a dict of arrays takes no format, width or height")
        axes = (_count_items(arrays),) if options.get("stacked") else ()
        self._layout = tuple([(name, a.dtype, a.shape[len(axes) :]) for name, a in arrays.items()])
        packing = self._packing = _packing_of(self._layout)
        memory = np.zeros((*axes, packing.dtype.itemsize), UINT8)
        if memory.size:
            items: Array = np.ndarray(axes, packing.dtype, memory)
            for field, array in zip(packing.dtype.names or (), arrays.values()):
                items[field] = array
        super().__init__(memory, options, needs_types=False)

    @property
    def named_array_bytes(self) -> int:
        return self._packing.text_bytes

    def key(self) -> tuple[Any, ...]:
        return (self._layout,)

    def extend(self, fields: _native.Job, sets: list[ParameterSet]) -> _native.Extension:
        extension = super().extend(fields, sets)
        extension.arrays, extension.array_count = self._packing.arrays, len(self._layout)
        return extension


def _from_python(values: Any, port: Port | None, what: str) -> Array:
    """Gives Python's numbers the type of the model's input. Only floats may be rounded."""
    try:
        array = np.array(values)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise BadShapeError(
            f"{what} is not an array of numbers: its lists must have equal lengths, so pad them, "
            "and its integers must fit 64 bits"
        )
    wanted = port.dtype if port else None
    if wanted is None or array.dtype == wanted:
        return array
    with np.errstate(all="ignore"):
        made: Array = array.astype(wanted)
        if array.dtype.kind == wanted.kind == "f":
            is_kept = np.isinf(made) == np.isinf(array)
        else:
            is_kept = (made.astype(array.dtype) == array) & (made == array)
    if not is_kept.all():
        raise BadShapeError(f"the model takes {wanted}, and {what} has {array[~is_kept][0]}")
    return made


class ModelItems:
    """Makes the inputs of one pipeline that has models, and does not decode."""

    def __init__(self, link: Link, details: Details, loaded: Mapping[str, Model]) -> None:
        self._link = link
        self._details = details
        models = {name: loaded.get(name) for name in details.models}
        self._inputs = {name: model.inputs if model else None for name, model in models.items()}
        self._ports: dict[str, Port] | None = None

    def _find_ports(self) -> dict[str, Port]:
        """Returns the models' inputs by name. An earlier model in the text has precedence."""
        if self._ports is None:
            inputs = dict(self._inputs)
            if None in inputs.values():
                for row in self._link.ask_json(lib.cubatch_list_models)["models"]:
                    if row["source"] == "operator" and inputs.get(row["name"], ()) is None:
                        inputs[row["name"]] = read_ports(row["inputs"] or [])
            ports: dict[str, Port] = {}
            for listed in inputs.values():
                for port in listed or ():
                    ports.setdefault(port.name, port)
            self._ports = ports
        return self._ports

    def _array_of(self, name: Any, value: Any) -> Array:
        if type(value) in PYTHON_VALUES:
            return _from_python(value, self._find_ports().get(name), repr(name))
        if isinstance(value, Buffer):
            raise BadRequestError(f"a dict cannot hold a resident buffer: download {name!r} first")
        try:
            return as_array(value)
        except TypeError:
            raise TypeError(f"{name!r} is an array or a list, not {type(value).__name__}") from None

    def make(self, data: Any, options: Mapping[str, Any]) -> Input:
        if type(data) is not np.ndarray and self._details.feeds_a_model:
            if isinstance(data, Mapping):
                return NamedInput({k: self._array_of(k, v) for k, v in data.items()}, options)
            if isinstance(data, list) and not options.get("stacked"):
                port = next(iter(self._find_ports().values()), None)
                data = _from_python(data, port, "the item")
            elif type(data) in (*NUMBERS, str):
                raise TypeError(
                    f"an item is an array or a dict of them, not {type(data).__name__}: run takes "
                    "a list as several items, and so does map with anything that it is given"
                )
        return ArrayInput(data, options, self._details)
