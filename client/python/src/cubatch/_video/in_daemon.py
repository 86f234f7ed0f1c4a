"""Sends a video's packets to the daemon, which decodes them."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Generator, Iterable, Iterator, Mapping
from ctypes import POINTER, byref, c_char_p, c_void_p
from typing import Any, Callable

import numpy as np

from .. import _native
from .._errors import BadDataError, DeniedError, FaultError, LimitError, UnsupportedError
from .._layouts import layout_of_array
from .._memory import address_of, on_collection
from .._native import check, error_for, lib
from .._opened import Opened
from .._options import MATRICES, RANGES
from .._queue import SLICE_MS
from .frame import LOST, Frame
from .track import Packet, Track

NO_TIME = -(1 << 63)
REFUSALS = (UnsupportedError, LimitError, DeniedError)


def _close(video: c_void_p, pipeline: c_void_p) -> None:
    lib.cubatch_video_close(video)
    lib.cubatch_pipeline_close(pipeline)


def _new_configuration(packet: Packet) -> bytes | None:
    """A container can change the codec's configuration in mid-stream. PyAV 15 does not show it."""
    if hasattr(packet, "has_sidedata") and packet.has_sidedata("new_extradata"):
        return bytes(packet.get_sidedata("new_extradata"))
    return None


class Video:
    """A cubatch_video. It takes over the pipeline, because the two must be closed in order."""

    def __init__(self, opened: Opened, track: Track, options: Mapping[str, Any]) -> None:
        self._opened = opened
        self._link = link = opened.queue.link
        self._track = track
        self._pointer = c_void_p()
        (texts,) = opened.details.parameters.encode(options.get("params"), None)
        self._packet = _native.Packet(
            matrix=MATRICES[track.matrix],
            range=RANGES[track.range],
            deadline_ms=options.get("deadline_ms", 0),
            time_limit_ms=options.get("time_limit_ms", 0),
            parameter_count=len(texts) // 2,
            parameters=(c_char_p * len(texts))(*texts),
        )
        self.close = on_collection(self, link, _close, self._pointer, opened.pointer)
        opened.close.detach()
        link.ask(lambda: self._open(opened.pointer))

    def _open(self, pipeline: c_void_p) -> None:
        check(lib.cubatch_video_open(pipeline, byref(self._pointer)))

    def run(
        self, packets: Iterable[Packet], may_wait: Callable[[], bool]
    ) -> Generator[Frame, None, None]:
        """If the next packet may be long in coming, the frames on their way are given first."""
        configuration = self._track.configuration
        yield from self._configure(configuration)
        for packet in packets:
            changed = _new_configuration(packet)
            if changed and changed != configuration:
                configuration = changed
                yield from self._drain()
                yield from self._configure(configuration)
            stamp = packet.dts if packet.pts is None else packet.pts
            flags = _native.PACKET_DAMAGED if packet.is_corrupt else 0
            flags |= _native.PACKET_HIDDEN if packet.is_discard else 0
            yield from self._send(self._fill(packet.buffer_ptr, packet.size, stamp, flags))
            while may_wait() and (frame := self._receive()):
                yield frame
        yield from self._drain()

    def _configure(self, configuration: bytes) -> Iterator[Frame]:
        if configuration:
            address = address_of(np.frombuffer(configuration, np.uint8))
            size = len(configuration)
            yield from self._send(self._fill(address, size, None, _native.PACKET_CONFIG))

    def _drain(self) -> Iterator[Frame]:
        yield from self._send(None)
        while frame := self._receive():
            yield frame

    def _fill(self, address: int, size: int, stamp: int | None, flags: int) -> Any:
        packet = self._packet
        packet.data, packet.size, packet.flags = address, size, flags
        packet.time = NO_TIME if stamp is None else stamp
        return byref(packet)

    def _send(self, packet: Any) -> Iterator[Frame]:
        """Yields the frames that must be received to make room."""
        while True:
            self._link.require_open()
            status = lib.cubatch_video_send(self._pointer, packet)
            if status != _native.FULL:
                break
            if frame := self._receive():
                yield frame
        self._opened.queue.check(status)

    def _receive(self) -> Frame | None:
        """Waits for the next frame. Returns None if none can come without another packet."""
        frame = POINTER(_native.Frame)()
        while True:
            self._link.require_open()
            started = time.monotonic()
            status = lib.cubatch_video_receive(self._pointer, byref(frame), SLICE_MS)
            self._opened.queue.check(status)
            if frame:
                return self._read(frame.contents)
            # The library gives no frame both at a time-out and when there is nothing to wait for.
            # Only the second can happen this early.
            if time.monotonic() - started < SLICE_MS / 2000:
                return None

    def _read(self, frame: _native.Frame) -> Frame:
        picture, details = frame.picture, self._opened.details
        result: Any
        if frame.status:
            result = error_for(frame.status, frame.message or b"")
            if not picture.width and isinstance(result, (BadDataError, FaultError)):
                return LOST
            # The daemon refuses the video itself, so no later frame would do better.
            if not picture.width and isinstance(result, REFUSALS):
                raise result
        else:
            count = frame.result_count
            result = details.by_name([self._read_result(frame, index) for index in range(count)])
        return Frame(
            None if frame.time == NO_TIME else frame.time,
            bool(frame.flags & _native.DAMAGED_FRAME),
            bool(frame.flags & _native.KEYFRAME),
            picture.width,
            picture.height,
            result,
        )

    def _read_result(self, frame: _native.Frame, index: int) -> Any:
        """Copies one result out of the library's memory."""
        layout, address = frame.layouts[index], frame.results[index]
        if layout.flags & _native.SKIPPED:
            return None
        if record := self._opened.details.records[index]:
            return record.read(ctypes.string_at(address, record.size))
        if layout.format == _native.JPEG:
            return ctypes.string_at(address, layout.size)
        array = np.empty(*layout_of_array(layout))
        if array.nbytes:
            ctypes.memmove(address_of(array), address, array.nbytes)
        return array
