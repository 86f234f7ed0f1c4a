"""Turns a job's `params` into the text that the C library takes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import c_char_p
from typing import Any

from ._errors import BadArgumentError
from ._native import Extension, c_text
from ._seeds import Seed

# One item's parameters: a name, its value, the next name, and so on, in the pipeline's order.
ParameterSet = tuple[bytes, ...]


def _as_python(value: Any) -> Any:
    """Converts the scalars and arrays of NumPy, PyTorch and others to numbers and lists."""
    return value.tolist() if hasattr(value, "tolist") else value


def _number_text(given: Any, name: str) -> str:
    number = _as_python(given)
    if isinstance(number, int):
        return str(int(number))
    if isinstance(number, float):
        return repr(float(number))
    raise BadArgumentError(
        f"{name} must be a string, a number, a flat sequence of numbers, a 2 x 3 matrix or a "
        f"polygon's three or more points, but it has a {type(given).__name__}"
    )


def _flatten_polygon(value: Sequence[Any]) -> Sequence[Any]:
    """Takes three or more (x, y) points, also as OpenCV's contours have them, each in a list.

    Any other value is returned as it is. So two corners are never misread as x, y, width, height.
    """
    if len(value) < 3 or isinstance(value[0], (int, float)):
        return value
    numbers: list[Any] = []
    for point in map(_as_python, value):
        if isinstance(point, (tuple, list)) and len(point) == 1:
            point = _as_python(point[0])
        if not isinstance(point, (tuple, list)) or len(point) != 2:
            return value
        numbers += point
    return numbers


def _flatten_matrix(value: Sequence[Any]) -> Sequence[Any]:
    """Takes two rows of three numbers, as OpenCV has them. Any other value is returned as it is."""
    rows = [_as_python(row) for row in value] if len(value) == 2 else []
    is_matrix = rows and all(isinstance(row, (tuple, list)) and len(row) == 3 for row in rows)
    return [*rows[0], *rows[1]] if is_matrix else value


def _value_text(given: Any, name: str) -> bytes:
    """`name` is the parameter as messages call it."""
    value = given if type(given) in (str, tuple) else _as_python(given)
    if isinstance(value, str):
        return c_text(value, name)
    # A box is the commonest value, and this takes a third of the time of the general case below.
    if type(value) in (tuple, list) and len(value) == 4:
        x, y, width, height = value
        if type(x) is type(y) is type(width) is type(height) is int:
            return b"%d/%d/%d/%d" % (x, y, width, height)
    if isinstance(value, (tuple, list, Sequence)) and not isinstance(value, (bytes, bytearray)):
        numbers = _flatten_polygon(_flatten_matrix(value))
        texts = [str(one) if type(one) is int else _number_text(one, name) for one in numbers]
        return "/".join(texts).encode()
    return _number_text(value, name).encode()


def is_for_each_item(params: Any) -> bool:
    """Whether `params` has an entry for each item, and is not one dict for all."""
    if params is None or isinstance(params, (dict, Mapping)):
        return False
    if isinstance(params, (str, bytes)) or not hasattr(params, "__iter__"):
        raise TypeError(
            f"params is a dict, or a list with a dict for each item, not {type(params).__name__}"
        )
    return True


def check_count(params: Any, count: int) -> None:
    """Checks that `params` is a list with an entry for each of `count` items."""
    if not hasattr(params, "__len__"):
        raise TypeError(f"params is a dict or a list here, not {type(params).__name__}")
    if len(params) != count:
        raise BadArgumentError(f"there are {count} items, and params has {len(params)}")


class ReusableExtension:
    """An extension that has only one set of parameters, a seed, or both.

    The C library reads an extension only while it submits the job. Filling this one again costs a
    fraction of what making a new one does.
    """

    __slots__ = ("_extension", "_texts")

    def __init__(self, values: ParameterSet) -> None:
        self._texts = (c_char_p * len(values))(*values)
        self._extension = Extension(self._texts, len(values) // 2, 1 if values else 0)

    def fill(self, values: ParameterSet, seed: Seed | None) -> Extension:
        """The names must be the same as before."""
        extension = self._extension
        if values:
            self._texts[1::2] = [*values[1::2]]
        if seed:
            seed.write_to(extension)
        elif extension.has_seed:
            extension.has_seed = extension.seed = extension.seed_index = 0
        return extension


class Parameters:
    """The {name} parameters of one pipeline."""

    def __init__(self, table: list[dict[str, Any]]) -> None:
        # Each name has its form for C, and its form for messages.
        self._names: dict[str, tuple[bytes, str]] = {
            row["name"]: (row["name"].encode(), f"parameter {{{row['name']}}}") for row in table
        }
        self._shaping = [2 * index + 1 for index, row in enumerate(table) if row["shapes_results"]]

    def encode(self, params: Any, count: int | None) -> list[ParameterSet]:
        """Returns one set, or a set for each item if a stack of `count` items has a list."""
        if params is None and not self._names:
            return [()]
        if count is None or not is_for_each_item(params):
            return [self._encode_set(params)]
        check_count(params, count)
        sets: list[ParameterSet] = []
        try:
            for one in params:
                sets.append(self._encode_set(one))
        except BadArgumentError as failure:
            raise BadArgumentError(f"item {len(sets)}: {failure}") from None
        return sets

    def shaping_values(self, values: ParameterSet) -> ParameterSet:
        """Picks the values that can change the size of a result."""
        return tuple([values[index] for index in self._shaping]) if self._shaping else ()

    def _encode_set(self, params: Any) -> ParameterSet:
        if params is None:
            params = {}
        if not isinstance(params, (dict, Mapping)):
            raise BadArgumentError(f"one item's params is a dict, not {type(params).__name__}")
        if params.keys() != self._names.keys():
            raise self._wrong_names(params)
        encoded: ParameterSet = ()
        for name, (c_name, message_name) in self._names.items():
            encoded += c_name, _value_text(params[name], message_name)
        return encoded

    def _wrong_names(self, params: Mapping[Any, Any]) -> BadArgumentError:
        for name in params:
            if name not in self._names:
                known = ", ".join(f"{{{known}}}" for known in self._names) or "none"
                return BadArgumentError(f"unknown parameter {name!r}: the pipeline has {known}")
        missing = next(name for name in self._names if name not in params)
        return BadArgumentError(f"parameter {{{missing}}} is missing: give it in params")
