"""The demo's helper for photos.

demo_photos.py library           prints the folder of ONNX Runtime's library
demo_photos.py fetch CACHE WORK  writes resnet18.onnx and labels.json to WORK
demo_photos.py photos WORK       puts a few of scikit-image's photos in WORK/photos
demo_photos.py check WORK        compares WORK/answers.jsonl with Pillow and ONNX Runtime
"""

from __future__ import annotations

import importlib.util
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import resnet_onnx
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps

# Its config names ImageNet's classes.
LABELS_MODEL = "microsoft/resnet-50"
# Each with the classes that a right answer may have: cats, coffee, and things with two wheels.
PHOTOS = {
    "chelsea.png": range(281, 286),
    "coffee.png": (967, 968),
    "motorcycle_left.png": (665, 670),
}
JPEG_PHOTO = "rocket.jpg"
# In a probability. A GPU decodes JPEG and rounds a little differently.
TOLERANCE = 0.05
SHOWN_MAX = 10


def fetch(cache: Path, work: Path) -> None:
    try:
        weights = resnet_onnx.fetch_weights(cache)
        labels = hf_hub_download(LABELS_MODEL, "config.json", cache_dir=cache)
    except Exception as error:  # The hub's client raises many kinds.
        sys.exit(f"cannot fetch {resnet_onnx.TRAINED} and its labels: {error}")
    shutil.copy(labels, work / "labels.json")
    model = resnet_onnx.build("resnet18", weights, np.float32)
    (work / "resnet18.onnx").write_bytes(model.SerializeToString())


def copy_photos(work: Path) -> None:
    package = importlib.util.find_spec("skimage")
    if not package or not package.origin:
        sys.exit("there are no photos: give some as arguments, or install scikit-image")
    (work / "photos").mkdir()
    for name in [*PHOTOS, JPEG_PHOTO]:
        shutil.copy(Path(package.origin).parent / "data" / name, work / "photos")


def tensor_of(path: Path) -> resnet_onnx.Array:
    with Image.open(path) as stored:
        image = ImageOps.exif_transpose(stored).convert("RGB")
    width, height = (side * 256 // min(image.size) for side in image.size)
    left, top = (round((side - 224) / 2) for side in (width, height))
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(image)[top : top + 224, left : left + 224] / 255
    scaled = (pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    return np.asarray(scaled.transpose(2, 0, 1)[None], np.float32)


def check(work: Path) -> None:
    session = onnxruntime.InferenceSession(
        work / "resnet18.onnx", providers=["CPUExecutionProvider"]
    )
    answers = [json.loads(line) for line in (work / "answers.jsonl").read_bytes().splitlines()]
    if not answers:
        sys.exit("there are no answers")
    for number, answer in enumerate(answers):
        path, best = Path(answer["input"]), answer["top"][0]
        logits = session.run(None, {"input": tensor_of(path)})[0][0]
        scores = np.exp(logits - logits.max())
        scores /= scores.sum()
        if max(abs(best["score"] - s) for s in (scores[best["index"]], scores.max())) > TOLERANCE:
            sys.exit(f"{path} gives {best}, not class {scores.argmax()} with {scores.max():.3f}")
        is_known = path.parent == work / "photos" and path.name in PHOTOS
        if is_known and best["index"] not in PHOTOS[path.name]:
            sys.exit(f"{path.name} does not show {best['label']}")
        if number < SHOWN_MAX:
            print(f"  {path.name!r:24} {best['score']:4.0%}  {best['label'].split(',')[0]}")
    print(f"{len(answers)} photos, each with the answer that Pillow and ONNX Runtime give")


def main(command: str = "", *folders: str) -> None:
    if command == "library":
        print(Path(onnxruntime.__file__).parent / "capi")
    elif command in COMMANDS:
        COMMANDS[command](*map(Path, folders))
    else:
        sys.exit(__doc__)


COMMANDS: dict[str, Callable[..., None]] = {"fetch": fetch, "photos": copy_photos, "check": check}

if __name__ == "__main__":
    main(*sys.argv[1:])
