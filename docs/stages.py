"""Draws docs/stages.png: each stage of the camera job, as cubatch makes it.

Usage: stages.py BUILD_DIRECTORY, with a daemon running.
"""

import io
import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
MOTION = [
    "convert=gray",
    "resize=480x270:area",
    "blur=5",
    "background=0.05",
    "threshold=25",
    "dilate=3",
]
WIDTH, HEIGHT, CAPTION = 320, 180, 26


def run(build: Path, film: bytes, steps: list[str], *options: str) -> bytes:
    raw = ["-", "--size=1920x1080", "--format=nv12"]
    command = [str(build / "bin" / "cubatch"), "run", ",".join(steps), *raw, *options]
    return subprocess.run(command, input=film, stdout=subprocess.PIPE, check=True).stdout


def last_frame(build: Path, film: bytes, steps: list[str]) -> Image:
    fitted = [*steps, "convert=bgr", f"letterbox={WIDTH}x{HEIGHT}:pad=255"]
    frames: Image = np.load(io.BytesIO(run(build, film, fitted, "-o-", "--output-format=npy")))
    return np.array(frames[-1])


def captioned(image: Image, text: str) -> Image:
    panel = np.pad(image, ((CAPTION, 6), (4, 4), (0, 0)), constant_values=255)
    cv2.putText(panel, text, (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (0, 0, 0), 1, cv2.LINE_AA)
    return panel


def main() -> None:
    build = Path(sys.argv[1])
    camera = [str(build / "examples" / "cameras"), "--film", "14"]
    film = subprocess.run(camera, stdout=subprocess.PIPE, check=True).stdout
    frame = last_frame(build, film, ["convert=bgr"])
    panels = [captioned(frame, "the frame")]
    for count, step in enumerate(MOTION, 1):
        panels.append(captioned(last_frame(build, film, MOTION[:count]), step))

    box = json.loads(run(build, film, [*MOTION, "bbox"]).splitlines()[-1])
    x, y, width, height = (box[key] * WIDTH // 480 for key in ("x", "y", "width", "height"))
    cv2.rectangle(frame, (x, y), (x + width, y + height), (0, 0, 255), 2)
    panels.append(captioned(frame, f"bbox: {box['nonzero']} pixels moved"))
    detector = ["convert=rgb", "letterbox=640x640"]
    panels.append(captioned(last_frame(build, film, detector), ",".join(detector)))
    sheet = np.vstack([np.hstack(panels[row : row + 3]) for row in (0, 3, 6)])
    if not cv2.imwrite(
        str(Path(__file__).with_suffix(".png")), sheet, [cv2.IMWRITE_PNG_COMPRESSION, 9]
    ):
        sys.exit("cannot write the picture")


if __name__ == "__main__":
    main()
