"""What the random steps should draw from a seed, and what torchvision would make of those draws."""

import math

import numpy as np
from PIL import Image, ImageEnhance

MASK, INCREMENT = (1 << 64) - 1, 0x9E3779B97F4A7C15


def _mix(bits):
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & MASK
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & MASK
    return bits ^ bits >> 31


class Draws:
    """The numbers of the random step at `position`, for the item at `index`."""

    def __init__(self, seed, index=0, position=0):
        for number in (0, index, position):
            seed = _mix((seed + (number + 1) * INCREMENT) & MASK)
        self.state = seed

    def _next(self):
        self.state = (self.state + INCREMENT) & MASK
        return _mix(self.state)

    def uniform(self, low, high):
        return low + (high - low) * ((self._next() >> 11) / (1 << 53))

    def integers(self, count):
        return (self._next() >> 24) * count >> 40


def crop_box(draws, width, height, scale=(0.08, 1), ratio=(3 / 4, 4 / 3)):
    """Returns x, y, width and height. `draws` may be a generator of NumPy's too."""
    for _ in range(10):
        area = width * height * draws.uniform(*scale)
        aspect = math.exp(draws.uniform(*map(math.log, ratio)))
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            top = draws.integers(height - down + 1)
            return draws.integers(width - across + 1), top, across, down
    across = min(width, max(round(height * ratio[1]), 1))
    down = min(height, max(round(width / ratio[0]), 1))
    return (width - across) // 2, (height - down) // 2, across, down


def jitter_changes(draws, ranges):
    """Returns each change's index and amount, in order. `ranges` has a pair for each."""
    order = [0] * 4
    for change in range(4):
        place = draws.integers(change + 1)
        order[change] = order[place]
        order[place] = change
    return [(change, draws.uniform(*ranges[change])) for change in order]


def _turn_hue(picture, amount):
    if picture.mode == "L":
        return picture
    hue, *others = picture.convert("HSV").split()
    turned = Image.fromarray(np.asarray(hue) + np.uint8(int(amount * 255) % 256))
    return Image.merge("HSV", (turned, *others)).convert("RGB")


def jitter_with_pillow(image, changes):
    picture = Image.fromarray(image)
    for change, amount in changes:
        if change < 3:
            kind = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)[change]
            picture = kind(picture).enhance(amount)
        elif amount:
            picture = _turn_hue(picture, amount)
    return np.asarray(picture)
