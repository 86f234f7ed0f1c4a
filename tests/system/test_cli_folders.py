"""cubatch run on folders, and with --stack."""

import io
import os
import resource

import harness
from harness import y4m
from test_cli import records
from test_cli_photos import SAME, SUMS, coded, picture
from test_files import DRAW, Files, npy, pnm
from test_pixels import np

PNG = coded(picture(0, 4, 2))


class Trees(Files):
    def write(self, name, content=PNG):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        return super().write(name, content)

    def inputs(self, *arguments, code=0):
        done = self.cubatch("run", SUMS, *arguments)
        self.assert_exit(done, code)
        return [record["input"] for record in records(done)]


class Folders(Trees):
    def test_what_counts_and_in_which_order(self):
        counted = [
            "B.PNG",
            "a-1.png",
            "a.png",
            "a/10.png",
            "a/9.png",
            "b.tmp",
            "upload",
            "\u00e9.png",
        ]
        for name in [*counted, ".hidden.png", "._a.png", ".cache/a.png"]:
            self.write(f"in/{name}")
        for name in ("notes.txt", "README", "app.ts", "labels.json"):
            self.write(f"in/{name}", b"BM is text")
        self.write("in/raw.dng", coded(picture(), "TIFF"))
        self.write("in/a.npy", npy(np.zeros((2, 2), "u1")))
        os.mkfifo(self.folder / "in" / "pipe.png")
        self.write("first.png")
        expected = ["first.png", *(f"in/{name}" for name in counted), "first.png"]
        for spelling in ("in", "in/"):
            self.assertEqual(self.inputs("first.png", spelling, "first.png"), expected)
        self.assertEqual(self.inputs("in/.cache"), ["in/.cache/a.png"])

    def test_videos_and_plain_images(self):
        self.write("in/a.y4m", y4m(1, 1, [[1], [2]], "Cmono"))
        self.write("in/b.pgm", b"P5 1 1 255 x")
        self.assertCountEqual(self.inputs("in"), ["in/a.y4m", "in/a.y4m", "in/b.pgm"])

    def test_links(self):
        self.write("in/sub/a.png")
        self.write("other/b.png")
        for link, target in [
            ("sub/up", ".."),
            ("self", "self"),
            ("far", "../other"),
            ("gone", "x"),
        ]:
            (self.folder / "in" / link).symlink_to(target)
        self.assertEqual(self.inputs("in"), ["in/far/b.png", "in/sub/a.png"])
        (self.folder / "in" / "gone.png").symlink_to("nowhere")
        self.assert_exit(self.cubatch("run", SUMS, "in"), 1, "in/gone.png: No such file")

    def test_what_cannot_be_read_is_reported(self):
        for name in ("in/a.png", "in/b.png", "in/locked/c.png"):
            self.write(name)
        for name in ("in/b.png", "in/locked"):
            (self.folder / name).chmod(0)
            self.addCleanup((self.folder / name).chmod, 0o700)
        # Root reads everything, unless it gives up the capabilities for that.
        confined = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.getuid() == 0)
        done = harness.run(
            *confined,
            harness.CUBATCH,
            "run",
            SUMS,
            "in",
            cwd=self.folder,
            env=self.daemon.environment(),
        )
        self.assert_exit(done, 1, "in/locked: Permission denied", "in/b.png: Permission denied")
        self.assertEqual([record["input"] for record in records(done)], ["in/a.png"])

    def test_an_empty_folder_is_an_error(self):
        self.write("none/notes.txt", b"text")
        self.assert_exit(self.cubatch("run", SUMS, "none"), 1, "none is a directory", "no image")
        self.assertEqual(self.inputs("none", self.write("a.png"), code=1), ["a.png"])

    def test_a_pipeline_that_takes_bytes_warns(self):
        self.write("in/a.png")
        done = self.cubatch("run", "stats", "in")
        self.assert_exit(done, 0, "only its images and videos", "--decode")
        self.assertEqual(records(done)[0]["count"], len(PNG))
        done = self.cubatch("run", "stats", "--decode", "in")
        self.assertEqual((records(done)[0]["count"], done.errors), (24, ""))
        for arguments in (["add,sum", "in", "in"], ["stats", "in", "--size=1x1", "--format=gray"]):
            self.assert_exit(self.cubatch("run", *arguments), 1, "name the files")

    def test_equal_names_never_share_an_output(self):
        images = {"x/a": picture(1), "y/z/a": picture(2), "a": picture(3)}
        for name, image in images.items():
            self.write(f"in/{name}.png", coded(image))
        self.assert_exit(self.cubatch("run", SAME, "in", "-o", "{name}.npy"), 2, "both", "{path}")
        self.assert_exit(self.cubatch("run", SAME, "in/", "-o", "out/{path}.npy"), 0)
        for name, image in images.items():
            self.assert_gives(np.load(self.folder / f"out/{name}.npy"), np.asarray(image))
        self.write("in/x/a.jpg")
        self.assert_exit(self.cubatch("run", SAME, "in", "-o", "new/{path}.npy"), 2, "both")
        self.assertEqual(self.files(), ["in", "out"])

    def test_earlier_outputs_are_not_inputs(self):
        self.write("in/sub/a.png")
        self.assert_exit(self.cubatch("run", SAME, "in", "-o", "in/out/{path}.ppm"), 0)
        done = self.cubatch("run", SAME, "in", "-o", "in/out/{path}.ppm")
        self.assert_exit(done, 0, "matches 1 of the files")
        self.assertEqual(len(list(self.folder.rglob("*.ppm"))), 1)
        original = self.write("in/b.ppm", b"P5 1 1 255 x")
        done = self.cubatch("run", SAME, "in", "-o", "in/{path}.ppm")
        self.assert_exit(done, 2, f"over the input {original}")

    def test_the_first_clash_is_named_in_either_order_of_inodes(self):
        names = [self.write(name, b"P5 1 1 255 x") for name in ("in/a.pgm", "in/b.pgm")]
        for first, second in (names, names[::-1]):
            done = self.cubatch("run", SAME, first, second, "-o", "in/{name}.pgm")
            self.assert_exit(done, 2, f"over the input {first}")

    def test_a_large_tree_with_few_descriptors(self):
        names = [self.write(f"in/{n % 50}/{n}.png") for n in range(5000)]
        done = self.cubatch(
            "run",
            SUMS,
            "in",
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (200, 200)),
        )
        self.assert_exit(done, 0)
        self.assertEqual([record["input"] for record in records(done)], sorted(names))


class Stacks(Trees):
    def stacked(self, pipeline, *arguments, **options):
        done = self.cubatch("run", pipeline, *arguments, "--stack", "-o", "all.npy", **options)
        self.assert_exit(done, 0)
        return np.load(self.folder / "all.npy")

    def test_rows_are_in_the_order_of_the_inputs(self):
        # The first files are the largest, so they finish last.
        images = [picture(n, *[900 if n < 3 else 9] * 2) for n in range(300)]
        for n, image in enumerate(images):
            self.write(f"in/{n:03}.png", coded(image))
        expected = np.stack([np.asarray(image)[:5, :7] for image in [images[9], *images]])
        made = self.stacked("crop=7x5+0+0", "-", "in", input=coded(images[9]))
        self.assert_gives(made, expected)

    def test_each_row_is_what_the_input_gives_alone(self):
        self.write("a.png")
        self.write("a.ppm", pnm(np.asarray(picture(1, 4, 2)), 6))
        for n in "12":
            self.write(f"{n}.y4m", y4m(300, 200, DRAW.integers(0, 256, (3, 60000), "u1"), "Cmono"))
            self.write(f"{n}.npy", npy(DRAW.random((3, 300000), "f4")))
            self.write(f"{n}.raw", DRAW.random(5, "f4").tobytes())
            self.write(f"{n}.empty", b"")
        for pipeline, names in [
            ("tensor=f16", ["a.png", "a.ppm", "a.png"]),
            ("convert=gray", ["a.png"]),
            ("diff", ["1.y4m", "2.y4m"]),
            *(("scale=2", [f"2.{kind}", f"1.{kind}"]) for kind in ("npy", "raw", "empty")),
        ]:
            expected = np.stack([self.through(pipeline, name) for name in names])
            self.assert_gives(self.stacked(pipeline, *names), expected)
            done = self.cubatch("run", pipeline, *names, "--stack", "-o", "-")
            self.assert_gives(np.load(io.BytesIO(done.stdout)), expected)

    def test_several_arrays_and_records(self):
        names = [self.write(f"{n}.png", coded(picture(n))) for n in range(3)]
        text = "flip=h[h];flip=v[v];stats[n]"
        done = self.cubatch("run", text, *names, "--stack", "-o", "{label}.npy")
        self.assertEqual([record["input"] for record in records(done)], names)
        whole = np.stack([np.asarray(picture(n)) for n in range(3)])
        self.assert_gives(np.load(self.folder / "h.npy"), whole[:, :, ::-1])
        self.assert_gives(np.load(self.folder / "v.npy"), whole[:, ::-1])

    def test_a_failure_leaves_the_earlier_file(self):
        self.write("all.npy", b"earlier")
        self.write("a.png")
        self.write("tall.png", coded(picture(0, 2, 4)))
        self.write("half.png", PNG[:-20])
        self.write("none/notes.txt", b"text")
        self.write("1.y4m", y4m(1, 1, [[1]], "Cmono"))
        self.write("2.y4m", y4m(1, 1, [[1], [2]], "Cmono"))
        before = self.files()
        for names, parts in [
            (
                ["a.png", "tall.png"],
                ["a.png, which gives uint8 2x4x3", "tall.png, which gives uint8 4x2x3"],
            ),
            (["1.y4m", "2.y4m"], ["uint8 1x1x1", "uint8 2x1x1"]),
            (["a.png", "half.png", "missing.png"], ["half.png", "missing.png"]),
            (["a.png", "none"], ["no image"]),
        ]:
            done = self.cubatch("run", SAME, *names, "--stack", "-o", "all.npy")
            self.assert_exit(done, 1, "all.npy is not written", *parts)
            self.assertEqual(
                ((self.folder / "all.npy").read_bytes(), self.files()), (b"earlier", before)
            )

    def test_usage(self):
        self.write("a.npy", npy(np.zeros((2, 2), "u1")))
        for arguments, part in [
            (["stats"], "takes no --stack"),
            ([SAME], "-o all.npy"),
            ([SAME, "-o", "{name}-x.npy"], "without {name}"),
            ([SAME, "-o", "all.ppm"], ".npy"),
            ([SAME, "b.png", "-o", "a.npy"], "over the input"),
        ]:
            self.assert_exit(self.cubatch("run", *arguments, "a.npy", "--stack"), 2, part)


if __name__ == "__main__":
    harness.main()
