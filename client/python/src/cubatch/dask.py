"""Pipelines on a Dask cluster. Each task uses the daemon of the machine that it runs on.

Needs the extra: pip install 'cubatch[dask]'.
"""

from __future__ import annotations

import contextlib
import copy
import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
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
    NoDaemonError,
    UnavailableError,
)
from ._memory import Array
from ._options import Params
from ._parameters import check_count, is_for_each_item
from ._pipeline import Pipeline
from ._records import as_element
from ._seeds import WORD_MASK, Seed, Seeds, is_seed_for_each_item, seed_of_part, seeds_of_job
from ._urls import short_name, without_secrets
from ._video_command import run_video, video_flags

__all__ = ["map_frames", "map_videos"]

RETRIES = 30
UNNAMED = ""  # the key for a result that has no label
# Dask retries at once, so a task first waits for this long. Its daemon may be restarting.
PAUSE_S = 1.0

_losses: Counter[Any] = Counter()  # how often each task has lost this worker's daemon


def _current_task() -> Any:
    try:
        return get_worker().get_current_task()
    except ValueError:  # one of Dask's local schedulers
        return None


@contextlib.contextmanager
def _rescheduling(retries: int) -> Iterator[None]:
    """Hands a task that has lost its daemon back to the scheduler.

    Dask's `retries` annotation does not work here, because optimising an array's graph drops it.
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


def _choose_params(pipeline: Pipeline, params: Params, count: int) -> tuple[Any, bool]:
    """Returns the call's params or else the pipeline's, and whether each item has its own."""
    given = pipeline.options.get("params") if params is None else params
    varies = is_for_each_item(given)
    if varies:
        check_count(given, count)
    return given, varies


def _choose_seeds(pipeline: Pipeline, seed: Seeds, count: int) -> tuple[list[Seed], bool]:
    """Returns the call's seeds or else the pipeline's, and whether each item has its own."""
    given = pipeline.options.get("seed") if seed is None else seed
    return seeds_of_job(given, count), is_seed_for_each_item(given)


def _with_values(pipeline: Pipeline, params: Any, seed: Any = None) -> Pipeline:
    """These travel inside the pipeline, where Dask cannot mistake them for keys or tasks."""
    own = copy.copy(pipeline)
    own.options = {**own.options, "params": params, "seed": seed}
    return own


def _describe(
    pipeline: Pipeline, shape: tuple[int, ...], dtype: Any, retries: int
) -> tuple[dict[str, tuple[Any, Any]], bool]:
    """Returns each result's shape and dtype by its name, and whether the pipeline keeps state."""
    with _rescheduling(retries):
        own = copy.copy(pipeline)
        details = own._attach_alive()[1].details
        if details.decodes:
            raise BadRequestError(
                "map_frames takes pixels, not files: leave out decode, or map a Pipeline over a "
                "dask.bag of files"
            )
        described = own.describe(np.broadcast_to(np.zeros((), dtype), shape))
        named = described if details.names else {UNNAMED: described}
        # Only an array of objects can hold None, or files of different sizes.
        layouts = {
            name: ((), np.dtype(object)) if varies else (layout.shape, layout.dtype)
            for (name, layout), varies in zip(named.items(), details.varies)
        }
        return layouts, own.keeps_state


def _rows(array: Array) -> Iterator[Array]:
    """Yields views along the first axis. Plain iteration would copy those that have no axes."""
    return (array[index, ...] for index in range(len(array)))


def _run_frames(
    frames: Array, pipeline: Pipeline, layouts: dict[str, tuple[Any, Any]], retries: int
) -> Any:
    """Returns an array, or a dict of them. The keys of `layouts` are names, or UNNAMED."""
    # A copy has a state of its own, so neither a retry nor another task sees this one's.
    own = copy.copy(pipeline)
    tables = {
        name: np.empty((len(frames), *shape), dtype) for name, (shape, dtype) in layouts.items()
    }
    others = {name: table for name, table in tables.items() if table.dtype.kind in "VO"}
    outs = {name: _rows(table) for name, table in tables.items() if name not in others}
    is_named = UNNAMED not in layouts
    with _rescheduling(retries):
        results = own.map(_rows(frames), out=outs if is_named else outs.get(UNNAMED))
        for index, result in enumerate(results):
            for name, table in others.items():
                value = result[name] if is_named else result
                table[index] = as_element(value, table.dtype) if table.dtype.names else value
    return tables if is_named else tables[UNNAMED]


def map_frames(
    pipeline: str | Pipeline,
    frames: Any,
    *,
    params: Params = None,
    seed: Seeds = None,
    retries: int = RETRIES,
) -> Any:
    """Runs the pipeline on each item along the first axis, and returns a lazy array of results.

    Records become a structured array, and named results a dict of lazy arrays. A result that
    follows `when` or comes from `encode` is an array of objects. `params` is a dict, or a list with
    a dict for each frame. A pipeline with state gets all the frames in one task. `seed` is an
    integer, or a list with one for each frame. The draws do not depend on the chunks.

    This call asks a worker what the pipeline makes, so the calling machine needs no daemon.
    """
    pipeline = _as_pipeline(pipeline)
    frames = da.asarray(frames)
    if frames.ndim == 0 or any(np.isnan(side) for side in frames.shape):
        raise BadShapeError("the frames need a first axis, and known chunks: compute_chunk_sizes()")
    if pipeline.options.get("stacked"):
        raise BadRequestError("map_frames takes the first axis as items by itself: omit stacked")
    given, varies = _choose_params(pipeline, params, len(frames))
    seeds, seed_varies = _choose_seeds(pipeline, seed, len(frames))
    first = _with_values(pipeline, next(iter(given), None) if varies else given)
    question = delayed(_describe)(first, frames.shape[1:], frames.dtype, retries)
    layouts, keeps_state = question.compute()

    whole = frames.rechunk(dict.fromkeys(range(0 if keeps_state else 1, frames.ndim), -1))
    # Dask cannot look inside a delayed task, so it cannot move a later slice ahead of one and so
    # cut a sequence of frames.
    blocks = whole.to_delayed(optimize_graph=False).ravel()
    parts: dict[str, list[da.Array]] = {name: [] for name in layouts}
    start = 0
    for block, count in zip(blocks, whole.chunks[0]):
        own_seed = seeds[start : start + count] if seed_varies else seed_of_part(seeds, start)
        own = _with_values(pipeline, given[start : start + count] if varies else given, own_seed)
        task = delayed(_run_frames)(block, own, layouts, retries)
        for name, (shape, dtype) in layouts.items():
            table = task if name == UNNAMED else task[name]
            parts[name].append(da.from_delayed(table, (count, *shape), dtype))
        start += count
    results = {name: da.concatenate(chunks) for name, chunks in parts.items()}
    return results.get(UNNAMED, results)


class _Source:
    """A path or a URL. Dask logs a failed task's arguments, so this shows no password."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return without_secrets(self.text)


def _run_video(source: _Source, pipeline: Pipeline, output: str | None, retries: int) -> Any:
    with _rescheduling(retries):
        return run_video(copy.copy(pipeline), source.text, output)


def map_videos(
    pipeline: str | Pipeline,
    paths: Iterable[str | os.PathLike[str]],
    *,
    output: str | os.PathLike[str] | None = None,
    params: Params = None,
    seed: Seeds = None,
    retries: int = RETRIES,
) -> list[Delayed]:
    """Returns a task for each file or URL, which its worker reads with `cubatch run`.

    A task gives the file's list of records, or its array. With `output`, in which {name} is the
    file's name without its extension, it writes that file instead and gives its path. Named
    results are a dict of those, and {label} in `output` is the result's name. A result that
    follows `when` or comes from `encode` is a list, with an entry for each frame. `params` is a
    dict, or a list with a dict for each file. `seed` is a list with one for each file, or an
    integer, and then file i gets seed + i x 2**32.
    """
    pipeline = _as_pipeline(pipeline)
    video_flags(pipeline)
    if isinstance(paths, (str, os.PathLike)):
        raise TypeError("paths is a list of files")
    names = [os.fspath(path) for path in paths]
    pattern = "" if output is None else os.fspath(output)
    outputs = [pattern.replace("{name}", short_name(name)) for name in names]
    taken = dict.fromkeys(map(os.path.normpath, names), "is an input")
    for name, target in zip(map(without_secrets, names), outputs):
        if target and os.path.normpath(target) in taken:
            raise BadRequestError(
                f"the output of {name}, {target}, {taken[os.path.normpath(target)]}"
            )
        taken[os.path.normpath(target)] = f"is also that of {name}"
    given, varies = _choose_params(pipeline, params, len(names))
    seeds, seed_varies = _choose_seeds(pipeline, seed, len(names))
    tasks = []
    for index, own_params in enumerate(given if varies else [given] * len(names)):
        own_seed = seeds[index].value if seed_varies else None
        if seeds and not seed_varies:
            own_seed = (seeds[0].value + (index << 32)) & WORD_MASK
        own = _with_values(pipeline, own_params, own_seed)
        tasks.append(
            delayed(_run_video)(_Source(names[index]), own, outputs[index] or None, retries)
        )
    return tasks
