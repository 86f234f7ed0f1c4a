"""Small image files for the loader's tests."""

import io
import struct
import zlib

from common import noise

SIDE = 8


def png_of(picture):
    def chunk(kind, body):
        return struct.pack(f">I4s{len(body)}sI", len(body), kind, body, zlib.crc32(kind + body))

    height, width = picture.shape[:2]
    header = struct.pack(">IIBBBBB", width, height, 8, 2 * (picture.ndim == 3), 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in picture))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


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
