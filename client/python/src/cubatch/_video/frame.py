"""What both ways of decoding give for a frame."""

from __future__ import annotations

from typing import Any, NamedTuple


class Frame(NamedTuple):
    """`time` is in the track's unit, and `result` is an Error if the frame's job failed."""

    time: int | None
    damaged: bool
    keyframe: bool
    width: int
    height: int
    result: Any


# This stands for a packet that could not be decoded, and so has no picture.
LOST = Frame(None, True, False, 0, 0, None)
