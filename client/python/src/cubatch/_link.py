"""The C connection: its lifetime, and the calls on it that wait for the daemon's answer."""

from __future__ import annotations

import _thread
import contextlib
import json
import os
import threading
from collections import deque
from ctypes import byref, c_void_p
from typing import Any, Callable, TypeVar

from ._errors import DisconnectedError, ForkedError
from ._native import c_text, check, lib, take_text

T = TypeVar("T")


def interruptibly(action: Callable[[], T]) -> T:
    """Python handles no signal while the main thread is in C, so another thread goes instead.

    After Ctrl-C the action runs on, and what it returns is dropped.
    """
    if threading.current_thread() is not threading.main_thread():
        return action()
    values: list[T] = []
    failures: list[BaseException] = []
    finished = threading.Lock()

    def act() -> None:
        try:
            values.append(action())
        except BaseException as failure:
            failures.append(failure)
        finally:
            finished.release()

    finished.acquire()
    try:
        _thread.start_new_thread(act, ())
    except RuntimeError:  # the interpreter is ending, or has no thread to spare
        act()
    # A signal that another thread received does not end the wait.
    while not finished.acquire(timeout=0.1):
        pass
    if failures:
        raise failures.pop()
    return values.pop()


class Link:
    """Whatever uses the C connection refers to this, so it is closed only after its last use."""

    def __init__(self, socket: str | None) -> None:
        self.pointer = c_void_p()
        self.is_closed = False  # by this process
        self.has_ended = False  # by either end, as far as is known
        self.daemon: object = None  # a private one, which lives as long as this
        self._close = lib.cubatch_close
        self._pid = os.getpid()
        self._litter: deque[tuple[Any, ...]] = deque()
        self._sweeping = threading.Lock()
        path = None if socket is None else c_text(socket, "the socket's path")
        interruptibly(lambda: check(lib.cubatch_connect(path, byref(self.pointer))))

    def __del__(self) -> None:
        self._close(self.pointer)

    @property
    def is_inherited(self) -> bool:
        return self._pid != os.getpid()

    def require_ours(self) -> None:
        """Comes before any lock is taken: a fork may have left one held."""
        if self.is_inherited:
            raise ForkedError(
                "the connection was made before a fork: connect again in this process, or use a "
                "Pipeline, which does so by itself"
            )

    def require_open(self) -> None:
        self.require_ours()
        if self.is_closed:
            raise DisconnectedError("the connection is closed")

    def disconnect(self) -> None:
        self.is_closed = self.has_ended = True
        lib.cubatch_disconnect(self.pointer)

    def ask(self, action: Callable[[], T]) -> T:
        """Runs calls that wait on the socket. What was discarded before is freed first."""
        self.require_open()

        def act() -> T:
            self._sweep()
            try:
                return action()
            except DisconnectedError:
                self.has_ended = True
                raise

        return interruptibly(act)

    def call(self, function: Any, *arguments: Any) -> None:
        self.ask(lambda: check(function(self.pointer, *arguments)))

    def ask_json(self, function: Any) -> Any:
        text = c_void_p()
        self.call(function, byref(text))
        return json.loads(take_text(text))

    def discard(self, function: Any, *arguments: Any) -> None:
        """Makes a call that frees something, later. It is for finalizers, which must not wait."""
        if self.is_inherited:
            return
        self._litter.append((function, *arguments))
        if not self._sweeping.locked():
            with contextlib.suppress(RuntimeError):  # with no thread, the next `ask` does it
                _thread.start_new_thread(self._sweep, ())

    def _sweep(self) -> None:
        while True:
            with self._sweeping:
                while self._litter:
                    function, *arguments = self._litter.popleft()
                    function(*arguments)  # what cannot be freed goes with the connection
            if not self._litter:
                return
