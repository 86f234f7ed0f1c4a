"""Draws docs/cameras.jpg: the motion and the objects that cubatch finds in one frame.

Usage: cameras.py BUILD_DIRECTORY, with a daemon running, in a folder that has the files yard.mp4,
detr.onnx and detr.txt. docs/cameras.md says how to make them.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]
CHANGE = "convert=gray,resize=384x288:area,blur=5,background=0.05"
MASK = f"{CHANGE},threshold=25,dilate=3"
DETECT = (
    "convert=rgb,letterbox=768x576,tensor:mean=0.485/0.456/0.406:std=0.229/0.224/0.225,"
    "model=detr,detect=detr:score=0.8"
)
PIPELINE = (
    f"convert=bgr[frame];{CHANGE}[change];{MASK}[mask];{MASK},boxes:min=200[motion];"
    f"when=motion,{DETECT}[objects]"
)
BLACK, YELLOW, GREEN = (0, 0, 0), (0, 230, 255), (80, 255, 80)
FONT, FONT_SIZE = cv2.FONT_HERSHEY_SIMPLEX, 0.45


def last_frame(build: Path) -> tuple[dict[str, Any], dict[str, Image]]:
    """Returns its line of JSON, and its arrays by name."""
    with tempfile.TemporaryDirectory() as folder:
        command = [str(build / "bin" / "cubatch"), "run", PIPELINE, "yard.mp4"]
        command += ["--model=detr.onnx", "--labels=detr.txt", f"--output={folder}/{{label}}.npy"]
        lines = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()
        arrays = {path.stem: np.load(path)[-1].copy() for path in Path(folder).iterdir()}
    return json.loads(lines[-1]), arrays


def write(image: Image, text: str, x: int, y: int, background: tuple[int, int, int]) -> None:
    """(x, y) is the bottom left corner. The text is moved left if it would leave the image."""
    (width, height), _ = cv2.getTextSize(text, FONT, FONT_SIZE, 1)
    x = min(x, image.shape[1] - width - 4)
    cv2.rectangle(image, (x, y - height - 7), (x + width + 4, y), background, cv2.FILLED)
    cv2.putText(image, text, (x + 2, y - 4), FONT, FONT_SIZE, BLACK, 1, cv2.LINE_AA)


def outline(
    image: Image, box: dict[str, Any], scale: float, colour: tuple[int, int, int]
) -> tuple[int, int]:
    """Returns the place for a label: above the box, or below it if it is at the right edge."""
    x, y, width, height = (round(box[key] * scale) for key in ("x", "y", "width", "height"))
    cv2.rectangle(image, (x, y), (x + width, y + height), colour, 2)
    return x, (y if x + width < image.shape[1] - 8 else y + height + 28)


def main() -> None:
    line, arrays = last_frame(Path(sys.argv[1]))
    frame = arrays["frame"]
    change, mask = (np.dstack([arrays[name]] * 3) for name in ("change", "mask"))
    for box in line["motion"]["boxes"]:
        outline(mask, box, mask.shape[1] / frame.shape[1], YELLOW)
    for box in line["objects"]["boxes"]:
        write(frame, f"{box['label']} {box['score']:.2f}", *outline(frame, box, 1, GREEN), GREEN)
    for image, caption in ((change, "background"), (mask, "boxes"), (frame, "detect")):
        write(image, caption, 0, image.shape[0], (255, 255, 255))
    sheet = np.hstack([np.vstack([change, mask]), frame])
    path = str(Path(__file__).with_suffix(".jpg"))
    if not cv2.imwrite(path, sheet, [cv2.IMWRITE_JPEG_QUALITY, 76, cv2.IMWRITE_JPEG_OPTIMIZE, 1]):
        sys.exit("cannot write the picture")


if __name__ == "__main__":
    main()
