"""Every image step against OpenCV or Pillow, at random sizes, pitches, alignments and formats."""

import collections
import contextlib
import mmap
import struct

import harness
from test_antialias import pillow_resize
from test_pixels import cv2, np
from test_protocol import Ring, memfd

CASES = 2400
REGION_BYTES = 8 << 20
FORMATS = {"gray": 1, "rgb": 2, "bgr": 3, "nv12": 4, "i420": 5}
GUARD, GUARD_BYTES = 0xA5, 64
Case = collections.namedtuple("Case", "text kind frames expected tolerance")


def letterbox(image, width, height, pad):
    scale = min(width / image.shape[1], height / image.shape[0])
    inner = [max(1, round(side * scale)) for side in image.shape[1::-1]]
    left, top = (width - inner[0]) // 2, (height - inner[1]) // 2
    sides = top, height - inner[1] - top, left, width - inner[0] - left
    return cv2.copyMakeBorder(
        cv2.resize(image, inner), *sides, cv2.BORDER_CONSTANT, value=[pad] * 3
    )


class Cases:
    """Each method named step_… returns the text, what each frame should give, and the tolerance."""

    def __init__(self, seed):
        self.draw = np.random.default_rng(seed)
        self.steps = [getattr(self, name) for name in dir(self) if name.startswith("step_")]

    def number(self, low, high):
        return int(self.draw.integers(low, high + 1))

    def side(self):
        return self.number(1, self.draw.choice([1, 4, 40, 150, 600], p=[0.05, 0.2, 0.4, 0.3, 0.05]))

    def window(self):
        return self.number(1, self.draw.choice([9, 33, 255], p=[0.7, 0.27, 0.03]))

    def image(self, shape):
        image = self.draw.integers(0, 256, shape, dtype=np.uint8)
        # Sparse at times, so that a window or a box does not always find the extremes.
        return image * (self.draw.random(shape) < self.draw.choice([1, 1, 0.1, 0.002])).astype(
            np.uint8
        )

    def make(self, index):
        step = self.steps[index % len(self.steps)]
        name = step.__name__.removeprefix("step_")
        kinds = {"bbox": ["gray"], "convert": list(FORMATS)}.get(name, ["gray", "rgb", "bgr"])
        kind = self.draw.choice(kinds)
        shape = self.side(), self.side(), *[3] * (kind in ("rgb", "bgr"))
        if kind in ("nv12", "i420"):
            shape = 3 * shape[0], 2 * shape[1]
        frames = [self.image(shape) for _ in range(4 if name in ("diff", "background") else 1)]
        self.kind = kind
        text, expected, tolerance = step(*frames)
        return Case(text, kind, frames, expected, tolerance)

    def step_convert(self, image):
        target = self.draw.choice(["rgb", "bgr", "gray"])
        yuv = self.kind in ("nv12", "i420")
        code = f"YUV2{target}_{self.kind}" if yuv else f"{self.kind}2{target}"
        same = self.kind == target
        return (
            f"convert={target}",
            [image if same else cv2.cvtColor(image, getattr(cv2, f"COLOR_{code.upper()}"))],
            1,
        )

    def step_resize(self, image):
        method, size = self.draw.choice(["linear", "nearest", "area"]), (self.side(), self.side())
        made = cv2.resize(image, size, interpolation=getattr(cv2, f"INTER_{method.upper()}"))
        return f"resize={size[0]}x{size[1]}:{method}", [made], int(method != "nearest")

    def step_antialias(self, image):
        size = self.side(), self.side()
        return f"resize={size[0]}x{size[1]}:antialias", [pillow_resize(image, size)], 1

    def step_cubic(self, image):
        size = self.side(), self.side()
        made = cv2.resize(image, size, interpolation=cv2.INTER_CUBIC)
        return f"resize={size[0]}x{size[1]}:cubic", [made], 1

    def step_rotate(self, image):
        turns = self.number(0, 3)
        return f"rotate={90 * turns}", [np.rot90(image, -turns)], 0

    def step_warp(self, image):
        """Every position is in 32nds of a pixel, so OpenCV 4 does not round it."""
        size, shear, scale = (
            (self.side(), self.side()),
            self.number(-4, 4) / 4,
            2 ** self.number(-1, 1),
        )
        rows = [
            [scale, shear, self.number(-40, 40) / 4],
            [0, self.draw.choice([1, 2]), self.number(-9, 9) / 2],
        ]
        matrix = np.array(rows, float)[:: self.draw.choice([1, -1])].copy()
        text = f"warp={size[0]}x{size[1]}:matrix={'/'.join(map(str, matrix.ravel()))}"
        return text, [cv2.warpAffine(image, matrix, size)], 1

    def step_crop(self, image):
        height, width = (self.number(1, side) for side in image.shape[:2])
        y, x = self.number(0, image.shape[0] - height), self.number(0, image.shape[1] - width)
        return f"crop={width}x{height}+{x}+{y}", [image[y : y + height, x : x + width]], 0

    def step_letterbox(self, image):
        width, height, pad = self.side(), self.side(), self.draw.choice([114, self.number(0, 255)])
        option = f":pad={pad}" * int(pad != 114)
        return f"letterbox={width}x{height}{option}", [letterbox(image, width, height, int(pad))], 1

    def step_blur(self, image):
        side, sigma = self.window() | 1, self.draw.choice([0, self.number(1, 120) / 10])
        option = f":sigma={sigma}" if sigma else ""
        return f"blur={side}{option}", [cv2.GaussianBlur(image, (side, side), sigma)], 1

    def step_threshold(self, image):
        level = self.draw.choice([0, 255, self.number(0, 255), self.number(0, 254) + 0.7])
        return f"threshold={level}", [cv2.threshold(image, level, 255, cv2.THRESH_BINARY)[1]], 0

    def step_dilate(self, image):
        side = self.window()
        return f"dilate={side}", [cv2.dilate(image, np.ones((side, side), np.uint8))], 0

    def step_erode(self, image):
        side = self.window()
        np.invert(image, out=image)
        return f"erode={side}", [cv2.erode(image, np.ones((side, side), np.uint8))], 0

    def step_diff(self, *frames):
        wide = [frame.astype(int) for frame in frames]
        return "diff", [abs(a - b).astype(np.uint8) for a, b in zip(wide, wide[:1] + wide)], 0

    def step_background(self, *frames):
        alpha = self.draw.choice([0, 0.05, 0.5, 1, self.draw.random()])
        average, expected = frames[0].astype(np.float32), []
        for frame in frames:
            cv2.accumulateWeighted(frame, average, alpha)
            rounded = cv2.convertScaleAbs(average).reshape(frame.shape)
            expected.append(abs(frame.astype(int) - rounded).astype(np.uint8))
        return f"background={alpha}", expected, 1

    def step_bbox(self, image):
        return "bbox", [(cv2.countNonZero(image), *cv2.boundingRect(image))], 0

    def step_histogram(self, image):
        return "histogram", [np.bincount(image.ravel(), minlength=256).astype(np.uint64)[None]], 0

    def step_tensor(self, image):
        planes = np.atleast_3d(image).transpose(2, 0, 1).reshape(-1, image.shape[1])
        return "tensor:mean=0.5:std=0.25", [(planes / np.float32(255) - np.float32(0.5)) * 4], 0


class Client:
    """Runs a case through a ring, with its planes scattered as a seed says."""

    def __init__(self, stack, daemon):
        self.control = stack.enter_context(daemon.connect())
        self.ring = Ring(self.control)
        stack.enter_context(self.ring.memory)
        with memfd(bytes(REGION_BYTES)) as fd:
            self.region = self.control.result("map", [fd])["handle"]
            self.bytes = np.frombuffer(mmap.mmap(fd, REGION_BYTES), np.uint8)

    def place(self, draw, rows, row_bytes):
        """Returns a span and a view of it, in the midst of guard bytes."""
        pitch = row_bytes + int(draw.choice([0, draw.integers(1, 40)]))
        start = self.end + GUARD_BYTES + int(draw.integers(0, 18))
        size = (rows - 1) * pitch + row_bytes
        self.bytes[self.end : start + size + GUARD_BYTES] = GUARD
        self.end = start + size + GUARD_BYTES
        view = np.lib.stride_tricks.as_strided(self.bytes[start:], (rows, row_bytes), (pitch, 1))
        return (self.region, start, size, pitch), view

    def run_frame(self, pipeline, case, index, draw):
        frame, expected = case.frames[index], case.expected[index]
        height, width = frame.shape[:2]
        planes = [frame.reshape(height, -1)]
        if case.kind in ("nv12", "i420"):
            height = height * 2 // 3
            chroma = frame[height:].reshape(1 + (case.kind == "i420"), height // 2, -1)
            planes = [frame[:height], *chroma]
        self.end, inputs, outputs = 0, [], []
        for plane in planes:
            span, view = self.place(draw, *plane.shape)
            view[:] = plane
            inputs.append(span)
        if case.text != "bbox":
            span, view = self.place(draw, len(expected), expected[0].nbytes)
            outputs.append(span)
        before = self.bytes[: self.end].copy()
        status, result = self.ring.run(
            pipeline, inputs, outputs, image=(FORMATS[case.kind], width, height)
        )
        assert status == 0, result
        if outputs:
            made = np.frombuffer(view.tobytes(), expected.dtype).reshape(expected.shape)
            view[:] = GUARD
        assert np.array_equal(self.bytes[: self.end], before), (
            "a byte outside the output has changed"
        )
        return made if outputs else np.array(result[1:6])

    def run(self, case, seed):
        draw = np.random.default_rng(seed)
        pipeline = self.control.result("open", pipeline=case.text)["handle"]
        made = [self.run_frame(pipeline, case, index, draw) for index in range(len(case.frames))]
        self.control.result("close", handle=pipeline)
        return made


class Combinations(harness.DaemonTest):
    def test_against_opencv_and_the_cpu_backend(self):
        cases = Cases(seed=5)
        worst = collections.Counter()
        with contextlib.ExitStack() as stack:
            clients = [Client(stack, self.daemon)]
            if harness.BACKEND == "cuda":
                clients.append(
                    Client(stack, stack.enter_context(harness.Daemon("--backend", "cpu")))
                )
            for index in range(CASES):
                case = cases.make(index)
                label = index, case.text, case.kind, case.frames[0].shape
                made, *on_cpu = (client.run(case, index) for client in clients)
                for number, (frame, expected) in enumerate(zip(made, case.expected)):
                    error = np.abs(frame.astype(float) - np.asarray(expected, float)).max()
                    self.assertLessEqual(error, case.tolerance, label)
                    self.assertTrue(all(np.array_equal(frame, c[number]) for c in on_cpu), label)
                    name = case.text.replace(":", "=").split("=")[0]
                    worst[name] = max(worst[name], int(error))
        print(
            f"\n{CASES} cases against OpenCV {cv2.__version__}, differing at most by {dict(worst)}"
        )

    def test_a_region_of_sevens_at_every_offset(self):
        with contextlib.ExitStack() as stack:
            client = Client(stack, self.daemon)
            pipeline = client.control.result("open", pipeline="histogram")["handle"]
            for offset in range(18):
                client.bytes[:4096] = 255
                np.lib.stride_tricks.as_strided(client.bytes[offset:], (10, 10), (37, 1))[:] = 7
                spans = [(client.region, offset, 343, 37)], [(client.region, 4096, 2048, 0)]
                self.assertEqual(client.ring.run(pipeline, *spans, image=(1, 10, 10))[0], 0)
                bins = struct.unpack_from("256Q", client.bytes, 4096)
                self.assertEqual(bins, tuple(100 * (n == 7) for n in range(256)))


if __name__ == "__main__":
    harness.main()
