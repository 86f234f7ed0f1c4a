"""Runs a pipeline on a video: chooses who decodes it, and gives each frame its time."""

from __future__ import annotations

import contextlib
import itertools
import warnings
from collections.abc import Generator, Iterator, Mapping
from typing import Any, Callable

from .._errors import BadDataError, BadPipelineError, BadRequestError, Error, UnsupportedError
from .._frame_info import FrameInfo
from .._link import Link
from .._native import c_text
from .._opened import Opened
from .._options import VideoOptions, fields_for
from .._seeds import is_seed_for_each_item
from .frame import LOST, Frame
from .in_daemon import REFUSALS, Video
from .in_process import decode_in_process
from .reader import Reader
from .source import Source
from .text import has_decode, with_decode
from .track import Packet, Track

# Each call opens a text anew, so that each video has its own state.
Opener = Callable[[str], Opened]
# The daemon has answered the first packet long before this many have been sent.
KEPT_PACKETS_MAX = 256


class _Attempt:
    """Keeps the packets that go to the daemon, until it is clear that it can decode them."""

    def __init__(self, packets: Iterator[Packet]) -> None:
        self._packets = packets
        self.kept: list[Packet] | None = []

    def __iter__(self) -> Iterator[Packet]:
        for packet in self._packets:
            if self.kept is not None and len(self.kept) < KEPT_PACKETS_MAX:
                self.kept.append(packet)
            else:
                self.kept = None
            yield packet


def _decode(
    open_anew: Opener, text: str, reader: Reader, track: Track, options: Mapping[str, Any]
) -> Generator[Frame, None, None]:
    attempt = _Attempt(reader)
    reason = f"the daemon does not decode {track.codec_name}"
    if track.codec:
        try:
            video = Video(open_anew(with_decode(text, track, options)), track, options)
            with contextlib.closing(video):
                for frame in video.run(attempt, lambda: reader.may_wait):
                    if frame is not LOST:
                        attempt.kept = None
                    yield frame
            return
        # An older daemon knows no decode=CODEC. A mistake in the caller's text shows again below.
        except (*REFUSALS, BadPipelineError) as refusal:
            if attempt.kept is None or has_decode(text):
                raise
            reason = str(refusal)
    if has_decode(text):
        raise UnsupportedError(f"{reason}: leave out decode, and PyAV will decode the video")
    opened = open_anew(text)
    try:
        opened.details.parameters.encode(options.get("params"), None)
        packets = itertools.chain(attempt.kept or [], reader)
        yield from decode_in_process(opened, track, packets, reader.source.is_live, options)
    finally:
        opened.close()


class _Clock:
    """A frame that has no time of its own comes one frame's period after the one before."""

    def __init__(self, track: Track) -> None:
        self._track = track
        self._start = track.start
        self._known = 0.0
        self._frames_since = -1

    def seconds(self, time: int | None) -> float:
        self._frames_since += 1
        if time is not None:
            self._start = time if self._start is None else self._start
            self._known, self._frames_since = float((time - self._start) * self._track.time_base), 0
        return self._known + self._frames_since * self._track.period


def _warn_of_damage(source: Source, index: int) -> None:
    message = f"{source.name} is damaged at frame {index}; with_info=True marks each such frame"
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _results(
    link: Link,
    open_anew: Opener,
    text: str,
    source: Source,
    with_info: bool,
    return_exceptions: bool,
    options: Mapping[str, Any],
) -> Generator[Any, None, None]:
    with contextlib.ExitStack() as stack:
        reader = stack.enter_context(contextlib.closing(Reader(source, link)))
        track = reader.open()
        frames = _decode(open_anew, text, reader, track, options)
        stack.callback(frames.close)
        clock, index = _Clock(track), 0
        follows_loss = has_warned = False
        for frame in frames:
            if frame is LOST:
                follows_loss = index > 0  # A stream may start between keyframes.
                continue
            if isinstance(frame.result, Error) and not return_exceptions:
                raise type(frame.result)(f"frame {index} of {source.name}: {frame.result}")
            is_damaged, follows_loss = frame.damaged or follows_loss, False
            if with_info:
                time = clock.seconds(frame.time)
                info = FrameInfo(index, time, is_damaged, frame.keyframe, frame.width, frame.height)
                yield info, frame.result
            else:
                if is_damaged and not has_warned:
                    has_warned = True
                    _warn_of_damage(source, index)
                yield frame.result
            index += 1
        if reader.failure:
            raise reader.failure
        if not index:
            raise BadDataError(f"{source.name} has no frame that can be decoded")
        if follows_loss and not has_warned:
            _warn_of_damage(source, index)


def map_video(
    link: Link,
    open_anew: Opener,
    text: str,
    source: Any,
    with_info: bool,
    return_exceptions: bool,
    options: Mapping[str, Any],
) -> Generator[Any, None, None]:
    """Checks the arguments now. The source is opened when the first result is asked for."""
    link.require_open()
    c_text(text, "the pipeline")
    fields_for(options, VideoOptions)
    given = {name: value for name, value in options.items() if value is not None}
    if not isinstance(given.get("params", {}), Mapping):
        raise BadRequestError("for a video, params is one dict for all of its frames")
    if is_seed_for_each_item(given.get("seed")):
        raise BadRequestError("for a video, seed is one integer for all of its frames")
    return _results(link, open_anew, text, Source(source), with_info, return_exceptions, given)
