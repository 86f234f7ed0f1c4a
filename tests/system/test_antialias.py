"""`resize=…:antialias` against Pillow's BILINEAR."""

import base64
import json

import harness

try:
    import numpy as np
    from PIL import Image
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")


def pillow_resize(image, size):
    return np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BILINEAR))


class Antialias(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def noise(self, width, height, is_gray):
        return self.draw.integers(0, 256, (height, width, *[3] * (not is_gray)), np.uint8)

    def apply(self, text, image, **fields):
        height, width = image.shape[:2]
        kind = "rgb" if image.ndim == 3 else "gray"
        made = self.control.run(
            text, image.tobytes(), format=kind, width=width, height=height, **fields
        )
        flat = np.frombuffer(base64.b64decode(made["data"]), np.uint8)
        return flat.reshape(made["height"], made["width"], *[3] * (made["channels"] == 3))

    def differences(self, image, size, method="antialias"):
        made = self.apply(f"resize={size[0]}x{size[1]}:{method}", image)
        expected = pillow_resize(image, size)
        self.assertEqual(made.shape, expected.shape)
        return np.abs(made.astype(int) - expected)

    def test_random_sizes(self):
        for case in range(400):
            width, height, *size = (
                int(self.draw.integers(1, self.draw.choice([5, 40, 300]))) for _ in range(4)
            )
            image, size = self.noise(width, height, case % 2), tuple(size)
            self.assertLessEqual(self.differences(image, size).max(), 1, (image.shape, size))
            # Newer releases of Pillow resize some pictures down first, which rounds differently.
            across_first = pillow_resize(pillow_resize(image, (size[0], height)), size)
            made = self.apply(f"resize={size[0]}x{size[1]}:antialias", image)
            np.testing.assert_array_equal(made, across_first, (image.shape, size))

    def test_photos(self):
        for width, height in [(500, 375), (4000, 3000)]:
            self.assertFalse(self.differences(self.noise(width, height, False), (341, 256)).any())

    def test_extreme_ratios(self):
        for width, height, size in [
            (1 << 20, 1, (1, 1)),
            (1000003, 2, (7, 1)),
            (1, 1 << 20, (1, 3)),
            (3, 99999, (200, 2)),
            (2000, 1500, (1, 1)),
            (2000, 1500, (9, 8)),
            (2, 1, (1 << 20, 1)),
            (1, 3, (2, 100000)),
        ]:
            for is_gray in (False, True):
                image = self.noise(width, height, is_gray)
                for each in (image, np.full_like(image, 255)):
                    self.assertLessEqual(self.differences(each, size).max(), 1, (each.shape, size))

    def check_stripes(self, image):
        self.assertFalse(self.differences(image, (96, 72)).any())
        self.assertGreater(self.differences(image, (96, 72), "linear").mean(), 30)

    def test_fine_stripes_turn_gray(self):
        row = np.arange(1000) % 2 * 255
        self.check_stripes(np.tile(row.astype(np.uint8), (750, 1)))

    def test_the_sample_of_stripes(self):
        with Image.open(harness.sample("field/stripes.png")) as picture:
            self.check_stripes(np.asarray(picture))

    def test_each_way_of_writing_it(self):
        image = self.noise(200, 150, False)
        expected = pillow_resize(image, (85, 64))
        for text in [
            "resize=64:antialias",
            "resize=85x64:linear:antialias",
            "convert=rgb,resize = 64 : ANTIALIAS",
        ]:
            np.testing.assert_array_equal(self.apply(text, image), expected, text)
        made = self.apply("convert=bgr,resize=64:antialias", image)
        np.testing.assert_array_equal(made, expected[..., ::-1])
        made = self.apply("convert=rgb,resize=64:{how}", image, params={"how": "antialias"})
        np.testing.assert_array_equal(made, expected)
        text = "resize={side}:{method}:antialias"
        made = self.apply(text, image, params={"side": 64, "method": "linear"})
        np.testing.assert_array_equal(made, expected)
        shape = {"format": "gray", "width": 1, "height": 1}
        params = {"side": 64, "method": "nearest"}
        reply = self.control.ask("run", pipeline=text, data="AA==", params=params, **shape)
        self.assertEqual(reply["error"]["code"], "bad_argument")
        self.assertIn("not with nearest", json.dumps(reply))


if __name__ == "__main__":
    harness.main()
