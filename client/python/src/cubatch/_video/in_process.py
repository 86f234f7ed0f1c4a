"""Decodes a video with PyAV, and sends its pictures to the daemon as ordinary jobs."""

from __future__ import annotations

import contextlib
import itertools
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any

import av
import numpy as np

from .._errors import Error
from .._memory import Array
from .._opened import Opened
from .._queue import Job
from .._seeds import as_seed
from .._stream import in_order
from .frame import LOST, Frame
from .track import Packet, Track, colours_of

DEPTH = 8
# The daemon's format for each of FFmpeg's that it reads as it is.
FORMATS = {"gray": "gray", "rgb24": "rgb"} | {
    f"{kind}{sampling}p": f"i{sampling}"
    for kind in ("yuv", "yuvj")
    for sampling in ("420", "422", "444")
}


def _nearest_format(picture: av.VideoFrame, is_turned: bool) -> str:
    """YUV stays YUV, so that the daemon applies the matrix, as it does for other videos."""
    kind = picture.format
    if kind.name.startswith(("gray", "ya", "mono")):
        return "gray"
    if kind.is_rgb or kind.has_palette or kind.name.startswith("xyz"):
        return "rgb24"
    sampling = {(8, 8): "420", (8, 16): "422"}.get((kind.chroma_width(16), kind.chroma_height(16)))
    # 4:2:2 on its side would be 4:4:0, which the daemon lacks.
    if not sampling or (is_turned and sampling == "422"):
        sampling = "444"
    return f"{'yuvj' if kind.name.startswith('yuvj') else 'yuv'}{sampling}p"


class _Plane:
    """Shows a plane to NumPy. Its own buffer would not do, because its rows may run upwards."""

    def __init__(self, plane: Any, channels: int) -> None:
        self._owner = plane
        self.__array_interface__ = {
            "version": 3,
            "shape": (plane.height, plane.width, channels),
            "strides": (plane.line_size, channels, 1),
            "typestr": "|u1",
            "data": (plane.buffer_ptr, True),
        }


def _upright(plane: Any, channels: int, track: Track) -> Array:
    pixels = np.rot90(np.asarray(_Plane(plane, channels)), -track.rotation // 90)
    pixels = pixels[:, ::-1] if track.is_mirrored else pixels
    return pixels if channels > 1 else pixels[..., 0]


def _item_of(picture: av.VideoFrame, track: Track) -> tuple[tuple[Array, ...], dict[str, str]]:
    """Returns the picture's planes, and the options that describe them."""
    matrix, levels = colours_of(picture)
    name = _nearest_format(picture, track.rotation in (90, 270))
    if name != picture.format.name:
        picture = picture.reformat(format=name)
    planes = tuple(_upright(plane, 3 if name == "rgb24" else 1, track) for plane in picture.planes)
    return planes, {"format": FORMATS[name], "matrix": matrix, "range": levels}


def _pictures_of(track: Track, packets: Iterable[Packet]) -> Iterator[tuple[Any, bool]]:
    """Yields each picture, and whether it is damaged. A packet that is lost gives None."""
    is_damaged = has_fresh_keyframe = False

    def decode(packet: Packet | None) -> Iterator[tuple[Any, bool]]:
        nonlocal is_damaged, has_fresh_keyframe
        try:
            pictures: list[Any] = track.decoder.decode(packet)
        except av.FFmpegError:
            pictures = [None]
        for picture in pictures:
            if picture is None or picture.is_corrupt:
                is_damaged, has_fresh_keyframe = True, False
            elif picture.key_frame and has_fresh_keyframe:
                is_damaged = False
            yield picture, is_damaged

    for packet in packets:
        if packet.is_corrupt:
            is_damaged, has_fresh_keyframe = True, False
        elif packet.is_keyframe:
            has_fresh_keyframe = True
        yield from decode(packet)
    yield from decode(None)


def decode_in_process(
    opened: Opened,
    track: Track,
    packets: Iterable[Packet],
    is_live: bool,
    options: Mapping[str, Any],
) -> Generator[Frame, None, None]:
    waiting: deque[Frame] = deque()
    numbers = itertools.count()

    def start(row: tuple[Any, bool]) -> Job:
        picture, is_damaged = row
        if picture is None:
            waiting.append(LOST)
            return Job.finished(lambda _: None)
        planes, described = _item_of(picture, track)
        height, width = planes[0].shape[:2]
        time = picture.dts if picture.pts is None else picture.pts
        waiting.append(Frame(time, is_damaged, bool(picture.key_frame), width, height, None))
        item = planes if len(planes) > 1 else planes[0]
        own = {**described, **options}
        if "seed" in options:
            own["seed"] = as_seed(options["seed"]).after(next(numbers))
        return opened.start(item, None, None, own)

    pictures = _pictures_of(track, packets)
    results = in_order(opened.queue, start, pictures, 1 if is_live else DEPTH, True)
    with contextlib.closing(results):
        for result in results:
            if isinstance(result, Error) and opened.queue.link.has_ended:
                raise result
            frame = waiting.popleft()
            yield frame if frame is LOST else frame._replace(result=result)
