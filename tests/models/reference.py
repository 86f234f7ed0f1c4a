"""What Pillow and ONNX Runtime's CPU provider answer, and how far cubatch may be from that."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from common import BACKEND
from PIL import Image, ImageOps

CLASSIFY = (
    "decode,convert=rgb,resize=256:antialias,crop=224x224,"
    "tensor:mean=0.485/0.456/0.406:std=0.229/0.224/0.225,model={name},softmax,top=5"
)
# In the natural logarithm of a score, so that small scores count too. On the CPU these photos'
# pixels are Pillow's. On the GPU, nvJPEG's differ a little, and noise of one level in every pixel
# moves a small score of ResNet-18 by 0.2 or more.
LOG_SCORE_TOLERANCE = {"cpu": 1e-3, "cuda": 0.4}[BACKEND]
# For a model's own output, as a share of its largest value. The GPU's products are in TF32.
OUTPUT_TOLERANCE = {"cpu": 1e-5, "cuda": 1e-2}[BACKEND]
# The least of either kind, for a model in float16.
FLOAT16_TOLERANCE = 0.05


def session_of(model: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(str(model), options, ["CPUExecutionProvider"])


def tensor_of(file: bytes) -> np.ndarray:
    """torchvision's usual transform for ImageNet."""
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB")
    size = [256 * side // min(image.size) for side in image.size]
    left, top = (round((side - 224) / 2) for side in size)
    crop = image.resize(size, Image.BILINEAR).crop((left, top, left + 224, top + 224))
    values = (np.asarray(crop) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return values.transpose(2, 0, 1)


class Differences:
    """Keeps the worst difference, so that a test can print it before it judges it."""

    def __init__(self, what: str, tolerance: float) -> None:
        self.what = what
        self.tolerance = tolerance
        self.worst: dict[Any, float] = {}
        self.count = 0

    def note(self, item: Any, difference: float) -> None:
        assert np.isfinite(difference), f"the result for {item} is not finite"
        self.worst[item] = max(self.worst.get(item, 0), difference)
        self.count += 1

    def judge(self) -> None:
        item = max(self.worst, key=self.worst.__getitem__)
        print(
            f"\n{self.what}: the worst of {self.count} differences is {self.worst[item]:.2g},"
            f" for item {item}, and the tolerance is {self.tolerance}"
        )
        assert not {k: worst for k, worst in self.worst.items() if worst > self.tolerance}


class Classes(Differences):
    """The answers of CLASSIFY."""

    def __init__(self, model: Path, photos: dict[str, bytes]) -> None:
        session = session_of(model)
        dtype = np.float16 if session.get_inputs()[0].type == "tensor(float16)" else np.float32
        tolerance = max(LOG_SCORE_TOLERANCE, FLOAT16_TOLERANCE * (dtype == np.float16))
        super().__init__(f"{model.name}, logarithms of scores", tolerance)
        self.log_scores = {}
        for name, file in photos.items():
            logits = session.run(None, {"input": tensor_of(file)[None].astype(dtype)})[0][0]
            self.log_scores[name] = logits - np.logaddexp.reduce(logits.astype(np.float64))

    def check(self, name: str, result: Any) -> None:
        """Each score must be that of its class, and that of its rank. Near ties may swap."""
        assert isinstance(result, dict), f"{name}: {result!r}"
        classes = [row["index"] for row in result["top"]]
        logs = np.log([row["score"] for row in result["top"]])
        assert len(classes) == len(set(classes)) == 5
        expected = self.log_scores[name]
        self.note(name, np.abs(logs - [expected[classes], np.sort(expected)[:-6:-1]]).max())


class Outputs(Differences):
    """A model's first output for each feed, which is a batch of one."""

    def __init__(self, model: Path, feeds: Sequence[dict[str, np.ndarray]]) -> None:
        session = session_of(model)
        self.expected = [session.run(None, feed)[0][0] for feed in feeds]
        is_half = self.expected[0].dtype == np.float16
        tolerance = FLOAT16_TOLERANCE if is_half else OUTPUT_TOLERANCE
        super().__init__(f"{model.name}, outputs", tolerance)

    def check(self, index: int, result: Any) -> None:
        expected = self.expected[index]
        assert isinstance(result, np.ndarray), f"item {index}: {result!r}"
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        self.note(index, np.abs(result.astype(float) - expected).max() / np.abs(expected).max())
