"""cubatch run on image files, which the daemon decodes."""

import contextlib
import io
import itertools
import json
import os
import shutil
import struct
import zlib

import harness
from harness import Daemon, sample
from test_cli import records
from test_cli_restarts import Restarting
from test_files import Files, npy, pnm
from test_pixels import np

try:
    from PIL import Image, ImageOps
except ImportError:
    harness.skip_all("Pillow is not installed")

SAME = "flip=none"
SUMS = "flip=none,stats"
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"]
JPEG_TOLERANCE = 3 if harness.BACKEND == "cuda" else 0


def picture(seed=0, width=48, height=32):
    coarse = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.BILINEAR)


def coded(image, kind="PNG", **options):
    stream = io.BytesIO()
    image.save(stream, kind, **options)
    return stream.getvalue()


def upright(content):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    return np.asarray(image if image.mode == "L" and content[:2] != b"BM" else image.convert("RGB"))


def turned(kind):
    exif = Image.Exif()
    exif[0x0112] = 6
    return coded(picture(), kind, exif=exif.tobytes())


def two_pictures():
    return coded(picture(1), "MPO", save_all=True, append_images=[picture(2)])


def cut_in_half(content):
    return content[: len(content) // 2]


class Photos(Files):
    def decoded(self, name, *more, pipeline=SAME, **options):
        self.assert_exit(self.without_ffmpeg(pipeline, name, "-o", "made.npy", *more, **options), 0)
        return np.load(self.folder / "made.npy")

    def assert_decodes(self, made, content):
        expected = upright(content)
        self.assertEqual((made.shape, made.dtype), (expected.shape, expected.dtype))
        tolerance = JPEG_TOLERANCE if content.startswith(b"\xff\xd8") else 0
        self.assertLessEqual(np.abs(made.astype(int) - expected).max(), tolerance)

    def need_ffmpeg(self):
        if not shutil.which("ffmpeg"):
            self.skipTest("ffmpeg is not installed")


class Decoding(Photos):
    def test_the_contents_decide_in_a_file_or_a_pipe(self):
        for kind, mode in itertools.product(FORMATS, ("RGB", "L")):
            content = coded(picture().convert(mode if kind != "GIF" else "RGB"), kind)
            with self.subTest(kind=kind, mode=mode):
                for name in ("upload_0001", "wrong.png", "wrong.mp4"):
                    self.assert_decodes(self.decoded(self.write(name, content)), content)
                self.assert_decodes(self.decoded("-", input=content), content)
                with (self.folder / "upload_0001").open("rb") as redirected:
                    self.assert_decodes(self.decoded("-", stdin=redirected), content)

    def test_files_as_cameras_write_them(self):
        plain = coded(picture(), "JPEG")
        for content in [
            turned("PNG"),
            turned("JPEG"),
            plain[:2] + b"\xff\xe0\0\2" + plain[2:],
            two_pictures(),
            plain + bytes(99),
            plain + b"\0\0\0\x18ftypmp42\xff\xd8\xff\xe0\0\4abcdef",
            coded(picture(), "JPEG", progressive=True),
        ]:
            for name in ("a.jpg", "upload"):
                self.assert_decodes(self.decoded(self.write(name, content)), content)

    def test_a_jpeg_file_that_lacks_only_its_end_marker(self):
        for options in ({}, {"progressive": True}):
            content = coded(picture(), "JPEG", **options)
            self.assert_decodes(self.decoded(self.write("a.jpg", content[:-2])), content)
            self.assert_decodes(self.decoded("-", input=content[:-2]), content)
            self.assert_refused(SUMS, "a.jpg", content[:-3], "cut short")

    def test_a_gray_palette_gives_three_channels_unless_decode_is_written(self):
        gray = np.arange(256, dtype=np.uint8).reshape(8, 32)
        colours = np.dstack([gray] * 3)
        for kind in ("BMP", "GIF"):
            self.write("a", coded(Image.fromarray(gray), kind))
            self.assert_gives(self.decoded("a"), colours)
            self.assert_gives(self.decoded("a", pipeline="flip=none[a];stats[b]"), colours)
            self.assert_gives(self.decoded("a", pipeline="decode"), gray)
            self.write("b", coded(Image.fromarray(gray)))
            self.assert_exit(self.without_ffmpeg(SAME, "a", "b", "-o", "{name}.npy"), 0)
            self.assert_gives(np.load(self.folder / "a.npy"), colours)
            self.assert_gives(np.load(self.folder / "b.npy"), gray)

    def test_the_samples(self):
        for name in ("exif6.png", "webcam.jpg", "mpo.jpg", "upload_0001"):
            path = sample(f"field/{name}")
            self.assert_decodes(self.decoded(path), path.read_bytes())
        self.assertEqual(self.decoded(sample("field/exif6.png")).shape, (96, 64, 3))
        self.assertEqual(self.decoded(sample("field/upload_0001")).shape, (64, 96, 3))
        self.assert_exit(self.cubatch("run", SUMS, sample("field/half.jpg")), 1, "cut short")

    def test_each_kind_of_tensor_is_saved_with_its_type_and_axes(self):
        pixels = np.asarray(picture())
        self.write("a.png", coded(picture()))
        for pipeline, expected in [
            ("tensor=u8", pixels.transpose(2, 0, 1)),
            ("tensor=u8:layout=hwc", pixels),
            ("tensor=f16:layout=hwc:scale=1", pixels.astype("f2")),
        ]:
            self.assert_gives(self.decoded("a.png", pipeline=pipeline), expected)
            self.assert_gives(self.decoded("a.png", "--stack", pipeline=pipeline), expected[None])

    def test_a_large_file(self):
        noise = np.random.default_rng(3).integers(0, 256, (900, 1100, 3), np.uint8)
        content = coded(Image.fromarray(noise), "BMP")
        self.assert_gives(self.decoded(self.write("a.bmp", content)), noise)
        self.assert_gives(self.decoded("-", input=content), noise)

    def test_coded_and_plain_inputs_give_the_same_with_any_branches(self):
        self.write("a.png", coded(picture()))
        self.write("b.ppm", pnm(np.asarray(picture()), 6))
        for text in [
            "convert=gray,histogram[levels]; resize=16[small];",
            " [ decoded ]stats[n];\nflip=h[decoded];resize=9x7[decoded1];[decoded1]tensor[small]",
            "[x]stats[n];[x]resize=16[small];crop={box}[x]",
        ]:
            more = ["--set", "box=1,2,20,10"] * ("{box}" in text)
            done = self.without_ffmpeg(text, "a.png", "b.ppm", "-o", "{name}.npy", *more)
            self.assert_exit(done, 0)
            first, second = records(done)
            self.assertEqual({**first, "input": "b.ppm"}, second)
            self.assert_gives(np.load(self.folder / "a.npy"), np.load(self.folder / "b.npy"))

    def test_errors_point_into_the_text_as_it_was_typed(self):
        self.write("a.png", coded(picture()))
        self.write("a.ppm", pnm(np.asarray(picture()), 6))
        self.assert_exit(self.cubatch("run", "flip=h[a];blurr=3[b]", "a.png"), 2, "column 11")
        text = "flip=h,stats[a];crop=99x99+0+0,stats[b]"
        plain = self.cubatch("run", text, "a.ppm").errors.replace("a.ppm", "a.png")
        self.assert_exit(self.cubatch("run", text, "a.png"), 1, plain)

    def test_a_pipeline_that_starts_with_decode(self):
        content = turned("PNG")
        self.write("a.npy", content)
        for text in ("decode", " Decode ,flip=none", "decode[x];[x]flip=none"):
            self.assert_decodes(self.decoded("a.npy", pipeline=text), content)
        self.assert_decodes(self.decoded("-", pipeline="decode", input=content), content)
        done = self.cubatch("run", "decode,stats", self.write("b.ppm", b"P5 1 1 255 x"), "a.npy")
        self.assert_exit(done, 1, "b.ppm is not a JPEG", "leave that step out")
        self.assertEqual([record["count"] for record in records(done)], [48 * 32 * 3])
        done = self.cubatch("run", "decode,flip={side},stats", "a.npy", "--set", "side=up")
        self.assert_exit(done, 2, "side")

    def test_bytes_stay_bytes_unless_asked(self):
        content = coded(picture())
        done = self.without_ffmpeg("stats", self.write("a.png", content))
        self.assert_exit(done, 0, "--decode")
        self.assertEqual(records(done)[0]["count"], len(content))
        self.assertEqual(
            records(self.without_ffmpeg("stats", "--decode", "a.png")),
            [{"input": "a.png", **harness.stats_of(upright(content).tobytes())}],
        )

    def test_with_frames_a_photo_is_a_video_of_one(self):
        content = coded(picture())
        made = self.decoded(self.write("a.png", content), "--frames")
        self.assert_gives(made, upright(content)[None])

    def test_each_photo_starts_its_state_afresh(self):
        names = [self.write(f"{n}.png", coded(picture(n))) for n in range(200)]
        found = records(self.without_ffmpeg("diff,stats", *names))
        self.assertEqual([record["max"] for record in found], [0] * 200)

    def test_a_bad_file_fails_alone(self):
        bad = {f"half.{kind}": cut_in_half(coded(picture(), kind)) for kind in FORMATS}
        bad["late.jpg"] = coded(picture(0, 300, 200), "JPEG")[:-900]
        names = [self.write(*item) for item in bad.items()]
        self.write("good.png", coded(picture()))
        done = self.cubatch(
            "run", SAME, *names, self.write("empty.jpg", b""), "good.png", "--stack", "-o", "o.npy"
        )
        self.assert_exit(done, 1, "empty.jpg is empty")
        for name in names:
            self.assertRegex(done.errors, f"{name}: .*cut short")
        done = self.cubatch("run", SUMS, *names, "empty.jpg", "good.png")
        self.assert_exit(done, 1)
        self.assertEqual([record["input"] for record in records(done)], ["good.png"])
        self.assert_exit(self.cubatch("run", SUMS, "-"), 1, "standard input is empty")

    def test_a_huge_claim_is_refused_without_allocating_it(self):
        header = b"IHDR" + struct.pack(">II5B", 200000, 200000, 8, 2, 0, 0, 0)
        content = coded(picture())
        self.write(
            "a.png", content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
        )
        for text in (SAME, "decode"):
            self.assert_exit(self.cubatch("run", text, "a.png", "-o", "o.npy"), 1, "200000x200000")

    def test_many_photos_share_batches_and_keep_their_order(self):
        images = [picture(n, 8 + n % 7, 8 + n % 5) for n in range(1500)]
        names = [self.write(f"{n}.png", coded(image)) for n, image in enumerate(images)]
        before = self.daemon.status()["batches"]
        done = self.without_ffmpeg("flip=h[a];flip=none,stats[n]", *names, "-o", "{name}.npy")
        self.assert_exit(done, 0)
        self.assertEqual(
            [(record["input"], record["n"]["sum"]) for record in records(done)],
            [(name, np.asarray(images[n]).sum()) for n, name in enumerate(names)],
        )
        for n, image in enumerate(images):
            self.assert_gives(np.load(self.folder / f"{n}.npy"), np.asarray(image)[:, ::-1])
        self.assertGreater(self.daemon.status()["batches"]["shared"], before["shared"])

    def test_arrays_with_other_channels_are_refused_with_what_helps(self):
        for shape, kind, part in [
            ((20, 30, 4), "u1", "array[..., :3]"),
            ((5, 20, 30, 4), "u1", "array[..., :3]"),
            ((20, 30, 2), "u1", "array[..., :1]"),
            ((3, 20, 30), "u1", "transpose(1, 2, 0)"),
            ((5, 3, 20, 30), "u1", "transpose(0, 2, 3, 1)"),
            ((3, 20, 30), "f4", "astype(np.uint8)"),
        ]:
            done = self.cubatch("run", SUMS, self.write("a.npy", npy(np.zeros(shape, kind))))
            self.assert_exit(done, 1, "x".join(map(str, shape)), part)
            self.assertNotIn("--frames", done.errors)


class ThroughFfmpeg(Photos):
    def setUp(self):
        super().setUp()
        self.need_ffmpeg()

    @contextlib.contextmanager
    def other_daemon(self, *arguments):
        with Daemon(*arguments) as self.daemon:
            yield
        del self.daemon

    def test_animations_and_streams_stay_videos(self):
        first, *rest = frames = [picture(n) for n in range(3)]
        jpegs = [coded(frame, "JPEG") for frame in frames]
        for content in [
            coded(first, "GIF", save_all=True, append_images=rest),
            b"".join(jpegs),
            bytes(7).join(jpegs),
            b"".join(coded(frame) for frame in frames),
            b"".join(coded(frame, "BMP") for frame in frames),
        ]:
            for name, options in [(self.write("clip", content), {}), ("-", {"input": content})]:
                done = self.cubatch("run", "convert=gray,stats", name, **options)
                self.assertEqual([r.get("frame") for r in records(done)], [0, 1, 2], done.errors)
        # ffmpeg cannot read an animated PNG file from a pipe.
        self.write("clip", coded(first, "PNG", save_all=True, append_images=rest))
        self.assertEqual(len(records(self.cubatch("run", SUMS, "clip"))), 3)
        self.assert_refused(SUMS, "a.jpg", b"".join(jpegs), "--frames")
        self.assertEqual(len(records(self.cubatch("run", SUMS, "a.jpg", "--frames"))), 3)
        done = self.cubatch("run", "convert=gray,stats", self.write("one.mjpeg", jpegs[0]))
        self.assertEqual([record["frame"] for record in records(done)], [0])

    def test_an_animated_webp_is_never_taken_for_its_first_frame(self):
        content = coded(picture(), "WEBP", save_all=True, append_images=[picture(1)])
        done = self.without_ffmpeg(SUMS, self.write("a.webp", content))
        self.assert_exit(done, 1, "install ffmpeg")

    def test_a_live_stream_is_answered_before_it_ends(self):
        process = self.spawn("run", "convert=gray,stats", "-")
        # FFmpeg may look at 1 MB to recognise the format.
        noise = np.random.default_rng(4).integers(0, 256, (600, 600), np.uint8)
        process.stdin.write(coded(Image.fromarray(noise), "JPEG", quality=95) * 40)
        self.assertEqual(self.next_record(process)["frame"], 0)

    def test_what_the_daemon_declines(self):
        content = coded(picture())
        self.write("upload", content)
        for arguments in (["--image-formats", "gif"], ["--image-pixels", "100"]):
            with self.other_daemon(*arguments):
                self.assert_decodes(self.through(SAME, "upload"), content)
                self.assert_decodes(self.through(SAME, "-", input=content), content)
                done = self.cubatch("run", SUMS, "-", input=two_pictures())
                self.assertEqual([record["count"] for record in records(done)], [48 * 32 * 3])
                done = self.cubatch("run", SAME, "upload", "-o", "-", "--output-format=y4m")
                self.assertEqual(done.stdout.count(b"YUV4MPEG2"), 1)
                cause = arguments[0][2:]
                self.assert_exit(self.without_ffmpeg(SUMS, "upload"), 1, cause, "install ffmpeg")
                self.assert_exit(self.cubatch("run", "decode,stats", "upload"), 1, cause)

    def test_a_pipeline_with_no_room_for_another_step(self):
        content = coded(picture())
        self.assert_decodes(self.through(",".join([SAME] * 32), self.write("a", content)), content)

    def test_a_variant_that_only_ffmpeg_reads(self):
        command = [
            "ffmpeg",
            "-v",
            "error",
            "-i",
            "-",
            "-c:v",
            "ljpeg",
            "-pix_fmt",
            "bgr24",
            "a.jpg",
        ]
        self.assert_exit(harness.run(*command, input=coded(picture()), cwd=self.folder), 0)
        self.assert_gives(self.through(SAME, "a.jpg"), np.asarray(picture()))
        # This is a BMP file of 2x1 pixels with a palette, and run-length coding.
        header = struct.pack("<2sI4xIIiiHHII8xII", b"BM", 70, 62, 40, 2, 1, 1, 8, 1, 8, 2, 0)
        self.write("b.bmp", header + b"\3\2\1\0\6\5\4\0" + b"\1\1\1\0\0\0\0\1")
        self.assert_gives(self.through(SAME, "b.bmp"), np.uint8([[[4, 5, 6], [1, 2, 3]]]))

    def test_the_animated_sample(self):
        done = self.cubatch("run", "convert=gray,stats", sample("field/mixed_delays.gif"))
        self.assertEqual(len(records(done)), 60)


class Restarts(Restarting):
    def test_photos_outlast_a_restart(self):
        (self.folder / "in").mkdir()
        for n in range(1200):
            self.write(f"in/{n:04}.png", coded(picture(n, 8 + n % 3, 8)))
        text = "resize=4x4[a];flip=h,stats[n]"
        self.assert_undisturbed(text, "in", "--stack", "-o", "made-all.npy")
        lines = self.finish(self.begin(SUMS, "in"))[0].splitlines()
        names = sorted(os.listdir(self.folder / "in"))
        self.assertEqual([json.loads(line)["input"] for line in lines], [f"in/{n}" for n in names])


if __name__ == "__main__":
    harness.main()
