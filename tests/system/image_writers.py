"""Writes the kinds of image file that Pillow cannot, from the formats' specifications."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np

Pixels = Any
ADAM7 = [
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
]


def packed_rows(samples: Pixels, bits: int, order: str = ">") -> list[bytes]:
    rows = samples.reshape(len(samples), -1)
    if bits >= 8:
        return [row.astype(f"{order}u{bits // 8}").tobytes() for row in rows]
    spread = np.unpackbits(rows.astype(np.uint8)[..., None], axis=2)[..., 8 - bits :]
    return [np.packbits(row).tobytes() for row in spread]


def exif(orientation: int, order: str = "<") -> bytes:
    head = b"II*\0" if order == "<" else b"MM\0*"
    return head + struct.pack(f"{order}IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0)


def jpeg_segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 255, marker, len(body) + 2) + body


def flat_jpeg(width: int, height: int, marker: int, data: bytes, scans: int = 0) -> bytes:
    """A gray file. With Huffman coding, each 0 bit means no change, or the end of a block."""
    head = b"\xff\xd8" + jpeg_segment(0xDB, b"\0" + b"\1" * 64)
    head += jpeg_segment(marker, struct.pack(">BHH4B", 8, height, width, 1, 1, 0x11, 0))
    for table in (0, 16):
        head += jpeg_segment(0xC4, bytes([table, 1]) + bytes(16))
    # A progressive file sends each coefficient in two scans, the second with its last bit.
    bands = [(0, 0, 0), *((k, k, bit) for k in range(1, 64) for bit in (0x01, 0x10))][:scans]
    for band in bands or [(0, 63, 0)]:
        head += jpeg_segment(0xDA, bytes([1, 1, 0, *band])) + data
    return head + b"\xff\xd9"


def png_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png_of(
    width: int, height: int, *chunks: bytes, bits: int = 8, kind: int = 0, interlaced: bool = False
) -> bytes:
    header = png_chunk(b"IHDR", struct.pack(">II5B", width, height, bits, kind, 0, 0, interlaced))
    return b"\x89PNG\r\n\x1a\n" + header + b"".join(chunks) + png_chunk(b"IEND", b"")


def png(
    samples: Pixels,
    bits: int,
    kind: int,
    interlaced: bool = False,
    before: bytes = b"",
    after: bytes = b"",
) -> bytes:
    parts = (
        [samples[y::down, x::across] for x, y, across, down in ADAM7] if interlaced else [samples]
    )
    rows = b"".join(b"\0" + row for part in parts if part.size for row in packed_rows(part, bits))
    data = png_chunk(b"IDAT", zlib.compress(rows))
    height, width = samples.shape[:2]
    return png_of(width, height, before, data, after, bits=bits, kind=kind, interlaced=interlaced)


def bmp(
    samples: Pixels,
    bits: int,
    *,
    header_bytes: int = 40,
    palette: Pixels = (),
    masks: Sequence[int] = (),
    top_down: bool = False,
    gap: int = 0,
    compression: int = 0,
) -> bytes:
    height, width = samples.shape[:2]
    rows = packed_rows(samples, 8 if bits == 24 else bits, "<")[:: 1 if top_down else -1]
    if header_bytes == 12:
        header = struct.pack("<I4H", 12, width, height, 1, bits)
    else:
        sides = width, -height if top_down else height
        header = struct.pack(
            "<IiiHHI12xI4x",
            header_bytes,
            *sides,
            1,
            bits,
            3 if masks else compression,
            len(palette),
        )
    header = (header + struct.pack(f"<{len(masks)}I", *masks)).ljust(header_bytes, b"\0")
    header += b"".join(bytes(list(colour[::-1])) + bytes(header_bytes > 12) for colour in palette)
    header += b"\xee" * gap
    data = b"".join(row + bytes(-len(row) % 4) for row in rows)
    return (
        b"BM" + struct.pack("<I4xI", 14 + len(header) + len(data), 14 + len(header)) + header + data
    )


def tiff(
    samples: Pixels,
    bits: int,
    photometric: int,
    *,
    order: str = "<",
    is_big: bool = False,
    is_planar: bool = False,
    tile: int = 0,
    tags: dict[int, Sequence[int]] | None = None,
) -> bytes:
    """The directory comes last. Strips have 5 rows, and tiles are compressed."""
    samples = np.atleast_3d(samples)
    height, width, count = samples.shape
    if tile:
        samples = np.pad(samples, ((0, -height % tile), (0, -width % tile), (0, 0)))
    blocks = [
        b"".join(packed_rows(plane[y : y + (tile or 5), x : x + (tile or width)], bits, order))
        for plane in (np.dsplit(samples, count) if is_planar else [samples])
        for y in range(0, height, tile or 5)
        for x in range(0, width, tile or width)
    ]
    blocks = [zlib.compress(block) if tile else block for block in blocks]
    sizes = [len(block) for block in blocks]
    offsets = [16 + sum(sizes[:i]) for i in range(len(sizes))]
    fields = {
        256: [width],
        257: [height],
        258: [bits] * count,
        262: [photometric],
        277: [count],
        284: [1 + is_planar],
    }
    if tile:
        fields.update({259: [8], 322: [tile], 323: [tile], 324: offsets, 325: sizes})
    else:
        fields.update({259: [1], 273: offsets, 278: [5], 279: sizes})
    body, entries = b"".join(blocks), []
    word, word_bytes = ("Q", 8) if is_big else ("I", 4)
    for tag, values in sorted({**fields, **(tags or {})}.items()):
        kind, code = (4, "I") if max(values) > 65535 else (3, "H")
        data = struct.pack(f"{order}{len(values)}{code}", *values)
        if len(data) > word_bytes:
            data, body = struct.pack(order + word, 16 + len(body)), body + data
        entries.append(struct.pack(f"{order}HH{word}{word_bytes}s", tag, kind, len(values), data))
    head = (
        struct.pack(f"{order}3HQ", 43, 8, 0, 16 + len(body))
        if is_big
        else struct.pack(f"{order}HI8x", 42, 16 + len(body))
    )
    directory = struct.pack(order + ("Q" if is_big else "H"), len(entries)) + b"".join(entries)
    return (b"II" if order == "<" else b"MM") + head + body + directory + bytes(word_bytes)


def gif(
    indices: Pixels,
    palette: Pixels,
    canvas: tuple[int, int],
    corner: tuple[int, int] = (0, 0),
    *,
    is_local: bool = False,
    transparent: int | None = None,
) -> bytes:
    """The palette has 128 colours. A clear code before every pixel keeps each code one byte."""
    table = palette.astype(np.uint8).tobytes()
    data = b"GIF89a" + struct.pack("<HH3B", *canvas, 0 if is_local else 0x86, 0, 0)
    data += b"" if is_local else table
    if transparent is not None:
        data += b"!\xf9\4\1\0\0" + bytes([transparent, 0])
    data += b"," + struct.pack("<4HB", *corner, *indices.shape[::-1], 0x86 if is_local else 0)
    data += (table if is_local else b"") + b"\7"
    return data + b"".join(bytes([2, 128, index]) for index in indices.flat) + b"\1\x81\0;"


def webp_chunk(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def webp(width: int, height: int, flags: int, *chunks: bytes) -> bytes:
    sides = (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")
    head = webp_chunk(b"VP8X", struct.pack("<I", flags) + sides)
    return webp_chunk(b"RIFF", b"WEBP" + head + b"".join(chunks))
