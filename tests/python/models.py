"""What the tests of models share. Importing it skips them if there is no ONNX Runtime."""

import os
import sys

import pytest
from common import BACKEND
from harness import ROOT

import cubatch

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
sys.path.append(str(ROOT / "tests/models"))

import make_models  # noqa: E402
from make_models import node, port  # noqa: E402


def start(**settings):
    library = os.environ.get("CUBATCH_ONNXRUNTIME")
    return cubatch.start(
        backend=BACKEND, **({"onnxruntime": library} if library else {}), **settings
    )


def save(path, *parts):
    """Takes the arguments of make_models.graph."""
    onnx.save(make_models.model(*parts), path)
    return path


def identity(folder, dtype, shape):
    element = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    ports = [port("x", element, shape)], [port("y", element, shape)]
    return save(folder / "same.onnx", [node("Identity", "x", "y")], *ports)


def classifier(folder):
    """Its six classes are the mean of each colour, and then the negatives of those."""
    return save(
        folder / "colours.onnx",
        [
            node("ReduceMean", "x", "means", axes=[2, 3], keepdims=0),
            node("Neg", "means", "negatives"),
            node("Concat", "means negatives", "y", axis=1),
        ],
        [port("x", make_models.F32, ["n", 3, 224, 224])],
        [port("y", make_models.F32, ["n", 6])],
    )


def answers(path, arrays):
    """ONNX Runtime's own outputs, by name."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return dict(zip([one.name for one in session.get_outputs()], session.run(None, arrays)))


def answer(path, item):
    """The same for one item of a model with one input, one output and a batch axis."""
    return answers(path, {"x": item[None]})["y"][0]
