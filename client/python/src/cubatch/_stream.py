"""Keeps many jobs in flight, and yields their results in order."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterable
from typing import Any, Callable, TypeVar, Union

from ._errors import Error
from ._queue import Job, Queue

T = TypeVar("T")
Started = Union[Job, Exception]

STAGED_BYTES_MAX = 128 << 20


def in_order(
    queue: Queue,
    start: Callable[[T], Job],
    items: Iterable[T],
    depth: int,
    return_exceptions: bool = False,
    has_outputs: bool = False,
) -> Generator[Any, None, None]:
    """An error from an item or from the iterable is raised after the results before it.

    If the jobs write the caller's arrays, the generator outlasts them, unless Ctrl-C ends it.
    """
    window: deque[Started] = deque()
    staged_bytes = 0

    def take() -> Any:
        nonlocal staged_bytes
        first = window[0]  # It stays there during the wait, which an exception may end.
        try:
            if isinstance(first, Exception):
                raise first
            queue.link.require_ours()
            staged_bytes -= first.staged_bytes
            value = queue.collect(first)
        except Error as failure:
            if not return_exceptions:
                raise
            value = failure
        window.popleft()
        return value

    def is_due() -> bool:
        first = window[0]
        is_full = len(window) >= depth or staged_bytes >= STAGED_BYTES_MAX
        return is_full or isinstance(first, Exception) or first.result is not None

    source = iter(items)
    ending: Exception | None = None
    try:
        while not ending:
            try:
                item = next(source)
            except Exception as failure:
                ending = failure
                break
            try:
                job = start(item)
                window.append(job)
                staged_bytes += job.staged_bytes
            except Exception as failure:
                if return_exceptions and isinstance(failure, Error):
                    window.append(failure)
                else:
                    ending = failure
            while window and is_due():
                yield take()
        while window:
            yield take()
        if not isinstance(ending, StopIteration):
            raise ending
    except KeyboardInterrupt:
        has_outputs = False
        raise
    finally:
        # The exception's traceback refers to this frame. That cycle would keep the items' buffers.
        ending = None
        left = [] if queue.link.is_inherited else [one for one in window if isinstance(one, Job)]
        for job in left:
            queue.abandon(job)
        if has_outputs:
            queue.wait_for_abandoned(left)
