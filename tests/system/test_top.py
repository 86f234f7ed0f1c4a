"""The step `top` against NumPy's stable sort."""

import json
import math

import harness
from test_summary import FLOATS, INTEGERS, dtype_of, np


def best_of(array, count):
    """A stable sort puts a tie's lower index first, and NumPy sorts NaN last."""
    with np.errstate(invalid="ignore"):
        values = array.ravel().astype(np.float64)
    order = np.argsort(-values, kind="stable")[:count]
    return [
        {"index": int(index), "score": float(score) if math.isfinite(score) else None}
        for index, score in zip(order, values[order])
    ]


class Top(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def check(self, array, count, control=None):
        name = f"{array.dtype.kind}{8 * array.itemsize}"
        made = (control or self.control).run(
            f"top={count}", array.tobytes(), type=name, shape=list(array.shape)
        )
        # JSON writes a large double as it would an integer, but with only 17 digits.
        for row in made["top"]:
            row["score"] = row["score"] and float(row["score"])
        self.assertEqual(made, {"top": best_of(array, count)}, (name, array.shape, count))

    def test_any_bits_of_any_type_and_rank(self):
        for name in INTEGERS + FLOATS:
            for shape in [(), (1,), (3, 5), (4, 0), (1000,), (1025,), (300, 250)]:
                dtype = dtype_of(name)
                data = self.draw.bytes(math.prod(shape) * dtype.itemsize)
                for count in (1, 5, 100):
                    self.check(np.frombuffer(data, dtype).reshape(shape), count)

    def test_ties_and_sorted_values(self):
        for size in (99, 100, 101, 257, 32768, 32769, 200000):
            rising = np.arange(size, dtype=np.float32)
            for array in (rising, rising[::-1], rising % 3, 0 * rising):
                self.check(array, 100)
                self.check(array, 2)

    def test_nan_is_last_and_both_zeros_tie(self):
        values = np.float32([np.nan, -np.inf, -0.0, 0.0, -0.0, np.inf, -np.nan, -1])
        made = self.control.run("top=10", values.tobytes(), format="f32")["top"]
        self.assertEqual([row["index"] for row in made], [5, 2, 3, 4, 7, 1, 0, 6])
        self.assertEqual([row["score"] for row in made], [None, 0, 0, 0, -1, None, None, None])

    def test_bfloat16_bytes_and_tensors(self):
        halves = (self.draw.standard_normal(999).astype(np.float32).view(np.uint32) >> 16).astype(
            np.uint16
        )
        made = self.control.run("top=7", halves.tobytes(), type="bf16", shape=[999])
        self.assertEqual(made["top"], best_of((halves.astype(np.uint32) << 16).view(np.float32), 7))
        image = self.draw.integers(0, 256, (30, 40, 3), np.uint8)
        self.assertEqual(self.control.run("top=7", image.tobytes())["top"], best_of(image, 7))
        tensor = (image.astype(np.float32) / 255).astype(np.float16).transpose(2, 0, 1)
        made = self.control.run(
            "tensor=f16,top=7", image.tobytes(), format="rgb", width=40, height=30
        )
        self.assertEqual(made["top"], best_of(tensor, 7))

    def test_a_stack_in_which_each_item_has_its_own_count(self):
        items = self.draw.standard_normal((3, 1000)).astype(np.float32)
        counts = [3, 100, 1]
        params = [{"k": count} for count in counts]
        made = self.control.run(
            "top={k}", items.tobytes(), type="f32", shape=[1000], stack=3, params=params
        )
        expected = [{"top": best_of(item, count)} for item, count in zip(items, counts)]
        self.assertEqual(made["items"], expected)

    def test_an_item_that_goes_in_pieces(self):
        with harness.Daemon("--device-memory", "1M") as daemon, daemon.connect() as control:
            self.check(self.draw.standard_normal(800001).astype(np.float32), 100, control)
            self.check(self.draw.integers(0, 30000, 1600001, np.int16), 100, control)
            self.assertEqual(daemon.status()["jobs"]["streamed"], 2)

    def test_the_command_prints_the_rows(self):
        values = self.draw.standard_normal(20_000_000, np.float32)
        np.save(self.folder / "long.npy", values)
        done = self.cubatch("run", "top=3", "long.npy")
        self.assert_exit(done, 0)
        candidates = np.flatnonzero(values > 4)
        order = [row["index"] for row in best_of(values[candidates], 3)]
        made = json.loads(done.stdout)["top"]
        self.assertEqual([row["index"] for row in made], candidates[order].tolist())

    def test_the_table_describes_the_rows(self):
        (result,) = self.control.result("open", pipeline="top=5", details=True)["results"]
        columns = [
            {"name": "index", "type": "u64", "offset": 0},
            {"name": "score", "type": "f64", "offset": 8},
        ]
        field = {"name": "top", "type": "rows", "offset": 0, "max_rows": 100, "row_size": 16}
        self.assertEqual(result["fields"], [{**field, "columns": columns}])
        self.assertEqual(result["size"], 8 + 100 * 16)

    def test_a_count_out_of_range_is_refused(self):
        for text in ("top=0", "top=101", "top=2.5"):
            reply = self.control.ask("open", pipeline=text)
            self.assertIn("whole number from 1 to 100", json.dumps(reply))


if __name__ == "__main__":
    harness.main()
