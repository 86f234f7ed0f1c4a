"""Writes the tests' small ONNX models: make_models.py FOLDER [NAME]...

Each function in MODELS makes FOLDER/NAME.onnx. Their numbers are small integers, so that results
are exact on every device. `n` is a free batch axis.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import onnx
    from onnx import TensorProto, helper, numpy_helper
except ImportError as missing:
    if __name__ != "__main__":
        raise
    print(f"skipped: {sys.executable} has no {missing.name}")
    sys.exit(77)

F32, F16 = TensorProto.FLOAT, TensorProto.FLOAT16
I64, U8, BOOL = TensorProto.INT64, TensorProto.UINT8, TensorProto.BOOL
port = helper.make_tensor_value_info

MODELS: dict[str, Callable[[], onnx.ModelProto]] = {}
WITH_WEIGHTS_APART = {"external", "branch_external"}


def listed(make: Callable[[], onnx.ModelProto]) -> Callable[[], onnx.ModelProto]:
    MODELS[make.__name__] = make
    return make


def node(kind: str, inputs: str, outputs: str, **attributes: Any) -> onnx.NodeProto:
    """The names in `inputs` and `outputs` have spaces between them."""
    return helper.make_node(kind, inputs.split(), outputs.split(), name=outputs, **attributes)


def graph(
    nodes: Sequence[onnx.NodeProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
    weights: Mapping[str, Any] | None = None,
) -> onnx.GraphProto:
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in (weights or {}).items()]
    return helper.make_graph(nodes, "test", inputs, outputs, tensors)


def model(*parts: Any) -> onnx.ModelProto:
    """Takes the arguments of `graph`."""
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph(*parts), opset_imports=opsets, ir_version=9)


@listed
def linear(batch: int | str = "n") -> onnx.ModelProto:
    """y[j] = j + the sum of x[i] * (i + j), from 4 floats to 3."""
    matrix = np.add.outer(np.arange(4), np.arange(3)).astype(np.float32)
    return model(
        [node("Gemm", "x matrix bias", "y")],
        [port("x", F32, [batch, 4])],
        [port("y", F32, [batch, 3])],
        {"matrix": matrix, "bias": np.arange(3, dtype=np.float32)},
    )


MODELS["linear_1"] = lambda: linear(1)
MODELS["linear_4"] = lambda: linear(4)
MODELS["external"] = linear


@listed
def mixing_4() -> onnx.ModelProto:
    """Adds the whole batch to each item, and so shows what is in the padding."""
    return model(
        [node("ReduceSum", "x axes", "total"), node("Add", "x total", "y")],
        [port("x", F32, [4, 4])],
        [port("y", F32, [4, 4])],
        {"axes": [0]},
    )


@listed
def several() -> onnx.ModelProto:
    """chosen = keep ? x : ids, kept = keep as a number, and dropped = not keep."""
    return model(
        [
            node("Cast", "ids", "reals", to=F32),
            node("Where", "keep x reals", "chosen"),
            node("Cast", "keep", "kept", to=I64),
            node("Not", "keep", "dropped"),
        ],
        [port("x", F32, ["n", 3]), port("ids", I64, ["n", 3]), port("keep", BOOL, ["n", 3])],
        [
            port("chosen", F32, ["n", 3]),
            port("kept", I64, ["n", 3]),
            port("dropped", BOOL, ["n", 3]),
        ],
    )


def negation(element: int, shape: Sequence[int | str] | None) -> onnx.ModelProto:
    return model([node("Neg", "x", "y")], [port("x", element, shape)], [port("y", element, shape)])


MODELS["lengths"] = lambda: negation(F32, ["n", "length"])
MODELS["any_rank"] = lambda: negation(F32, None)


@listed
def half() -> onnx.ModelProto:
    """Gives its float16 input back as float32."""
    return model(
        [node("Cast", "x", "y", to=F32)],
        [port("x", F16, ["n", "length"])],
        [port("y", F32, ["n", "length"])],
    )


@listed
def twice() -> onnx.ModelProto:
    """Repeats each item, so the signature cannot give the output's size."""
    return model(
        [node("Concat", "x x", "y", axis=1)],
        [port("x", F32, ["n", "length"])],
        [port("y", F32, None)],
    )


@listed
def total() -> onnx.ModelProto:
    """Sums over the batch, so its output has no batch axis."""
    return model(
        [node("ReduceSum", "x axes", "y", keepdims=0)],
        [port("x", F32, ["n", 4])],
        [port("y", F32, [4])],
        {"axes": [0]},
    )


@listed
def nonzero() -> onnx.ModelProto:
    """The output's size depends on the data."""
    return model([node("NonZero", "x", "y")], [port("x", F32, ["n", 4])], [port("y", I64, None)])


@listed
def reshape() -> onnx.ModelProto:
    """Has no batch axis. It fails unless `sizes` multiply to 6."""
    return model(
        [node("Reshape", "x sizes", "shaped"), node("Transpose", "shaped", "y")],
        [port("x", F32, [6]), port("sizes", I64, [2])],
        [port("y", F32, None)],
    )


@listed
def loop() -> onnx.ModelProto:
    """Counts to x, which takes for ever if x is large."""
    body = graph(
        [node("Identity", "going", "goes_on"), node("Add", "before one", "after")],
        [port("turn", I64, []), port("going", BOOL, []), port("before", F32, [1, 1])],
        [port("goes_on", BOOL, []), port("after", F32, [1, 1])],
        {"one": np.float32(1)},
    )
    return model(
        [
            node("Cast", "x", "whole", to=I64),
            node("Squeeze", "whole", "turns"),
            node("Loop", "turns true zero", "y", body=body),
        ],
        [port("x", F32, [1, 1])],
        [port("y", F32, [1, 1])],
        {"true": True, "zero": np.zeros((1, 1), np.float32)},
    )


@listed
def branch_external() -> onnx.ModelProto:
    """Multiplies by 2 or by 3, with weights that belong to the branches of an If."""

    def branch(factor: int) -> onnx.GraphProto:
        weights = {f"by{factor}": np.full((1, 64), factor, np.float32)}
        product = node("Mul", f"x by{factor}", f"y{factor}")
        return graph([product], [], [port(f"y{factor}", F32, [1, 64])], weights)

    return model(
        [
            node("Cast", "x", "is_set", to=BOOL),
            node("If", "is_set", "y", then_branch=branch(2), else_branch=branch(3)),
        ],
        [port("x", F32, [1, 1])],
        [port("y", F32, [1, 64])],
    )


@listed
def hungry() -> onnx.ModelProto:
    """y = x, by way of 4 MiB for each item."""
    return model(
        [node("Tile", "x repeats", "wide"), node("ReduceMax", "wide", "y", axes=[1])],
        [port("x", F32, ["n", 1])],
        [port("y", F32, ["n", 1])],
        {"repeats": [1, 1 << 20]},
    )


@listed
def heavy() -> onnx.ModelProto:
    """y = x below 2,048, by way of 16 MiB of weights, half of which the CPU provider packs."""
    table = np.zeros((2048, 1024), np.float32)
    table[:, 0] = np.arange(2048)
    return model(
        [
            node("Cast", "x", "index", to=I64),
            node("Gather", "table index", "row"),
            node("MatMul", "row ones", "spread"),
            node("ReduceMax", "spread", "y", axes=[2], keepdims=0),
        ],
        [port("x", F32, ["n", 1])],
        [port("y", F32, ["n", 1])],
        {"table": table, "ones": np.ones((1024, 2048), np.float32)},
    )


@listed
def convolution() -> onnx.ModelProto:
    """y = 72 x, by way of two convolutions of 2 MiB for each item."""
    return model(
        [
            node("Unsqueeze", "x axes", "pixel"),
            node("Tile", "pixel repeats", "picture"),
            node("Conv", "picture spread", "planes"),
            node("Conv", "planes window", "sums"),
            node("ReduceMax", "sums", "y", axes=[2, 3], keepdims=0),
        ],
        [port("x", F32, ["n", 1])],
        [port("y", F32, ["n", 1])],
        {
            "axes": [2, 3],
            "repeats": [1, 1, 256, 256],
            "spread": np.ones((8, 1, 1, 1), np.float32),
            "window": np.ones((1, 8, 3, 3), np.float32),
        },
    )


@listed
def reshaped_by_shape() -> onnx.ModelProto:
    """y = -x, with sums on its shape, which the CUDA provider leaves to the CPU."""
    return model(
        [
            node("Shape", "x", "shape"),
            node("Gather", "shape first", "count"),
            node("Mul", "count two", "halves"),
            node("Concat", "halves rest", "sizes", axis=0),
            node("Reshape", "x sizes", "folded"),
            node("Neg", "folded", "negative"),
            node("Reshape", "negative shape", "y"),
        ],
        [port("x", F32, ["n", 4])],
        [port("y", F32, ["n", 4])],
        {"first": [0], "two": [2], "rest": [-1]},
    )


@listed
def pieces() -> onnx.ModelProto:
    """y = -x, by too many uneven pieces for the CUDA provider to list in a kernel's arguments."""
    sizes = [1] * 36 + [4]
    return model(
        [
            node("Split", "x sizes", " ".join(f"a{i}" for i in range(len(sizes))), axis=1),
            *(node("Neg", f"a{i}", f"b{i}") for i in range(len(sizes))),
            node("Concat", " ".join(f"b{i}" for i in range(len(sizes))), "y", axis=1),
        ],
        [port("x", F32, ["n", 40])],
        [port("y", F32, ["n", 40])],
        {"sizes": sizes},
    )


@listed
def noise() -> onnx.ModelProto:
    return model(
        [node("RandomUniformLike", "x", "y")],
        [port("x", F32, ["n", 4])],
        [port("y", F32, ["n", 4])],
    )


@listed
def with_text() -> onnx.ModelProto:
    """Its first output is of strings, which only the CPU provider makes."""
    return model(
        [node("Cast", "x", "text", to=TensorProto.STRING), node("Neg", "x", "y")],
        [port("x", F32, ["n", 4])],
        [port("text", TensorProto.STRING, ["n", 4]), port("y", F32, ["n", 4])],
    )


@listed
def colours() -> onnx.ModelProto:
    """Gives the mean of each of a picture's channels, and the index of the largest."""
    return model(
        [
            node("ReduceMean", "x", "means", axes=[2, 3], keepdims=0),
            node("ArgMax", "means", "best", axis=1, keepdims=0),
        ],
        [port("x", F32, ["n", 3, 4, 4])],
        [port("means", F32, ["n", 3]), port("best", I64, ["n"])],
    )


@listed
def widen() -> onnx.ModelProto:
    """Gives bytes of any shape back as 64-bit integers."""
    return model([node("Cast", "x", "y", to=I64)], [port("x", U8, None)], [port("y", I64, None)])


def sum_of(names: Sequence[str]) -> onnx.ModelProto:
    inputs = [port(name, F32, ["n", 1]) for name in names]
    return model([node("Sum", " ".join(names), "y")], inputs, [port("y", F32, ["n", 1])])


MODELS["many_inputs"] = lambda: sum_of([f"x{i}" for i in range(17)])
MODELS["long_name"] = lambda: sum_of(["x" * 128])


@listed
def compiled() -> onnx.ModelProto:
    """Has an EPContext node, which names a file for a provider to load."""
    attributes = {"embed_mode": 0, "ep_cache_context": "linear.onnx", "source": "CUDA"}
    return model(
        [node("EPContext", "x", "y", domain="com.microsoft", **attributes)],
        [port("x", F32, ["n", 4])],
        [port("y", F32, ["n", 4])],
    )


def write(folder: Path, name: str) -> Path:
    path = folder / f"{name}.onnx"
    weights = folder / f"{name}.data"
    weights.unlink(missing_ok=True)  # or else onnx would append to it
    is_apart = name in WITH_WEIGHTS_APART
    onnx.save(
        MODELS[name](),
        path,
        save_as_external_data=is_apart,
        location=weights.name,
        size_threshold=0,
    )
    return path


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or MODELS:
        write(Path(sys.argv[1]), wanted)
