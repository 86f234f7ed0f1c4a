"""`cubatch run` with the steps on each side of a classifier."""

import json

import harness
from test_softmax import np, softmax_of


class Classes(harness.DaemonTest):
    def made_of(self, text, array, *options):
        np.save(self.folder / "in.npy", array)
        (self.folder / "out.npy").unlink(missing_ok=True)
        self.assert_exit(self.cubatch("run", text, "in.npy", "-o", "out.npy", *options), 0)
        return np.load(self.folder / "out.npy")

    def test_softmax_keeps_to_the_last_axis(self):
        draw = np.random.default_rng(1)
        for dtype, shape in [("f2", (3, 4, 50)), (">f8", (2, 7)), ("f4", (3, 1500001))]:
            logits = draw.standard_normal(shape).astype(dtype)
            for array, options in [(logits, []), (logits.T, []), (logits, ["--frames"])]:
                made = self.made_of("softmax", array, *options)
                self.assertEqual((made.dtype, made.shape), (np.float32, array.shape))
                np.testing.assert_allclose(made, softmax_of(array), rtol=1e-6)
        made = self.made_of("scale=2,softmax,scale=4", logits[:, :9])
        np.testing.assert_allclose(made, 4 * softmax_of(2 * logits[:, :9]), rtol=1e-6)

    def test_the_classes_of_each_row(self):
        np.save(self.folder / "in.npy", np.float16([[0, 0, -np.inf], [-np.inf, -np.inf, 5]]))
        done = self.cubatch("run", "softmax,top=1", "--frames", "in.npy")
        self.assert_exit(done, 0)
        made = [json.loads(line)["top"] for line in done.stdout.splitlines()]
        self.assertEqual(made, [[{"index": 0, "score": 0.5}], [{"index": 2, "score": 1}]])

    def test_softmax_refuses_integers(self):
        np.save(self.folder / "in.npy", np.int32([1, 2]))
        done = self.cubatch("run", "softmax,top=1", "in.npy")
        self.assert_exit(done, 1, "softmax needs floats, not an array of i32")

    def test_tensors_have_their_shape_and_type(self):
        frames = np.random.default_rng(1).integers(0, 256, (2, 5, 7, 3), np.uint8)
        for text, expected in [
            ("tensor=u8", frames.transpose(0, 3, 1, 2)),
            ("tensor=u8:layout=hwc", frames),
            ("convert=rgb,resize=7x5,tensor=f16:layout=hwc:scale=1", frames.astype(np.float16)),
        ]:
            for array, wanted in [(frames, expected), (frames[0], expected[0])]:
                made = self.made_of(text, array)
                self.assertEqual((made.dtype, made.shape), (wanted.dtype, wanted.shape))
                np.testing.assert_array_equal(made, wanted)

    def test_the_help_lists_the_columns(self):
        done = self.cubatch("steps", "top")
        self.assertIn(b"up to 100, each with index (u64), score (f64)", done.stdout)


if __name__ == "__main__":
    harness.main()
