"""The keywords that describe a job."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, TypeVar, Union

from . import _native
from ._errors import BadRequestError
from ._native import BGR, BYTES, F32, GRAY, I420, I422, I444, NV12, RGB, c_number
from ._seeds import Seeds, as_seed, is_seed_for_each_item

T = TypeVar("T")

FORMATS = {
    "bytes": BYTES,
    "f32": F32,
    "gray": GRAY,
    "rgb": RGB,
    "bgr": BGR,
    "nv12": NV12,
    "i420": I420,
    "i422": I422,
    "i444": I444,
}
MATRICES = {"bt601": 0, "bt709": 1, "bt2020": 2}
RANGES = {"limited": 0, "full": 1}
PRIORITIES = {"normal": 0, "low": 1, "high": 2}
Priority = Literal["low", "normal", "high"]
Matrix = Literal["bt601", "bt709", "bt2020"]
Range = Literal["limited", "full"]
# One dict for all items, or an entry for each item.
Params = Union[Mapping[str, Any], Iterable[Any], None]


class Timing(TypedDict, total=False):
    after_earlier: bool
    deadline_ms: int
    time_limit_ms: int


class Options(Timing, total=False):
    """The keywords that describe a job. Each may be left out."""

    format: Literal["bytes", "f32", "gray", "rgb", "bgr", "nv12", "i420", "i422", "i444"]
    width: int
    height: int
    matrix: Matrix
    range: Range
    first_frame: bool
    params: Params
    seed: Seeds
    stacked: bool


class VideoOptions(TypedDict, total=False):
    """The keywords for each frame of a video. `matrix` and `range` override the video's own."""

    matrix: Matrix
    range: Range
    params: Mapping[str, Any] | None
    seed: int | None
    deadline_ms: int
    time_limit_ms: int


def choose(table: Mapping[str, T], name: str, what: str) -> T:
    if name not in table:
        raise BadRequestError(f"{what} is one of {', '.join(table)}, not {name!r}")
    return table[name]


def fields_for(options: Mapping[str, Any], known: Any = Options) -> _native.Job:
    """Checks the options, and returns a native job with those that do not depend on the item."""
    fields = _native.Job()
    for name, value in options.items():
        if name not in known.__optional_keys__:
            names = ", ".join(sorted(known.__optional_keys__))
            raise TypeError(f"{name!r} is not an option; they are {names}")
        if value is None or name in ("params", "stacked"):
            continue
        if name == "seed":
            if not is_seed_for_each_item(value):
                as_seed(value)
        elif name == "format":
            choose(FORMATS, value, name)
        elif name in ("matrix", "range"):
            setattr(fields, name, choose(MATRICES if name == "matrix" else RANGES, value, name))
        elif name in ("after_earlier", "first_frame"):
            flag = _native.FIRST_FRAME if name == "first_frame" else _native.AFTER_EARLIER
            fields.flags |= flag if value else 0
        else:
            setattr(fields, name, c_number(value, name))
    return fields
