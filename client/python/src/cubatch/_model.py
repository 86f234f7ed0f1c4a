"""ONNX models that a connection has loaded."""

from __future__ import annotations

import json
import os
import weakref
from collections.abc import Iterable, Mapping
from ctypes import byref, c_uint64, c_void_p
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, NamedTuple, NoReturn, Union

import numpy as np

from ._link import Link
from ._memory import on_collection
from ._native import TYPES, c_text, check, lib, take_text

if TYPE_CHECKING:
    from typing_extensions import Self

PathLike = Union[str, "os.PathLike[str]"]
# What a Pipeline is told to load: files and Models, or a dict of them by name.
ModelFiles = Union[Iterable[Union[PathLike, "Model"]], Mapping[str, Union[PathLike, "Model"]]]

DTYPES = {f"{code[0]}{8 * int(code[1])}": np.dtype(code) for code in TYPES}


class Port(NamedTuple):
    """An input or an output of a model.

    A dimension is a number, a symbol's name, or None. `shape` is None if even the rank is unknown,
    and `dtype` is None if it is not a type that both cubatch and NumPy have.
    """

    name: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str | None, ...] | None


def read_ports(rows: list[dict[str, Any]]) -> list[Port]:
    return [
        Port(
            row["name"],
            DTYPES.get(row["type"]),
            None if row["shape"] is None else tuple(row["shape"]),
        )
        for row in rows
    ]


def locate(path: PathLike, name: str | None) -> tuple[str, str]:
    """Returns a model's name, and a path that works after a change of folder."""
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"a model is the path of an ONNX file, not {type(path).__name__}")
    text = os.fsdecode(path)
    c_text(text, "the model's path")
    name = Path(text).stem if name is None else name
    c_text(name, "the model's name")
    return name, str(Path(text).absolute())


def paths_by_name(models: ModelFiles) -> dict[str, str]:
    if isinstance(models, (str, bytes, os.PathLike, Model)):
        raise TypeError("models is a list of paths, or a dict of them by name")
    paths: dict[str, str] = {}
    for given, one in (
        models.items() if isinstance(models, Mapping) else ((None, m) for m in models)
    ):
        name, path = (
            locate(one.path, given or one.name) if isinstance(one, Model) else locate(one, given)
        )
        if paths.setdefault(name, path) != path:
            raise ValueError(f"two models are called {name!r}: pass a dict, with a name for each")
    return paths


def _version_of(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


class Model:
    """A model that Connection.load_model has loaded.

    `name` is what a `model=` step calls it. `inputs` and `outputs` are lists of Ports.
    """

    def __init__(self, link: Link, name: str, path: str, unload: Callable[[Model], None]) -> None:
        self.name = name
        self.path = path
        self.inputs: list[Port] = []
        self.outputs: list[Port] = []
        self._link = link
        # A strong reference would be a cycle, which would keep a private daemon running.
        self._unload_from_connection = weakref.WeakMethod(unload)
        self._version = _version_of(path)
        link.ask(self._load)

    def _load(self) -> None:
        link, handle, text = self._link, c_uint64(), c_void_p()
        path, name = os.fsencode(self.path), c_text(self.name, "the model's name")
        check(lib.cubatch_model_load(link.pointer, path, name, byref(handle)))
        # This unloads it before the connection's next request, and does so only once.
        self._discard = on_collection(self, link, lib.cubatch_model_unload, link.pointer, handle)
        check(lib.cubatch_model_details(link.pointer, handle, byref(text)))
        details = json.loads(take_text(text))
        self.inputs, self.outputs = read_ports(details["inputs"]), read_ports(details["outputs"])

    def _is_copy_of(self, path: str) -> bool:
        return path == self.path and self._version == _version_of(path)

    def close(self) -> None:
        """Unloads it. Jobs that have started, and Pipelines that have it, are not affected."""
        unload = self._unload_from_connection()
        if unload and not self._link.is_inherited:
            unload(self)
        else:
            self._discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<cubatch.Model {self.name!r} from {self.path!r}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Model belongs to its connection: pickle its path, or a Pipeline")


class ModelTable:
    """Mirrors the daemon's table, in which a name means the newest model that has it.

    A model that has been replaced stays loaded only while the caller refers to it.
    """

    def __init__(self) -> None:
        self.current: dict[str, Model] = {}
        self._replaced: list[weakref.ref[Model]] = []  # The oldest is first.

    def add(self, model: Model) -> None:
        self._replaced = [kept for kept in self._replaced if kept()]
        if model.name in self.current:
            self._replaced.append(weakref.ref(self.current[model.name]))
        self.current[model.name] = model

    def remove(self, model: Model) -> bool:
        """Returns whether that changes what its name means."""
        others = [one for kept in self._replaced if (one := kept()) and one is not model]
        is_current = self.current.get(model.name) is model
        if is_current:
            namesakes = [one for one in others if one.name == model.name]
            if namesakes:
                self.current[model.name] = namesakes[-1]
                others.remove(namesakes[-1])
            else:
                del self.current[model.name]
        self._replaced = [weakref.ref(one) for one in others]
        return is_current
