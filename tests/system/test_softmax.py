"""The step `softmax` against NumPy in float64."""

import base64

import harness
from test_summary import FLOATS, dtype_of, np


def softmax_of(array):
    wide = array.astype(np.float64)
    with np.errstate(invalid="ignore", over="ignore"):
        terms = np.exp(wide - wide.max(-1, keepdims=True))
        return (terms / terms.sum(-1, keepdims=True)).astype(np.float32)


class Softmax(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def softmax(self, array, name=None):
        name = name or f"f{8 * array.itemsize}"
        made = self.control.run("softmax", array.tobytes(), type=name, shape=list(array.shape))
        self.assertEqual((made["type"], made["shape"]), ("f32", list(array.shape)))
        return np.frombuffer(base64.b64decode(made["data"]), np.float32).reshape(array.shape)

    def check(self, made, logits):
        """No result is further from the reference than the next float."""
        expected = softmax_of(logits)
        self.assertEqual(made.shape, expected.shape)
        np.testing.assert_array_equal(np.isnan(made), np.isnan(expected))
        steps = made.view(np.int32).astype(int) - expected.view(np.int32)
        self.assertLessEqual(np.abs(steps[~np.isnan(made)]).max(initial=0), 1, logits.shape)

    def test_every_type_shape_and_spread(self):
        shapes = [(1,), (1000,), (3, 5), (5000, 2), (2, 3, 4, 130), (7, 600), (2, 150001)]
        for name in FLOATS:
            for shape in shapes:
                for spread in (0.01, 4, 60, 5000):
                    logits = (self.draw.standard_normal(shape) * spread).astype(dtype_of(name))
                    self.check(self.softmax(logits), logits)

    def test_great_values_do_not_overflow(self):
        for name in FLOATS:
            most = np.finfo(dtype_of(name)).max
            logits = np.array([[most, most, -most], [-most, -most, -most]], dtype_of(name))
            self.check(self.softmax(logits), logits)
        logits = 1e12 + self.draw.standard_normal(50)
        self.check(self.softmax(logits), logits)

    def test_many_small_terms_beside_a_great_one(self):
        logits = np.full(4_000_000, -28, np.float16)
        logits[77] = 0
        self.check(self.softmax(logits), logits)

    def test_values_that_are_not_finite_spoil_only_their_row(self):
        rows = [[0, -np.inf, 0], [1, np.inf, 2], [1, 2, np.nan], [-np.inf] * 3, [1, 2, 3]]
        for name in FLOATS:
            logits = np.array(rows, dtype_of(name))
            made = self.softmax(logits)
            self.check(made, logits)
            self.assertEqual(made[0].tolist(), [0.5, 0, 0.5])
            self.assertTrue((made[1:4].view(np.uint32) == 0x7FC00000).all())

    def test_no_axes_and_no_values(self):
        self.assertEqual(self.softmax(np.array(-3, np.float32)).tolist(), 1)
        for shape in [(0,), (4, 0), (0, 4)]:
            self.assertEqual(self.softmax(np.zeros(shape, np.float16)).shape, shape)

    def test_bfloat16_runs_and_tensors(self):
        logits = self.draw.standard_normal(999).astype(np.float32)
        halves = (logits.view(np.uint32) >> 16).astype(np.uint16)
        self.check(self.softmax(halves, "bf16"), (halves.astype(np.uint32) << 16).view(np.float32))
        made = self.control.run("softmax", logits.tobytes(), format="f32")
        self.assertEqual(made["format"], "f32")
        self.check(np.frombuffer(base64.b64decode(made["data"]), np.float32), logits)
        image = self.draw.integers(0, 256, (30, 40, 3), np.uint8)
        text = "tensor=f16:scale=0.125,softmax"
        made = self.control.run(text, image.tobytes(), format="rgb", width=40, height=30)
        self.assertEqual(made["format"], "tensor_f32")
        values = np.frombuffer(base64.b64decode(made["data"]), np.float32).reshape(3, 30, 40)
        self.check(values, image.transpose(2, 0, 1) / 8)

    def test_what_it_refuses(self):
        for fields, code, words in [
            ({"size": 8}, "bad_shape", "not bytes: give an array of f16"),
            ({"type": "i32", "shape": [2]}, "bad_shape", "not an array of i32 (2)"),
            ({"format": "gray", "width": 2, "height": 2}, "bad_shape", "put tensor before it"),
            ({"type": "f16", "shape": [2**24 + 1]}, "limit", "16777216 at most"),
        ]:
            error = self.control.ask("describe", pipeline="softmax", **fields)["error"]
            self.assertEqual(error["code"], code, error)
            self.assertIn(words, error["message"])


if __name__ == "__main__":
    harness.main()
