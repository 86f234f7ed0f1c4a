"""Small coded videos, which the ffmpeg program makes, and what the command's video tests share."""

from __future__ import annotations

import functools
import shutil
import socket
import tempfile
import unittest
from pathlib import Path
from typing import Any

import harness
from test_cli import records
from test_files import Files, np

Line = dict[str, Any]
LUMA = "convert=gray,stats"
# A keyframe comes every ten frames.
H264 = ("-c:v", "libx264", "-g", "10", "-sc_threshold", "0", "-pix_fmt", "yuv420p")
TS_PACKET = 188


def ffmpeg(*arguments: str | Path, given: bytes = b"") -> bytes:
    """Runs ffmpeg. The test skips if this one was built without what it is asked for."""
    if not shutil.which("ffmpeg"):
        raise unittest.SkipTest("ffmpeg is not installed")
    done = harness.run("ffmpeg", "-v", "error", *arguments, input=given)
    if done.returncode and not can_encode():
        raise unittest.SkipTest("this ffmpeg has no encoders")
    assert done.returncode == 0, done.errors
    return bytes(done.stdout)


@functools.cache
def can_encode() -> bool:
    return b"libx264" in harness.run("ffmpeg", "-v", "error", "-encoders").stdout


def encode(extension: str, *arguments: str | Path, given: bytes = b"") -> bytes:
    with tempfile.TemporaryDirectory(prefix="cubatch-test-") as folder:
        path = Path(folder, f"clip.{extension}")
        ffmpeg(*arguments, path, given=given)
        return path.read_bytes()


@functools.cache
def clip(extension: str, *options: str, frames: int = 30, size: str = "96x64") -> bytes:
    """A moving test pattern, at 25 frames a second."""
    pattern = ["-f", "lavfi", "-i", f"testsrc2=size={size}:rate=25", "-frames:v", str(frames)]
    return encode(extension, *pattern, *options)


def from_frames(extension: str, frames: Any, *options: str) -> bytes:
    """Encodes an array of RGB frames."""
    size = f"{frames.shape[2]}x{frames.shape[1]}"
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", size, "-i", "-"]
    return encode(extension, *raw, *options, given=frames.tobytes())


def ts_frame_starts(content: bytes) -> list[int]:
    """The offset of each frame's first packet, in an MPEG-TS file that ffmpeg has written."""
    starts = range(0, len(content), TS_PACKET)
    return [at for at in starts if content[at + 1 : at + 3] == b"\x41\x00"]


def sums(lines: list[Line]) -> list[int]:
    return [line["sum"] for line in lines]


class Clips(Files):
    def lines(self, *arguments: str | Path, **options: Any) -> list[Line]:
        done = self.cubatch("run", *arguments, **options)
        self.assert_exit(done, 0)
        return list(records(done))

    def listen(self) -> socket.socket:
        listener = socket.create_server(("127.0.0.1", 0))
        listener.settimeout(harness.PATIENCE_S)
        self.addCleanup(listener.close)
        return listener

    def decoded(self) -> int:
        """The frames that the daemon has decoded."""
        counters = self.daemon.status()["video"]
        return int(counters["decoded_cpu"] + counters["decoded_hardware"])

    def pixels(self, name: str | Path, *options: str, pipeline: str = "convert=rgb") -> Any:
        return self.through(pipeline, name, *options).astype(int)

    def by_ffmpeg(self, name: str | Path, pixel_format: str = "gray") -> Any:
        """The bytes of all frames, upright."""
        raw = ["-vsync", "passthrough", "-pix_fmt", pixel_format, "-f", "rawvideo", "-"]
        if b"fps_mode" in ffmpeg_help():
            raw[0] = "-fps_mode"
        return np.frombuffer(ffmpeg("-i", self.folder / name, *raw), np.uint8)


@functools.cache
def ffmpeg_help() -> bytes:
    return ffmpeg("-h", "long")
