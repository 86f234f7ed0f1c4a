"""Draws of steps that move a picture's pixels, each with the way back for a box."""

from __future__ import annotations

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

Number = Any  # a float, or a Fraction where the result must be exact


@dataclass
class Moves:
    """A point p of the result shows the point p * scale + shift of the source, on each axis."""

    source: tuple[int, int]
    size: tuple[int, int]
    text: str = "flip=none"
    scale: tuple[Fraction, ...] = (Fraction(1), Fraction(1))
    shift: tuple[Fraction, ...] = (Fraction(0), Fraction(0))

    def add(
        self, text: str, size: tuple[int, int], scale: Any = (1, 1), shift: Any = (0, 0)
    ) -> None:
        self.text += f",{text}"
        self.size = size
        self.shift = tuple(old + by * new for old, by, new in zip(self.shift, self.scale, shift))
        self.scale = tuple(old * new for old, new in zip(self.scale, scale))

    def resize(self, width: int, height: int, method: str = "nearest") -> None:
        scale = Fraction(self.size[0], width), Fraction(self.size[1], height)
        self.add(f"resize={width}x{height}:{method}", (width, height), scale)

    def letterbox(self, width: int, height: int) -> None:
        factor = min(width / self.size[0], height / self.size[1])
        inner = [max(round(side * factor), 1) for side in self.size]
        scale = [Fraction(side, part) for side, part in zip(self.size, inner)]
        shift = [
            -((whole - part) // 2) * by for whole, part, by in zip((width, height), inner, scale)
        ]
        self.add(f"letterbox={width}x{height}:pad=0", (width, height), scale, shift)

    def add_any(self, draw: Any) -> None:
        width, height = self.size
        kind = draw.integers(5)
        if kind == 0:
            self.resize(*draw.integers(8, 200, 2).tolist())
        elif kind == 1:
            self.letterbox(*draw.integers(8, 200, 2).tolist())
        elif kind == 2:
            x, y = (int(draw.integers(side // 3 + 1)) for side in self.size)
            size = (width - x - width // 5, height - y - height // 5)
            self.add(f"crop={size[0]}x{size[1]}+{x}+{y}", size, shift=(x, y))
        elif kind == 3:
            self.add("flip=h", self.size, (-1, 1), (width, 0))
        else:
            self.add("flip=v", self.size, (1, -1), (0, height))

    def back(self, axis: int, start: Number, length: Number) -> list[Number]:
        """Gives the two ends in the source, in order, and clipped to it."""
        ends = (p * self.scale[axis] + self.shift[axis] for p in (start, start + length))
        return sorted(min(max(end, 0), self.source[axis]) for end in ends)


def draw_moves(draw: Any) -> Moves:
    width, height = draw.integers(20, 300, 2).tolist()
    moves = Moves((width, height), (width, height))
    for _ in range(draw.integers(1, 5)):
        moves.add_any(draw)
    return moves
