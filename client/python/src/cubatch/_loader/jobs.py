"""Runs a job for each of some files, with one call of the C library and no loop in Python."""

from __future__ import annotations

import ctypes
from ctypes import byref, c_size_t
from typing import Any

import numpy as np

from .. import _native
from .._buffer import Buffer
from .._errors import BadPipelineError, BadShapeError, Error
from .._layouts import Layout, layout_of_array
from .._memory import address_of
from .._native import Extension, Job, Result, Span, error_for, lib
from .._opened import Opened
from .files import Files
from .order import Samples

# Each failed job's error, under its row in the buffer, in order.
Failures = dict[int, Error]

# The pipeline is asked about a square picture. The second size is for a large crop.
PICTURE_SIDES = (512, 8192)


def _dtype_of(struct: Any, **fields: tuple[Any, int]) -> np.dtype[Any]:
    """Describes some of a C struct's fields to NumPy. Each has a type and an offset."""
    formats, offsets = zip(*fields.values())
    size = ctypes.sizeof(struct)
    return np.dtype({"names": [*fields], "formats": formats, "offsets": offsets, "itemsize": size})


JOB = _dtype_of(
    Job,
    pipeline=(np.uintp, Job.pipeline.offset),
    file=(np.uintp, Job.input.offset + Span.data.offset),
    file_size=(np.uint64, Job.input.offset + Span.size.offset),
    buffer=(np.uint64, Job.output.offset + Span.buffer.offset),
    offset=(np.uint64, Job.output.offset + Span.offset.offset),
    size=(np.uint64, Job.output.offset + Span.size.offset),
    extension=(np.uintp, Job.reserved.offset),
)
EXTENSION = _dtype_of(
    Extension,
    has_seed=(np.uint32, Extension.has_seed.offset),
    seed=(np.uint64, Extension.seed.offset),
)
RESULT = _dtype_of(
    Result,
    status=(np.int32, Result.status.offset),
    message=(f"S{Result.message.size}", Result.message.offset),
)


def _check_pipeline(opened: Opened) -> None:
    details = opened.details
    if not details.decodes:
        raise BadPipelineError("the loader reads image files, so its pipeline starts with decode")
    if len(details.records) > 1 or details.records[0] or details.results_vary:
        raise BadPipelineError(
            "a batch is one array, so the loader's pipeline must make one array of each file, "
            "with no record, when or encode"
        )
    if opened.keeps_state:
        raise BadPipelineError("files run in any order, so the loader's pipeline cannot keep state")
    if not details.has_fixed_size:
        raise BadPipelineError(
            "a batch's images have one size, so the loader's pipeline needs a step such as "
            "random_crop=WxH, crop=WxH or resize=WxH"
        )


def _describe(opened: Opened, picture_format: int, side: int) -> Layout:
    question = Job(pipeline=opened.pointer, format=picture_format, width=side, height=side)
    layouts = (_native.Layout * _native.RESULTS_MAX)()
    opened.queue.link.call(
        lib.cubatch_describe_results, None, byref(question), layouts, byref(c_size_t())
    )
    return layout_of_array(layouts[0])


def _layout_of_every_file(opened: Opened) -> Layout:
    for side in PICTURE_SIDES:
        try:
            layout = _describe(opened, _native.RGB, side)
            break
        except BadShapeError:
            if side == PICTURE_SIDES[-1]:
                raise
    try:
        takes_gray = _describe(opened, _native.GRAY, side) == layout
    except BadShapeError:
        takes_gray = False
    if not takes_gray:
        raise BadPipelineError(
            "gray and colour files would not fit one batch: put convert=rgb or convert=gray after "
            "decode"
        )
    return layout


class Jobs:
    """Any number of threads may use it. `layout` is that of one file's result."""

    def __init__(self, opened: Opened, files: Files) -> None:
        _check_pipeline(opened)
        self.layout = _layout_of_every_file(opened)
        self._opened = opened
        self._files = files

    def run(self, samples: Samples, buffer: Buffer, first_row: int) -> Failures:
        """Writes the results to the buffer, from that row on. Nothing may be borrowing it."""
        indices, count = samples.indices, len(samples.indices)
        files, queue = self._files, self._opened.queue
        row_bytes = buffer.nbytes // len(buffer)
        extensions = np.zeros(count, EXTENSION)
        extensions["has_seed"] = 1
        extensions["seed"] = samples.seeds
        jobs, steps = np.zeros(count, JOB), np.arange(count, dtype=np.int64)
        jobs["pipeline"] = self._opened.pointer.value
        jobs["file"] = files.addresses[indices]
        jobs["file_size"] = files.sizes[indices]
        jobs["buffer"] = buffer._allocation.handle.value
        jobs["offset"] = (first_row + steps) * row_bytes
        jobs["size"] = row_bytes
        jobs["extension"] = address_of(extensions) + steps * EXTENSION.itemsize
        paths, results = files.paths[indices], np.empty(count, RESULT)

        arguments = address_of(jobs), address_of(paths), count, address_of(results)
        queue.check(lib.cubatch_run_files(queue.link.pointer, None, *arguments))
        failures: Failures = {}
        for at in np.flatnonzero(results["status"]).tolist():
            name = files.name(int(indices[at])).encode()
            message = results["message"][at].partition(b"\0")[0]
            failures[first_row + at] = error_for(int(results["status"][at]), name + b": " + message)
        return failures
