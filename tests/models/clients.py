"""A private daemon, and processes that keep sending it jobs while a test makes trouble."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import BACKEND
from harness import PATIENCE_S, Control

import cubatch

SPAWN = multiprocessing.get_context("spawn")
# In a client's process: each client's count of results, and whether to stop.
_shared: tuple[Any, Any]


def start_daemon(**settings: Any) -> cubatch.Connection:
    settings.setdefault("onnxruntime", os.environ.get("CUBATCH_ONNXRUNTIME") or None)
    return cubatch.start(backend=BACKEND, **{k: v for k, v in settings.items() if v is not None})


def models_of(gpu: cubatch.Connection) -> list[dict[str, Any]]:
    with Control(gpu.socket) as control:
        return control.result("models")["models"]


def trouble_of(gpu: cubatch.Connection) -> dict[str, int]:
    status = gpu.status()
    return {"failed jobs": status["jobs"]["failed"], "restarts": status["worker"]["restarts"]}


@dataclass
class Work:
    """One client loads the model, and then goes round and round its items."""

    model: Path
    pipeline: str
    items: Sequence[Any]
    # It gets an item's index, and its result or its error. It runs in the test's process.
    check: Callable[[int, Any], None]
    depth: int = 4


def _share(counts: Any, stop: Any) -> None:
    global _shared
    _shared = counts, stop


def _serve(index: int, socket: str, work: Work) -> list[Any]:
    counts, stop = _shared
    items = itertools.takewhile(lambda _: not stop.value, itertools.cycle(work.items))
    results = []
    with cubatch.connect(socket) as gpu:
        model = gpu.load_model(work.model)
        for result in gpu.map(work.pipeline, items, depth=work.depth, return_exceptions=True):
            results.append(result)
            counts[index] += 1
        del model
    return results


class Clients:
    def __init__(self, counts: Any, futures: list[Any]) -> None:
        self.counts = counts
        self.futures = futures

    def wait_for_results(self, count: int) -> None:
        """Returns when every client has got that many more."""
        wanted = [done + count for done in self.counts]
        deadline = time.monotonic() + PATIENCE_S
        while any(done < least for done, least in zip(self.counts, wanted)):
            for future in self.futures:
                assert not future.done(), f"a client has ended: {future.exception()!r}"
            assert time.monotonic() < deadline, f"{self.counts[:]} results, and not yet {wanted}"
            time.sleep(0.005)


@contextlib.contextmanager
def clients_of(gpu: cubatch.Connection, works: list[Work]) -> Iterator[Clients]:
    """Starts a process for each work. At the end it stops them, and checks every result."""
    counts, stop = SPAWN.RawArray("q", len(works)), SPAWN.RawValue("b", 0)
    with ProcessPoolExecutor(len(works), SPAWN, _share, (counts, stop)) as pool:
        futures = [
            pool.submit(_serve, i, gpu.socket, Work(**{**vars(work), "check": None}))
            for i, work in enumerate(works)
        ]
        try:
            yield Clients(counts, futures)
            stop.value = 1
            results = [future.result(PATIENCE_S) for future in futures]
        except BaseException:
            # The daemon's end also ends the wait of a client that is stuck.
            stop.value = 1
            gpu.close()
            raise
    for work, own in zip(works, results):
        for i, result in enumerate(own):
            work.check(i % len(work.items), result)
