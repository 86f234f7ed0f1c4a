"""`decode` against Pillow, for image files of every kind, both sound and damaged."""

from __future__ import annotations

import base64
import importlib.util
import random
import struct
import sys
import zlib
from collections.abc import Iterable
from typing import Any

import harness
import image_writers as write
import numpy as np
from harness import BACKEND, sample

if not importlib.util.find_spec("PIL"):
    harness.skip_all(f"{sys.executable} has no Pillow")

import image_cases as cases
from image_cases import Case, by_pillow, like_pillow, photo, saved

# The most that a sample of a JPEG file may differ from Pillow's. The GPU uses nvJPEG.
JPEG_TOLERANCE = {"cpu": 0, "cuda": 3}[BACKEND]
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "TIFF", "GIF"]


class Images(harness.DaemonTest):
    """The daemon's own check, when it stops, fails if a worker was ever replaced."""

    worst_jpeg = (0, "none")

    @classmethod
    def tearDownClass(cls) -> None:
        print("the worst difference in a JPEG file was {}, for {}".format(*cls.worst_jpeg))

    def setUp(self) -> None:
        self.control = self.connect()

    def ask(self, data: bytes) -> dict[str, Any]:
        reply = self.control.ask("run", pipeline="decode", data=base64.b64encode(data).decode())
        if not reply["ok"] and "install" in reply["error"]["message"]:
            self.skipTest(reply["error"]["message"])
        return reply

    def decode(self, data: bytes) -> write.Pixels:
        reply = self.ask(data)
        self.assertTrue(reply["ok"], reply)
        result = reply["result"]
        shape = result["height"], result["width"], *{"gray": [], "rgb": [3]}[result["format"]]
        return np.frombuffer(base64.b64decode(result["data"]), np.uint8).reshape(shape)

    def assert_read(self, files: Iterable[Case]) -> None:
        for name, data, expected, tolerance in files:
            with self.subTest(name, shape=expected.shape):
                picture = self.decode(data)
                self.assertEqual(picture.shape, expected.shape)
                difference = int(np.abs(picture.astype(int) - expected).max())
                if data.startswith(b"\xff\xd8"):
                    tolerance = JPEG_TOLERANCE
                    Images.worst_jpeg = max(
                        Images.worst_jpeg, (difference, f"{name} {expected.shape}")
                    )
                self.assertLessEqual(difference, tolerance)

    def assert_refused(self, data: bytes, cause: str, code: str = "bad_data") -> None:
        with self.subTest(cause=cause, start=data[:4], size=len(data)):
            reply = self.ask(data)
            self.assertFalse(reply["ok"])
            self.assertEqual(reply["error"]["code"], code, reply)
            self.assertRegex(reply["error"]["message"], cause)

    def test_every_format_and_mode(self) -> None:
        for width, height in [(67, 45), (1, 1), (2, 35), (33, 1)]:
            self.assert_read(cases.readable(width, height))

    def test_large_pictures(self) -> None:
        image = photo(1501, 1003)
        self.assert_read(like_pillow(kind, saved(image, kind)) for kind in FORMATS)
        self.assert_read([like_pillow("lossless", saved(image, "WEBP", lossless=True, method=0))])

    def test_every_orientation(self) -> None:
        for orientation in range(1, 9):
            for width, height in [(131, 70), (1, 3)]:
                with self.subTest(orientation=orientation):
                    self.assert_read(cases.oriented(width, height, orientation))

    def test_orientation_after_very_many_chunks(self) -> None:
        pixels = cases.noise(256, 3, 5)
        after = write.png_chunk(b"IDAT", b"") * 20000 + write.png_chunk(b"eXIf", write.exif(8))
        self.assert_read([Case("PNG", write.png(pixels, 8, 0, after=after), np.rot90(pixels))])
        image = photo(5, 3)
        chunks = saved(image, "WEBP", lossless=True)[12:] + write.webp_chunk(b"more", b"") * 20000
        data = write.webp(5, 3, 8, chunks, write.webp_chunk(b"EXIF", write.exif(8)))
        self.assert_read([Case("WebP", data, np.rot90(np.asarray(image)))])

    def test_kinds_that_are_not_read_are_named(self) -> None:
        self.assert_refused(b"", "empty")
        self.assert_refused(b"\0\0\0\x18ftypheic" + bytes(12), "HEIC")
        self.assert_refused(b"\n<!DOCTYPE html><title>404</title>", "HTML")
        for data, cause in cases.refused():
            self.assert_refused(data, cause, "unsupported")

    def test_a_jpeg_file_may_lack_its_end_marker_and_nothing_else(self) -> None:
        kinds: list[dict[str, Any]] = [{}, {"progressive": True}, {"restart_marker_blocks": 1}]
        for mode in ("L", "RGB", "CMYK"):
            for options in kinds:
                data = saved(photo(35, 18, mode), "JPEG", quality=30, **options)
                whole = by_pillow(data)
                self.assert_read(Case(f"{mode} {options}", data[:-n], whole) for n in (1, 2))
                for size in range(data.index(b"\xff\xda"), len(data) - 2):
                    self.assert_refused(data[:size], "cut short")
                # A download that was given its full size in advance ends in zeros.
                self.assert_refused(data[:-9] + bytes(9000), "cut short|damaged")

    def test_a_file_cut_anywhere_is_refused(self) -> None:
        image = photo(12, 9)
        files = [saved(image, kind) for kind in FORMATS]
        files += [
            saved(image, "JPEG", progressive=True),
            saved(image, "WEBP", lossless=True),
            saved(image, "TIFF", compression="tiff_lzw"),
            write.tiff(np.asarray(image), 8, 2, tile=16),
        ]
        for data in files:
            self.decode(data)
            # The picture is complete before a GIF's last byte, and a JPEG's last two.
            end = len(data) - data.startswith(b"GIF") - 2 * data.startswith(b"\xff\xd8")
            for size in {*range(1, 40), *range(40, end, 7), *range(end - 20, end)}:
                self.assert_refused(data[:size], "cut short")

    def test_missing_data_in_a_whole_file_is_refused(self) -> None:
        image = photo(96, 64)
        for options in ({}, {"progressive": True}):
            data = saved(image, "JPEG", **options)
            self.assert_refused(data[:-100] + b"\xff\xd9", "cut short")
        half = write.png_chunk(b"IDAT", zlib.compress(bytes(50)))
        self.assert_refused(write.png_of(9, 10, half), "damaged: Not enough image data")
        for options in ({}, {"lossless": True}):
            data = saved(image, "WEBP", **options)
            shortened = write.webp_chunk(data[12:16], data[20 : len(data) // 2])
            self.assert_refused(write.webp_chunk(b"RIFF", b"WEBP" + shortened), "damaged")
        gray = cases.noise(128, 10, 9)
        self.assert_refused(write.tiff(gray, 8, 1, tags={273: [16, 0]}), "no data")
        self.assert_refused(write.tiff(gray, 8, 1, tags={257: [99]}), "damaged|cut short")
        data = write.gif(gray, cases.noise(256, 128, 3), (9, 10))
        self.assert_refused(data[:-34] + data[-4:], "damaged")

    def test_damage_that_a_format_can_show_is_refused(self) -> None:
        def overwritten(data: bytes, fill: bytes) -> bytes:
            return data[: len(data) // 2] + fill + data[len(data) // 2 + len(fill) :]

        image = photo(200, 150)
        self.assert_refused(overwritten(saved(image, "JPEG"), b"\xff\xd3"), "damaged")
        self.assert_refused(overwritten(saved(image, "PNG"), b"damage"), "damaged")
        for mode, compression in [("RGB", "tiff_adobe_deflate"), ("1", "group4")]:
            data = saved(image.convert(mode), "TIFF", compression=compression)
            self.assert_refused(overwritten(data, b"\0\1" * 40), "damaged")
        data = saved(image, "TIFF", compression="jpeg")
        self.assert_refused(overwritten(data, b"\xff\xd9"), "damaged")

        stream = zlib.compress(bytes(100))
        chunks = write.png_chunk(b"IDAT", stream[:-4]), write.png_chunk(b"IDAT", b"\1\2\3\4")
        self.assert_refused(write.png_of(9, 10, *chunks), "damaged")
        data = saved(image, "PNG", exif=b"Exif\0\0" + write.exif(1))
        self.assert_refused(data.replace(write.exif(1), write.exif(3)), "damaged: eXIf")

    def test_huge_claims_are_refused(self) -> None:
        gray = cases.noise(128, 2, 2)
        bmp = write.bmp(gray, 32)
        for data in [
            write.flat_jpeg(65000, 65000, 0xC0, b"\0"),
            write.png_of(1 << 20, 1 << 20),
            write.png_of(2**31 - 1, 1),
            write.webp(1 << 24, 1 << 24, 0),
            bmp[:18] + struct.pack("<ii", 2, -(2**31)) + bmp[26:],
            write.tiff(gray, 8, 1, tags={256: [2**32 - 1]}),
            write.gif(gray, cases.noise(256, 128, 3), (65535, 65535)),
        ]:
            self.assert_refused(data, r"\d+x\d+", "limit")
        tiles = {322: [1 << 16], 323: [1 << 14]}
        self.assert_refused(write.tiff(gray, 8, 1, tile=16, tags=tiles), "tiles of 65536x16384")
        tall = cases.noise(256, 1600, 1)
        self.assert_refused(write.tiff(tall, 8, 1, tile=16, tags={322: [1 << 17]}), "tiles of")
        shared = {324: [16] * 100, 325: [9000] * 100}
        self.assert_refused(write.tiff(tall, 8, 1, tile=16, tags=shared) + bytes(9000), "overlap")
        self.assert_refused(write.png_of(0, 5), "size as 0x5")

    def test_scans_are_limited(self) -> None:
        self.assertTrue((self.decode(write.flat_jpeg(8, 8, 0xC2, b"\x7f", 100)) == 128).all())
        self.assert_refused(write.flat_jpeg(8, 8, 0xC2, b"\x7f", 101), "100 scans", "limit")

    def test_random_damage_fails_only_its_own_job(self) -> None:
        draw = random.Random(1)
        outcomes = set()
        for case in cases.readable(23, 17):
            with self.subTest(case.name):
                for _ in range(6):
                    data = bytearray(case.data)
                    for _ in range(draw.randint(1, 4)):
                        data[draw.randrange(len(data))] = draw.choice([0, 255, draw.randrange(256)])
                    reply = self.ask(bytes(data))
                    outcomes.add("ok" if reply["ok"] else reply["error"]["code"])
                self.assert_read([case])
        self.assertLessEqual(outcomes, {"ok", "bad_data", "limit", "unsupported"})
        self.assertIn("bad_data", outcomes)
        self.assertNotIn("starting another", self.daemon.log())

    def test_public_samples(self) -> None:
        paths = sorted(sample("coded").iterdir())
        paths = [path for path in paths if path.suffix in (".jpg", ".jpeg", ".mpo", ".png")]
        self.assertTrue(paths)
        self.assert_read(like_pillow(path.name, path.read_bytes()) for path in paths)

    def test_files_from_the_field(self) -> None:
        for name, shape in {
            "exif6.png": (96, 64, 3),
            "webcam.jpg": (64, 96, 3),
            "mpo.jpg": (64, 96, 3),
            "upload_0001": (64, 96, 3),
            "stripes.png": (300, 400, 3),
            "mixed_delays.gif": (16, 16, 3),
        }.items():
            data = sample(f"field/{name}").read_bytes()
            self.assertEqual(by_pillow(data).shape, shape)
            self.assert_read([like_pillow(name, data)])
        self.assert_refused(sample("field/half.jpg").read_bytes(), "cut short")
        self.assert_refused(sample("field/bt709.mp4").read_bytes(), "video")


if __name__ == "__main__":
    harness.main()
