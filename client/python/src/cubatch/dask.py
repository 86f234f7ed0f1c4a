"""Pipelines on a Dask cluster. Each task uses the daemon of the machine that it runs on.

Needs the extra: pip install 'cubatch[dask]'.
"""

from __future__ import annotations

import contextlib
import copy
import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

try:
    import dask.array as da
    from dask.delayed import Delayed, delayed
    from distributed import Reschedule, get_worker
except ImportError as cause:
    raise ImportError(f"{cause}: pip install 'cubatch[dask]'") from None

from ._errors import (
    BadRequestError,
    BadShapeError,
    DisconnectedError,
    Error,
    NoDaemonError,
    UnavailableError,
    UnsupportedError,
)
from ._kernel import bytes_of
from ._memory import Array
from ._pipeline import Pipeline
from ._private import find_program

__all__ = ["map_frames", "map_videos"]

RETRIES = 30
# Dask tries again at once, so a task waits before it goes back: its daemon may be restarting.
PAUSE_S = 1.0

_losses: Counter[Any] = Counter()  # on this worker, by task


def _current_task() -> Any:
    try:
        return get_worker().get_current_task()
    except ValueError:  # one of Dask's local schedulers
        return None


@contextlib.contextmanager
def _rescheduling(retries: int) -> Iterator[None]:
    """Hands a task that has lost its daemon back to the scheduler.

    A `retries` annotation would not do: optimising an array's graph drops it.
    """
    task = _current_task()
    losses = _losses.pop(task, 0)
    try:
        yield
    except (DisconnectedError, NoDaemonError, UnavailableError):
        if task is None or losses >= retries:
            raise
        _losses[task] = losses + 1
        time.sleep(PAUSE_S)
        raise Reschedule from None


def _as_pipeline(pipeline: str | Pipeline) -> Pipeline:
    return copy.copy(pipeline) if isinstance(pipeline, Pipeline) else Pipeline(pipeline)


def _describe(
    pipeline: Pipeline, shape: tuple[int, ...], dtype: Any, retries: int
) -> tuple[Any, ...]:
    with _rescheduling(retries):
        own = copy.copy(pipeline)
        return *own.describe(np.broadcast_to(np.zeros((), dtype), shape)), own.keeps_state


def _run_frames(
    frames: Array, pipeline: Pipeline, shape: tuple[int, ...], dtype: Any, retries: int
) -> Array:
    # A copy has a state of its own, so neither a retry nor another task sees this one's.
    own = copy.copy(pipeline)
    results = np.empty((len(frames), *shape), dtype)
    items = (frames[index, ...] for index in range(len(frames)))
    outs = None if dtype.names else (results[index, ...] for index in range(len(frames)))
    with _rescheduling(retries):
        for index, result in enumerate(own.map(items, out=outs)):
            if dtype.names:
                results[index] = tuple(0 if result[key] is None else result[key] for key in result)
    return results


def map_frames(pipeline: str | Pipeline, frames: Any, *, retries: int = RETRIES) -> da.Array:
    """Runs the pipeline on each item along the first axis, and returns a lazy array of results.

    Records become a structured array. A stateful pipeline gets all the frames in one task.
    A worker is asked at once what the pipeline makes, so this machine needs no daemon.
    """
    pipeline = _as_pipeline(pipeline)
    frames = da.asarray(frames)
    if frames.ndim == 0 or any(np.isnan(side) for side in frames.shape):
        raise BadShapeError("the frames need a first axis, and known chunks: compute_chunk_sizes()")
    question = delayed(_describe)(pipeline, frames.shape[1:], frames.dtype, retries)
    shape, dtype, keeps_state = question.compute()

    whole = frames.rechunk(dict.fromkeys(range(0 if keeps_state else 1, frames.ndim), -1))
    # Delayed tasks are opaque, so no later slice can be moved ahead of one and cut a sequence.
    blocks = whole.to_delayed(optimize_graph=False).ravel()
    tasks = [delayed(_run_frames)(block, pipeline, shape, dtype, retries) for block in blocks]
    parts = [
        da.from_delayed(task, (count, *shape), dtype) for task, count in zip(tasks, whole.chunks[0])
    ]
    results: da.Array = da.concatenate(parts)
    return results


def _kernel_flags(pipeline: Pipeline, folder: Path) -> list[str]:
    if not pipeline.kernels:
        return []
    code = pipeline.kernels[0]
    (folder / "kernel.cu").write_bytes(bytes_of(code))
    return [f"--kernel={folder / 'kernel.cu'}", *(f"--compile={one}" for one in code.options)]


def _video_flags(pipeline: Pipeline) -> list[str]:
    options: dict[str, Any] = {k: v for k, v in pipeline.options.items() if v is not None}
    if len(pipeline.kernels) > 1 or any(code.headers for code in pipeline.kernels):
        raise UnsupportedError("a pipeline for video files may have one source, without headers")
    names = [name for name in ("format", "matrix", "range") if name in options]
    flags = [f"--{name}={options.pop(name)}" for name in names]
    flags.append(f"--priority={pipeline.priority}")
    if "width" in options and "height" in options:
        flags.append(f"--size={options.pop('width')}x{options.pop('height')}")
    if options:
        raise UnsupportedError(f"a pipeline for video files cannot have {', '.join(options)}")
    return flags


def _run_video(path: str, pipeline: Pipeline, output: str | None, retries: int) -> Any:
    own = copy.copy(pipeline)
    with _rescheduling(retries), tempfile.TemporaryDirectory(prefix="cubatch-") as folder:
        gpu = own.connection
        target = output or os.path.join(folder, "result.npy")
        done = subprocess.run(
            [
                *(find_program("cubatch"), "run", *_video_flags(own)),
                *_kernel_flags(own, Path(folder)),
                *([f"--socket={gpu.socket}"] if gpu.socket else []),
                *([] if own.makes_record and not output else [f"--output={target}"]),
                *("--", own.text, os.path.join(os.curdir, path) if path == "-" else path),
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if done.returncode:
            gpu.status()  # raises the right class if the daemon is to blame
            said = done.stderr.decode(errors="replace").strip()
            raise Error(said or f"cubatch run ended with status {done.returncode} on {path}")
        if own.makes_record:
            return [json.loads(line) for line in done.stdout.splitlines()]
        return output or np.load(target)


def map_videos(
    pipeline: str | Pipeline,
    paths: Iterable[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    retries: int = RETRIES,
) -> list[Delayed]:
    """Returns a task for each file, which its worker reads with `cubatch run`.

    A task gives the file's list of records, or its array. With `output`, in which {name} is the
    file's name without its extension, it writes that file instead and gives its path.
    """
    pipeline = _as_pipeline(pipeline)
    _video_flags(pipeline)
    if isinstance(paths, (str, os.PathLike)):
        raise TypeError("paths is a list of files")
    names = [os.fspath(path) for path in paths]
    pattern = "" if output is None else os.fspath(output)
    outputs = [pattern.replace("{name}", Path(name).stem) for name in names]
    taken = dict.fromkeys(map(os.path.normpath, names), "is an input")
    for name, target in zip(names, outputs):
        if target and os.path.normpath(target) in taken:
            raise BadRequestError(
                f"the output of {name}, {target}, {taken[os.path.normpath(target)]}"
            )
        taken[os.path.normpath(target)] = f"is also that of {name}"
    return [
        delayed(_run_video)(name, pipeline, target or None, retries)
        for name, target in zip(names, outputs)
    ]
