"""Generated image files of every kind, each with the picture that it should give."""

from __future__ import annotations

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

import cv2
import image_writers as write
import numpy as np
from image_writers import Pixels
from PIL import Image, ImageOps, features

TURNS = {
    1: lambda a: a,
    2: lambda a: a[:, ::-1],
    3: lambda a: a[::-1, ::-1],
    4: lambda a: a[::-1],
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: a[::-1, ::-1].swapaxes(0, 1),
    8: lambda a: np.rot90(a),
}


class Case(NamedTuple):
    name: str
    data: bytes
    picture: Pixels
    tolerance: int = 0


def by_pillow(data: bytes) -> Pixels:
    image = Image.open(io.BytesIO(data))
    if image.mode.startswith("I"):
        return cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_GRAYSCALE)
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    image.info.pop("transparency", None)
    return np.asarray(ImageOps.exif_transpose(image).convert(mode))


def like_pillow(name: str, data: bytes) -> Case:
    return Case(name, data, by_pillow(data))


def noise(limit: int, *shape: int) -> Pixels:
    return np.random.default_rng([limit, *shape]).integers(0, limit, shape)


def photo(width: int, height: int, mode: str = "RGB") -> Image.Image:
    """Smooth colours with some grain. Every channel differs, and alpha has both extremes."""
    smooth = cv2.resize(noise(256, 4, 5, 4).astype(float), (width, height))
    pixels = (smooth * 1.3 - 50 + noise(24, height, width, 4)).clip(0, 255).astype(np.uint8)
    if mode == "CMYK":
        return Image.frombytes(mode, (width, height), pixels.tobytes())
    image = Image.fromarray(pixels)
    return (image if "A" in mode else image.convert("RGB")).convert(mode)


def saved(image: Image.Image, kind: str, **options: Any) -> bytes:
    file = io.BytesIO()
    if options.get("save_all"):
        options["append_images"] = [ImageOps.invert(image.convert("RGB"))]
    image.save(file, kind, **options)
    return file.getvalue()


def from_pillow(width: int, height: int) -> Iterator[Case]:
    later = {"save_all": True}
    compressions = ["raw", "tiff_lzw", "tiff_adobe_deflate", "packbits"]
    kinds: list[tuple[str, str, list[dict[str, Any]]]] = [
        ("JPEG", "L RGB CMYK", [{}, {"progressive": True}, {"optimize": True, "quality": 100}]),
        ("JPEG", "RGB", [{"subsampling": 0}, {"subsampling": 1}, {"keep_rgb": True}]),
        ("MPO", "RGB", [later]),
        ("PNG", "1 L LA P RGB RGBA", [{}]),
        ("PNG", "L P", [{"transparency": 3}]),
        ("PNG", "RGB", [later]),
        ("WEBP", "L RGB RGBA", [{}, {"lossless": True}]),
        ("WEBP", "RGB", [later, {**later, "lossless": True}]),
        ("BMP", "1 L P RGB RGBA", [{}]),
        ("TIFF", "1 L LA P RGB RGBA CMYK", [{"compression": name} for name in compressions]),
        ("TIFF", "1", [{"compression": name} for name in ("group3", "group4", "tiff_ccitt")]),
        ("TIFF", "L RGB YCbCr", [{"compression": "jpeg"}]),
        ("TIFF", "YCbCr", [{"compression": "tiff_lzw"}]),
        ("TIFF", "RGB", [later, {"compression": "tiff_lzw", "tiffinfo": {317: 2}}]),
        ("GIF", "1 L P", [{}, {"interlace": False}, {"optimize": False}]),
        ("GIF", "P", [{"transparency": 3}, later]),
    ]
    for kind, modes, choices in kinds:
        for mode in modes.split():
            for options in choices:
                if kind != "WEBP" or features.check("webp"):
                    data = saved(photo(width, height, mode), kind, **options)
                    yield like_pillow(f"{kind} {mode} {options}", data)


def from_opencv(width: int, height: int) -> Iterator[Case]:
    for suffix in (".png", ".tiff"):
        for channels in (1, 3, 4):
            samples = noise(65536, height, width, channels).astype(np.uint16)
            data = cv2.imencode(suffix, samples)[1].tobytes()
            yield like_pillow(f"{suffix} with {channels} x 16 bits", data)
    pixels = np.asarray(photo(width, height))
    data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_RST_INTERVAL, 1])[1].tobytes()
    yield like_pillow("JPEG with restart markers", data)


def quirky_jpegs(width: int, height: int) -> Iterator[Case]:
    data = saved(photo(width, height), "JPEG")
    scan = data.index(b"\xff\xda")
    for name, changed in {
        "an empty APP0": data[:2] + write.jpeg_segment(0xE0, b"") + data[20:],
        "a later JFIF": data[:11] + b"\2" + data[12:],
        "bytes between segments": data[:20] + bytes(range(99)) + data[20:],
        "padding before a marker": data[:scan] + b"\xff" * 9 + data[scan:],
        "a few bytes after the scan": data[:-2] + bytes(range(1, 17)) + data[-2:],
        "padding after the scan": data[:-2] + bytes(500) + data[-2:],
        "a trailer": data + b"anything \xff\xd8\xff at all",
        "a scan header of zeros": data[: scan + 11] + bytes(3) + data[scan + 14 :],
        "nonsense for EXIF": data[:2]
        + write.jpeg_segment(0xE1, b"Exif\0\0II*\0\xee\xee")
        + data[2:],
    }.items():
        yield Case(f"JPEG with {name}", changed, by_pillow(data))
    data = saved(photo(width, height, "CMYK"), "JPEG")
    transform = data.index(b"Adobe") + 11
    yield like_pillow("JPEG in YCCK", data[:transform] + b"\2" + data[transform + 1 :])
    # An arithmetic decoder goes on with zeros where the data ends, so this is a valid picture.
    yield like_pillow("JPEG with arithmetic coding", write.flat_jpeg(width, height, 0xC9, b""))


def pngs(width: int, height: int) -> Iterator[Case]:
    depths = {0: (1, 2, 4, 8, 16), 2: (8, 16), 3: (1, 2, 4, 8), 4: (8, 16), 6: (8, 16)}
    for kind, channels in {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}.items():
        for bits in depths[kind]:
            samples = noise(1 << bits, height, width, channels)
            palette = noise(256, 1 << bits, 3).astype(np.uint8).tobytes() if kind == 3 else b""
            before = palette and write.png_chunk(b"PLTE", palette)
            for interlaced in (False, True):
                data = write.png(samples, bits, kind, interlaced, before)
                # Pillow alone opens this kind of gray as RGBA.
                picture = samples[..., 0] >> 8 if (kind, bits) == (4, 16) else by_pillow(data)
                yield Case(f"PNG of type {kind}, {bits} bits, {interlaced=}", data, picture)


def bmps(width: int, height: int) -> Iterator[Case]:
    for size in (12, 40, 52, 56, 64, 108, 124):
        for bits in (1, 4, 8):
            indices, palette = noise(1 << bits, height, width), noise(256, 1 << bits, 3)
            data = write.bmp(indices, bits, header_bytes=size, palette=palette)
            yield Case(f"BMP with a header of {size}, {bits} bits", data, palette[indices])
        colours = noise(256, height, width, 3)
        data = write.bmp(colours, 24, header_bytes=size, gap=size, top_down=size > 56)
        yield Case(f"BMP with a header of {size}, and a gap", data, colours[..., ::-1])
    indices, palette = noise(9, height, width), noise(256, 5, 3)
    picture = np.pad(palette, ((0, 4), (0, 0)))[indices]
    yield Case("BMP with a short palette", write.bmp(indices, 8, palette=palette, gap=16), picture)
    for size in (40, 56, 124):
        for bits, masks in [
            (16, ()),
            (16, (0xF800, 0x7E0, 0x1F)),
            (32, ()),
            (32, (0xFF000000, 0xFF0000, 0xFF00)),
        ]:
            words = noise(1 << bits, height, width)
            data = write.bmp(words, bits, header_bytes=size, masks=masks)
            picture = by_pillow(write.bmp(words, bits, masks=masks))
            # The two libraries round differently when they widen 5 or 6 bits to 8.
            yield Case(
                f"BMP with a header of {size}, {bits} bits, {masks}", data, picture, bits == 16
            )


def tiffs(width: int, height: int) -> Iterator[Case]:
    layouts = [
        {},
        {"order": ">"},
        {"is_big": True},
        {"tile": 16},
        {"is_planar": True},
        {"is_planar": True, "tile": 32},
    ]
    for layout in layouts:
        for bits in (1, 2, 4, 8, 16):
            samples = noise(1 << bits, height, width)
            gray = samples >> 8 if bits == 16 else samples * 255 // ((1 << bits) - 1)
            yield Case(f"TIFF gray {bits} {layout}", write.tiff(samples, bits, 1, **layout), gray)
            yield Case(
                f"TIFF white {bits} {layout}", write.tiff(samples, bits, 0, **layout), 255 - gray
            )
        for bits in (8, 16):
            samples = noise(1 << bits, height, width, 4)
            data = write.tiff(samples, bits, 2, tags={338: [2]}, **layout)
            yield Case(f"TIFF RGBA {bits} {layout}", data, samples[..., :3] >> bits - 8)
    indices, palette = noise(16, height, width), noise(256, 16, 3)
    for scale in (1, 257):
        data = write.tiff(indices, 4, 3, tags={320: list(palette.T.flatten() * scale)})
        yield Case(f"TIFF with a palette of up to {255 * scale}", data, palette[indices])
    data = write.tiff(noise(256, height, width, 4), 8, 2, tags={338: [1]})
    yield like_pillow("TIFF with premultiplied alpha", data)


def partial_frames(width: int, height: int) -> Iterator[Case]:
    indices, palette = noise(128, height, width), noise(256, 128, 3)
    for name, data in {
        "a local palette": write.gif(indices, palette, (width, height), is_local=True),
        "a margin": write.gif(indices, palette, (width + 5, height + 3), (2, 1)),
        "a clear margin": write.gif(indices, palette, (width + 5, height), (2, 0), transparent=7),
        "a small canvas": write.gif(indices, palette, (1, 1), (2, 1)),
    }.items():
        yield like_pillow(f"GIF with {name}", data)
    if features.check("webp"):
        place = b"".join(n.to_bytes(3, "little") for n in (1, 2, width - 1, height - 1, 40))
        frame = write.webp_chunk(b"ANMF", place + b"\0" + saved(photo(width, height), "WEBP")[12:])
        data = write.webp(width + 7, height + 5, 2, write.webp_chunk(b"ANIM", b"\xff" * 6), frame)
        yield like_pillow("WebP with a margin", data)


def readable(width: int, height: int) -> Iterator[Case]:
    for source in (from_pillow, from_opencv, quirky_jpegs, pngs, bmps, tiffs, partial_frames):
        yield from source(width, height)


def oriented(width: int, height: int, orientation: int) -> Iterator[Case]:
    turn = TURNS[orientation]
    exif = b"Exif\0\0" + write.exif(orientation, "<>"[orientation % 2])
    for mode in ("L", "RGB"):
        image = photo(width, height, mode)
        for kind in ["JPEG", "PNG", *["WEBP"] * features.check("webp")]:
            yield like_pillow(f"{kind} {mode} with EXIF", saved(image, kind, exif=exif))
        pixels, kind = np.asarray(image), 2 if mode == "RGB" else 0
        data = write.tiff(pixels, 8, kind or 1, tags={274: [orientation]})
        yield Case(f"TIFF {mode}", data, turn(pixels))
        data = write.png(pixels, 8, kind, after=write.png_chunk(b"eXIf", exif[6:]))
        yield Case(f"PNG {mode} with EXIF at its end", data, turn(pixels))

    ycbcr = photo(width, height, "YCbCr")
    plain = by_pillow(saved(ycbcr, "TIFF", compression="tiff_lzw"))
    data = saved(ycbcr, "TIFF", compression="tiff_lzw", tiffinfo={274: orientation})
    yield Case("TIFF in YCbCr", data, turn(plain))

    # Only recent versions of Pillow read XMP in every format.
    text = b"XML:com.adobe.xmp\0\0\0\0\0<tiff:Orientation>%d</tiff:Orientation>" % orientation
    yield Case(
        "PNG with XMP", write.png(pixels, 8, 2, before=write.png_chunk(b"iTXt", text)), turn(pixels)
    )
    yield Case("TIFF with XMP", saved(image, "TIFF", tiffinfo={700: text[22:]}), turn(pixels))
    if features.check("webp"):
        data = saved(image, "WEBP", lossless=True, xmp=text[22:])
        yield Case("WebP with XMP", data, turn(pixels))
    jpeg = saved(image, "JPEG")
    text = b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="%d"/>' % orientation
    xmp = write.jpeg_segment(0xE1, text)
    yield Case("JPEG with XMP", jpeg[:2] + xmp + jpeg[2:], turn(by_pillow(jpeg)))
    upright = write.jpeg_segment(0xE1, b"Exif\0\0" + write.exif(1))
    yield Case(
        "JPEG whose EXIF overrules XMP", jpeg[:2] + xmp + upright + jpeg[2:], by_pillow(jpeg)
    )


def refused() -> Iterator[tuple[bytes, str]]:
    """Sound files of kinds that decode does not read, each with the words that name its kind."""
    gray, colours = noise(256, 7, 9), noise(256, 7, 9, 3)
    yield saved(photo(9, 7, "F"), "TIFF"), "floating-point"
    yield saved(photo(9, 7, "I"), "TIFF"), "signed"
    yield write.tiff(gray, 32, 1), "32-bit"
    yield write.tiff(colours, 8, 8), "Lab"
    yield write.tiff(noise(256, 7, 9, 5), 8, 1), "5 samples"
    yield write.tiff(gray, 8, 1, tags={259: [34712]}), "compression 34712"
    yield write.tiff(colours, 8, 2, tags={254: [1], 330: [8]}), "camera's raw file"
    yield write.bmp(gray, 8, palette=noise(256, 256, 3), compression=1), "run-length"
    yield write.bmp(gray, 32, masks=(0x3FF00000, 0xFFC00, 0x3FF)), "over 8 bits"
    yield write.flat_jpeg(8, 8, 0xC3, b"\0"), "lossless"
    yield write.flat_jpeg(8, 8, 0xC1, b"\0").replace(b"\xc1\0\x0b\x08", b"\xc1\0\x0b\x0c"), "12-bit"
