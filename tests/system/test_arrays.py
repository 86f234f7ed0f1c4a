"""histogram and the float steps, against NumPy and exact fractions, in JSON and on the command."""

import base64
import json
from fractions import Fraction

import harness

try:
    import numpy as np
except ImportError:
    harness.skip_all("numpy is not installed for this Python")


def encoded(array):
    return base64.b64encode(array.tobytes()).decode()


class Arrays(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def floats(self, count):
        """Of every magnitude, down to those that are not normal."""
        values = self.draw.integers(0, 2**32, count, dtype=np.uint32).view(np.float32)
        return np.where(np.isfinite(values), values, np.float32(1))

    def apply(self, pipeline, first, **fields):
        made = self.control.run(pipeline, first.tobytes(), **fields)
        return np.frombuffer(base64.b64decode(made["data"]), np.float32)

    def sum_of(self, *values):
        return self.control.run("sum", np.float32(values).tobytes(), format="f32")["sum"]

    def test_elementwise_steps_equal_numpy(self):
        for count in (0, 1, 4095, 4097, 100001):
            a, b = self.floats(count), self.floats(count)
            with np.errstate(all="ignore"):
                for pipeline, expected in [
                    ("add", a + b),
                    ("mul", a * b),
                    ("scale=0.1:-3,mul", (a * np.float32(0.1) + np.float32(-3)) * b),
                ]:
                    np.testing.assert_array_equal(
                        self.apply(pipeline, a, second=encoded(b)), expected
                    )
        self.assertEqual(
            self.apply("scale=2", np.float32([-0.0])).tobytes(), np.float32(-0.0).tobytes()
        )

    def test_they_follow_a_tensor(self):
        image = self.draw.integers(0, 256, (5, 7, 3), dtype=np.uint8)
        tensor, weights = image.transpose(2, 0, 1).ravel() / np.float32(255), self.floats(105)
        made = self.apply(
            "tensor,mul", image, format="rgb", width=7, height=5, second=encoded(weights)
        )
        np.testing.assert_array_equal(made, tensor * weights)

    def test_the_sum_is_exact_and_rounded_once(self):
        for count in (0, 1, 2, 17, 16385, 50000):
            for values in (self.floats(count), self.draw.normal(size=count).astype(np.float32)):
                exact = sum(map(Fraction, values.tolist()), Fraction(0))
                self.assertEqual(
                    self.control.run("sum", values.tobytes()), {"count": count, "sum": float(exact)}
                )
        self.assertEqual(self.sum_of(3e38, 1e-45, -3e38), 2.0**-149)
        self.assertEqual(self.sum_of(2.0**53, 1), 2**53)
        self.assertEqual(self.sum_of(-(2.0**53), -1, -1e-45), -(2**53) - 2)
        for special in (np.nan, np.inf, -np.inf):
            self.assertIsNone(self.sum_of(1, special))

    def test_histogram(self):
        for count in (0, 1, 65536, 300001):
            data = self.draw.integers(0, 256, count, dtype=np.uint8)
            expected = np.bincount(data, minlength=256).tolist()
            self.assertEqual(self.control.run("histogram", data.tobytes()), {"bins": expected})

    def test_inputs_that_do_not_suit(self):
        for pipeline, fields, part in [
            ("sum", {"data": "AAAA"}, "3 bytes are not a whole number of floats"),
            ("add", {}, "must be 4 bytes, as the first is, with no pitch; it is 0"),
            ("add", {"second": "AAAAAAAAAAA="}, "it is 8"),
            ("scale=2", {"second": "AAAAAA=="}, "only add and mul"),
        ]:
            reply = self.control.ask("run", pipeline=pipeline, **{"data": "AAAAAA==", **fields})
            self.assertIn(part, reply["error"]["message"])

    def test_the_command_on_files_of_several_pieces(self):
        a, b = (self.draw.integers(-99, 99, 1500001).astype(np.float32) for _ in range(2))
        for name, array in [("a.f32", a), ("b.f32", b), ("short", a[:-1]), ("none", a[:0])]:
            array.tofile(self.folder / name)
        self.assert_exit(
            self.cubatch("run", "add", "a.f32", "b.f32", "none", "none", "-o{name}.npy"), 0
        )
        np.testing.assert_array_equal(np.load(self.folder / "a.npy"), a + b)
        self.assertEqual(np.load(self.folder / "none.npy").shape, (0,))
        done = self.cubatch("run", "mul,sum", "-", "b.f32", input=a.tobytes())
        dot = a.astype(np.float64) @ b
        self.assertEqual(json.loads(done.stdout), {"input": "-", "count": len(a), "sum": dot})
        bins = json.loads(self.cubatch("run", "histogram", "a.f32").stdout)["bins"]
        self.assertEqual(bins, np.bincount(a.view(np.uint8), minlength=256).tolist())
        for pair in (["a.f32", "short"], ["short", "a.f32"], ["none", "short"]):
            self.assert_exit(self.cubatch("run", "mul,sum", *pair), 1, "differ in length")
        self.assert_exit(self.cubatch("run", "mul,sum", "a.f32"), 2, "in pairs")


if __name__ == "__main__":
    harness.main()
