"""Results that differ from item to item: `when` may skip them, and `encode` sets their size."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _native
from ._details import Details
from ._errors import BadRequestError
from ._layouts import Layout
from ._memory import Array
from ._results import Outputs, given_outputs


class Outcome:
    """The layouts that one job receives. `count` is the size of its stack, or None."""

    def __init__(self, details: Details, count: int | None) -> None:
        self._details = details
        self._count = count
        self.layouts = (_native.Layout * ((count or 1) * len(details.records)))()

    def sizes(self, index: int) -> list[int | None]:
        """Returns the size of that result for each item, or None where it was skipped."""
        layouts = self.layouts[index :: len(self._details.records)]
        return [None if one.flags & _native.SKIPPED else one.size for one in layouts]

    def copy_back(self, index: int, array: Array, staged: Array) -> None:
        """Copies only what the job has written, because the rest is left from other jobs."""
        if self._count is None:
            array, staged = array[np.newaxis], staged[np.newaxis]
        for item, size in enumerate(self.sizes(index)):
            if size is not None:
                place: Any = (item, slice(size)) if self._details.is_file[index] else item
                array[place] = staged[place]


class VaryingOutputs(Outputs):
    __slots__ = ("_outcomes",)

    def __init__(
        self, details: Details, layouts: list[Layout], count: int | None, out: Any
    ) -> None:
        given = [] if out is None else given_outputs(details, out)
        if any(is_file and one is not None for is_file, one in zip(details.is_file, given)):
            raise BadRequestError("the result of encode comes as bytes, so it takes no out")
        super().__init__(details, layouts, count, out)
        self._outcomes: list[Outcome] = []

    def add_outcome(self, count: int | None) -> Outcome:
        """Each job that carries some of the items calls this, in the order of those items."""
        self._outcomes.append(Outcome(self._details, count))
        return self._outcomes[-1]

    def _read_values(self) -> list[Any]:
        values = super()._read_values()
        for index, varies in enumerate(self._details.varies):
            if varies:
                values[index] = self._narrow(index, values[index])
        return values

    def _narrow(self, index: int, value: Any) -> Any:
        sizes = [size for outcome in self._outcomes for size in outcome.sizes(index)]
        items = [value] if self._count is None else value
        is_file = self._details.is_file[index]
        made = [
            None if size is None else items[item][:size].tobytes() if is_file else items[item]
            for item, size in enumerate(sizes)
        ]
        return made[0] if self._count is None else made
