"""The files that cubatch run reads and writes."""

import io
import json
import os
import pty
import resource
import select
import shutil
import subprocess
import tempfile
from pathlib import Path

import harness
from harness import sample, y4m
from test_cli import Case, records
from test_pixels import cv2, np

DRAW = np.random.default_rng(1)
GRAY = DRAW.integers(0, 256, (5, 7), np.uint8)
RGB = DRAW.integers(0, 256, (5, 7, 3), np.uint8)
VIDEO = DRAW.integers(0, 256, (4, 6, 8, 3), np.uint8)
# A step that changes nothing, and takes images of any format but YUV.
SAME = "blur=1"


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version, allow_pickle=True)
    return stream.getvalue()


def npy_with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def pnm(image, kind, maxval=255):
    header = f"P{kind}\n{image.shape[1]} {image.shape[0]}\n{maxval}\n".encode()
    if kind < 4:
        return header + " ".join(map(str, image.ravel())).encode()
    return header + image.astype(">u2" if maxval > 255 else "u1").tobytes()


class Files(Case):
    def without_ffmpeg(self, *arguments, **options):
        """Runs the command where the loader finds an empty file in place of libavformat."""
        with tempfile.TemporaryDirectory(prefix="cubatch-test-") as folder:
            for major in range(58, 70):
                Path(folder, f"libavformat.so.{major}").touch()
            path = ":".join(filter(None, [folder, os.environ.get("LD_LIBRARY_PATH")]))
            environment = {**self.daemon.environment(), "LD_LIBRARY_PATH": path}
            return harness.run(
                harness.CUBATCH, "run", *arguments, cwd=self.folder, env=environment, **options
            )

    def through(self, pipeline, name, *options, **more):
        """The array that an input gives."""
        self.assert_exit(
            self.cubatch("run", pipeline, "-o", "made.npy", *options, "--", name, **more), 0
        )
        return np.load(self.folder / "made.npy")

    def assert_gives(self, made, expected):
        self.assertEqual((made.shape, made.dtype), (expected.shape, expected.dtype))
        np.testing.assert_array_equal(made, expected)

    def assert_refused(self, pipeline, name, content, *parts, options=()):
        done = self.cubatch("run", pipeline, self.write(name, content), *options)
        self.assert_exit(done, 1, name, *parts)


class Arrays(Files):
    def test_every_version_order_and_byte_order(self):
        floats = DRAW.random((3, 4, 5)).astype("f4")
        for version in [(1, 0), (2, 0), (3, 0)]:
            for pipeline, array in [
                (SAME, GRAY),
                (SAME, np.asfortranarray(RGB)),
                (SAME, np.asfortranarray(VIDEO)),
                ("scale=1", floats),
                ("scale=1", np.asfortranarray(floats.astype(">f4"))),
                ("scale=1", np.float32(2.5)),
                ("scale=1", np.zeros((0, 3), "f4")),
            ]:
                expected = np.asarray(array, array.dtype.newbyteorder("="))
                self.assert_gives(
                    self.through(pipeline, self.write("a.NPY", npy(array, version))), expected
                )
                self.assert_gives(self.through(pipeline, "-", input=npy(array, version)), expected)

    def test_python_2_and_other_spellings(self):
        for header in [
            "{'descr': '<f4', 'fortran_order': False, 'shape': (2L,), }   \n",
            '{"shape":( 2, ),"fortran_order":True,"descr":"<f4"}',
        ]:
            self.write("a.npy", npy_with_header(header, np.float32([1, 2]).tobytes()))
            self.assert_gives(self.through("scale=2", "a.npy"), np.float32([2, 4]))

    def test_the_first_axis_as_time(self):
        stack = VIDEO[..., 0]
        self.write("a.npy", npy(stack))
        self.assert_gives(self.through(SAME, "a.npy", "--frames"), stack)
        self.assert_exit(self.cubatch("run", "bbox", "a.npy"), 1, "uint8 4x6x8", "--frames")
        self.write("rgb.npy", npy(RGB))
        self.assertEqual(
            [record.get("frame") for record in records(self.cubatch("run", "stats", "rgb.npy"))],
            [None],
        )
        found = records(self.cubatch("run", "stats", "--frames", "rgb.npy"))
        self.assertEqual(
            [(r["frame"], r["sum"]) for r in found], [(n, RGB[n].sum()) for n in range(5)]
        )
        self.write("f.npy", npy(stack.astype("f4")))
        self.assertEqual(
            [r["sum"] for r in records(self.cubatch("run", "sum", "--frames", "f.npy"))],
            list(stack.sum((1, 2))),
        )

    def test_pairs_and_large_arrays(self):
        a, b = DRAW.integers(0, 99, (2, 700, 1001)).astype("f4")
        self.write("a.npy", npy(a))
        self.write("b.npy", npy(np.asfortranarray(b)))
        self.write("b.raw", b.tobytes())
        for second in ("b.npy", "b.raw"):
            self.assert_gives(self.through("add", second, "a.npy"), a + b)
        self.write("c.npy", npy(b.reshape(1001, 700)))
        self.assert_exit(self.cubatch("run", "mul,sum", "a.npy", "c.npy"), 1, "differ in shape")
        self.write("empty.npy", npy(np.zeros(0, "f4")))
        self.assert_exit(
            self.cubatch("run", "mul,sum", "empty.npy", "b.raw"), 1, "differ in length"
        )

    def test_other_types_are_bytes_and_never_taken_for_floats(self):
        wide = np.asfortranarray(DRAW.random((3, 4)).astype(">f8"))
        (record,) = records(self.cubatch("run", "stats", self.write("a.npy", npy(wide))))
        self.assertEqual(
            record, {"input": "a.npy", **harness.stats_of(wide.astype("=f8").tobytes())}
        )
        self.assert_refused("sum", "a.npy", npy(wide), "float64 3x4", "astype(np.float32)")
        self.assert_refused("sum", "a.npy", npy(np.zeros(8, "u1")), "uint8 8")

    def test_what_is_refused(self):
        for content, part in [
            (npy(np.array([{}], object)), "object array"),
            (npy(np.zeros(2, [("a", "u1")])), "record array"),
            (npy(np.array(["text"])), "<U4"),
            (npy(GRAY)[:-1], "cut short: 34 of 35"),
            (npy(GRAY)[:40], "header of a.npy is cut short"),
            (b"\x93NUMPY\x09" + npy(GRAY)[7:], "version 9"),
            (npy_with_header("{'descr': '|u1', 'shape': (1,)}"), "damaged"),
            (b"PK\3\4", "not a .npy file"),
            (b"", "is empty"),
        ]:
            self.assert_refused("stats", "a.npy", content, part)

    def test_the_samples(self):
        paths = [*sample("derived").glob("*.npy"), *sample(".").glob("*.npy")]
        if not paths:
            self.skipTest(f"{harness.SAMPLES}/*.npy is absent")
        for path in paths:
            done = self.cubatch("run", "stats", path)
            try:
                array = np.load(path)
            except ValueError:
                array = np.array([], object)
            if array.dtype.kind in "biufc":
                native = array.astype(array.dtype.newbyteorder("=")).tobytes()
                self.assertEqual(records(done), [{"input": str(path), **harness.stats_of(native)}])
            else:
                self.assert_exit(done, 1, "record array" if array.dtype.names else "object array")


class Images(Files):
    def test_text_and_binary_at_any_depth(self):
        for image, kinds in [(GRAY, (2, 5)), (RGB, (3, 6))]:
            for kind in kinds:
                for stored, maxval, expected in [
                    (image, 255, image),
                    (image % 16, 15, image % 16 * 17),
                    (image.astype(int) * 257, 65535, image),
                    (image.astype(int) * 3, 1000, np.uint8((image * 3.0 * 255 + 500) // 1000)),
                ]:
                    self.write("a.PNM", pnm(stored, kind, maxval))
                    self.assert_gives(self.through(SAME, "a.PNM"), expected)

    def test_comments_bitmaps_and_pam(self):
        for content, expected in [
            (b"P5#a\r\n 2\t#b #c\n#d\n1 255#e\n\n#", [[10, 35]]),
            (b"P2 2 1 9 0 # dark\n9\n\n", [[0, 255]]),
            (b"P1 3 2 10 1#c\n011", [[0, 255, 0], [255, 0, 0]]),
            (b"P4 9 2\n\x80\x80\x7f\0", [[0, *[255] * 7, 0], [255, *[0] * 7, 255]]),
            (
                b"P7\nWIDTH 2\nHEIGHT 1\n#\nDEPTH 1\nMAXVAL 255\nTUPLTYPE GRAYSCALE\nENDHDR\n\1\2",
                [[1, 2]],
            ),
        ]:
            self.assert_gives(self.through(SAME, self.write("a.pgm", content)), np.uint8(expected))
            self.assert_gives(self.through(SAME, "-", input=content), np.uint8(expected))

    def test_several_images_are_a_video_only_when_asked(self):
        film = b"".join(pnm(frame, 6) for frame in VIDEO)
        self.assert_gives(self.through(SAME, self.write("a.ppm", film), "--frames"), VIDEO)
        self.assert_refused("stats", "a.ppm", film, "--frames")
        self.assert_refused("stats", "a.ppm", film + pnm(RGB, 6), "frame 4", options=["--frames"])

    def test_what_is_refused(self):
        for content, part in [
            (b"", "is empty"),
            (b"\x89PNG", "not a PGM or PPM"),
            (b"P5 0 1 255 ", "1 to 1048576"),
            (b"P5 -1 1 255 x", "1 to 1048576"),
            (b"P5 4294967297 1 255 x", "1 to 1048576"),
            (b"P5 1 1 65536 xx", "maxval"),
            (b"P6 2 2 255 12345678901", "11 of 12"),
            (b"P5 2 1 256 \1\0\1", "1 of 2 samples"),
            (b"P2 2 1 15 3 16", "sample 1"),
            (b"P2 2 1 15 3x 1", "sample 0"),
            (b"P7\nWIDTH 1\nHEIGHT 1\nDEPTH 4\nMAXVAL 255\nENDHDR\nabcd", "4 channels"),
        ]:
            self.assert_refused("stats", "a.ppm", content, part)

    def test_the_samples(self):
        known = json.loads(sample("EXPECTED.json").read_text())
        names = [name for name in known if name.endswith((".pgm", ".ppm", ".pnm"))]
        self.assertGreater(len(names), 10)
        for name in names:
            stored = cv2.imread(str(sample(name)), cv2.IMREAD_UNCHANGED)
            self.assertEqual(int(stored.sum()), known[name]["min_max_sum_unscaled"][2])
            maxval = 15 if "depth4" in name else np.iinfo(stored.dtype).max
            expected = np.uint8(np.floor(stored / maxval * 255 + 0.5))
            self.assert_gives(
                self.through(SAME, sample(name)),
                expected[..., ::-1] if expected.ndim == 3 else expected,
            )
        self.assertEqual(self.through(SAME, sample("monkey16.ppm"))[0, 0].tolist(), [136, 148, 153])


class Videos(Files):
    def test_raw_frames(self):
        frames = DRAW.integers(0, 256, (3, 561), np.uint8)
        expected = self.through("convert=rgb", self.write("v.y4m", y4m(19, 19, frames)))
        self.write("v.yuv", frames.tobytes())
        self.assert_gives(self.through("convert=rgb", "v.yuv", "--size", "19x19"), expected)
        stated = ["--size=19X19", "--format=yuv420p"]
        self.assert_gives(
            self.through("convert=rgb", "-", *stated, input=frames.tobytes()), expected
        )
        self.assert_refused("stats", "v.dat", bytes(9), "--format", options=["--size=2x2"])
        self.assert_refused(
            "stats", "v.nv12", bytes(9), "frame 1", "3 of 6", "--size", options=["--size=2x2"]
        )

    def test_any_file_as_bytes(self):
        for name in ("a.y4m", "a.npy", "a.pgm"):
            self.assertEqual(
                records(self.cubatch("run", "stats", "--bytes", self.write(name, b"\1\2")))[0][
                    "sum"
                ],
                3,
            )

    def test_each_input_starts_its_state_afresh(self):
        names = [self.write(f"{n}.y4m", y4m(1, 1, [[n], [2 * n]], "Cmono")) for n in range(1, 101)]
        # With few descriptors there are few threads, and each takes many inputs.
        done = self.cubatch(
            "run",
            "diff,stats",
            *names,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (48, 48)),
        )
        found = {(r["input"], r["frame"]): r["sum"] for r in records(done)}
        self.assertEqual(found, {(f"{n}.y4m", k): k * n for n in range(1, 101) for k in (0, 1)})

    def test_a_huge_claim_is_refused_without_allocating_it(self):
        def limit_memory():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 28, 1 << 28))

        for name, content in [
            ("a.y4m", y4m(40000, 40000, [bytes(99)])),
            ("a.pgm", b"P5 40000 40000 255 " + bytes(99)),
            ("a.pgm", b"P2 40000 40000 255 " + b"1 " * 99),
            (
                "a.npy",
                npy_with_header(
                    "{'descr':'|u1','fortran_order':False,'shape':(40000,40000)}", bytes(99)
                ),
            ),
            (
                "a.npy",
                npy_with_header(
                    "{'descr':'|u1','fortran_order':True,'shape':(40000,200,200,3)}", bytes(99)
                ),
            ),
        ]:
            # A region is a file, so one of that size would end the command with SIGXFSZ.
            for path, given in [(self.write(name, content), {}), ("-", {"input": content})]:
                self.assert_exit(
                    self.cubatch(
                        "run", "convert=gray,bbox", path, preexec_fn=limit_memory, **given
                    ),
                    1,
                    "cut short",
                )
        endless = npy_with_header(
            "{'descr':'|u1','fortran_order':False,'shape':(4294967296,4294967296)}"
        )
        self.assert_refused("stats", "a.npy", endless, "larger than any memory")

    def test_a_large_frame_from_a_pipe(self):
        frame = DRAW.integers(0, 256, 6000 * 6000, np.uint8)
        done = self.cubatch(
            "run", "stats", "-", input=y4m(6000, 6000, [frame.tobytes()] * 2, "Cmono")
        )
        self.assertEqual([record["sum"] for record in records(done)], [int(frame.sum())] * 2)

    def test_a_frame_is_answered_while_the_next_is_half_sent(self):
        process = self.spawn("run", "stats", "-", "--size=2x1", "--format=gray")
        process.stdin.write(b"\1\2\3")
        self.assertEqual(self.next_record(process)["sum"], 3)
        process.stdin.write(b"\4")
        self.assertEqual(self.next_record(process)["sum"], 7)

    def test_motion_in_the_samples(self):
        known = json.loads(sample("EXPECTED.json").read_text())
        for name in (name for name in known if name.endswith(".y4m") and "p10" not in name):
            found = records(
                self.cubatch("run", "convert=gray,diff,threshold=30,bbox", sample(name))
            )
            self.assertEqual(
                [record["nonzero"] for record in found], [0, *known[name]["pixels_absdiff_gt30"]]
            )
        both = [
            self.through("convert=rgb", sample(f"derived/car_96x54.{kind}"), "--size=96x54")
            for kind in ("i420", "nv12")
        ]
        self.assert_gives(*both)


class Outputs(Files):
    def setUp(self):
        super().setUp()
        self.write("v.npy", npy(VIDEO))
        self.write("rgb.npy", npy(RGB))

    def written(self, pipeline, source, name, *options):
        done = self.cubatch("run", pipeline, source, "-o", name, *options)
        self.assert_exit(done, 0)
        return done.stdout if name == "-" else (self.folder / name).read_bytes()

    def test_images_and_raw(self):
        gray = self.through("convert=gray", "rgb.npy")
        for pipeline, name, expected in [
            (SAME, "o.ppm", pnm(RGB, 6)),
            ("convert=bgr", "o.PNM", pnm(RGB, 6)),
            ("convert=gray", "o.pnm", pnm(gray, 5)),
            ("convert=gray", "o.ppm", pnm(np.dstack([gray] * 3), 6)),
            ("convert=bgr", "o.raw", RGB[..., ::-1].tobytes()),
            ("tensor", "-", (RGB.transpose(2, 0, 1) / np.float32(255)).tobytes()),
        ]:
            self.assertEqual(self.written(pipeline, "rgb.npy", name), expected)
        self.assertEqual(
            self.written(SAME, "v.npy", "-", "--output-format=ppm"),
            b"".join(pnm(f, 6) for f in VIDEO),
        )
        self.assert_gives(
            np.load(io.BytesIO(self.written(SAME, "v.npy", "-", "--output-format=npy"))), VIDEO
        )

    def test_y4m_keeps_the_rate_and_reads_back(self):
        self.write("in.y4m", y4m(2, 1, [b"ab", b"cd"], "F30000:1001 Cmono"))
        self.assertEqual(
            self.written(SAME, "in.y4m", "o.y4m"),
            y4m(2, 1, [b"ab", b"cd"], "F30000:1001 Ip A1:1 Cmono"),
        )
        self.written("convert=bgr", "v.npy", "o.y4m")
        self.assertLessEqual(
            np.abs(self.through("convert=rgb", "o.y4m").astype(int) - VIDEO).max(), 2
        )

    def test_live_output_goes_frame_by_frame(self):
        process = self.spawn("run", "diff", "-", "--size=1x1", "--format=gray", "-o", "-")
        for value, expected in [(b"\5", b"\0"), (b"\7", b"\2")]:
            process.stdin.write(value)
            self.assertTrue(select.select([process.stdout], [], [], harness.PATIENCE_S)[0])
            self.assertEqual(process.stdout.read(1), expected)

    def test_what_is_refused(self):
        (self.folder / "link.npy").symlink_to("v.npy")
        for name in ("v", "rgb"):
            (self.folder / name).mkdir()
        before = self.files()
        for arguments, code, part in [
            ([SAME, "rgb.npy", "-o", "o.pgm"], 1, "convert=gray"),
            (["tensor", "rgb.npy", "-o", "o.y4m"], 1, "8-bit images"),
            ([SAME, "v.npy", "-o", "{name}.npy"], 2, "over the input v.npy"),
            ([SAME, "link.npy", "-o", "v.npy"], 2, "over the input link.npy"),
            ([SAME, "v.npy", "rgb.npy", "-o", "{name}/../o.npy"], 2, "both"),
            ([SAME, "v.npy", "rgb.npy", "-o", "-"], 2, "both"),
            ([SAME, "v.npy", "-o", "o", "--output-format=png"], 2, "not png"),
            ([SAME, "v.npy", "--size=9", "-o", "o.npy"], 2, "1920x1080"),
            ([SAME, "v.npy", "--format=nv12", "-o", "o.npy"], 2, "--size"),
        ]:
            self.assert_exit(self.cubatch("run", *arguments), code, part)
        self.assertEqual(self.files(), before)

    def test_progress_is_shown_on_a_terminal(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        command = [harness.CUBATCH, "run", "stats", "-", "--size=1x1", "--format=gray"]
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": theirs}
        with subprocess.Popen(
            command, env={**self.daemon.environment(), "TERM": "xterm"}, bufsize=0, **streams
        ) as process:
            os.close(theirs)
            process.stdin.write(b"abc")
            shown = b""
            while b"0 of 1 inputs, 3 frames" not in shown:
                self.assertTrue(select.select([ours], [], [], harness.PATIENCE_S)[0])
                shown += os.read(ours, 4096)


class ThroughFfmpeg(Files):
    def encode(self, name, content, *options):
        if not shutil.which("ffmpeg"):
            self.skipTest("ffmpeg is not installed")
        done = harness.run(
            "ffmpeg", "-v", "error", "-i", "-", *options, self.folder / name, input=content
        )
        self.assert_exit(done, 0)
        return (self.folder / name).read_bytes()

    def test_video_whatever_its_name(self):
        frames = DRAW.integers(0, 256, (9, 384), np.uint8)
        source = y4m(16, 16, frames)
        expected = self.through("convert=rgb", "-", input=source)
        # Its frames come at uneven times, and none may be repeated or dropped for that.
        coded = self.encode(
            "v.mkv", source, "-c:v", "ffv1", "-vf", "setpts=N*N/TB", "-vsync", "passthrough"
        )
        for name in ("-i", "http:x.mkv", "concat:a|b", "a%d $(b);.mkv"):
            self.assert_gives(self.through("convert=rgb", self.write(name, coded)), expected)
        self.assert_gives(self.through("convert=rgb", "-", input=coded), expected)
        self.encode("v.mp4", source, "-c:v", "mpeg4")
        self.assertEqual(len(records(self.cubatch("run", "stats", "--decode", "v.mp4"))), 9)
        self.assertEqual(records(self.cubatch("run", "stats", "v.mkv"))[0]["count"], len(coded))
        self.assert_refused(
            "convert=gray,stats", "cut.mkv", coded[: len(coded) * 3 // 4], "cannot decode all"
        )

    def test_images_and_rgb_video_keep_their_pixels(self):
        for image, kind in [(GRAY, 5), (RGB, 6)]:
            self.encode(f"{kind}.png", pnm(image, kind))
            self.assert_gives(self.through(SAME, f"{kind}.png"), image)
        self.encode("v.mov", b"".join(pnm(frame, 6) for frame in VIDEO), "-c:v", "png")
        self.assert_gives(self.through(SAME, "v.mov"), VIDEO)
        self.assert_refused("bbox", "junk.png", b"not a picture", "ffmpeg cannot decode")

    def test_ten_bits_when_asked(self):
        self.encode(
            "deep.y4m",
            y4m(2, 2, [[40] * 4 + [128] * 2]),
            "-pix_fmt",
            "yuv420p10le",
            "-strict",
            "-1",
        )
        self.assert_exit(self.cubatch("run", "stats", "deep.y4m"), 1, "C420p10", "--decode")
        self.assertEqual(
            records(self.cubatch("run", "convert=gray,stats", "--decode", "deep.y4m"))[0]["sum"],
            160,
        )

    def test_without_ffmpeg(self):
        done = self.without_ffmpeg("bbox", self.write("v.mp4", b"x"))
        self.assert_exit(done, 1, "v.mp4", "install ffmpeg", "libavformat")


if __name__ == "__main__":
    harness.main()
