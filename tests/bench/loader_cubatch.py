"""One process takes batches from the loader: of files, and then of the same files' bytes.

The second trial reads nothing, so it shows whether reading limits the first.
"""

from __future__ import annotations

import functools
import importlib.util
import time
from pathlib import Path
from typing import Any

import member
import numpy as np
import training_set
from loader_common import BATCH, FOLDER, HAS_GPU, Meter, check_batch, loader_of

HAS_TORCH = importlib.util.find_spec("torch") is not None
# The loader is warm when no batch has been slow for this long, or else when its patience ends.
STEADY_S = 0.7
SLOW_S = 0.1
WARM_UP_MAX_S = 4 if HAS_GPU else 0


def on_host(array: Any) -> np.ndarray:
    assert not HAS_GPU or array.is_cuda, "the batch is not on the GPU"
    return array.cpu().numpy() if HAS_TORCH else array


def warm_up(meter: Meter) -> None:
    """The first file on each of the decoder's lanes is very slow."""
    next(meter)
    began = steady_since = last = time.monotonic()
    while last - steady_since < STEADY_S and last - began < WARM_UP_MAX_S:
        next(meter)
        now = time.monotonic()
        steady_since, last = now if now - last > SLOW_S else steady_since, now


def run_trial(name: str, files: list[Any], paths: list[str]) -> None:
    with loader_of(files, arrays="torch" if HAS_TORCH else "numpy") as loader:
        meter = Meter(loader)
        warm_up(meter)
        member.report(0)
        meter.restart()
        # The first batch is kept throughout, so its check also shows that nothing wrote it again.
        first = last = meter.taken, next(meter)
        while member.report(BATCH):
            last = meter.taken, next(meter)
        meter.stop(name)
        for number, batch in (first, last):
            check_batch(loader, paths, number, *map(on_host, batch))
    member.next_trial()


def main() -> None:
    with training_set.files(FOLDER, HAS_GPU) as paths:
        run_trial("loader_cubatch", paths, paths)
        read = functools.cache(lambda path: Path(path).read_bytes())
        run_trial("loader_cubatch_bytes", [*map(read, paths)], paths)


main()
