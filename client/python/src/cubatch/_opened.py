"""A pipeline that is open on one connection, and the ways to run it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import Future
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from . import _native
from ._errors import BadRequestError, BadShapeError, Error
from ._futures import Futures
from ._items import Memory, as_memory, describe_input, is_float32, is_plain, tell
from ._memory import on_collection
from ._native import c_number, c_text, check, lib
from ._options import fields_for
from ._queue import Job, Queue
from ._results import RECORDS, Layout, layout_of, read_record
from ._spans import Use, attach
from ._stream import in_order

LAYOUTS_MAX = 4096
LIST_DEPTH = 1024
MISSING: Any = object()


class Opened:
    def __init__(self, queue: Queue, futures: Futures, text: str, kernels: object) -> None:
        self.queue = queue
        self._kernels = kernels  # which cannot be unloaded before this is closed
        self._futures = futures
        self._pointer = c_void_p()
        self._layouts: dict[tuple[int, ...], Layout] = {}
        link = queue.link
        encoded = c_text(text, "the pipeline")

        def open_it() -> None:
            check(lib.cubatch_pipeline_open(link.pointer, encoded, byref(self._pointer)))
            on_collection(self, link, lib.cubatch_pipeline_close, self._pointer)

        link.ask(open_it)
        self.makes_record = bool(lib.cubatch_pipeline_makes_record(self._pointer))
        self.keeps_state = bool(lib.cubatch_pipeline_keeps_state(self._pointer))
        self._inputs = lib.cubatch_pipeline_inputs(self._pointer)

    def _ask_layout(self, fields: _native.Job, size: int) -> Layout:
        shape = _native.Shape()
        question = _native.Job(self._pointer, 0, fields.format, fields.width, fields.height)
        question.input[0].size = size
        self.queue.link.call(lib.cubatch_describe, None, byref(question), byref(shape))
        return layout_of(shape)

    def _layout(self, fields: _native.Job, first: Memory) -> Layout:
        size = 0 if fields.width else first.nbytes
        # A record is the same for every item, and the job itself says if the item does not suit.
        key = () if self.makes_record else (fields.format, fields.width, fields.height, size)
        layout = self._layouts.get(key)
        if not layout:
            layout = self._ask_layout(fields, size)
            if len(self._layouts) >= LAYOUTS_MAX:
                self._layouts.clear()
            self._layouts[key] = layout
        keeps_axes = is_float32(first) and layout == ((first.nbytes // 4,), np.dtype("f4"))
        return (first.shape, layout[1]) if keeps_axes else layout

    @functools.cached_property
    def _takes_floats(self) -> bool:
        def takes(size: int) -> bool:
            try:
                self._ask_layout(_native.Job(), size)
            except BadShapeError:
                return False
            return True

        return not takes(1) and takes(4)

    def _prepare(self, data: Any, options: Mapping[str, Any]) -> tuple[_native.Job, list[Use]]:
        self.queue.link.require_open()
        fields = fields_for(options)
        fields.pipeline = self._pointer
        uses = describe_input(data, options.get("format"), fields)
        first = uses[0].memory
        is_guess = fields.format == _native.BYTES and not options.get("format")
        # The daemon would read the bytes of a float64 or an int32 as float32.
        if is_guess and (first.dtype != np.uint8 or len(first.shape) != 1):
            if self._takes_floats:
                raise BadShapeError(
                    f"the pipeline takes float32, not {tell(first)}: use astype(np.float32)"
                )
            try:
                self._layout(fields, first)
            except BadShapeError as refusal:
                raise BadShapeError(
                    f"{tell(first)} is no image, which is uint8 HxW or HxWx3: {refusal}"
                ) from None
        return fields, uses

    def describe(self, data: Any, options: Mapping[str, Any]) -> Layout:
        fields, uses = self._prepare(data, options)
        if self.makes_record:
            return self._ask_layout(fields, uses[0].memory.nbytes)
        return self._layout(fields, uses[0].memory)

    def measure(self, data: Any, options: Mapping[str, Any], capacity: _native.Capacity) -> None:
        fields, uses = self._prepare(data, options)
        fields.input[0].size = uses[0].memory.nbytes
        self.queue.link.call(lib.cubatch_measure, None, byref(fields), byref(capacity))

    def _second_use(self, second: Any, first: Memory, fields: _native.Job) -> list[Use]:
        if (second is None) != (self._inputs == 1):
            wanted = "one input" if self._inputs == 1 else "two inputs"
            raise BadRequestError(f"the pipeline takes {wanted}")
        if second is None:
            return []
        memory = as_memory(second)
        if not is_float32(memory) and not is_plain(memory):
            raise BadShapeError(f"the second input is float32, not {tell(memory)}")
        have_axes = is_float32(first) and len(first.shape) > 1 and len(memory.shape) > 1
        if have_axes and first.shape != memory.shape:
            raise BadShapeError(f"the inputs differ in shape: {tell(first)} and {tell(memory)}")
        return [Use(memory, fields.second)]

    def start(self, data: Any, second: Any, out: Any, options: Mapping[str, Any]) -> Job:
        fields, uses = self._prepare(data, options)
        first = uses[0].memory
        uses += self._second_use(second, first, fields)
        shape, dtype = self._layout(fields, first)
        if self.makes_record and out is not None:
            raise BadRequestError("the pipeline makes a record, so it takes no out")
        if dtype is RECORDS[_native.HISTOGRAM]:
            bins = np.empty(dtype["bins"].shape, np.uint64)
            uses.append(Use(bins, fields.output, is_read=False, is_written=True))
            job = Job((self, uses), lambda _: {"bins": bins.tolist()})
        elif self.makes_record:
            job = Job((self, uses), read_record)
        else:
            made = np.empty(shape, dtype) if out is None else out
            memory = as_memory(made)
            if (memory.shape, memory.dtype) != (shape, dtype):
                raise BadShapeError(
                    f"the pipeline makes {dtype} {shape}, and out is {tell(memory)}"
                )
            is_image = dtype == np.uint8 and len(shape) > 1
            uses.append(Use(memory, fields.output, False, True, may_be_padded=is_image))
            job = Job((self, uses), lambda _: made)
        attach(self.queue, job, uses)
        self.queue.submit(job, fields)
        return job

    def run(
        self, data: Any, second: Any, out: Any, return_exceptions: bool, options: Mapping[str, Any]
    ) -> Any:
        if isinstance(data, list):
            return self._run_list(data, second, out, return_exceptions, options)
        try:
            return self.queue.collect(self.start(data, second, out, options))
        except Error as failure:
            if not return_exceptions:
                raise
            return failure

    def _run_list(
        self, data: list[Any], second: Any, out: Any, tolerant: bool, options: Mapping[str, Any]
    ) -> list[Any]:
        for name, beside in (("second", second), ("out", out)):
            if beside is not None and len(beside) != len(data):
                raise BadRequestError(f"there are {len(data)} items, and {name} has {len(beside)}")
        results = list(self.map(data, second, out, LIST_DEPTH, True, options))
        for index, result in enumerate(results):
            if isinstance(result, Error) and not tolerant:
                raise type(result)(f"item {index}: {result}")
        return results

    def map(
        self,
        items: Iterable[Any],
        seconds: Iterable[Any] | None,
        outs: Iterable[Any] | None,
        depth: int,
        return_exceptions: bool,
        options: Mapping[str, Any],
    ) -> Generator[Any, None, None]:
        if c_number(depth, "depth") < 1:
            raise BadRequestError("depth must be at least 1")
        fields_for(options)
        beside = [itertools.repeat(None) if one is None else iter(one) for one in (seconds, outs)]
        later = {**options, "first_frame": False} if options.get("first_frame") else options

        def start(numbered: tuple[int, Any]) -> Job:
            second, out = next(beside[0], MISSING), next(beside[1], MISSING)
            if second is MISSING or out is MISSING:
                name = "second" if second is MISSING else "out"
                raise BadRequestError(f"{name} has run out before the items")
            return self.start(numbered[1], second, out, later if numbered[0] else options)

        return in_order(self.queue, start, enumerate(items), depth, return_exceptions)

    def submit(self, data: Any, second: Any, out: Any, options: Mapping[str, Any]) -> Future[Any]:
        return self._futures.submit(lambda: self.start(data, second, out, options))
