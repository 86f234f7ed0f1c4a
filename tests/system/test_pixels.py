"""The image steps against OpenCV, and against NumPy where OpenCV lacks the case."""

import base64

import harness

try:
    import cv2
    import numpy as np
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")

LUMA_WEIGHTS = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
SUBSAMPLING = {"nv12": (2, 2), "i420": (2, 2), "i422": (2, 1), "i444": (1, 1)}
TYPES = {"tensor_f32": np.float32, "tensor_f16": np.float16}


def yuv_to_rgb(y, u, v, matrix, full):
    red, blue = LUMA_WEIGHTS[matrix]
    y = y.astype(np.float64) if full else np.maximum(y - 16.0, 0) * 255 / 219
    u, v = ((plane - 128.0) * (1 if full else 255 / 224) for plane in (u, v))
    r, b = y + 2 * (1 - red) * v, y + 2 * (1 - blue) * u
    g = (y - red * r - blue * b) / (1 - red - blue)
    return np.clip(np.rint(np.dstack([r, g, b])), 0, 255)


class Pixels(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def image(self, *shape):
        return self.draw.integers(0, 256, shape, dtype=np.uint8)

    def side(self):
        return int(self.draw.integers(1, self.draw.choice([5, 40, 260])))

    def apply(self, pipeline, data, kind=None, size=None, **fields):
        height, width = size or data.shape[:2]
        kind = kind or ("rgb" if data.ndim == 3 else "gray")
        made = self.control.run(
            pipeline, data.tobytes(), format=kind, width=width, height=height, **fields
        )
        flat = np.frombuffer(base64.b64decode(made["data"]), TYPES.get(made["format"], np.uint8))
        if made["format"] in TYPES:
            return flat.reshape(made["channels"], made["height"], made["width"])
        return flat.reshape(made["height"], made["width"], *([3] if made["channels"] == 3 else []))

    def assert_within(self, made, expected, tolerance, case):
        self.assertEqual(made.shape, expected.shape, case)
        self.assertLessEqual(np.abs(made.astype(int) - expected.astype(int)).max(), tolerance, case)

    def test_flip_as_numpy_does(self):
        for _ in range(40):
            data = self.image(self.side(), self.side(), *([3] if self.draw.integers(2) else []))
            for direction, axes in (("h", 1), ("v", 0), ("hv", (0, 1)), ("none", ())):
                made = self.apply(f"flip={direction}", data)
                self.assert_within(made, np.flip(data, axes), 0, (direction, data.shape))

    def test_one_side_and_a_centred_crop_as_torchvision_places_them(self):
        for _ in range(100):
            height, width, side = self.side(), self.side(), self.side() % 40 + 1
            data = self.image(height, width)
            short, long = sorted((height, width))
            other = int(side * long / short)
            size = f"{side}x{other}" if width <= height else f"{other}x{side}"
            for method in ("", ":area"):
                expected = self.apply(f"resize={size}{method}", data)
                self.assert_within(self.apply(f"resize={side}{method}", data), expected, 0, size)
            rows, columns = (int(self.draw.integers(1, whole + 1)) for whole in data.shape)
            top, left = round((height - rows) / 2), round((width - columns) / 2)
            expected = data[top : top + rows, left : left + columns]
            self.assert_within(self.apply(f"crop={columns}x{rows}", data), expected, 0, data.shape)

    def test_yuv_420_as_opencv_converts_it(self):
        for _ in range(60):
            height, width = 2 * self.side(), 2 * self.side()
            data = self.image(height * 3 // 2, width)
            for kind in ("nv12", "i420"):
                for target in ("rgb", "bgr", "gray"):
                    code = getattr(cv2, f"COLOR_YUV2{target.upper()}_{kind.upper()}")
                    made = self.apply(f"convert={target}", data, kind, (height, width))
                    tolerance = int(target != "gray")
                    self.assert_within(made, cv2.cvtColor(data, code), tolerance, (kind, target))

    def test_every_yuv_layout_matrix_and_range(self):
        for kind, (across, down) in SUBSAMPLING.items():
            for case in range(40):
                matrix, full = list(LUMA_WEIGHTS)[case % 3], case // 3 % 2
                height, width = self.side(), self.side()
                y = self.image(height, width)
                chroma = self.image(2, -(-height // down), -(-width // across))
                stored = chroma.transpose(1, 2, 0) if kind == "nv12" else chroma
                data = np.concatenate([y.ravel(), stored.ravel()])
                u, v = chroma.repeat(down, 1).repeat(across, 2)[:, :height, :width]
                colour = {"matrix": matrix, "range": "full" if full else "limited"}
                made = self.apply("convert=rgb", data, kind, y.shape, **colour)
                self.assert_within(made, yuv_to_rgb(y, u, v, matrix, full), 1, (kind, colour))

    def test_between_rgb_bgr_and_gray(self):
        for source in ("rgb", "bgr", "gray"):
            data = self.image(131, 257) if source == "gray" else self.image(131, 257, 3)
            for target in ("rgb", "bgr", "gray"):
                code = getattr(cv2, f"COLOR_{source.upper()}2{target.upper()}", None)
                expected = data if source == target else cv2.cvtColor(data, code)
                made = self.apply(f"convert={target}", data, source)
                self.assert_within(made, expected, int(target == "gray"), (source, target))

    def check_resize(self, data, size):
        for method, tolerance in [("linear", 1), ("nearest", 0), ("area", 1)]:
            flag = getattr(cv2, f"INTER_{method.upper()}")
            made = self.apply(f"resize={size[0]}x{size[1]}:{method}", data)
            expected = cv2.resize(data, size, interpolation=flag)
            self.assert_within(made, expected, tolerance, (method, data.shape, size))

    def test_resize_at_random_sizes(self):
        for case in range(400):
            data = self.image(self.side(), self.side(), *[3] * (case % 2))
            self.check_resize(data, (self.side(), self.side()))

    def test_resize_at_usual_sizes(self):
        for shape, sizes in [
            ((534, 800, 3), [(224, 224), (400, 267), (800, 534), (801, 100)]),
            ((1080, 1920), [(608, 342), (640, 360), (480, 270), (1, 1), (2560, 1440)]),
        ]:
            for size in sizes:
                self.check_resize(self.image(*shape), size)

    def test_linear_is_the_default_and_centres_pixels(self):
        made = self.apply("resize=4x1", np.array([[0, 100]], np.uint8))
        self.assertEqual(made.tolist(), [[0, 25, 75, 100]])

    def test_an_image_smaller_than_the_blur(self):
        self.assertEqual(self.apply("blur=31", np.uint8([[77]])).tolist(), [[77]])

    def test_area_rounds_as_opencv_at_whole_factors(self):
        data = self.image(120, 240)
        for factor in (2, 3, 4):
            size = 240 // factor, 120 // factor
            made = self.apply(f"resize={size[0]}x{size[1]}:area", data)
            self.assert_within(
                made, cv2.resize(data, size, interpolation=cv2.INTER_AREA), 0, factor
            )

    def test_an_inline_run_keeps_state_while_its_pipeline_stays(self):
        for text, value, expected in [
            ("diff", 9, 0),
            ("diff", 4, 5),
            ("erode=1", 1, 1),
            ("diff", 7, 0),
        ]:
            self.assertEqual(self.apply(text, np.uint8([[value]])).item(), expected)
        record = self.control.run("bbox", b"\0\0\0\0\1\1", format="gray", width=3, height=2)
        self.assertEqual(record, {"nonzero": 2, "x": 1, "y": 1, "width": 2, "height": 1})

    def test_tensor_equals_numpy_to_the_bit(self):
        data = self.image(33, 47, 3)
        mean, std = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
        options = ":mean=0.485/0.456/0.406:std=0.229/0.224/0.225"
        scaled = data.astype(np.float32) / np.float32(255)
        expected = ((scaled - mean) / std).transpose(2, 0, 1)
        equal = np.testing.assert_array_equal
        equal(self.apply("tensor", data), scaled.transpose(2, 0, 1))
        equal(self.apply("tensor" + options, data), expected)
        equal(self.apply("tensor=f16" + options, data), expected.astype(np.float16))
        equal(self.apply("convert=bgr,tensor" + options, data), expected[::-1])
        equal(
            self.apply("tensor:mean=0.5:std=0.25", data[..., 0]), (scaled[None, ..., 0] - 0.5) * 4
        )

    def test_tensor_types_layouts_and_scales(self):
        def check(text, data, kind, expected):
            height, width = data.shape[:2]
            made = self.control.run(text, data.tobytes(), format=kind, width=width, height=height)
            name = f"{expected.dtype.kind}{8 * expected.itemsize}"
            self.assertEqual(base64.b64decode(made["data"]), expected.tobytes(), text)
            if "hwc" in text or name == "u8":
                found = made["format"], made["type"], made["shape"]
                self.assertEqual(found, ("array", name, list(expected.shape)), text)
            else:
                self.assertEqual(made["format"], f"tensor_{name}", text)

        mean, std = np.float32([0.4, 120, 7]), np.float32([0.3, 58.4, -2])
        for _ in range(20):
            data = self.image(self.side(), self.side(), 3)
            same_size = f"resize={data.shape[1]}x{data.shape[0]}"
            for layout, axes in (("chw", (2, 0, 1)), ("hwc", (0, 1, 2))):
                gray = data[..., :1]
                check(f"tensor=u8:layout={layout}", gray, "gray", gray.transpose(axes))
                for before, colours in [
                    ("", slice(None)),
                    (f"convert=rgb,{same_size},", slice(None)),
                    (f"convert=bgr,{same_size},", slice(None, None, -1)),
                ]:
                    for options, values in [
                        ("=u8", data),
                        ("", data / np.float32(255)),
                        ("=f16:scale=1", data.astype(np.float16)),
                        (
                            ":scale=0.017:mean=0.4/120/7:std=0.3/58.4/-2",
                            (data * np.float32(0.017) - mean) / std,
                        ),
                    ]:
                        expected = values[..., colours].transpose(axes)
                        check(f"{before}tensor{options}:layout={layout}", data, "rgb", expected)

    def test_numpy_loads_what_the_command_writes(self):
        frames = self.image(5, 54 * 3 // 2, 96)
        (self.folder / "v.y4m").write_bytes(harness.y4m(96, 54, [f.tobytes() for f in frames]))
        pipeline = "convert=rgb,resize=40x30,tensor"
        self.assert_exit(self.cubatch("run", pipeline, "v.y4m", "-o", "v.npy"), 0)
        expected = [self.apply(pipeline, frame, "i420", (54, 96)) for frame in frames]
        np.testing.assert_array_equal(np.load(self.folder / "v.npy"), expected)


if __name__ == "__main__":
    harness.main()
