"""Splits a stack that one job cannot carry."""

from __future__ import annotations

from ._native import EXTENSION_BYTES_MAX, PARAMETER_SETS_MAX, STACK_ITEMS_MAX
from ._parameters import ParameterSet
from ._seeds import Seed

# The other sections of an extension block take less than 1 KiB.
PARAMETER_BYTES_MAX = EXTENSION_BYTES_MAX - 1024


def split_stack(
    count: int, sets: list[ParameterSet], seeds: list[Seed], named_array_bytes: int = 0
) -> list[slice]:
    """Returns the items of each job, with as few jobs as the protocol's limits allow."""
    if len(seeds) > 1:
        starts = list(range(count))  # A job has one seed.
    elif len(sets) == 1:
        starts = list(range(0, count, STACK_ITEMS_MAX))
    else:
        starts, used = [0], 0
        for index, values in enumerate(sets):
            # Each name and each value is followed by a separator, and each set by a NUL.
            size = sum(map(len, values)) + len(values) + 1 + named_array_bytes
            taken = index - starts[-1]
            if taken == PARAMETER_SETS_MAX or (taken and used + size > PARAMETER_BYTES_MAX):
                starts.append(index)
                used = 0
            used += size
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], count])]
