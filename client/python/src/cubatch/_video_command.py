"""Runs `cubatch run` on one video, and reads what it gives. This needs no PyAV."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ._details import Details
from ._errors import Error, UnsupportedError
from ._kernel import bytes_of
from ._pipeline import Pipeline
from ._private import find_program
from ._urls import without_secrets


def _kernel_flags(pipeline: Pipeline, folder: Path) -> list[str]:
    if not pipeline.kernels:
        return []
    code = pipeline.kernels[0]
    (folder / "kernel.cu").write_bytes(bytes_of(code))
    return [f"--kernel={folder / 'kernel.cu'}", *(f"--compile={one}" for one in code.options)]


def video_flags(pipeline: Pipeline) -> list[str]:
    options: dict[str, Any] = {k: v for k, v in pipeline.options.items() if v is not None}
    if len(pipeline.kernels) > 1 or any(code.headers for code in pipeline.kernels):
        raise UnsupportedError("a pipeline for video files may have one source, without headers")
    options.pop("params", None)
    names = [name for name in ("format", "matrix", "range", "seed") if name in options]
    flags = [f"--{name}={options.pop(name)}" for name in names]
    flags.append(f"--priority={pipeline.priority}")
    flags += [f"--model={name}={path}" for name, path in pipeline.models.items()]
    if "width" in options and "height" in options:
        flags.append(f"--size={options.pop('width')}x{options.pop('height')}")
    if options:
        raise UnsupportedError(f"a pipeline for video files cannot have {', '.join(options)}")
    return flags


def _parameter_flags(details: Details, params: Any) -> list[str]:
    (texts,) = details.parameters.encode(params, None)
    pairs = zip(texts[::2], texts[1::2])
    return [os.fsdecode(b"--set=" + name + b"=" + value) for name, value in pairs]


def _scratch_target(details: Details) -> str:
    """Each frame needs a file of its own if it may have no array, or one of its own size."""
    kinds = {is_file for is_file, record in zip(details.is_file, details.records) if not record}
    if len(kinds) > 1:
        raise UnsupportedError(
            "map_videos cannot give both arrays and JPEG files: make a call for each kind, or use "
            "Pipeline.map_video in a task of your own"
        )
    name = "{label}" if details.names else "result"
    return name + (".{frame}" if details.results_vary else "") + (".jpg" if any(kinds) else ".npy")


def _load_frames(details: Details, index: int, pattern: str, count: int) -> Any:
    load: Any = Path.read_bytes if details.is_file[index] else np.load
    paths = [Path(pattern.replace("{frame}", str(frame))) for frame in range(count)]
    values: list[Any] = [load(path) if path.exists() else None for path in paths]
    return values if details.varies[index] else np.stack(values)


def _results(details: Details, printed: bytes, target: str, is_kept: bool) -> Any:
    """`target` is the path of the arrays. They are loaded, unless the caller keeps the files."""
    lines = [json.loads(line) for line in printed.splitlines()] if any(details.records) else []
    results: list[Any] = []
    for index, (name, record) in enumerate(zip(details.names or [""], details.records)):
        path = target.replace("{label}", name)
        if record:
            results.append([line[name] for line in lines] if name else lines)
        elif is_kept:
            results.append(path)
        elif details.results_vary:
            # With no lines there is no `when` either, so every frame has its file.
            count = len(lines) or len(os.listdir(os.path.dirname(path))) // len(details.records)
            results.append(_load_frames(details, index, path, count))
        else:
            results.append(np.load(path))
    made = details.by_name(results)
    if details.names and lines and "time" in lines[0]:
        made.setdefault("time", [line["time"] for line in lines])
        made.setdefault("damaged", [line.get("damaged", False) for line in lines])
    return made


def run_video(pipeline: Pipeline, source: str, output: str | None) -> Any:
    gpu, opened = pipeline._attach_alive()
    details = opened.details
    with tempfile.TemporaryDirectory(prefix="cubatch-") as folder:
        arrays = Path(folder, "arrays")
        arrays.mkdir()
        target = output or str(arrays / _scratch_target(details))
        done = subprocess.run(
            [
                *(find_program("cubatch"), "run", *video_flags(pipeline)),
                *_parameter_flags(details, pipeline.options.get("params")),
                *_kernel_flags(pipeline, Path(folder)),
                *([f"--socket={gpu.socket}"] if gpu.socket else []),
                *([] if details.makes_only_records and not output else [f"--output={target}"]),
                *(
                    "--",
                    pipeline.text,
                    os.path.join(os.curdir, source) if source == "-" else source,
                ),
            ],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        said = done.stderr.decode(errors="replace").strip()
        if done.returncode:
            gpu.status()  # This raises the right class if the daemon is the cause.
            name = without_secrets(source)
            raise Error(said or f"cubatch run ended with status {done.returncode} on {name}")
        # A pipeline that makes only arrays has no lines, which would show the damage.
        if said and not any(details.records):
            warnings.warn(said, RuntimeWarning, stacklevel=1)
        return _results(details, done.stdout, target, is_kept=bool(output))
