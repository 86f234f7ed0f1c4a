"""What all the loader cases' scripts share: their data set, and the check of a tensor."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator

import numpy as np
import photos
from PIL import Image

# The copies have 90 MB together, so that reading them is not served from a core's own cache.
COPIES = 32 * photos.COUNT
# The list is long enough that no trial reaches the end of an epoch.
REPEATS = 250
# nvJPEG differs a little from libjpeg-turbo, and each resize from Pillow's.
TOLERANCE_LEVELS = 5


@contextlib.contextmanager
def files(folder: str, has_gpu: bool) -> Iterator[list[str]]:
    """Gives the paths of the data set. File i is a copy of the photo i % photos.COUNT."""
    with tempfile.TemporaryDirectory(dir=folder) as copies:
        yield [
            shutil.copyfile(f"{folder}/{i % photos.COUNT}.jpg", f"{copies}/{i}.jpg")
            for i in range(COPIES if has_gpu else photos.COUNT)
        ] * REPEATS


def check(tensor: np.ndarray, path: str, box: tuple[int, ...], is_flipped: bool) -> None:
    """Compares a tensor of C x H x W with Pillow's crop, whose corners `box` has."""
    crop = Image.open(path).crop(box).resize((photos.SIDE, photos.SIDE), Image.BILINEAR)
    expected = np.asarray(crop)[:, :: -1 if is_flipped else 1]
    levels = (tensor.transpose(1, 2, 0) * photos.STD + photos.MEAN) * 255
    worst = np.abs(levels - expected).max()
    assert worst < TOLERANCE_LEVELS + 0.01, f"the crop {box} of {path} is {worst} from Pillow's"
