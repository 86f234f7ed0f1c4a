"""ONNX files and bundles, written field by field, so that a test can make odd and bad ones."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

FLOAT, INT64 = 1, 7


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    body = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(body)) + body


def nest(numbers: Sequence[int], body: bytes) -> bytes:
    """Puts `body` in a field of a field, and so on, with the outermost number first."""
    for number in reversed(numbers):
        body = field(number, body)
    return body


def floats(*values: float) -> bytes:
    return struct.pack(f"{len(values)}f", *values)


def port(name: str | bytes, shape: Iterable[int | str | None], kind: int = FLOAT) -> bytes:
    sizes = [b"" if d is None else field(1 if isinstance(d, int) else 2, d) for d in shape]
    dimensions = b"".join(field(1, size) for size in sizes)
    return field(1, name) + nest([2, 1], field(1, kind) + field(2, dimensions))


def node(op: str, inputs: Iterable[str | bytes], output: str, *attributes: bytes) -> bytes:
    named = b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, op)
    return field(1, named + b"".join(field(5, attribute) for attribute in attributes))


def weight(value: float | str, **more: str) -> bytes:
    """The tensor "w" of one float, or of the name of the file that has it."""
    head = field(1, 1) + field(2, FLOAT) + field(8, "w")
    if not isinstance(value, str):
        return head + field(9, floats(value))
    entries = {"location": value, **more}.items()
    return head + b"".join(field(13, field(1, k) + field(2, v)) for k, v in entries) + field(14, 1)


def model(body: bytes, inputs: Iterable[bytes], output: bytes, padding: int = 0) -> bytes:
    graph = body + field(2, "g") + b"".join(field(11, i) for i in inputs) + field(12, output)
    return field(1, 8) + field(6, b" " * padding) + field(7, graph) + field(8, field(2, 17))


def times(factor: float | str, padding: int = 0, **more: str) -> bytes:
    """Multiplies rows of two floats."""
    body = node("Mul", ["x", "w"], "y") + field(5, weight(factor, **more))
    return model(body, [port("x", ["n", 2])], port("y", ["n", 2]), padding)


def difference() -> bytes:
    """Has two inputs."""
    inputs = [port(name, ["n", "k"]) for name in ("left", "right side")]
    return model(node("Sub", ["left", "right side"], "y"), inputs, port("y", ["n", "k"]))


def doubled() -> bytes:
    """Repeats each row, and does not say how long the result is."""
    axis = field(1, "axis") + field(3, 1) + field(20, 2)
    return model(node("Concat", "xx", "y", axis), [port("x", ["n", "k"])], port("y", ["n", None]))


def unloadable() -> bytes:
    return model(node("NoSuchOp", "x", "y"), [port("x", ["n", 2])], port("y", ["n", 2]))


def bundle(onnx: bytes, weights: dict[str, bytes]) -> bytes:
    """Follows docs/protocol.md, and lays the parts out in another order than the library does."""
    files = sorted((name.encode(), data) for name, data in {"": onnx, **weights}.items())
    start = 24 + 24 * len(files)
    table = rest = b""
    for name, data in files:
        name_offset = start + len(rest)
        rest += name + b"\0"
        rest += bytes(-(start + len(rest)) % 64)
        table += struct.pack("3Q", start + len(rest), len(data), name_offset)
        rest += data
    return b"CUBATCH1" + struct.pack("2Q", len(files), 24) + table + rest
