"""Image files over JSON, and the C example that reads them. Pillow gives the right answers."""

from __future__ import annotations

import base64
import itertools
from typing import Any

import harness
from harness import BUILD, Daemon, stats_of
from test_json_jobs import Json, JsonTest, decoded, picture

try:
    import numpy as np
    from photo_files import bad_files, claiming, file_of, mixed_files, pixels_of
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")


def text_of(file: bytes) -> str:
    return base64.b64encode(file).decode()


class Run(JsonTest):
    def ask(self, pipeline: str, file: bytes, **keys: Any) -> Json:
        return self.control.ask("run", pipeline=pipeline, data=text_of(file), **keys)

    def test_each_file_gives_its_own_upright_picture(self) -> None:
        for pipeline, file in itertools.product(["decode", self.open("decode")], mixed_files(12)):
            made, expected = self.job(pipeline, data=text_of(file)), picture(pixels_of(file))
            self.assertEqual({key: made[key] for key in expected}, expected)

    def test_branches_and_parameters(self) -> None:
        image = self.pixels(20, 31, 3)
        text = "decode[all];[all]stats[levels];[all]crop={box}[cut]"
        made = self.job(text, data=text_of(file_of(image)), params={"box": [3, 2, 10, 7]})
        self.assertEqual(made["levels"], stats_of(image.tobytes()))
        np.testing.assert_array_equal(decoded(made["cut"]), image[2:9, 3:13].ravel())

    def test_a_bad_file_fails_alone(self) -> None:
        image = self.pixels(5, 6)
        for file, code, part in bad_files():
            self.assert_refused(self.ask("decode,stats", file), code, part)
            made = self.control.run("decode,stats", file_of(image))
            self.assertEqual(made, stats_of(image.tobytes()))

    def test_a_result_too_large_for_a_reply_is_refused_by_the_header(self) -> None:
        self.assert_refused(self.ask("decode", claiming(5000, 5000)), "limit", "use a region")

    def test_what_is_not_one_file_is_refused(self) -> None:
        file = file_of(self.pixels(4, 4))
        self.assert_refused(self.ask("decode", file * 2, stack=2), "bad_request", "stack")
        reply = self.ask("decode", bytes(16), format="gray", width=4, height=4)
        self.assert_refused(reply, "bad_shape", "leave out decode")

    def test_a_file_without_decode_is_told_to_add_it(self) -> None:
        file = file_of(self.pixels(4, 4), "JPEG")
        self.assert_refused(self.ask("resize=2x2", file), "bad_shape", "JPEG file, so add decode")
        self.assertNotIn("add decode", self.ask("resize=2x2", bytes(99))["error"]["message"])
        self.assertEqual(self.control.run("stats", file), stats_of(file))

    def test_the_operators_limits(self) -> None:
        with Daemon("--image-pixels=100", "--image-formats=png") as daemon:
            self.control = daemon.connect()
            with self.control:
                self.assertTrue(self.ask("decode", file_of(self.pixels(10, 10)))["ok"])
                reply = self.ask("decode", file_of(self.pixels(101, 1)))
                self.assert_refused(reply, "limit", "1x101")
                # The header of a format that is turned off is not even parsed.
                jpeg = file_of(self.pixels(8, 8), "JPEG")
                for file in (jpeg, jpeg[:30]):
                    self.assert_refused(self.ask("decode", file), "denied", "image-formats")


class Questions(JsonTest):
    def test_describe_and_capacity_take_the_picture(self) -> None:
        text = "decode,resize=10,tensor"
        self.control.result("attach", version=1)
        size = {"width": 60, "height": 20}
        made = self.control.result("describe", pipeline=text, format="rgb", **size)
        self.assertEqual((made["width"], made["height"], made["size"]), (30, 10, 3600))
        handle = self.open(text)
        room = self.control.result("capacity", handle=handle, format="rgb", **size)
        self.assertGreaterEqual(room["item_bytes"], 3600)
        for command, keys in [("describe", {"pipeline": text}), ("capacity", {"handle": handle})]:
            for given, code, part in [
                ({"size": 90000}, "bad_shape", "in place of the file's bytes"),
                ({"format": "bgr", **size}, "bad_shape", "gray or rgb"),
                ({"format": "gray", "width": 20000, "height": 20000}, "limit", "image-pixels"),
            ]:
                self.assert_refused(self.control.ask(command, **keys, **given), code, part)

    def test_only_a_pipeline_that_decodes_says_so(self) -> None:
        for text, decodes in [("decode,stats", True), ("stats[decode]", None)]:
            details = self.control.result("open", pipeline=text, details=True)
            self.assertIs(details.get("decodes"), decodes)

    def test_fixed_size_agrees_with_describe(self) -> None:
        values = {"box": "4x3+1+1", "side": 9}
        steps = [
            "flip=h",
            "threshold=9",
            "convert=rgb",
            "resize=12",
            "resize={side}",
            "resize=12x9",
        ]
        steps += ["crop=3x3", "crop={box}", "letterbox=8x8", "blur=3"]
        texts = [f"decode,{one}" for one in [*steps, "stats", "histogram", "tensor"]]
        texts += [f"decode,{one},resize=7,tensor" for one in steps]
        texts += [f"decode[p];[p]stats[a];[p]{one}[b]" for one in steps]
        for text in ["decode", *texts]:
            params = {name: value for name, value in values.items() if f"{{{name}}}" in text}
            keys = {"pipeline": text, "details": True}
            shapes = set()
            for width, height in [(40, 30), (30, 40), (90, 20)]:
                size = {"format": "gray", "width": width, "height": height}
                results = self.control.result("describe", **keys, **size, params=params)["results"]
                shapes.add(str([result["shape"] for result in results]))
            is_fixed = self.control.result("open", **keys)["fixed_size"]
            self.assertEqual(is_fixed, len(shapes) == 1, text)


class Example(JsonTest):
    def test_thumbnails(self) -> None:
        files = {f"{index}.png": file for index, file in enumerate(mixed_files(6, side=300))}
        for name, file in {**files, "half.png": files["1.png"][:-99]}.items():
            (self.folder / name).write_bytes(file)

        def run(*names: str) -> Any:
            program = BUILD / "examples" / "thumbnails"
            return harness.run(program, *names, cwd=self.folder, env=self.daemon.environment())

        done = run("half.png", "absent.png", *files)
        self.assert_exit(done, 1, "half.png: ", "cut short", "absent.png: No such file")
        self.assertFalse((self.folder / "half.png.ppm").exists())
        for name, file in files.items():
            expected = self.job("convert=rgb,letterbox=160x120", **picture(pixels_of(file)))
            made = pixels_of((self.folder / f"{name}.ppm").read_bytes())
            np.testing.assert_array_equal(made, decoded(expected).reshape(120, 160, 3))
        self.assert_exit(run(*files), 0)


if __name__ == "__main__":
    harness.main()
