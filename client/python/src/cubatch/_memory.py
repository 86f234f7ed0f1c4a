"""Shared regions: the arrays that live in them, and the staging that other arrays pass through."""

from __future__ import annotations

import math
import weakref
from collections import deque
from collections.abc import Sequence
from ctypes import byref, c_void_p
from typing import Any, Union

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ._errors import BadShapeError
from ._link import Link
from ._native import c_number, check, lib

Array = NDArray[Any]
ShapeLike = Union[int, Sequence[int]]

ALIGNMENT = 256
# Smaller blocks share a region of this size. Larger ones have their own.
SLAB_BYTES = 1 << 20
# Sizes double up to here, so that items of every size reuse a few blocks.
DOUBLING_BYTES_MAX = 64 << 20
IDLE_BYTES_MAX = 256 << 20


def on_collection(owner: object, link: Link, function: Any, *arguments: Any) -> Any:
    """Frees something once `owner` is gone. At exit, the end of the socket does that."""
    finalizer = weakref.finalize(owner, link.discard, function, *arguments)
    finalizer.atexit = False
    return finalizer


class Region:
    """The base of every array in it, so it lasts as long as any of them."""

    def __init__(self, link: Link, size: int) -> None:
        self.link = link
        data = c_void_p()

        def allocate() -> None:
            check(lib.cubatch_region_alloc(link.pointer, size, byref(data)))
            on_collection(self, link, lib.cubatch_region_free, link.pointer, data)

        link.ask(allocate)
        self.__array_interface__ = {
            "version": 3,
            "shape": (size,),
            "typestr": "|u1",
            "data": (data.value, False),
        }


def layout(shape: ShapeLike, dtype: DTypeLike) -> tuple[tuple[int, ...], np.dtype[Any], int]:
    """Checks an array's description, and adds its size in bytes."""
    kind = np.dtype(dtype)
    if kind.hasobject or kind.itemsize == 0:
        raise BadShapeError(f"an array of {kind} has no bytes to share")
    sides = shape if isinstance(shape, Sequence) else [shape]
    axes = tuple(c_number(side, "an axis", 63) for side in sides)
    size = c_number(math.prod(axes) * kind.itemsize, "the size", 63)
    return axes + kind.shape, kind.base, size


def shared_zeros(link: Link, shape: ShapeLike, dtype: DTypeLike) -> Array:
    axes, kind, size = layout(shape, dtype)
    return np.ndarray(axes, kind, np.asarray(Region(link, max(size, 1))))


def is_shared(array: Array, link: Link) -> bool:
    owner: Any = array
    while owner is not None and not isinstance(owner, Region):
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner is not None and owner.link is link


def address_of(array: Array) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


class Block:
    """Staging for one job at a time."""

    __slots__ = ("address", "memory")

    def __init__(self, memory: Array) -> None:
        self.memory = memory
        self.address = address_of(memory)


class Staging:
    """A pool of blocks, because making a region costs more than most jobs.

    Each change is one operation on a deque, so neither threads nor Ctrl-C can damage it.
    """

    def __init__(self, link: Link) -> None:
        self._link = link
        self._idle: dict[int, deque[Block]] = {}

    def borrow(self, needed: int) -> Block:
        size = max(ALIGNMENT, 1 << (needed - 1).bit_length())
        if size > DOUBLING_BYTES_MAX:
            size = needed + -needed % DOUBLING_BYTES_MAX
        try:
            return self._idle[size].pop()
        except (KeyError, IndexError):
            memory = shared_zeros(self._link, (max(1, SLAB_BYTES // size), size), np.uint8)
        if size <= IDLE_BYTES_MAX:
            self._idle.setdefault(size, deque()).extend(map(Block, memory[1:]))
        return Block(memory[0])

    def give_back(self, block: Block) -> None:
        size = block.memory.size
        idle = self._idle.get(size)
        if idle is None or (size >= SLAB_BYTES and not self._make_room(size)):
            return
        idle.append(block)

    def _make_room(self, needed: int) -> bool:
        """Drops blocks of other sizes, which were for earlier work."""
        large = [(size, idle) for size, idle in list(self._idle.items()) if size >= SLAB_BYTES]
        surplus = needed + sum(size * len(idle) for size, idle in large) - IDLE_BYTES_MAX
        for size, idle in large:
            if surplus > 0 and size != needed:
                surplus -= size * len(idle)
                idle.clear()
        return surplus <= 0

    def clear(self) -> None:
        self._idle.clear()
