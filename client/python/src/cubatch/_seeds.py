"""A job's `seed`, which decides what its random steps draw."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple, Union

from ._errors import BadArgumentError
from ._native import Extension, Packet, c_number

WORD_MASK = (1 << 64) - 1


class Seed(NamedTuple):
    """One seed for many items. They draw by their indexes, which start at `start`."""

    value: int
    start: int = 0

    def after(self, count: int) -> Seed:
        return Seed(self.value, (self.start + count) & WORD_MASK)

    def write_to(self, native: Extension | Packet) -> None:
        native.has_seed, native.seed, native.seed_index = 1, self.value, self.start


# One seed for all items, or one for each.
Seeds = Union[int, Iterable[int], None]


def is_seed_for_each_item(seed: Any) -> bool:
    if seed is None or isinstance(seed, (int, Seed, str, bytes)):
        return False
    # An array with no axes has __iter__ too, but is a number.
    return hasattr(seed, "__iter__") and getattr(seed, "ndim", 1) > 0


def as_seed(seed: Any) -> Seed:
    return seed if isinstance(seed, Seed) else Seed(c_number(seed, "seed", 64))


def check_seed_count(seeds: Any, count: int) -> None:
    if not hasattr(seeds, "__len__"):
        raise TypeError(f"seed is an integer or a list here, not {type(seeds).__name__}")
    if len(seeds) != count:
        raise BadArgumentError(f"there are {count} items, and seed has {len(seeds)}")


def seeds_of_job(seed: Any, count: int | None) -> list[Seed]:
    """Returns no seed, one, or one for each item if a stack of `count` items has a list."""
    if seed is None:
        return []
    if count is None or not is_seed_for_each_item(seed):
        return [as_seed(seed)]
    check_seed_count(seed, count)
    return [as_seed(one) for one in seed]


def seed_of_part(seeds: list[Seed], start: int) -> Seed | None:
    """Returns the seed for the job that has a stack's items from `start` on."""
    if len(seeds) > 1:
        return seeds[start]
    return seeds[0].after(start) if seeds else None
