"""Writes a few sound inputs for each fuzz target, as DIRECTORY/TARGET/N."""

import json
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

PIPELINES = [
    "stats",
    "convert=rgb, resize=3x2:area, tensor=f16:mean=0.4/0.5/0.6:std=1/2/3, histogram",
    "convert=gray,resize=9x9:nearest,tensor,scale=2:-1,mul,sum",
    "kernel=k:1:2:out=gray:size=4x4:blocks=2,convert=bgr",
    "add",
    "crop=5x3+1+2,letterbox=9x4:pad=7,blur=5:sigma=2,diff,background=0.5",
    "convert=gray,threshold=9,dilate=2,erode=3,bbox",
]
IMAGE = {"format": "nv12", "width": 2, "height": 2, "matrix": "bt709", "range": "full"}


def lines(*requests):
    return b"".join(
        (b"\1" if cmd == "map" else b"") + json.dumps({"cmd": cmd, **keys}).encode() + b"\n"
        for cmd, keys in requests
    )


def control():
    attach = "attach", {"version": 1}
    first = {"handle": 2 << 16}
    code = {"source": "x", "function": "f", "options": ["-DX"], "headers": {"a.h": ""}}
    return [
        lines(("run", {"id": 1, "pipeline": "add", "data": "AQIJAA==", "second": "AAAAAA"})),
        lines(
            ("run", {"pipeline": PIPELINES[1], "data": "AQIJAQIJ", **IMAGE}),
            ("status", {"id": "\u20ac"}),
        ),
        lines(("describe", {"pipeline": PIPELINES[3], "size": 8})),
        lines(attach, ("map", {}), ("unmap", first), ("map", {})),
        lines(
            attach,
            ("open", {"pipeline": "stats"}),
            ("capacity", {**first, **IMAGE}),
            ("close", first),
        ),
        lines(
            attach,
            ("allocate", {"size": 9}),
            *((cmd, {"handle": 3 << 16}) for cmd in ("locate", "free")),
        ),
        lines(attach, ("load", code), ("load", {"data": "AAAA"}), ("unload", first)),
    ]


def entry(pipeline, spans, counts, image=(0, 0, 0), flags=0):
    kind, width, height = image
    head = struct.pack("QII8B8x", pipeline, width, height, kind, 0, 0, *counts, flags, 0)
    return (head + b"".join(struct.pack("4Q", *span) for span in spans)).ljust(256, b"\0")


def ring():
    block = struct.pack("8I", 1, 1, 1, 32, 1, 1, 0, 3)
    block += struct.pack("2I3Q 2II4x 2I3Q", 1, 24, 10, 0, 8, 0, 4, 7, 3, 24, 12, 8, 8)
    planes = [(10, 0, 64, 8), (11, 0, 16, 0), (12, 0, 16, 4)]
    return [
        entry(1, [(10, 1, 100, 0)], (1, 0, 0)),
        entry(3, [*planes, (12, 256, 200, 17)], (3, 1, 0), (5, 7, 5)),
        entry(4, [(11, 0, 500, 9), (10, 2, 500, 0)], (1, 1, 0), (4, 6, 6)),
        entry(5, [(10, 0, 64, 0), (12, 4, 64, 0)], (1, 0, 1), flags=2),
        entry(6, [(10, 0, 27, 0), (12, 0, 500, 12), (11, 1, 216, 0)], (1, 1, 1), (2, 3, 3)),
        entry(7, [(12, 0, 27, 0)], (1, 0, 0), (3, 3, 3)),
        entry(8, [(10, 0, 99, 9), (11, 0, 99, 7)], (1, 1, 0), (1, 6, 4)),
        entry(0, [(10, 0, 64, 0), (12, 0, 64, 0)], (1, 1, 0), flags=8),
        entry(9, [(10, 0, len(block), 0)], (1, 0, 0), flags=16) + block,
    ]


def cubin():
    nvcc = shutil.which("nvcc") or shutil.which("nvcc", path="/usr/local/cuda/bin")
    if not nvcc:
        print("skipped: the cubin target has no seed, as there is no nvcc")
        return []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.cu").write_text(
            "namespace n { __global__ void k(int a, int *b) { *b = a; } }"
        )
        subprocess.run([nvcc, "-cubin", "k.cu"], cwd=folder, check=True)
        return [Path(folder, "k.cubin").read_bytes()]


def files():
    def npy(kind, order, shape):
        header = f"{{'descr': '{kind}', 'fortran_order': {order}, 'shape': {shape}, }}"
        return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + bytes(48)

    seeds = [
        (0, b"YUV4MPEG2 W3 H1 F25:1 C420jpeg XCOLORRANGE=FULL\nFRAME\n1234567FRAME Ip\n1234567"),
        (1, npy("|u1", True, (2, 2, 2, 3))),
        (9, npy(">f4", False, (3, 4))),
        (13, npy("<c8", True, (2, 3))),
        (2, b"P3 #c\n1 2 65535 1 2 3 4 5 6"),
        (6, b"P5 2 1 15 \1\2P4 2 1 \x80P1 2 1 01"),
        (2, b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 3\nMAXVAL 256\nENDHDR\n\0\1\0\2\0\3"),
        (3, bytes(20)),
    ]
    return [bytes([choice + piped]) + content for choice, content in seeds for piped in (0, 32)]


def pipeline():
    return [text.encode() for text in PIPELINES]


for target in (control, cubin, files, pipeline, ring):
    folder = Path(sys.argv[1], target.__name__)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for number, seed in enumerate(target()):
        (folder / str(number)).write_bytes(seed)
