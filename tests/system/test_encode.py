"""The step encode, over JSON. Pillow gives the right bytes."""

from __future__ import annotations

import base64
import os
from typing import Any

import harness
from harness import Daemon, stats_of
from test_json_jobs import Json, JsonTest, decoded, encoded, picture, stack_of

try:
    import numpy as np
    from photo_files import file_of, pixels_of
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")


def jpeg_of(image: np.ndarray, quality: int = 90) -> bytes:
    return file_of(image, "JPEG", quality=quality)


class Encode(JsonTest):
    def assert_file(self, result: Json, file: bytes) -> None:
        self.assertEqual((result["format"], result["size"]), ("jpeg", len(file)))
        self.assertEqual(base64.b64decode(result["data"]), file)

    def test_seeded_pictures_equal_pillow(self) -> None:
        for draw in range(45):
            height, width, quality = (int(n) for n in self.draw.integers(1, 101, 3))
            kind = ("gray", "rgb", "bgr")[draw % 3]
            image = self.pixels(height, width, 3) if draw % 3 else self.pixels(height, width)
            item = {**picture(image[..., ::-1] if kind == "bgr" else image), "format": kind}
            made = self.job(f"encode=jpeg:quality={quality}", **item)
            self.assert_file(made, jpeg_of(image, quality))

    def test_yuv_keeps_its_matrix_and_range(self) -> None:
        sizes = {"i420": 33 * 21 + 2 * 17 * 11, "nv12": 33 * 21 + 2 * 17 * 11, "i444": 33 * 21 * 3}
        for kind, size in sizes.items():
            for colour in ({}, {"matrix": "bt709"}, {"range": "full"}):
                item: dict[str, Any] = {"format": kind, "width": 33, "height": 21, **colour}
                item["data"] = encoded(self.pixels(size))
                rgb = decoded(self.job("convert=rgb", **item)).reshape(21, 33, 3)
                self.assert_file(self.job("encode=jpeg", **item), jpeg_of(rgb))

    def test_harsh_noise_fits_the_described_size(self) -> None:
        for shape in [(1, 1), (1, 1, 3), (256, 256), (256, 256, 3), (1, 999, 3)]:
            image = self.pixels(*shape) // 128 * 255
            item = picture(image)
            made = self.job("encode=jpeg:quality=100", **item)
            self.assert_file(made, jpeg_of(image, 100))
            del item["data"]
            described = self.control.result("describe", pipeline="encode=jpeg", **item)
            self.assertEqual(described["format"], "jpeg")
            self.assertLess(made["size"], described["size"])

    def test_after_decode_and_beside_other_branches(self) -> None:
        image = self.pixels(40, 50, 3)
        file = base64.b64encode(file_of(image)).decode()
        before = self.daemon.status()["images"]
        self.assert_file(self.job("decode,encode=jpeg", data=file), jpeg_of(image))
        made = self.job(
            "decode[all];[all]stats[levels];[all]encode=jpeg[whole];[all]flip=h[mirror];"
            "[all]crop=9x7+1+2,encode=jpeg:quality=30[part]",
            data=file,
        )
        self.assertEqual(made["levels"], stats_of(image.tobytes()))
        self.assertEqual(made["mirror"]["data"], encoded(image[:, ::-1]))
        self.assert_file(made["whole"], jpeg_of(image))
        self.assert_file(made["part"], jpeg_of(image[2:9, 1:10], 30))
        self.assertEqual(pixels_of(base64.b64decode(made["part"]["data"])).shape, (7, 9, 3))
        after = self.daemon.status()["images"]
        self.assertEqual([after[key] - before[key] for key in ("encoded", "decoded_cpu")], [3, 2])

    def test_a_stack_with_a_quality_for_each_item(self) -> None:
        images, qualities = self.pixels(4, 20, 30, 3), [5, 100, 50, 50]
        sets = [{"q": quality} for quality in qualities]
        made = self.job("encode=jpeg:quality={q}", **stack_of(images), params=sets)["items"]
        self.assertEqual(len(made), 4)
        for result, image, quality in zip(made, images, qualities):
            self.assert_file(result, jpeg_of(image, quality))

    def test_mistakes_are_refused(self) -> None:
        gray = picture(self.pixels(4, 4))
        for text, item, code, part in [
            ("encode", gray, "bad_pipeline", "the format is missing"),
            ("encode=png", gray, "bad_pipeline", "encode=jpeg"),
            ("encode=jpeg:quality=0", gray, "bad_pipeline", "1 to 100"),
            ("encode=jpeg,stats", gray, "bad_pipeline", "put encode last"),
            ("encode=jpeg[a];[a]stats[b]", gray, "bad_pipeline", "start no chain from it"),
            ("tensor,encode=jpeg", gray, "bad_shape", "before tensor"),
            ("encode=jpeg", {"data": "AAAA"}, "bad_shape", "plain bytes"),
            ("resize=65501x1,encode=jpeg", gray, "limit", "65500 pixels a side"),
            ("stats", {"format": "jpeg", "data": "AAAA"}, "bad_shape", "to the step decode"),
        ]:
            with self.subTest(text):
                self.assert_refused(self.control.ask("run", pipeline=text, **item), code, part)

    def test_without_the_library(self) -> None:
        for name in ("libjpeg.so.62", "libjpeg.so.8", "libjpeg.so"):
            (self.folder / name).touch()
        folders = filter(None, [str(self.folder), os.environ.get("LD_LIBRARY_PATH")])
        environment = {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(folders)}
        part = "cannot write JPEG files: install the package libjpeg"
        with Daemon(env=environment) as daemon, daemon.connect() as control:
            self.assert_refused(control.ask("open", pipeline="encode=jpeg"), "unsupported", part)
            reply = control.ask("run", pipeline="encode=jpeg", **picture(self.pixels(4, 4)))
            self.assert_refused(reply, "unsupported", part)
            self.assertEqual(control.run("stats", b"ab"), stats_of(b"ab"))


if __name__ == "__main__":
    harness.main()
