"""What the photo cases' scripts share: the files, the work before the model, and the check."""

from __future__ import annotations

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

# photos.h has these too.
COUNT = 32
TOP = 5
LOG_SCORE_TOLERANCE = 0.1

WIDTH, HEIGHT = 500, 375
SIDE = 224
# The size after resize=256, and the corner of the crop in that.
RESIZED, LEFT, UPPER = (341, 256), 58, 16
MEAN = np.float32([0.485, 0.456, 0.406])
STD = np.float32([0.229, 0.224, 0.225])
# The tensor's value for each channel and level.
VALUES = ((np.arange(256) / 255 - MEAN[:, None]) / STD[:, None]).astype(np.float16)

cv2.setNumThreads(1)


def crop_with_pillow(file: bytes) -> np.ndarray:
    """Resizes only the part that the crop keeps."""
    x, y = WIDTH / RESIZED[0], HEIGHT / RESIZED[1]
    box = LEFT * x, UPPER * y, (LEFT + SIDE) * x, (UPPER + SIDE) * y
    return np.asarray(Image.open(io.BytesIO(file)).resize((SIDE, SIDE), Image.BILINEAR, box))


def crop_with_opencv(file: bytes) -> np.ndarray:
    """This is less work than cubatch does, because it does not antialias."""
    small = cv2.resize(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR), RESIZED)
    return cv2.cvtColor(small[UPPER : UPPER + SIDE, LEFT : LEFT + SIDE], cv2.COLOR_BGR2RGB)


# Both decode with libjpeg-turbo. The peers' trials are in this order.
CROPS = {"pillow": crop_with_pillow, "opencv": crop_with_opencv}


def tensor_of(crop: np.ndarray) -> np.ndarray:
    """A table is several times as fast as NumPy's arithmetic and its conversion to float16."""
    planes = [cv2.LUT(plane, row) for plane, row in zip(cv2.split(crop), VALUES.view(np.int16))]
    return np.stack(planes).view(np.float16)


def log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits.astype(np.float32) - logits.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def top_of(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best classes of one photo, best first, and their scores."""
    logs = log_softmax(logits)
    best = np.argpartition(logs, -TOP)[-TOP:]
    best = best[np.argsort(-logs[best])]
    return best, np.exp(logs[best])


class Photos:
    """The folder that photos_make.py wrote."""

    def __init__(self, folder: str) -> None:
        self.model = f"{folder}/resnet.onnx"
        self.files = [Path(folder, f"{i}.jpg").read_bytes() for i in range(COUNT)]
        self.log_scores = {
            way: np.fromfile(f"{folder}/{way}.scores", np.float32).reshape(COUNT, -1)
            for way in CROPS
        }
        self.best = {way: -np.sort(-logs)[:, :TOP] for way, logs in self.log_scores.items()}

    def error(self, way: str, photo: int, classes: np.ndarray, scores: np.ndarray) -> float:
        """Each score must be that of its class, and that of its rank."""
        expected = [self.log_scores[way][photo, classes], self.best[way][photo]]
        return float(np.abs(np.log(scores) - expected).max())

    def check(self, way: str, photo: int, classes: np.ndarray, scores: np.ndarray) -> None:
        error = self.error(way, photo, classes, scores)
        assert error <= LOG_SCORE_TOLERANCE, f"a score's logarithm is {error} from the CPU's"
