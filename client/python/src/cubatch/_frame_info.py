"""What map_video says about a frame, beside its result."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FrameInfo:
    """`index` counts from 0, and `time` is in seconds from the video's start.

    A frame is `damaged` if data was lost or invalid since the last keyframe. The `width` and
    `height` are those of the upright picture, in which boxes have their positions.
    """

    index: int
    time: float
    damaged: bool
    keyframe: bool
    width: int
    height: int
