"""What the daemon says about a pipeline when it opens it."""

from __future__ import annotations

import json
from ctypes import c_void_p
from typing import Any

from ._native import RING_RECORD_BYTES, Result, lib
from ._parameters import Parameters
from ._records import RecordType

# These steps of release 0.1 never look at an array's element type. A pipeline of them is given a
# typed array as plain bytes, which is what its kernels expect and what an older daemon accepts.
# This set never grows: every later step is told the type.
UNTYPED_STEPS = frozenset(
    {
        *("stats", "histogram", "convert", "resize", "crop", "letterbox", "blur", "threshold"),
        *("dilate", "erode", "diff", "background", "bbox", "tensor", "scale", "add", "mul", "sum"),
        "kernel",
    }
)


class Details:
    """`names` has each result's label, or is None if the only result has no label.

    `records` has each result's RecordType, or None for an array. `first_steps` are the steps that
    read the job's input, and `kernels` and `models` are the names in those steps. If the pipeline
    `decodes`, `has_fixed_size` says that a picture's sides do not change its results' shapes.
    A result that `varies` may be skipped by the step when, or else `is_file`, from the step encode.
    """

    def __init__(self, pipeline: c_void_p) -> None:
        details = json.loads(lib.cubatch_pipeline_details(pipeline))
        results = details["results"]
        self.names: list[str] | None = (
            [result["name"] for result in results] if "name" in results[0] else None
        )
        self.records = [
            RecordType(result["size"], result["fields"]) if "fields" in result else None
            for result in results
        ]
        self.is_file: list[bool] = [result.get("variable_size", False) for result in results]
        self.varies: list[bool] = [
            is_file or result.get("nullable", False)
            for is_file, result in zip(self.is_file, results)
        ]
        self.results_vary = any(self.varies)
        self.parameters = Parameters(details["params"])
        self.first_steps: list[str] = details["first_steps"]
        self.kernels: list[str] = details["kernels"]
        self.models: list[str] = details.get("models", [])
        self.feeds_a_model = "model" in self.first_steps
        self.feeds_only_models = set(self.first_steps) == {"model"}
        self.decodes: bool = details.get("decodes", False)
        self.has_fixed_size: bool = details.get("fixed_size", False)
        self.makes_only_records = all(self.records)
        self.reads_axes: bool = details.get("reads_axes", False)
        self.needs_types = self.reads_axes or not UNTYPED_STEPS.issuperset(
            [*self.first_steps, *(result["step"] for result in results)]
        )
        # A small record that is the only result comes back in the job's result, with no output.
        only = self.records[0] if len(results) == 1 else None
        self.ring_record = only if only and only.size <= RING_RECORD_BYTES else None
        self.takes_second = lib.cubatch_pipeline_inputs(pipeline) == 2

    def by_name(self, values: list[Any]) -> Any:
        """Takes a value for each result. Returns a dict, or the only value if it has no label."""
        return dict(zip(self.names, values)) if self.names else values[0]

    def read_ring_record(self, result: Result) -> Any:
        assert self.ring_record
        return self.by_name([self.ring_record.read(result.record)])
