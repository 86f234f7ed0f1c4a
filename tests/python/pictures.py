"""Small image files for the loader's tests."""

import io

from common import noise
from image_writers import png

SIDE = 8


def png_of(picture):
    return png(picture, bits=8, kind=2 if picture.ndim == 3 else 0)


def jpeg_of(picture):
    from PIL import Image

    file = io.BytesIO()
    Image.fromarray(picture).save(file, "JPEG")
    return file.getvalue()


def picture(index, side=SIDE):
    return noise(side, side, 3, seed=index)


def files(count, side=SIDE, encode=png_of):
    return [encode(picture(index, side)) for index in range(count)]


def write_classes(root, count, side=SIDE):
    """Writes a red class and a blue one, with `count` files each."""
    for name, channel in (("blue", 2), ("red", 0)):
        (root / name).mkdir(parents=True)
        for index in range(count):
            tinted = picture(index, side) // 2
            tinted[..., channel] += 128
            (root / name / f"{index}.jpg").write_bytes(jpeg_of(tinted))
