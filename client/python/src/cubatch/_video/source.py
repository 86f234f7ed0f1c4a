"""Opens a path, a file object or a URL for PyAV, which may then open nothing else."""

from __future__ import annotations

import contextlib
import io
import os
import select
import stat
import threading
from collections.abc import Iterator
from typing import Any

import av
from av.container import InputContainer

from .._errors import BadDataError, BadRequestError, Error, SystemCallError
from .._urls import SCHEMES, is_url, without_secrets

# A URL that is silent for this long has failed. A pipe may be silent for ever.
SILENCE_S = 10.0
POLL_MS = 50
# A playlist or a session description names other inputs. FFmpeg opens only those whose protocol is
# on its list, and no protocol is called "none".
FILE_OPTIONS = {"protocol_whitelist": "none"}
URL_OPTIONS = {
    "protocol_whitelist": ",".join([*SCHEMES, "tls", "crypto"]),
    "rtsp_flags": "prefer_tcp",
}
# By default, FFmpeg studies a stream for five seconds, and reads ahead to fill in missing times.
LIVE_OPTIONS = {"analyzeduration": "200000", "fpsprobesize": "0", "fflags": "-genpts"}


class _File:
    """The file that PyAV reads. It has no name, so only its contents decide its format.

    A read returns as soon as there is any data, and finds the file's end once `stop` is set.
    """

    def __init__(self, file: Any, stop: threading.Event) -> None:
        self._file = file
        self._stop = stop
        self._read = getattr(file, "read1", file.read)
        self._poll = None
        raw = file.raw if isinstance(file, io.BufferedReader) else file
        if isinstance(raw, io.FileIO) and not stat.S_ISREG(os.fstat(raw.fileno()).st_mode):
            self._poll = select.poll()
            self._poll.register(raw, select.POLLIN)
        self._is_seekable = not self._poll and hasattr(file, "seekable") and file.seekable()
        self._start = file.tell() if self._is_seekable else 0
        # FFmpeg may take a failed read for the end of the file, so the failure is kept here.
        self.failure: Exception | None = None

    def read(self, size: int) -> bytes:
        try:
            while not self._stop.is_set() and not self.failure:
                if self._poll and not self._poll.poll(POLL_MS):
                    continue
                data = self._read(size)
                if data is not None:
                    return bytes(data)
                self._stop.wait(POLL_MS / 1000)
        except Exception as failure:
            self.failure = failure
        return b""

    def seekable(self) -> bool:
        return bool(self._is_seekable)

    def seek(self, offset: int, whence: int) -> int:
        try:
            self._file.seek(offset + (self._start if whence == os.SEEK_SET else 0), whence)
        except (OSError, ValueError, OverflowError):  # A damaged file can hold any offset.
            return -1
        return self.tell()

    def tell(self) -> int:
        return int(self._file.tell() - self._start)


def _open_without_waiting(path: str, flags: int) -> int:
    """Opening a FIFO would wait for its writer, and nothing could end that wait."""
    return os.open(path, flags | os.O_NONBLOCK)


class Source:
    """`name` is for messages. A source `is_live` if a read may wait for data that is yet to be."""

    def __init__(self, given: Any) -> None:
        self._given = given
        self._is_path = isinstance(given, (str, os.PathLike))
        self._is_url = is_url(given)
        self._file: _File | None = None
        self.is_borrowed = isinstance(given, InputContainer)
        is_binary_file = hasattr(given, "read") and not isinstance(given, io.TextIOBase)
        if not (self._is_path or self.is_borrowed or is_binary_file):
            raise TypeError(
                "the source is a path, a URL, a file that is open for reading bytes or a PyAV "
                f"container, not {type(given).__name__}; put a video's bytes in io.BytesIO"
            )
        name = os.fsdecode(given) if self._is_path else getattr(given, "name", None)
        self.name = repr(without_secrets(name)) if isinstance(name, str) else "the video"
        if self._is_path and "\0" in str(name):
            raise BadRequestError(f"{self.name} has a NUL character")
        self.is_live = self._is_url or (self.is_borrowed and not given.duration)

    @contextlib.contextmanager
    def open(self, stop: threading.Event) -> Iterator[InputContainer]:
        """It closes only what it has opened."""
        with contextlib.ExitStack() as stack:
            if self.is_borrowed:
                yield self._given
                return
            target, options = self._given, URL_OPTIONS
            if not self._is_url:
                if self._is_path:
                    target = stack.enter_context(io.FileIO(target, opener=_open_without_waiting))
                target = self._file = _File(target, stop)
                options, self.is_live = FILE_OPTIONS, not target.seekable()
            yield stack.enter_context(
                av.open(
                    target,
                    "r",
                    container_options={**options, **(LIVE_OPTIONS if self.is_live else {})},
                    metadata_errors="replace",
                    timeout=SILENCE_S if self._is_url else None,
                )
            )

    def explain(self, failure: Exception | None) -> Exception | None:
        """Returns what the caller should get, when reading has ended with `failure` or with None.

        PyAV's errors hold the whole URL, so the result has no link to them.
        """
        failure = (self._file and self._file.failure) or failure
        if isinstance(failure, Error) or not isinstance(failure, (OSError, av.FFmpegError)):
            return failure
        reason = failure.strerror or str(failure)
        if isinstance(failure, av.error.ExitError):
            reason = "it has sent nothing for too long"
        if self._is_url or not isinstance(failure, av.FFmpegError):
            return SystemCallError(f"cannot read {self.name}: {reason}")
        return BadDataError(
            f"{self.name} is not a video, is damaged or cut short, or refers to other files, which "
            f"are never opened: {reason}"
        )
