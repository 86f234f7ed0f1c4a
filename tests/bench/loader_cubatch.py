"""One process takes batches from the loader: of files, and then of the same files' bytes.

The second trial reads nothing, so it shows whether reading limits the first.
"""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import Any

import member
import numpy as np
import training_set
from loader_common import BATCH, FOLDER, HAS_GPU, Meter, check_batch, loader_of, warm_up

HAS_TORCH = importlib.util.find_spec("torch") is not None


def on_host(array: Any) -> np.ndarray:
    assert not HAS_GPU or array.is_cuda, "the batch is not on the GPU"
    return array.cpu().numpy() if HAS_TORCH else array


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
