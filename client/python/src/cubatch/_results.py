"""Gives a job's results their memory, and turns them into what the caller gets."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._details import Details
from ._errors import BadRequestError, BadShapeError, OverlapError
from ._formats import tell
from ._items import Memory, as_memory
from ._layouts import UNKNOWN, Layout
from ._native import Result


def given_outputs(details: Details, out: Any) -> list[Any]:
    """Returns what the caller gave for each result, or None."""
    names = details.names
    if not names:
        if details.records[0]:
            raise BadRequestError("the pipeline makes a record, so it takes no out")
        if isinstance(out, dict):
            raise BadRequestError("the pipeline's result has no label, so out cannot be a dict")
        return [out]
    if not isinstance(out, Mapping):
        raise BadRequestError(
            f"the pipeline's results have names, so out is a dict with any of {', '.join(names)}"
        )
    for name, given in out.items():
        if name not in names:
            raise BadRequestError(f"out has {name!r}, but the results are {', '.join(names)}")
        if given is not None and details.records[names.index(name)]:
            raise BadRequestError(f"the result {name} is a record, so it takes no out")
    # The daemon cannot see this overlap, because each array may be copied to memory of its own.
    arrays = [(name, given) for name, given in out.items() if isinstance(given, np.ndarray)]
    for (first, a), (second, b) in itertools.combinations(arrays, 2):
        if np.shares_memory(a, b):
            raise OverlapError(f"in out, {first} and {second} overlap: give each its own memory")
    return [out.get(name) for name in names]


class Outputs:
    """The results of one item, or of a stack of `count` items. `memories` has one for each."""

    __slots__ = ("_count", "_details", "_values", "memories")

    def __init__(
        self, details: Details, layouts: list[Layout], count: int | None, out: Any
    ) -> None:
        self._details = details
        self._count = count
        self._values = [None] * len(layouts) if out is None else given_outputs(details, out)
        self.memories: list[Memory] = []
        axes = () if count is None else (count,)
        for index, record in enumerate(details.records):
            shape, dtype = layouts[index]
            if record:
                memory: Memory = np.empty((*axes, record.size), np.uint8)
            elif self._values[index] is None:
                memory = self._values[index] = np.empty(axes + shape, dtype)
            else:
                memory = as_memory(self._values[index])
                if layouts[index] is UNKNOWN:
                    shape, dtype = memory.shape[1:], memory.dtype
                if (memory.shape, memory.dtype) != (axes + shape, dtype):
                    place = f"out[{details.names[index]!r}]" if details.names else "out"
                    raise BadShapeError(
                        f"the pipeline makes {dtype} {axes + shape}, and {place} is {tell(memory)}"
                    )
            self.memories.append(memory)

    def read(self, _: Result) -> Any:
        """Returns the caller's value, once the job has succeeded."""
        return self._details.by_name(self._read_values())

    def _read_values(self) -> list[Any]:
        values = self._values
        for index, record in enumerate(self._details.records):
            if record:
                records = record.read_all(np.asarray(self.memories[index]).tobytes())
                values[index] = records[0] if self._count is None else records
        return values
