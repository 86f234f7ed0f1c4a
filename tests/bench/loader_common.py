"""What the scripts that use cubatch's loader share. Arguments: FOLDER, the benchmark, a socket."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import member
import numpy as np
import photos
import training_set

FOLDER, PROGRAM, SOCKET = member.ARGUMENTS
os.environ["CUBATCH_LIBRARY"] = str(Path(PROGRAM).parents[1] / "lib/libcubatch.so")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import cubatch  # noqa: E402
from cubatch._loader.order import Epoch  # noqa: E402

AUGMENT = "convert=rgb,random_crop={},random_flip"
NORMALIZE = "tensor:mean=0.485/0.456/0.406:std=0.229/0.224/0.225"
PIPELINE = f"decode,{AUGMENT.format('224x224')},{NORMALIZE}"
CHECKED_ROWS = 64

gpu = cubatch.connect(SOCKET)
HAS_GPU = gpu.status()["backend"] == "cuda"
BATCH = 256 if HAS_GPU else 4
# The decoder's lanes start one after another, each in about a third of a second.
WARM_UP_S = 5 if HAS_GPU else 0


def loader_of(
    files: list[Any], pipeline: str = PIPELINE, daemon: cubatch.Connection = gpu, **options: Any
) -> cubatch.Loader:
    """A file's label is its index. The CPU backend is too slow for the usual prefetching."""
    options.setdefault("prefetch", None if HAS_GPU else 2)
    return cubatch.Loader(
        daemon, pipeline, files, batch_size=BATCH, shuffle=True, drop_last=True, **options
    )


def warm_up(batches: Iterator[Any]) -> None:
    next(batches)
    until = time.monotonic() + WARM_UP_S
    while time.monotonic() < until:
        next(batches)


def start_daemon(**settings: Any) -> cubatch.Connection:
    """Starts a second daemon, of the same build and backend."""
    program = Path(PROGRAM).with_name("cubatchd")
    return cubatch.start(program=program, backend=gpu.status()["backend"], **settings)


def _picture_of_positions() -> np.ndarray:
    y, x = np.mgrid[: photos.HEIGHT, : photos.WIDTH]
    return np.dstack([x % 256, y % 256, x // 256 + 2 * (y // 256)]).astype(np.uint8)


def check_batch(
    loader: cubatch.Loader, paths: list[str], number: int, images: np.ndarray, labels: np.ndarray
) -> None:
    """Compares rows of a batch of the first epoch, of N x C x H x W, with Pillow's crops.

    The same seeds on a picture of each pixel's position show which crops and flips were drawn.
    """
    indices, seeds = Epoch(loader._sampling, 0).batch(number)
    assert np.array_equal(labels, indices), f"batch {number} has other files' labels"
    # A step's draws depend on its position, so another step stands in for decode.
    enlarge = "convert=rgb," + AUGMENT.format(f"{photos.WIDTH}x{photos.HEIGHT}:nearest")
    positions, draws = _picture_of_positions(), set()
    rows = range(BATCH - 1, -1, -max(BATCH // CHECKED_ROWS, 1))
    for row in rows:
        probe = gpu.run(enlarge, positions, seed=int(seeds[row]))
        low_x, low_y, high = probe[[0, -1], [0, -1]].T.astype(int)
        x, y = low_x + high % 2 * 256, low_y + high // 2 * 256
        box = int(x.min()), int(y.min()), int(x.max()) + 1, int(y.max()) + 1
        training_set.check(images[row], paths[indices[row]], box, x[0] > x[1])
        draws.add(box)
    assert len(draws) > 0.9 * len(rows), f"{len(rows)} files have only {len(draws)} crops"


class Meter:
    """Iterates over a loader, and prints where the time went. That shows what limits its rate."""

    def __init__(self, loader: cubatch.Loader, daemon: cubatch.Connection = gpu) -> None:
        self.loader = loader
        self._daemon = daemon
        self.taken = 0
        self._batches = iter(loader)
        self.restart()

    def restart(self) -> None:
        self._status, self._first = self._daemon.status(), self.taken
        self._waits: list[float] = []
        self._own_s = 0.0
        self._began = time.perf_counter(), time.process_time()

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self

    def __next__(self) -> tuple[Any, Any]:
        began, own_began = time.perf_counter(), time.thread_time()
        batch = next(self._batches)
        self._own_s += time.thread_time() - own_began
        self._waits.append(time.perf_counter() - began)
        self.taken += 1
        return batch

    def stop(self, name: str) -> None:
        wall_s, process_s = np.subtract((time.perf_counter(), time.process_time()), self._began)
        status, files = self._daemon.status(), (self.taken - self._first) * BATCH
        self._batches.close()

        def grown(group: str, field: str) -> int:
            return status[group][field] - self._status[group][field]

        decoded = {way: grown("images", f"decoded_{way}") for way in ("hardware", "cuda", "cpu")}
        jobs, waits_ms = max(sum(decoded.values()), 1), np.multiply(self._waits, 1e3)
        lines = [
            f"{name}: {files} files in {wall_s:.2f} s, with a prefetch of {self.loader.prefetch}",
            f"  next() took {sum(self._waits) / wall_s:.1%} of the time: a median of "
            f"{np.median(waits_ms):.2f} ms, at most {waits_ms.max():.1f} ms, and "
            f"{self._own_s / len(waits_ms) * 1e3:.2f} ms of CPU",
            f"  the process used {process_s / files * 1e6:.1f} us of CPU a file",
            f"  decoders {decoded}: {jobs / max(grown('images', 'batches'), 1):.1f} files a batch, "
            f"and {grown('images', 'decoding_us') / 1e6 / wall_s:.2f} lanes busy",
            f"  steps: {jobs / max(grown('batches', 'launched'), 1):.1f} files a batch, "
            f"{grown('batches', 'kernels') / wall_s:.0f} launches a second, and "
            f"{grown('batches', 'cut')} batches cut",
            f"  a job queued for {grown('jobs', 'queued_us') / jobs / 1e3:.1f} ms, and ran for "
            f"{grown('jobs', 'running_us') / jobs / 1e3:.1f} ms; {status['buffers']['count']} "
            f"buffers, and a peak of {status['memory']['peak'] >> 20} MiB",
        ]
        print(*(f"    {line}" for line in lines), sep="\n", file=sys.stderr)
