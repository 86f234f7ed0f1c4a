"""An image file, which is the input of a pipeline that starts with decode."""

from __future__ import annotations

import os
from collections.abc import Mapping
from ctypes import byref, c_void_p
from typing import Any

import numpy as np

from . import _native
from ._buffer import Buffer
from ._errors import BadRequestError, BadShapeError, SystemCallError
from ._formats import is_plain, tell
from ._items import Input
from ._memory import Array, address_of
from ._native import check, lib
from ._parameters import ParameterSet
from ._pillow import is_pillow_image
from ._spans import as_array


def _read(path: os.PathLike[Any]) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as cause:
        raise SystemCallError(f"cannot read {os.fspath(path)!r}: {cause.strerror}") from cause


def _bytes_of(data: Any) -> Array:
    if isinstance(data, (str, tuple)):
        raise TypeError(
            f"decode takes a file's bytes or a pathlib.Path, not a {type(data).__name__}"
        )
    if isinstance(data, Buffer):
        raise BadRequestError("decode cannot read a file in a resident buffer: pass its bytes")
    if is_pillow_image(data):
        raise BadShapeError(
            "decode takes a file, not a Pillow image: pass the file's bytes or its pathlib.Path, "
            "or leave out decode"
        )
    array = as_array(data)
    # Older releases of cv2.imencode give one column.
    file = array[:, 0] if array.shape[1:] == (1,) else array
    if not is_plain(file):
        raise BadShapeError(
            f"decode takes a file's bytes, not {tell(array)}: leave out decode for pixels"
        )
    return np.ascontiguousarray(file)


class FileInput(Input):
    """The job carries the file, and questions to the daemon are about the picture in it."""

    __slots__ = ("_has_fixed_size", "_picture")

    def __init__(self, data: Any, options: Mapping[str, Any], has_fixed_size: bool) -> None:
        if options.get("stacked"):
            raise BadRequestError("decode takes no stack: pass a list of files, or use map")
        if options.get("format") not in (None, "bytes"):
            raise BadShapeError("a file says what it holds, so decode takes no format")
        if type(data) is not bytes:
            data = _read(data) if isinstance(data, os.PathLike) else _bytes_of(data)
        super().__init__(data, options, needs_types=False)
        self.loses_its_form = False
        self._has_fixed_size = has_fixed_size
        self._picture = _native.Shape()
        address = data if isinstance(data, bytes) else address_of(data)
        check(lib.cubatch_image_shape(address, len(data), byref(self._picture)))

    def key(self) -> tuple[Any, ...]:
        picture = self._picture
        if self._has_fixed_size:
            return (picture.format,)
        return picture.format, picture.width, picture.height

    def question(self, pipeline: c_void_p, values: ParameterSet) -> _native.Job:
        question, picture = super().question(pipeline, values), self._picture
        question.format = picture.format
        question.width, question.height = picture.width, picture.height
        return question


def is_image_file(source: Input) -> bool:
    """Whether an input that the daemon takes as plain bytes has the header of an image file."""
    memory = source.planes[0]
    if type(source) is not Input or source.fields.format != _native.BYTES:
        return False
    if not isinstance(memory, np.ndarray) or not is_plain(memory):
        return False
    file = np.ascontiguousarray(memory)
    return not lib.cubatch_image_shape(address_of(file), file.size, byref(_native.Shape()))
