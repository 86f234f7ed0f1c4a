"""A DataLoader with a worker on every core, and the loader's steps. Arguments: FOLDER cuda|cpu.

It has two trials, which decode with Pillow and with torchvision. Both are tuned as torchvision
advises: the workers keep to bytes, the batches are pinned, and the device normalises them.
"""

from __future__ import annotations

import os
import time

import member
import photos
import torch
import training_set
from PIL import Image
from torchvision import io
from torchvision.transforms import v2

FOLDER, DEVICE = member.ARGUMENTS
# Larger batches are no faster, and the workers' would take gigabytes of shared memory.
BATCH = 64
WORKERS = len(os.sched_getaffinity(0))
WARM_UP_S = 0.7
MEAN, STD = (torch.tensor(255 * row).view(3, 1, 1) for row in (photos.MEAN, photos.STD))
CROP = v2.RandomResizedCrop(photos.SIDE, antialias=True)
FLIP = v2.RandomHorizontalFlip()


def with_pillow(path: str) -> torch.Tensor:
    """Pillow's convert would copy a picture that is RGB already."""
    picture = Image.open(path)
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    return v2.functional.pil_to_tensor(FLIP(CROP(picture)))


def with_tensors(path: str) -> torch.Tensor:
    return FLIP(CROP(io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)))


class Crops(torch.utils.data.Dataset):
    def __init__(self, paths: list[str], prepare) -> None:
        self.paths, self.prepare = paths, prepare

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.prepare(self.paths[index]), index


def check(crops: Crops) -> None:
    """The same seed makes the transforms draw the same again."""
    for index in range(photos.COUNT):
        torch.manual_seed(index)
        tensor = (crops[index][0] - MEAN) / STD
        torch.manual_seed(index)
        box = CROP.make_params([torch.empty(3, photos.HEIGHT, photos.WIDTH)])
        left, top = box["left"], box["top"]
        corners = left, top, left + box["width"], top + box["height"]
        is_flipped = bool(torch.rand(1) < FLIP.p)
        training_set.check(tensor.numpy(), crops.paths[index], corners, is_flipped)


def run_trial(crops: Crops) -> None:
    loader = torch.utils.data.DataLoader(
        crops,
        BATCH,
        shuffle=True,
        num_workers=WORKERS,
        pin_memory=DEVICE == "cuda",
        multiprocessing_context="fork",
    )
    mean, std, warm_at = MEAN.to(DEVICE), STD.to(DEVICE), None
    for pixels, labels in loader:
        images = pixels.to(DEVICE, non_blocking=True).sub(mean).div_(std)
        labels.to(DEVICE, non_blocking=True)
        warm_at = warm_at or time.monotonic() + WARM_UP_S
        if time.monotonic() > warm_at and not member.report(BATCH):
            break
    assert (images.shape, images.dtype) == ((BATCH, 3, photos.SIDE, photos.SIDE), torch.float32)
    check(crops)
    member.next_trial()


def main() -> None:
    torch.set_num_threads(1)
    with training_set.files(FOLDER, DEVICE == "cuda") as paths:
        for prepare in (with_pillow, with_tensors):
            run_trial(Crops(paths, prepare))


main()
