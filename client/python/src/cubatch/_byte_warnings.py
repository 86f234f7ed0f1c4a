"""Warns when a step counts the bytes of an input whose values the user probably wanted."""

from __future__ import annotations

import inspect
import warnings

import numpy as np

from ._formats import holds_bytes
from ._items import Input

BYTE_COUNTING_STEPS = ("stats", "histogram")
# Files of these kinds start with these bytes.
PNG, JPEG = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"


def _warn_caller(message: str) -> None:
    """Shows the warning at the nearest line that is outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(f'{message}. If you do want the bytes, pass format="bytes"', stacklevel=level)


class ByteWarnings:
    """Gives each of its two warnings once, for one open pipeline."""

    def __init__(self, step: str) -> None:
        self._step = step
        self._watches_types = self._watches_files = True

    def check(self, source: Input) -> None:
        """`source` is an input that was given with no `format`."""
        item, memory = source.item, source.planes[0]
        if not holds_bytes(item):
            if self._watches_types:
                self._watches_types = False
                _warn_caller(
                    f"{self._step} reads the bytes of this {item.dtype} array, not its values: use "
                    "the step summary for the values"
                )
        elif self._watches_files and len(item.shape) == 1 and isinstance(memory, np.ndarray):
            start = (memory if source.count is None else memory.flat)[: len(PNG)].tobytes()
            if start.startswith((PNG, JPEG)):
                self._watches_files = False
                _warn_caller(
                    f"{self._step} reads the bytes of this {'PNG' if start == PNG else 'JPEG'} "
                    "file, not its pixels: decode it first, with decode as the first step"
                )


def warnings_for(first_steps: list[str]) -> ByteWarnings | None:
    """Returns None if none of the steps that read the input counts its bytes."""
    return next((ByteWarnings(step) for step in first_steps if step in BYTE_COUNTING_STEPS), None)
