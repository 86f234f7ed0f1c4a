"""Finds the video among a container's streams, and demuxes its packets."""

from __future__ import annotations

import itertools
import math
import struct
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer

from .._errors import BadDataError, BadRequestError, UnsupportedError

Packet = Any  # av.Packet, which is generic only in some releases

# FFmpeg's names for the codecs that the daemon takes, with the daemon's names.
CODECS = {name: name for name in ("h264", "hevc", "vp8", "vp9", "av1", "mjpeg", "mpeg4")}
CODECS["mpeg2video"] = "mpeg2"
# These are values of FFmpeg's AVColorSpace and AVColorRange. 7 is SMPTE 240M, a draft of BT.709.
MATRICES = {1: "bt709", 7: "bt709", 9: "bt2020", 10: "bt2020"}
FULL_RANGE = 2
NOT_THE_VIDEO = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails
FORMATS_WITH_ORIENTATION = {"mov", "matroska"}
ORIENTATION_PACKETS_MAX = 256
FAILURES_IN_A_ROW_MAX = 100
DEFAULT_RATE = 25


def colours_of(holder: Any) -> tuple[str, str]:
    """Returns the matrix and the range of a codec context or a frame."""
    is_jpeg = holder.format is not None and holder.format.name.startswith("yuvj")
    is_full = is_jpeg or holder.color_range == FULL_RANGE
    return MATRICES.get(holder.colorspace, "bt601"), "full" if is_full else "limited"


def _orientation_of(frame: av.VideoFrame) -> tuple[int, bool]:
    """Returns the clockwise rotation, and whether a horizontal flip follows it."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return 0, False
    # The point (x, y) goes to (a x + c y, b x + d y).
    a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
    is_mirrored = a * d < b * c
    quarters = round(math.atan2(b, -a if is_mirrored else a) / (math.pi / 2))
    return quarters % 4 * 90, is_mirrored


def _packets_of(container: InputContainer, stream: Any) -> Iterator[Packet]:
    """If the demuxer meets invalid data and can go on, the next packet is marked as corrupt."""
    failures: list[Exception] = []
    while len(failures) < FAILURES_IN_A_ROW_MAX:
        try:
            for packet in container.demux(stream):
                if packet.size:
                    if failures:
                        packet.is_corrupt = True
                        failures.clear()
                    yield packet
                    # Before release 18, PyAV crashes if it goes on with a closed container.
                    if not container.streams:
                        raise BadRequestError("the container was closed before its video ended")
            break
        except av.InvalidDataError as failure:
            failures.append(failure)
    if failures:
        raise failures[0]


class Track:
    """What is known of the video before its first frame. `codec` is None if it is a rare one.

    Only `packets` uses the container, so the rest may be read after that has been closed.
    """

    def __init__(self, container: InputContainer, name: str) -> None:
        streams = [one for one in container.streams.video if not one.disposition & NOT_THE_VIDEO]
        if not streams:
            extra = ", only cover art" if container.streams.video else ""
            raise BadDataError(f"{name} has no video{extra}")
        stream = streams[0]
        if stream.codec_context is None:
            raise UnsupportedError(f"PyAV has no decoder for the codec of {name}")
        self.decoder = stream.codec_context
        self.codec_name: str = self.decoder.codec.canonical_name
        self.codec = CODECS.get(self.codec_name)
        self.configuration = self.decoder.extradata or b""
        self.matrix, self.range = colours_of(self.decoder)
        self.start: int | None = stream.start_time
        self.time_base = stream.time_base or 0
        self.period = 1 / float(stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
        self.rotation, self.is_mirrored = 0, False
        self.packets = _packets_of(container, stream)
        if FORMATS_WITH_ORIENTATION & set(container.format.name.split(",")):
            self.packets = itertools.chain(self._find_orientation(), self.packets)

    def _find_orientation(self) -> list[Packet]:
        """PyAV shows the container's display matrix only on a frame, so this decodes one.

        Returns the packets that it has read.
        """
        packets = []
        for packet in itertools.islice(self.packets, ORIENTATION_PACKETS_MAX):
            packets.append(packet)
            if frames := self._decode_alone(packet):
                self.rotation, self.is_mirrored = _orientation_of(frames[0])
                break
        return packets

    def _decode_alone(self, packet: Packet) -> list[av.VideoFrame]:
        try:
            # A copy has no flags, so it gives a frame even if an edit list hides the packet.
            return [*self.decoder.decode(av.Packet(bytes(packet))), *self.decoder.decode(None)]
        except av.FFmpegError:
            return []
        finally:
            self.decoder.flush_buffers()
