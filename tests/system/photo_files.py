"""Good and bad image files for the tests of the clients, and what Pillow makes of them."""

from __future__ import annotations

import io
import struct
import zlib
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def file_of(pixels: np.ndarray, kind: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, **options)
    return file.getvalue()


def turned_file_of(pixels: np.ndarray) -> bytes:
    """A PNG file whose EXIF data says to turn it clockwise."""
    exif = Image.Exif()
    exif[0x0112] = 6
    return file_of(pixels, exif=exif)


def pixels_of(file: bytes) -> np.ndarray:
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def mixed_files(count: int, seed: int = 0, side: int = 60) -> list[bytes]:
    """PNG files of many sizes. Some are gray, and some are stored on their side."""
    draw = np.random.default_rng(seed)
    shapes = [(*draw.integers(8, side, 2), 3)[: 3 if i % 3 else 2] for i in range(count)]
    pictures = [draw.integers(0, 256, shape, np.uint8) for shape in shapes]
    return [(file_of if i % 4 else turned_file_of)(one) for i, one in enumerate(pictures)]


def claiming(width: int, height: int) -> bytes:
    """A tiny RGB file whose header gives this size."""
    file = file_of(np.zeros((1, 1, 3), np.uint8))
    chunk = b"IHDR" + struct.pack(">II", width, height) + file[24:29]
    return file[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + file[33:]


def bad_files() -> list[tuple[bytes, str, str]]:
    """Each comes with its error's code, and a part of its message."""
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    png, jpeg = file_of(noise), file_of(noise, "JPEG")
    return [
        (b"", "bad_data", "empty"),
        (b"<html>404: there is no such photo</html>", "bad_data", "not an image"),
        (png[:20], "bad_data", "cut short"),
        (png[: len(png) // 2], "bad_data", "cut short"),
        (jpeg[: len(jpeg) // 2], "bad_data", "cut short"),
        (claiming(1_000_000, 1_000_000), "limit", "image-pixels"),
    ]
