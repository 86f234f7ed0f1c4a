"""Writes the photo cases' model and right answers. Arguments: FOLDER quick|full.

The folder has the files of photos_paint.py.
The answers are those of Pillow or OpenCV, and of ONNX Runtime on the CPU.
"""

from __future__ import annotations

import itertools
import os
import sys
from pathlib import Path

import numpy as np
import photos

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "packaging"))

import onnxruntime
import resnet_onnx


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
    for other in ("quick", "full"):
        (folder / f"{other}.done").unlink(missing_ok=True)

    name, width = ("resnet10", 8) if size == "quick" else ("resnet50", 64)
    model = resnet_onnx.build(name, resnet_onnx.RandomWeights(0), np.float16, width)
    (folder / "resnet.onnx").write_bytes(model.SerializeToString())
    session = onnxruntime.InferenceSession(
        str(folder / "resnet.onnx"), providers=["CPUExecutionProvider"]
    )
    files = [(folder / f"{i}.jpg").read_bytes() for i in range(photos.COUNT)]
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
