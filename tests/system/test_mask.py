"""The step `mask` against OpenCV's fillPoly."""

from __future__ import annotations

import base64
from typing import Any

import harness
from test_pixels import cv2, np


def masked(image: Any, points: Any, keeps: bool) -> bytes:
    inside = cv2.fillPoly(np.zeros(image.shape[:2], np.uint8), [np.int32(points)], 1)
    result = image.copy()
    result[inside != keeps] = 0
    return result.tobytes()


def text_of(points: Any) -> str:
    return "/".join(map(str, np.ravel(points)))


class Mask(harness.DaemonTest):
    def setUp(self) -> None:
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def image(self) -> Any:
        sides = [int(self.draw.integers(1, self.draw.choice([5, 70, 300]))) for _ in "hw"]
        return self.draw.integers(1, 256, sides + [3] * int(self.draw.integers(2)), np.uint8)

    def polygon(self, image: Any, margin: int) -> Any:
        count = self.draw.choice([3, 4, 5, 9, 64])
        return self.draw.integers(-margin, np.add(image.shape[1::-1], margin), (count, 2))

    def check(self, image: Any, points: Any) -> None:
        keeps = bool(self.draw.integers(2))
        text = f"mask={text_of(points)}{':keep' * keeps}"
        height, width = image.shape[:2]
        kind = "rgb" if image.ndim == 3 else "gray"
        made = self.control.run(text, image.tobytes(), format=kind, width=width, height=height)
        is_equal = base64.b64decode(made["data"]) == masked(image, points, keeps)
        self.assertTrue(is_equal, (text, image.shape))

    def test_concave_and_self_crossing_polygons(self) -> None:
        for _ in range(300):
            image = self.image()
            self.check(image, self.polygon(image, 0))

    def test_points_outside_the_picture(self) -> None:
        if not cv2.__version__.startswith("4.6."):
            self.skipTest(f"OpenCV {cv2.__version__} may clip a polygon otherwise than 4.6 does")
        for _ in range(300):
            image = self.image()
            self.check(image, self.polygon(image, self.draw.choice([1, 30, 3000])))

    def test_flat_polygons_and_the_largest_rectangle(self) -> None:
        image = self.draw.integers(1, 256, (9, 130), np.uint8)
        far = 1 << 20
        for points in (
            [(64, 4)] * 3,
            [(0, 2), (129, 2), (63, 2)],
            [(128, 0), (128, 8), (128, 3)],
            [(-far, -far), (far, -far), (far, far), (-far, far)],
            [(-9, -9), (-1, -9), (-1, 20), (-9, 20)],
        ):
            self.check(image, points)

    def test_each_item_of_a_stack_has_its_own_polygon(self) -> None:
        images = self.draw.integers(1, 256, (40, 30, 70), np.uint8)
        polygons = [self.polygon(images[0], 0) for _ in images]
        params = [
            {"zone": points.ravel().tolist() if i % 2 else f" {text_of(points)}.0 ", "after": 0}
            for i, points in enumerate(polygons)
        ]
        made = self.control.run(
            "mask={zone}:keep,threshold={after}",
            images.tobytes(),
            format="gray",
            width=70,
            height=30,
            stack=len(images),
            params=params,
        )
        expected = [masked(np.full((30, 70), 255, np.uint8), points, True) for points in polygons]
        self.assertTrue([base64.b64decode(item["data"]) for item in made["items"]] == expected)

    def test_a_bad_polygon_is_refused(self) -> None:
        for points, part in (
            ("0/0/5/5", "has 4 numbers, and needs an X and a Y for 3 to 64 points"),
            ("0/0/5/5/0/5/7", "has 7 numbers"),
            ("/".join(["1"] * 130), "has 130 numbers"),
            ("0/0/0.5/0/1/1", '"0.5" is not a whole number of pixels'),
            ("0/0/5/5/0/", '"" is not a whole number'),
            ("0/0/5x5/0/5", '"5x5" is not a whole number'),
            ("0/0/5/5/0/1048577", "from -1048576 to 1048576"),
            ("0/0/5/5/0/5:drop", "not one of the choices"),
        ):
            reply = self.control.ask("open", pipeline=f"mask={points}")
            self.assertIn(part, reply["error"]["message"])
            self.assertIn("mask=X/Y/X/Y/X/Y...[:keep]", reply["error"]["message"])
        fields = {"data": "AA==", "format": "gray", "width": 1, "height": 1}
        reply = self.control.ask("run", pipeline="mask={zone}", params={"zone": [1, 2]}, **fields)
        self.assertEqual(reply["error"]["code"], "bad_argument")


if __name__ == "__main__":
    harness.main()
