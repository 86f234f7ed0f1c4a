"""The step `boxes` against OpenCV's connectedComponentsWithStats."""

from __future__ import annotations

import base64
import math
from typing import Any

import harness
from geometry import draw_moves
from test_pixels import cv2, np

FIELDS = ("x", "y", "width", "height", "area")
Rows = list[dict[str, int]]


def components(image: Any, least: int = 1, most: int = 256) -> Rows:
    """Grana's algorithm numbers the components in the order that breaks a tie."""
    stats = cv2.connectedComponentsWithStatsWithAlgorithm(image, 8, cv2.CV_32S, cv2.CCL_GRANA)[2][
        1:
    ]
    stats = stats[stats[:, 4] >= least]
    order = np.argsort(-stats[:, 4], kind="stable")[:most]
    return [dict(zip(FIELDS, row)) for row in stats[order].tolist()]


def spiral(side: int) -> Any:
    image = np.zeros((side, side), np.uint8)
    for low in range(0, side // 2 - 1, 2):
        high = side - 1 - low
        image[low, max(low - 2, 0) : high + 1] = image[high, low : high + 1] = 1
        image[low : high + 1, high] = image[low + 2 : high + 1, low] = 1
    return image


def patterns(height: int, width: int) -> dict[str, Any]:
    y, x = np.ogrid[:height, :width]
    made = {
        "empty": x + y < 0,
        "full": x + y >= 0,
        "checkerboard": (x + y) % 2 == 0,
        "dots": (x % 2 == 1) & (y % 2 == 1),
        "rising": (x + y) % 4 == 0,
        "falling": (x - y) % 4 == 0,
        "comb": (x % 2 == 0) | (y == height - 1),
        "snake": (x % 2 == 0) | ((x % 4 == 1) & (y == 0)) | ((x % 4 == 3) & (y == height - 1)),
    }
    return {name: image.astype(np.uint8) for name, image in made.items()}


def run(control: harness.Control, text: str, image: Any, **fields: Any) -> Any:
    height, width = image.shape[-2:]
    return control.run(text, image.tobytes(), format="gray", width=width, height=height, **fields)


class Boxes(harness.DaemonTest):
    def setUp(self) -> None:
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def noise(self, height: int, width: int, density: float) -> Any:
        values = self.draw.integers(1, 256, (height, width), np.uint8)
        return values * (self.draw.random((height, width), np.float32) < density)

    def test_noise_of_any_size_and_density(self) -> None:
        for _ in range(150):
            height, width = (
                int(self.draw.integers(1, self.draw.choice([5, 70, 200]))) for _ in "hw"
            )
            image = self.noise(height, width, self.draw.choice([0.02, 0.2, 0.4, 0.6, 0.95]))
            least, most = int(self.draw.choice([0, 1, 2, 9])), int(self.draw.choice([1, 7, 256]))
            made = run(self.control, f"boxes:min={least}:max={most}", image)
            self.assertEqual(made, {"boxes": components(image, least, most)}, image.shape)

    def test_long_and_crowded_shapes(self) -> None:
        for size in ((270, 480), (65, 33), (1, 9001), (9001, 1), (2, 64)):
            for name, image in patterns(*size).items():
                self.assertEqual(
                    run(self.control, "boxes", image)["boxes"], components(image), (name, size)
                )
        whole = {"x": 0, "y": 0, "width": 601, "height": 601, "area": int(spiral(601).sum())}
        self.assertEqual(run(self.control, "boxes", spiral(601))["boxes"], [whole])

    def test_positions_are_in_the_source_and_areas_are_not(self) -> None:
        for _ in range(80):
            moves = draw_moves(self.draw)
            image = cv2.dilate(self.noise(*moves.source[::-1], 0.002), np.ones((5, 7), np.uint8))
            moved = base64.b64decode(run(self.control, moves.text, image)["data"])
            expected = components(np.frombuffer(moved, np.uint8).reshape(moves.size[::-1]), 3)
            for box in expected:
                for axis, (start, length) in enumerate((("x", "width"), ("y", "height"))):
                    low, high = moves.back(axis, box[start], box[length])
                    box[start], box[length] = math.floor(low), math.ceil(high) - math.floor(low)
            made = run(self.control, f"{moves.text},boxes:min=3", image)
            self.assertEqual(made["boxes"], expected, (moves.source, moves.text))

    def test_a_patch_is_found_where_it_was_drawn(self) -> None:
        image = np.zeros((540, 960), np.uint8)
        image[100:180, 400:520] = 255
        text = "crop=800x400+80+40,flip=hv,resize=200x100:area,letterbox=200x200:pad=0,boxes"
        expected = dict(zip(FIELDS, (400, 100, 120, 80, 30 * 20)))
        self.assertEqual(run(self.control, text, image)["boxes"], [expected])

    def test_stacks_and_branches_have_their_own_working_memory(self) -> None:
        images = np.stack([self.noise(37, 70, 0.3) for _ in range(90)])
        text = "boxes:min={least}[a];flip=none[b];erode=2,boxes:max=3[c]"
        own = [{"least": i % 5} for i in range(len(images))]
        for params in (own, own[2]):
            made = run(self.control, text, images, stack=len(images), params=params)["items"]
            self.assertEqual(len(made), len(images))
            for i, (image, item) in enumerate(zip(images, made)):
                eroded = cv2.erode(image, np.ones((2, 2), np.uint8))
                self.assertEqual(
                    item["a"]["boxes"], components(image, i % 5 if params is own else 2)
                )
                self.assertEqual(base64.b64decode(item["b"]["data"]), image.tobytes())
                self.assertEqual(item["c"]["boxes"], components(eroded, most=3))

    def test_a_long_item_goes_in_slices(self) -> None:
        side = 3000 if harness.BACKEND == "cuda" else 700
        images = [self.noise(side, side, 0.35), spiral(side), patterns(side, side)["dots"]]
        with harness.Daemon("--slice-us", "100") as daemon, daemon.connect() as control:
            for image in images:
                self.assertEqual(run(control, "boxes", image)["boxes"], components(image))
            self.assertGreater(daemon.status()["batches"]["sliced"], len(images))

    def test_an_8k_picture(self) -> None:
        image = self.noise(270, 480, 0.4)
        scaled = [{**box, "area": box["area"] * 256} for box in components(image)]
        made = run(self.control, "resize=7680x4320:nearest,boxes", image)["boxes"]
        self.assertEqual(made, scaled)

    def test_what_it_refuses(self) -> None:
        for text, kind, code, part in (
            ("boxes", "rgb", "bad_shape", "put convert=gray"),
            ("resize=40000x40000,boxes", "gray", "limit", "resize it first"),
            ("boxes:max=257", "gray", "bad_pipeline", "from 1 to 256"),
            ("boxes:min=0.5", "gray", "bad_pipeline", "whole number"),
        ):
            data = "AAAA" if kind == "rgb" else "AA=="
            reply = self.control.ask(
                "run", pipeline=text, data=data, format=kind, width=1, height=1
            )
            self.assertEqual(reply["error"]["code"], code, reply)
            self.assertIn(part, reply["error"]["message"])


if __name__ == "__main__":
    harness.main()
