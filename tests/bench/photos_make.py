"""Writes the photo cases' model, files and right answers. Arguments: FOLDER quick|full.

The answers are those of Pillow or OpenCV, and of ONNX Runtime on the CPU.
"""

from __future__ import annotations

import io
import itertools
import os
import sys
from pathlib import Path

import cv2
import numpy as np
import photos
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging"))

import onnxruntime
import resnet_onnx

FILE_BYTES = 90_000


def paint(seed: int) -> Image.Image:
    """Like a photo, it has detail at every scale, and less of it in colour than in brightness."""
    draw = np.random.default_rng(seed)
    size = photos.WIDTH, photos.HEIGHT
    picture = np.zeros((*size[::-1], 3), np.float32) + draw.uniform(50, 200, 3).astype(np.float32)
    for cell in (1, 2, 4, 8, 16, 32, 64, 128):
        noise = draw.standard_normal((size[1] // cell + 1, size[0] // cell + 1, 4), np.float32)
        layer = (noise[..., :1] + 0.4 * noise[..., 1:]) * np.float32(draw.uniform(5, 22))
        picture += cv2.resize(layer, size)
    return Image.fromarray(picture.clip(0, 255).astype(np.uint8))


def encode(picture: Image.Image, quality: int, optimize: bool = False) -> bytes:
    """Baseline 4:2:0. Optimized Huffman tables change the file, but not its picture."""
    file = io.BytesIO()
    picture.save(file, "JPEG", quality=quality, subsampling="4:2:0", optimize=optimize)
    return file.getvalue()


def choose_quality(picture: Image.Image) -> int:
    """The quality whose file's size is nearest to FILE_BYTES."""
    sizes = {}
    for quality in range(97, 0, -1):
        sizes[quality] = len(encode(picture, quality))
        if sizes[quality] < FILE_BYTES:
            break
    return min(sizes, key=lambda quality: abs(sizes[quality] - FILE_BYTES))


def check_that_answers_differ(folder: Path) -> None:
    """With random weights, all photos could get one answer, and any mix-up would then pass."""
    made = photos.Photos(str(folder))
    answers = [photos.top_of(logs) for logs in made.log_scores["pillow"]]
    caught = [
        made.error("pillow", photo, *answers[other]) > photos.LOG_SCORE_TOLERANCE
        for photo, other in itertools.permutations(range(photos.COUNT), 2)
    ]
    assert np.mean(caught) > 0.8, f"the check would catch only {np.mean(caught):.0%} of mix-ups"


def main(folder: Path, size: str) -> None:
    done = folder / f"{size}.done"
    if done.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    for other in ("quick", "full"):
        (folder / f"{other}.done").unlink(missing_ok=True)

    name, width = ("resnet10", 8) if size == "quick" else ("resnet50", 64)
    model = resnet_onnx.build(name, resnet_onnx.RandomWeights(0), np.float16, width)
    (folder / "resnet.onnx").write_bytes(model.SerializeToString())
    session = onnxruntime.InferenceSession(
        str(folder / "resnet.onnx"), providers=["CPUExecutionProvider"]
    )
    files = []
    for i in range(photos.COUNT):
        picture = paint(i)
        quality = choose_quality(picture)
        files.append(encode(picture, quality))
        (folder / f"{i}.jpg").write_bytes(files[i])
        (folder / f"{i}-optimized.jpg").write_bytes(encode(picture, quality, optimize=True))
    for way, crop in photos.CROPS.items():
        tensors = np.stack([photos.tensor_of(crop(file)) for file in files])
        photos.log_softmax(session.run(None, {"input": tensors})[0]).tofile(
            folder / f"{way}.scores"
        )
        if way == "pillow":
            tensors.astype(np.float32).tofile(folder / "pillow.tensors")
    check_that_answers_differ(folder)
    done.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
