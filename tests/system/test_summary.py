"""The step `summary` against NumPy, and its sums against exact arithmetic."""

import math
from fractions import Fraction

import harness

try:
    import numpy as np
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")

INTEGERS = [f"{sign}{bits}" for sign in "ui" for bits in (8, 16, 32, 64)]
FLOATS = ["f16", "f32", "f64"]


def dtype_of(name):
    return np.dtype(f"{name[0]}{int(name[1:]) // 8}")


def finite_or_none(value):
    return value if math.isfinite(value) else None


def rounded(exact):
    try:
        return float(exact)
    except OverflowError:
        return None


class Summary(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def summary(self, array, name=None, control=None):
        name = name or f"{array.dtype.kind}{8 * array.itemsize}"
        control = control or self.control
        return control.run("summary", array.tobytes(), type=name, shape=list(array.shape))

    def check(self, made, array):
        values = array.ravel().tolist()
        if array.dtype.kind == "f":
            # In units of the smallest double, every float is a whole number.
            ratios = map(float.as_integer_ratio, values)
            exact = Fraction(sum(top * (2**1074 // bottom) for top, bottom in ratios), 2**1074)
        else:
            exact = Fraction(sum(values))
        is_integer = array.dtype.kind != "f" and -(2**63) <= exact < 2**64
        expected = {
            "count": array.size,
            "min": min(values),
            "max": max(values),
            "sum": int(exact) if is_integer else rounded(exact),
        }
        mean = made.pop("mean")
        # JSON writes a large double as it would an integer, but with only 17 digits.
        for key in ("min", "max", "sum"):
            if isinstance(expected[key], float):
                made[key] = float(made[key])
        self.assertEqual(made, expected, (array.dtype, array.shape))
        self.assertTrue(math.isclose(mean, exact / array.size, rel_tol=4e-16, abs_tol=1e-323))

    def any_bits(self, name, shape):
        dtype = dtype_of(name)
        array = np.frombuffer(self.draw.bytes(math.prod(shape) * dtype.itemsize), dtype).copy()
        if dtype.kind == "f":
            array[~np.isfinite(array)] = 1
        return array.reshape(shape)

    def test_any_bits_of_any_type_and_rank(self):
        for name in INTEGERS + FLOATS:
            for shape in [(), (1,), (3, 5), (2, 1, 3, 1, 2, 1, 1, 7), (1025,), (300, 250)]:
                array = self.any_bits(name, shape)
                self.check(self.summary(array), array)

    def test_ordinary_values(self):
        for name in ["i8", "i32", "i64", *FLOATS]:
            for size in (2, 255, 9000, 70000):
                array = (self.draw.standard_normal(size) * 25).astype(dtype_of(name))
                self.check(self.summary(array), array)
        made = self.summary(np.array([1000, -5, 70000], np.int32))
        self.assertEqual(made, {"count": 3, "min": -5, "max": 70000, "sum": 70995, "mean": 23665})

    def test_sums_at_the_edges(self):
        largest = np.finfo(np.float64).max
        for values, dtype in [
            ([2**63 - 1, 2**63 - 1], np.int64),
            ([-(2**63)], np.int64),
            ([-(2**63), -1], np.int64),
            ([2**64 - 1], np.uint64),
            ([2**64 - 1, 1], np.uint64),
            ([2**64 - 1] * 20000, np.uint64),
            ([5, -5], np.int8),
            ([-1], np.int16),
            ([1e300, 1e-300, -1e300], np.float64),
            ([2.0**53, 1, 5e-324], np.float64),
            ([5e-324] * 3, np.float64),
            ([largest] * 5000, np.float64),
            ([largest, largest, -largest], np.float64),
            ([6e-8, -65504], np.float16),
        ]:
            array = np.array(values, dtype)
            self.check(self.summary(array), array)

    def test_empty_items_and_values_that_are_not_finite(self):
        nothing = {"count": 0, "min": None, "max": None, "sum": 0, "mean": None}
        for name in ("u8", "i64", "f32"):
            self.assertEqual(self.summary(np.zeros((4, 0), dtype_of(name))), nothing)
        for name in FLOATS:
            for values in ([1, np.inf], [-np.inf, 2], [np.inf, -np.inf], [1, np.nan, 3]):
                array = np.array(values, dtype_of(name))
                with np.errstate(invalid="ignore"):
                    expected = {key: float(getattr(array, key)()) for key in list(nothing)[1:]}
                expected = {key: finite_or_none(value) for key, value in expected.items()}
                self.assertEqual(self.summary(array), {"count": array.size, **expected})

    def test_bfloat16_bytes_images_and_tensors(self):
        floats = self.any_bits("f32", (999,))
        halves = (floats.view(np.uint32) >> 16).astype(np.uint16)
        self.check(self.summary(halves, "bf16"), (halves.astype(np.uint32) << 16).view(np.float32))
        self.check(self.control.run("summary", floats.tobytes(), format="f32"), floats)
        image = self.any_bits("u8", (30, 40, 3))
        self.check(self.control.run("summary", image.tobytes()), image)
        shape = {"format": "rgb", "width": 40, "height": 30}
        self.check(self.control.run("summary", image.tobytes(), **shape), image)
        tensor = (image.astype(np.float32) / 255).astype(np.float16)
        self.check(self.control.run("tensor=f16,summary", image.tobytes(), **shape), tensor)

    def test_an_item_that_goes_in_pieces(self):
        with harness.Daemon("--device-memory", "1M") as daemon, daemon.connect() as control:
            for name in ("i16", "f64"):
                array = self.any_bits(name, (3 * 2**20 // dtype_of(name).itemsize + 1,))
                self.check(self.summary(array, control=control), array)
            self.assertEqual(daemon.status()["jobs"]["streamed"], 2)


if __name__ == "__main__":
    harness.main()
