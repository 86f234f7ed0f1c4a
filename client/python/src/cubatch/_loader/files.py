"""A data set's files, as arrays from which a batch's are picked with no loop in Python."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._errors import BadRequestError
from .._memory import address_of


def _contents_of(file: Any, index: int) -> tuple[Any, int]:
    """Returns an object that keeps the bytes in their place, and their address."""
    if type(file) is bytes:  # This takes a fraction of the time of the general case.
        return file, ctypes.c_size_t.from_buffer(ctypes.c_char_p(file)).value
    try:
        array = np.frombuffer(file, np.uint8)
    except (TypeError, ValueError, BufferError):
        raise TypeError(
            f"file {index} must be a path, or a file's bytes in one piece, "
            f"not {type(file).__name__}"
        ) from None
    return array, address_of(array)


class Files:
    """For each file, `paths` has the address of its path as a C string, or else 0.

    In the second case, `addresses` and `sizes` say where its contents are.
    """

    def __init__(self, files: Iterable[Any]) -> None:
        files = list(files)
        # The paths are made absolute, so that they work after a change of folder.
        here = os.path.join(os.getcwdb(), b"")
        names = [b""] * len(files)
        self.addresses = np.zeros(len(files), np.uintp)
        self.sizes = np.zeros(len(files), np.uint64)
        self._contents: list[Any] = []
        for index, file in enumerate(files):
            if isinstance(file, (str, os.PathLike)):
                name = os.fsencode(file)
                if b"\0" in name:
                    raise BadRequestError(f"the path of file {index} has a NUL character")
                names[index] = name if name.startswith(b"/") else here + name
            else:
                contents, self.addresses[index] = _contents_of(file, index)
                self.sizes[index] = len(contents)
                self._contents.append(contents)
        self._names = np.frombuffer(b"\0".join(names) + b"\0", np.uint8)
        lengths = np.fromiter(map(len, names), np.int64, len(names))
        starts = address_of(self._names) + np.cumsum(lengths + 1) - lengths - 1
        self.paths = np.where(lengths > 0, starts, 0).astype(np.uintp)

    def __len__(self) -> int:
        return len(self.paths)

    def name(self, index: int) -> str:
        """What a message calls the file."""
        path = int(self.paths[index])
        return repr(os.fsdecode(ctypes.string_at(path))) if path else f"file {index}"
