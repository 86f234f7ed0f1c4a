"""Reads a video's packets, on a thread of its own where that is safe.

While that thread waits for a live source, the caller still gets the frames that are ready, and
Ctrl-C still works.
"""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Generator
from typing import Any

from .._link import Link
from .source import Source
from .track import Packet, Track

AHEAD_MAX = 16
SLICE_S = 0.05
# A read from a URL, or from a file object of an unknown kind, cannot be interrupted. After this
# long, closing leaves the thread to end by itself when that read returns.
CLOSING_S = 0.5


class _End:
    def __init__(self, failure: Exception | None) -> None:
        self.failure = failure


def _read(source: Source, stop: threading.Event) -> Generator[Any, None, None]:
    """Yields a Track, then its packets, and always ends with an _End."""
    failure = None
    try:
        with source.open(stop) as container:
            track = Track(container, source.name)
            yield track
            yield from track.packets
    except Exception as cause:
        failure = cause
    yield _End(source.explain(failure))


class Reader:
    """Iterating gives the packets. If they ended early, `failure` then has the reason.

    The caller may close its own container at any time between two frames, which would crash a
    thread that was reading it. So such a container is read on the caller's thread.
    """

    def __init__(self, source: Source, link: Link) -> None:
        self.source = source
        self._link = link
        self.failure: Exception | None = None
        self._has_ended = False
        self._stop = threading.Event()
        self._items = _read(source, self._stop)
        self._ready: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._room = threading.Semaphore(AHEAD_MAX)
        self._thread: threading.Thread | None = None

    def open(self) -> Track:
        if not self.source.is_borrowed:
            thread = threading.Thread(target=self._read_ahead, name="cubatch-video", daemon=True)
            thread.start()
            self._thread = thread
        track = self._take()
        if not isinstance(track, Track):
            raise track.failure
        return track

    def close(self) -> None:
        self._stop.set()
        self._room.release()
        if self.source.is_borrowed:
            self._items.close()
        elif self._thread and self._thread is not threading.current_thread():
            self._thread.join(CLOSING_S)

    @property
    def may_wait(self) -> bool:
        """Whether the next packet may be long in coming."""
        return self.source.is_live and self._ready.empty()

    def __iter__(self) -> Reader:
        return self

    def __next__(self) -> Packet:
        if not self._has_ended:
            item = self._take()
            if not isinstance(item, _End):
                return item
            self._has_ended, self.failure = True, item.failure
        raise StopIteration

    def _read_ahead(self) -> None:
        with contextlib.closing(self._items):
            for item in self._items:
                self._ready.put(item)
                if self._stop.is_set():
                    return
                self._room.acquire()

    def _take(self) -> Any:
        if self.source.is_borrowed:
            return next(self._items)
        # A signal that another thread received does not end a wait, so each wait is short.
        while True:
            self._link.require_open()
            with contextlib.suppress(queue.Empty):
                item = self._ready.get(timeout=SLICE_S)
                self._room.release()
                return item
