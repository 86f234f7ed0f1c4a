"""Writes the photo cases' JPEG files. Argument: FOLDER."""

from __future__ import annotations

import io
import sys
from pathlib import Path

import cv2
import numpy as np
import photos
from PIL import Image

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


def main(folder: Path) -> None:
    done = folder / "files.done"
    if done.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    for i in range(photos.COUNT):
        picture = paint(i)
        quality = choose_quality(picture)
        (folder / f"{i}.jpg").write_bytes(encode(picture, quality))
        (folder / f"{i}-optimized.jpg").write_bytes(encode(picture, quality, optimize=True))
    done.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
