"""Hands a batch over as PyTorch's tensors or NumPy's arrays. Only this imports PyTorch."""

from __future__ import annotations

import importlib
from typing import Any, Callable

import numpy as np

from .._buffer import Buffer
from .._errors import BadRequestError
from .._memory import Array

# It takes a buffer, a label for each row that the batch fills, and whether to copy those rows.
Converter = Callable[[Buffer, Array, bool], tuple[Any, Any]]


def _to_numpy(buffer: Buffer, labels: Array, copies: bool) -> tuple[Any, Any]:
    rows = buffer[: len(labels)]
    if not buffer._is_host_memory():
        return rows.download(), labels
    images = np.from_dlpack(rows)
    return images.copy() if copies else images, labels


def _to_torch(buffer: Buffer, labels: Array, copies: bool) -> tuple[Any, Any]:
    torch = importlib.import_module("torch")
    images, targets = torch.from_dlpack(buffer[: len(labels)]), torch.from_numpy(labels)
    if images.is_cuda:
        # A copy from memory that is not pinned would wait for all of the stream's kernels.
        targets = targets.pin_memory().to(images.device, non_blocking=True)
    return images.clone() if copies else images, targets


def converter_for(arrays: str) -> Converter:
    if arrays == "numpy":
        return _to_numpy
    if arrays != "torch":
        raise BadRequestError(f'arrays is "torch" or "numpy", not {arrays!r}')
    try:
        importlib.import_module("torch")
    except ImportError as cause:
        raise ImportError(
            f'the loader cannot import PyTorch ({cause}): install it, or pass arrays="numpy"'
        ) from cause
    return _to_torch
