"""cubatch run --labels, with files as people save them."""

import json

import harness
from test_cli import Case, records
from test_files import npy
from test_pixels import np

LABELS = ["tench, Tinca tinca", "caf\u00e9", '3" nail \\', "20 km/h"]
LINES = "".join(f"{label}\n" for label in LABELS)
BY_INDEX = {str(index): LABELS[index] for index in (2, 0, 3, 1)}


def numbered(form, first=0):
    return "".join(form.format(n, label) + "\n" for n, label in enumerate(LABELS, first))


class Labels(Case):
    def setUp(self):
        super().setUp()
        self.write("scores.npy", npy(np.float32([4, 3, 2, 1])))

    def run_with(self, content, pipeline="top=4", *more):
        self.write("names", content.encode() if isinstance(content, str) else content)
        return self.cubatch("run", pipeline, "scores.npy", "--labels", "names", *more)

    def labels_from(self, content):
        done = self.run_with(content)
        self.assert_exit(done, 0)
        return [row["label"] for row in records(done)[0]["top"]]

    def test_the_line_is_as_documented(self):
        self.assertEqual(
            self.run_with("cat\ndog\n", "top=2").stdout,
            b'{"input":"scores.npy","top":[{"index":0,"label":"cat","score":4},'
            b'{"index":1,"label":"dog","score":3}]}\n',
        )

    def test_branches_and_frames(self):
        self.write("scores.npy", npy(np.float32([[0, 1], [1, 0]])))
        found = records(self.run_with("cat\ndog", "top=1[index];sum[total]", "--frames"))
        self.assertEqual([line["index"]["top"][0]["label"] for line in found], ["dog", "cat"])
        self.assertEqual(found[0]["total"], {"count": 2, "sum": 1})

    def test_softmax_works_along_the_last_axis(self):
        for shape, kind, pipeline, more in [
            ((3, 5), "f4", "softmax", []),
            ((2, 3, 5), "f2", "softmax", ["--frames"]),
            ((5,), ">f8", "softmax", []),
            ((700, 1001), "f4", "scale=1, Softmax", []),
        ]:
            logits = np.random.default_rng(1).normal(size=shape).astype(kind)
            self.write("a.npy", npy(logits))
            self.assert_exit(self.cubatch("run", pipeline, "a.npy", "-o", "o.npy", *more), 0)
            made, powers = np.load(self.folder / "o.npy"), np.exp(logits.astype("f8"))
            self.assertEqual((made.shape, made.dtype), (shape, np.float32))
            np.testing.assert_allclose(made, powers / powers.sum(-1, keepdims=True), 1e-5)
        (best,) = records(self.run_with(LINES, "softmax,top=1"))[0]["top"]
        self.assertEqual((best["label"], round(best["score"], 3)), (LABELS[0], 0.644))

    def test_ways_to_save_the_same_labels(self):
        for content in [
            LINES,
            LINES.rstrip(),
            LINES + "\n \n\n",
            LINES.replace("\n", "\r\n"),
            LINES.replace("\n", "\r"),
            LINES.replace("\n", " \t\n "),
            LINES.encode("utf-8-sig"),
            LINES.replace("\n", "\r\n").encode("utf-16"),
            ("\ufeff" + LINES).encode("utf-16-be"),
            "".join('"' + label.replace('"', '""') + '"\n' for label in LABELS),
            *map(numbered, ["{}: {}", "{}:{}", "{} {}", "{}\t{}", "{},{}", "{}. {}", "{:03} '{}'"]),
            "".join(f"{index}: {label}\n" for index, label in BY_INDEX.items()),
            numbered("{} {}").replace(" ", "\u00a0") + "\u00a0",
            json.dumps(LABELS),
            json.dumps(LABELS, indent=2, ensure_ascii=False).encode("utf-16"),
            json.dumps(BY_INDEX),
            json.dumps({"model_type": "resnet", "id2label": BY_INDEX, "label2id": {"a": 0}}),
        ]:
            with self.subTest(content):
                self.assertEqual(self.labels_from(content), LABELS)

    def test_labels_that_only_look_like_something_else(self):
        for labels in [
            ["0", "1", "2", "3"],
            ["[PAD]", "#", '"', "name"],
            ["20 km/h", "30 km/h", "50 km/h", "stop"],
            ["n01440764 tench", "1.5", "7up", "4x4"],
        ]:
            self.assertEqual(self.labels_from("\n".join(labels)), labels)

    def test_what_might_shift_the_labels_is_refused(self):
        for content, part in [
            ("", "no labels"),
            ("[]", "no labels"),
            ("\n" + LINES, "line 1 of names is blank"),
            ("cat\n\ndog\n", "line 2 of names is blank"),
            ("# ImageNet\n" + LINES, "comment"),
            ("Label\n" + LINES, "heading"),
            ("id,name\n" + numbered("{},{}"), "line 1 of names has no number"),
            (numbered("{}: {}", 1), "numbered from 1"),
            (numbered("{} {}", 1), "numbered from 1"),
            ("0: a\n1: b\n1: c\n", "two labels for index 1"),
            ("cat,dog,bird", "on one line"),
            (LINES.encode("latin-1"), "line 2 of names is not UTF-8"),
            (LINES.encode("utf-16-le"), "not UTF-8"),
            (LINES.encode("utf-32"), "save the file as UTF-8"),
            ("cat\fdog\nbird", "control character"),
            ("{0: 'cat',\n 1: 'dog'}", "not valid JSON at line 1"),
            ('["cat"]\n["dog"]', "not valid JSON at line 2"),
            ('{"cat": 0}', "not an index"),
            ('{"1": "cat"}', 'no key "0"'),
            ('["cat", null]', "index 1 is not a string"),
            (b"a\n" * (9 << 20), "too large"),
        ]:
            with self.subTest(part):
                done = self.run_with(content)
                self.assert_exit(done, 1, part)
                self.assertEqual(done.stdout, b"")

    def test_an_index_with_no_label_is_reported_once(self):
        for content, expected in [
            ("a\nb\n", ["a", "b", None, None]),
            ("0 a\n1 b\n3 d\n", ["a", "b", None, "d"]),
        ]:
            done = self.run_with(content)
            self.assert_exit(done, 1, "index 2", "names")
            self.assertEqual(len(done.errors.splitlines()), 1)
            self.assertEqual([row["label"] for row in records(done)[0]["top"]], expected)

    def test_usage(self):
        self.assert_exit(self.run_with(LINES, "sum"), 2, "top=5")
        self.assert_exit(self.cubatch("run", "top=1", "-", "--labels", "-"), 2, "only once")
        self.assert_exit(
            self.cubatch("run", "top=1", "-", "--labels", "none"), 1, "cannot open none"
        )


if __name__ == "__main__":
    harness.main()
