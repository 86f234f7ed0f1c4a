"""One PyTorch process, fed by a DataLoader. Arguments: FOLDER cuda|cpu.

The workers give bytes, and the device normalises them. The model is the ONNX file's own graph, so
its answers can be checked, and its batch norms are folded away.
"""

from __future__ import annotations

import os
import time
from collections.abc import Iterator

import member
import numpy as np
import onnx
import photos
import torch
from torch.nn import functional

FOLDER, DEVICE = member.ARGUMENTS
BATCH = 64
WORKERS = max(len(os.sched_getaffinity(0)) - 2, 1)
# Long enough to use up the batches that the workers made while the model warmed up.
WARM_UP_S = 0.7
TYPE = torch.float16 if DEVICE == "cuda" else torch.float32
OPERATIONS = {
    "Conv": lambda x, w, b, strides, pads, **_: functional.conv2d(x, w, b, strides, pads[:2]),
    "Relu": torch.relu_,
    "Add": lambda x, y: x.add_(y),
    "MaxPool": lambda x, **_: functional.max_pool2d(x, 3, 2, 1),
    "GlobalAveragePool": lambda x: functional.adaptive_avg_pool2d(x, 1),
    "Flatten": lambda x: x.flatten(1),
    "Gemm": lambda x, w, b, **_: functional.linear(x, w, b),
}


def on_device(array: np.ndarray) -> torch.Tensor:
    tensor = torch.tensor(array).to(DEVICE, TYPE)
    return tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor


class Model:
    def __init__(self, path: str) -> None:
        graph = onnx.load(path).graph
        self.weights = {w.name: on_device(onnx.numpy_helper.to_array(w)) for w in graph.initializer}
        self.mean = on_device(255 * photos.MEAN.reshape(3, 1, 1))
        self.std = on_device(255 * photos.STD.reshape(3, 1, 1))
        self.nodes = []
        for node in graph.node:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            self.nodes.append((node.op_type, list(node.input), node.output[0], attributes))

    def classify(self, crops: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """It returns before the device has finished. The pixels' order is channels_last already."""
        pixels = crops.to(DEVICE, non_blocking=True).permute(0, 3, 1, 2).to(TYPE)
        values = {**self.weights, "input": pixels.sub_(self.mean).div_(self.std)}
        for kind, inputs, output, attributes in self.nodes:
            values[output] = OPERATIONS[kind](*(values[name] for name in inputs), **attributes)
        scores, classes = values["logits"].float().softmax(1).topk(photos.TOP)
        return classes, scores


class Crops(torch.utils.data.Dataset):
    def __init__(self, files: list[bytes], way: str) -> None:
        self.files = files
        self.crop = photos.CROPS[way]

    def __len__(self) -> int:
        return 1 << 30

    def __getitem__(self, index: int) -> torch.Tensor:
        return torch.from_numpy(np.require(self.crop(self.files[index % photos.COUNT]), None, "W"))


def answers_of(model: Model, crops: Crops) -> Iterator[list[np.ndarray]]:
    """The next batch is fetched while the device works on the one before."""
    loader = torch.utils.data.DataLoader(
        crops,
        BATCH,
        num_workers=WORKERS,
        pin_memory=DEVICE == "cuda",
        multiprocessing_context="fork",
    )
    running = None
    for batch in loader:
        finished = running and [part.cpu().numpy() for part in running]
        running = model.classify(batch)
        if finished:
            yield finished


def main() -> None:
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    data = photos.Photos(FOLDER)
    model = Model(data.model)
    for way in photos.CROPS:
        answers = answers_of(model, Crops(data.files, way))
        kept = [next(answers)]
        warm_at = time.monotonic() + WARM_UP_S
        while time.monotonic() < warm_at or member.report(BATCH):
            kept.append(next(answers))
        answers.close()
        for classes, scores in kept:
            for i in range(BATCH):
                data.check(way, i % photos.COUNT, classes[i], scores[i])
        member.next_trial()


main()
