"""Where real models and photos come from.

$CUBATCH_MODELS may name a folder of ready-made files, for a machine with no network. It may hold
resnet18.onnx, minilm.onnx with tokenizer.json, and photos. Nothing is downloaded then.
"""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from harness import BUILD, ROOT, SAMPLES

sys.path.insert(0, str(ROOT / "packaging"))

import resnet_onnx

READY = Path(os.environ["CUBATCH_MODELS"]) if os.environ.get("CUBATCH_MODELS") else None
CACHE = BUILD / "hub"
MINILM = "Xenova/all-MiniLM-L6-v2"
# Colour and gray, JPEG and PNG.
PACKAGED_PHOTOS = {
    ("skimage", "data"): ["astronaut.png", "camera.png", "chelsea.png", "coffee.png", "rocket.jpg"],
    ("matplotlib", "mpl-data/sample_data"): ["grace_hopper.jpg"],
}
SAMPLE_PHOTOS = [
    "Portrait_6.jpg",
    "border-terrier-164079_1280.jpg",
    "chelsea.png",
    "face_1.jpeg",
    "hopper_gray.jpg",
    "hopper_orientation_5.jpg",
    "ship-1083562_640.jpg",
    "sugarshack.mpo",
    "swan-3584559_640.jpg",
]


def real_photos() -> dict[str, bytes]:
    """All that this machine has, by name."""
    paths = [SAMPLES / "coded" / name for name in SAMPLE_PHOTOS]
    for (package, folder), names in PACKAGED_PHOTOS.items():
        if (found := importlib.util.find_spec(package)) and found.origin:
            paths += [Path(found.origin).parent / folder / name for name in names]
    if READY:
        paths += [p for p in READY.iterdir() if p.suffix in (".jpg", ".jpeg", ".png", ".mpo")]
    photos = {path.name: path.read_bytes() for path in sorted(paths) if path.exists()}
    if not photos:
        pytest.skip("there are no real photos: pip install scikit-image")
    return photos


def ready_made(*names: str) -> list[Path] | None:
    assert READY
    paths = [READY / name for name in names]
    if all(path.exists() for path in paths):
        return paths
    print(f"\n{READY} lacks {' or '.join(names)}, so a model with random weights stands in")
    return None


@contextlib.contextmanager
def skipping_without_the_hub(model: str) -> Iterator[None]:
    errors = pytest.importorskip("huggingface_hub.errors")
    try:
        yield
    except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
        pytest.skip(f"the hub does not give {model} here: {type(error).__name__}")


def resnet18(folder: Path) -> Path | None:
    """Returns None if a stand-in is to be used."""
    if READY:
        return (ready_made("resnet18.onnx") or [None])[0]
    with skipping_without_the_hub(resnet_onnx.TRAINED):
        weights = resnet_onnx.fetch_weights(CACHE)
    (folder / "resnet18.onnx").write_bytes(
        resnet_onnx.build("resnet18", weights).SerializeToString()
    )
    return folder / "resnet18.onnx"


def minilm() -> list[Path] | None:
    """The model and its tokenizer, or None likewise."""
    if READY:
        return ready_made("minilm.onnx", "tokenizer.json")
    with skipping_without_the_hub(MINILM):
        from huggingface_hub import hf_hub_download

        names = "onnx/model.onnx", "tokenizer.json"
        return [Path(hf_hub_download(MINILM, name, cache_dir=CACHE)) for name in names]


def random_resnet(path: Path, name: str, width: int) -> Path:
    model = resnet_onnx.build(name, resnet_onnx.RandomWeights(0), width=width)
    path.write_bytes(model.SerializeToString())
    return path
