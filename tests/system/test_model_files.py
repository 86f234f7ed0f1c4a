"""Models that the daemon refuses before ONNX Runtime sees them, and the operator's folder."""

from __future__ import annotations

import fcntl
import json
import os
import struct

import harness
from harness import Control
from model_bytes import bundle, field, floats, model, nest, node, port, times, unloadable, weight
from model_daemon import SEALS, Json, ModelTest, factor, load, text, try_load
from test_protocol import memfd
from test_quotas import ALICE

OTHER_FILES = {
    "is empty": b"",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n",
    "zip archive": b"PK\3\4" + bytes(60),
    "pickle": b"\x80\2\x8a\nl\xfc",
    "safetensors": struct.pack("Q", 8) + b'{"a":{}}',
    "web page": b"<!DOCTYPE html><title>Not Found</title>",
    "own format": b"\x14\0\0\0ORTM" + bytes(60),
    "cut short": times(2)[:-9],
    "not an ONNX model": field(1, 8),
}
# Each is the numbers of the fields that lead from a model to a tensor.
PLACES = {
    "initializer": [7, 5],
    "sparse values": [7, 15, 1],
    "sparse indices": [7, 15, 2],
    "attribute": [7, 1, 5, 5],
    "list of tensors": [7, 1, 5, 10],
    "sparse attribute": [7, 1, 5, 22, 1],
    "list of sparse tensors": [7, 1, 5, 23, 2],
    "subgraph": [7, 1, 5, 6, 5],
    "list of subgraphs": [7, 1, 5, 11, 1, 5, 6, 5],
    "function": [25, 7, 5, 5],
    "function's default": [25, 11, 5],
    "training": [20, 1, 5],
    "training algorithm": [20, 2, 5],
}


def try_open(control: Control, name: str) -> Json:
    return control.ask("open", pipeline=f"model={name}")


class Refusals(ModelTest):
    """The daemon has no ONNX Runtime, so a model that passes every check is `unsupported`."""

    def setUp(self) -> None:
        super().setUp()
        self.control = self.serve(runs=False)

    def tearDown(self) -> None:
        self.assertEqual(self.totals()["count"], 0)
        self.assertEqual(self.control.run("stats", b"\7")["sum"], 7)

    def test_no_library(self) -> None:
        self.put("m.onnx", times(2))
        for reply in try_load(self.control, times(2)), try_open(self.control, "m"):
            self.assert_fails(reply, "unsupported", "onnxruntime")
        self.assertEqual(self.daemon.status()["onnxruntime"], str(self.root / "absent.so"))

    def test_other_kinds_of_file(self) -> None:
        for cause, data in OTHER_FILES.items():
            self.put("m.onnx", data)
            self.assert_fails(try_load(self.control, data), "bad_model", cause)
            self.assert_fails(try_open(self.control, "m"), "bad_model", cause, "m.onnx")

    def test_weights_are_found_in_every_place(self) -> None:
        for place, numbers in PLACES.items():
            with self.subTest(place):
                data = times(2) + nest(numbers, weight("w.bin"))
                self.assert_fails(try_load(self.control, data), "bad_model", '"w.bin"')
                whole = bundle(data, {"w.bin": floats(1)})
                self.assert_fails(try_load(self.control, whole), "unsupported")

    def test_weights_cannot_be_the_daemons_files(self) -> None:
        secret = self.root / "secret"
        secret.write_bytes(floats(7))
        for name in str(secret), "../secret", "a/../../secret", "*/_ORT_MEM_ADDR_/*":
            self.put("m.onnx", times(name))
            for reply in (
                try_load(self.control, times(name)),
                try_load(self.control, bundle(times(name), {name: floats(1)})),
                try_open(self.control, "m"),
            ):
                self.assert_fails(reply, "bad_model", "outside its folder")

    def test_a_name_cannot_hide(self) -> None:
        second = field(13, field(1, "location") + field(2, "other"))
        for tensor in weight("w") + second, weight("w\0x"), weight(2) + second, field(14, 1):
            data = bundle(times(2) + nest([7, 5], tensor), {"w": floats(1)})
            self.assert_fails(try_load(self.control, data), "bad_model")

    def test_deep_graphs(self) -> None:
        for depth, code in (32, "unsupported"), (300, "bad_model"):
            data = times(2) + nest([7, *[1, 5, 6] * depth], b"")
            self.assert_fails(try_load(self.control, data), code)

    def test_bad_weights_in_the_folder(self) -> None:
        self.put("m.onnx", times("w.bin", offset="4", length="4"))
        self.assert_fails(try_open(self.control, "m"), "bad_model", "w.bin", "no such file")
        weights = self.put("w.bin", floats(1))
        self.assert_fails(try_open(self.control, "m"), "bad_model", "w.bin", "needs 8")
        weights.unlink()
        os.mkfifo(weights)
        self.assert_fails(try_open(self.control, "m"), "bad_model", "not a regular file")
        weights.unlink()
        (self.root / "models-too").write_bytes(floats(1, 2))
        weights.symlink_to("../models-too")
        self.assert_fails(try_open(self.control, "m"), "bad_model", "link out of")

    def test_bad_bundles(self) -> None:
        good = bundle(times("w", length="4"), {"w": floats(1)})
        for offset in range(8, 72, 8):
            for number in len(good) + 64, 2**64 - 64:
                bad = good[:offset] + struct.pack("Q", number) + good[offset + 8 :]
                self.assert_fails(try_load(self.control, bad), "bad_model", "bundle")
        for cause, bad in {
            "sorted": good[:24] + good[48:72] + good[24:48] + good[72:],
            "other bytes": good + bytes(1 << 16),
            "needs 4": bundle(times("w", length="4"), {"w": b"12"}),
        }.items():
            self.assert_fails(try_load(self.control, bad), "bad_model", cause)

    def test_bad_descriptors(self) -> None:
        data = times(2)

        def send(*fds: int, size: int = len(data)) -> Json:
            return self.control.ask("load_model", fds, name="m", size=size)

        for missing in fcntl.F_SEAL_WRITE, fcntl.F_SEAL_SHRINK, fcntl.F_SEAL_GROW:
            with memfd(data, SEALS & ~missing) as fd:
                self.assert_fails(send(fd), "bad_descriptor", "F_SEAL_WRITE")
        with self.put("m.onnx", data).open("rb") as file:
            self.assert_fails(send(file.fileno()), "bad_descriptor", "sealed memfd")
        with memfd(data, SEALS) as fd:
            self.assert_fails(send(fd, size=9), "bad_descriptor", '"size" is 9')
        self.assert_fails(send(), "bad_descriptor", "no descriptor")
        self.assert_fails(self.control.ask("load_model", name="m"), "bad_request", '"data"')

    def test_bad_names(self) -> None:
        for name in "", "a,stats", "a:output=y", "a\nb", " a", "{a}", "a;b", "a" * 128:
            self.assert_fails(try_load(self.control, times(2), name), "bad_request", "name")

    def test_a_name_cannot_leave_the_folder(self) -> None:
        for path in "../outside.onnx", "../model.onnx", "model.onnx", "a/b.onnx":
            self.put(path, times(2))
        for name in "../outside", "..", ".", "a/b", str(self.root / "outside"):
            self.assert_fails(try_open(self.control, name), "bad_pipeline", "no model")

    def test_an_unknown_name(self) -> None:
        self.assert_fails(try_open(self.control, "m"), "bad_pipeline", "load_model", "--models")
        self.put("resnet50.onnx", times(2))
        self.put("yolo/model.onnx", times(2))
        self.assert_fails(try_open(self.control, "m"), "bad_pipeline", "only resnet50, yolo")
        self.assert_fails(try_open(self.control, "rezneT50"), "bad_pipeline", "mean resnet50?")

    def test_a_missing_folder(self) -> None:
        self.folder.rmdir()
        self.assert_fails(try_open(self.control, "m"), "bad_pipeline", "cannot read the folder")
        self.assertIn("No such file", self.control.result("models")["folder_error"])

    def test_a_long_list_fits_a_reply_and_counts_the_rest(self) -> None:
        def count(value: object) -> int:
            inner = list(value.values()) if isinstance(value, dict) else value
            return 1 + (sum(map(count, inner)) if isinstance(inner, list) else 0)

        for number in range(1100):
            self.put(f"m{number}.onnx", b"")
        listing, status = self.control.ask("models"), self.control.ask("status")
        self.assertLessEqual(max(count(listing), count(status)), 4096)
        self.assertEqual(len(listing["result"]["models"]) + listing["result"]["others"], 1100)
        first = sorted(f"m{number}" for number in range(1100))[: len(listing["result"]["models"])]
        self.assertEqual([row["name"] for row in listing["result"]["models"]], first)


class Weights(ModelTest):
    def test_they_come_from_the_bundle_or_nowhere(self) -> None:
        def attribute(name: str, number: int, kind: int, value: bytes) -> bytes:
            return field(1, name) + field(number, value) + field(20, kind)

        def in_branches(body: bytes) -> bytes:
            graph = body + node("Identity", "w", "v") + field(2, "b") + field(12, port("v", [1]))
            yes = field(2, 9) + field(8, "yes") + field(9, b"\1")
            branches = (attribute(f"{side}_branch", 6, 5, graph) for side in ("then", "else"))
            return field(5, yes) + node("If", ["yes"], "u", *branches)

        def scaled(body: bytes, name: str) -> bytes:
            body += node("Mul", ["x", name], "y")
            return model(body, [port("x", ["n", 2])], port("y", ["n", 2]))

        # The daemon's working directory has a file of the same name.
        self.put("w.bin", floats(7))
        control = self.serve(cwd=self.folder)
        constant = node("Constant", [], "w", attribute("value", 5, 4, weight("w.bin")))
        weights = {"w.bin": floats(3)}
        for data in times("w.bin"), scaled(constant, "w"):
            load(control, bundle(data, weights))
            self.assertEqual(factor(control), 3)
        for body in field(5, weight("w.bin")), constant:
            reply = try_load(control, bundle(scaled(in_branches(body), "u"), weights))
            self.assert_fails(reply, "bad_model", "main graph")


class Folder(ModelTest):
    def test_anyone_may_use_it(self) -> None:
        self.put("flat.onnx", times(2))
        self.put("v1.5/model.onnx", times("data/w.bin"))
        self.put("v1.5/data/w.bin", floats(3))
        self.put("notes.txt", b"")
        self.put(".hidden.onnx", times(2))
        self.serve("--user-mapped-memory", "64K")
        control = self.connect(ALICE)
        rows = self.rows(control)
        self.assertEqual(list(rows), ["flat", "v1.5"])
        wanted = {"source": "operator", "loaded": False, "file_bytes": len(times(2)), "id": None}
        self.assertEqual({key: rows["flat"][key] for key in wanted}, wanted)
        self.assertEqual([factor(control, name) for name in rows], [2, 3])
        self.assertEqual([row["loaded"] for row in self.rows(control).values()], [True, True])

    def test_links_as_in_the_hugging_face_cache(self) -> None:
        snapshot = self.root / "snapshots" / "abc" / "onnx"
        snapshot.mkdir(parents=True)
        for name, data in ("model.onnx", times("model.onnx_data")), ("model.onnx_data", floats(5)):
            self.put(f"../blobs/{len(data)}", data)
            (snapshot / name).symlink_to(f"../../../blobs/{len(data)}")
        (self.folder / "m").symlink_to(snapshot)
        self.assertEqual(factor(self.serve()), 5)

    def test_changed_files_are_read_again(self) -> None:
        self.put("m.onnx", times("w.bin"))
        weights = self.put("w.bin", floats(2))
        control = self.serve()
        first = control.result("open", pipeline="model=m")["handle"]
        self.assertEqual(factor(control), 2)
        before = weights.stat()
        weights.write_bytes(floats(3))
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
        self.assertEqual(factor(control), 3)
        self.put("m.onnx", times(4))
        self.assertEqual(factor(control), 4)
        (self.folder / "m.onnx").unlink()
        self.assert_fails(try_open(control, "m"), "bad_pipeline")
        self.assertEqual(factor(control, first), 2)

    def test_a_mended_model_works(self) -> None:
        self.put("m.onnx", unloadable())
        control = self.serve()
        for _ in range(2):
            self.assert_fails(try_open(control, "m"), "bad_model", 'model "m"', "NoSuchOp")
        self.assertEqual(self.totals()["count"], 0)
        self.put("m.onnx", times(2))
        self.assertEqual(factor(control), 2)

    def test_a_clients_name_comes_first(self) -> None:
        self.put("m.onnx", times(2))
        control = self.serve()
        handle = load(control, times(3))["handle"]
        self.assertEqual((factor(control), factor(self.connect())), (3, 2))
        control.result("unload_model", handle=handle)
        self.assertEqual(factor(control), 2)

    def test_equal_models_are_loaded_once(self) -> None:
        self.put("m.onnx", times(2, padding=1 << 22))
        self.serve()
        controls = [self.connect() for _ in range(8)]
        requests = [
            {"cmd": "open", "pipeline": "model=m"},
            {"cmd": "load_model", "name": "m", "data": text(times(2, padding=1 << 22))},
        ]
        for number, control in enumerate(controls):
            control.socket.sendall(json.dumps(requests[number % 2]).encode() + b"\n")
        for control in controls:
            self.assertTrue(control.read()["ok"])
            self.assertEqual(factor(control), 2)
        (row,) = self.totals()["list"]
        self.assertEqual((row["source"], row["loads"]), ("operator", 1))


if __name__ == "__main__":
    harness.main()
