#!/usr/bin/env python3
"""Writes a ResNet as an ONNX file, without PyTorch.

The model takes `input` of shape (batch, 3, 224, 224), and gives `logits` of shape (batch, 1000).
It needs the packages numpy and onnx. Trained weights also need huggingface_hub and safetensors.
--labels reads the files of the package timm, for which `pip install --no-deps timm` is enough.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]

TRAINED = "timm/resnet18.a1_in1k"
CLASSES = 1000
SIDE = 224
BATCH_NORM_EPSILON = 1e-5
# The blocks in each stage. ResNet-10 is the smallest, for quick tests.
STAGES = {"resnet10": (1, 1, 1, 1), "resnet18": (2, 2, 2, 2), "resnet50": (3, 4, 6, 3)}


class TrainedWeights:
    """Weights under torchvision's names. Each batch norm is folded into its convolution."""

    def __init__(self, tensors: Mapping[str, Array]) -> None:
        self.tensors = tensors

    def layer(
        self, name: str, norm: str | None, shape: tuple[int, ...], gain: float
    ) -> list[Array]:
        weight = self.tensors[f"{name}.weight"]
        if weight.shape != shape:
            raise ValueError(f"{name} has the shape {weight.shape}, and should have {shape}")
        if norm is None:
            return [weight, self.tensors[f"{name}.bias"]]
        scale, shift, mean, variance = (
            self.tensors[f"{norm}.{part}"].astype(np.float64)
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale /= np.sqrt(variance + BATCH_NORM_EPSILON)
        return [weight * scale.reshape(-1, 1, 1, 1), shift - mean * scale]


class RandomWeights:
    """He's initialisation, times a gain that keeps the activations well within float16."""

    def __init__(self, seed: int) -> None:
        self.draw = np.random.default_rng(seed)

    def layer(
        self, name: str, norm: str | None, shape: tuple[int, ...], gain: float
    ) -> list[Array]:
        weight = self.draw.standard_normal(shape, np.float32)
        weight *= gain * (2 / weight[0].size) ** 0.5
        return [weight, 0.01 * self.draw.standard_normal(shape[0], np.float32)]


class Graph:
    """Each method adds nodes, and returns the name of their output."""

    def __init__(self, weights: TrainedWeights | RandomWeights, dtype: type) -> None:
        self.weights = weights
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.channels = {"input": 3}

    def add(self, kind: str, inputs: list[str], output: str = "", **attributes: Any) -> str:
        output = output or f"{kind}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], output, **attributes))
        self.channels[output] = self.channels[inputs[0]]
        return output

    def layer(self, name: str, norm: str | None, shape: tuple[int, ...], gain: float) -> list[str]:
        names = [f"{name}.weight", f"{name}.bias"]
        for label, values in zip(names, self.weights.layer(name, norm, shape, gain)):
            self.constants.append(numpy_helper.from_array(values.astype(self.dtype), label))
        return names

    def convolve(
        self, x: str, name: str, norm: str, channels: int, side: int, stride: int, gain: float = 1
    ) -> str:
        layer = self.layer(name, norm, (channels, self.channels[x], side, side), gain)
        window = {"kernel_shape": [side] * 2, "strides": [stride] * 2, "pads": [side // 2] * 4}
        y = self.add("Conv", [x, *layer], "", **window)
        self.channels[y] = channels
        return y

    def block(self, x: str, name: str, width: int, stride: int, is_bottleneck: bool) -> str:
        layers = [(width, 3, stride), (width, 3, 1)]
        if is_bottleneck:
            layers = [(width, 1, 1), (width, 3, stride), (4 * width, 1, 1)]
        y = x
        for i, layer in enumerate(layers, 1):
            is_last = i == len(layers)
            y = self.convolve(y, f"{name}.conv{i}", f"{name}.bn{i}", *layer, 0.25 if is_last else 1)
            y = y if is_last else self.add("Relu", [y])
        if stride > 1 or self.channels[x] != self.channels[y]:
            names = f"{name}.downsample.0", f"{name}.downsample.1"
            x = self.convolve(x, *names, self.channels[y], 1, stride, 0.8)
        return self.add("Relu", [self.add("Add", [y, x])])


def build(
    name: str, weights: TrainedWeights | RandomWeights, dtype: type = np.float32, width: int = 64
) -> onnx.ModelProto:
    """`width` is the number of channels in the first stage."""
    graph = Graph(weights, dtype)
    x = graph.add("Relu", [graph.convolve("input", "conv1", "bn1", width, 7, 2)])
    x = graph.add("MaxPool", [x], kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, blocks in enumerate(STAGES[name]):
        for i in range(blocks):
            stride = 2 if stage and not i else 1
            x = graph.block(x, f"layer{stage + 1}.{i}", width << stage, stride, name == "resnet50")
    x = graph.add("Flatten", [graph.add("GlobalAveragePool", [x])])
    classifier = graph.layer("fc", None, (CLASSES, graph.channels[x]), 1)
    graph.add("Gemm", [x, *classifier], "logits", transB=1)

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    inputs = [helper.make_tensor_value_info("input", kind, ["batch", 3, SIDE, SIDE])]
    outputs = [helper.make_tensor_value_info("logits", kind, ["batch", CLASSES])]
    return helper.make_model(
        helper.make_graph(graph.nodes, name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", 17)],
        ir_version=8,
    )


def fetch_weights(cache: Path | None = None) -> TrainedWeights:
    """Downloads ResNet-18's weights from the Hugging Face hub, unless the cache has them."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    return TrainedWeights(load_file(hf_hub_download(TRAINED, "model.safetensors", cache_dir=cache)))


def imagenet_labels() -> list[str]:
    """Importing timm would need PyTorch, so this only finds its folder."""
    package = importlib.util.find_spec("timm")
    if not package or not package.origin:
        raise ImportError("the labels are in the package timm: pip install --no-deps timm")
    folder = Path(package.origin).parent / "data/_info"
    lines = (folder / "imagenet_synset_to_lemma.txt").read_text("utf-8").splitlines()
    lemmas = dict(line.split("\t") for line in lines)
    synsets = (folder / "imagenet_synsets.txt").read_text("utf-8").split()
    return [lemmas[synset].split(",")[0] for synset in synsets]


def save(data: bytes, path: Path) -> None:
    """A reader sees the whole file, or none."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", choices=STAGES, help="only resnet18 has trained weights")
    parser.add_argument("output", type=Path)
    parser.add_argument("--float16", action="store_true", help="for the input and output too")
    parser.add_argument("--seed", type=int, help="for random weights, also in resnet18")
    parser.add_argument("--labels", type=Path, help="write ImageNet's class names to this file")
    parser.add_argument("--cache", type=Path, help="keep the download in this folder")
    options = parser.parse_args()

    is_trained = options.model == "resnet18" and options.seed is None
    try:
        weights = fetch_weights(options.cache) if is_trained else RandomWeights(options.seed or 0)
    except Exception as error:  # The hub's client raises many kinds.
        sys.exit(f"{parser.prog}: cannot fetch {TRAINED} from huggingface.co: {error}")
    try:
        model = build(options.model, weights, np.float16 if options.float16 else np.float32)
        save(model.SerializeToString(), options.output)
        if options.labels:
            save("".join(f"{label}\n" for label in imagenet_labels()).encode(), options.labels)
    except (ImportError, OSError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
