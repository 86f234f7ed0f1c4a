"""Parameters, branches, arrays, stacks, handles and priorities over JSON.

Results are checked against NumPy, or against plain jobs that use none of these features.
"""

from __future__ import annotations

import base64
import json
from typing import Any

import harness
from harness import Control, Daemon, stats_of, wait_for
from test_protocol import GRAY, Ring, memfd

try:
    import numpy as np
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")

Json = dict[str, Any]
TYPES = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64", "f16", "f32", "f64"]


def encoded(array: np.ndarray) -> str:
    return base64.b64encode(array.tobytes()).decode()


def decoded(result: Json, dtype: str = "u1") -> np.ndarray:
    return np.frombuffer(base64.b64decode(result["data"]), dtype)


def picture(image: np.ndarray) -> Json:
    kind = "rgb" if image.ndim == 3 else "gray"
    height, width = image.shape[:2]
    return {"format": kind, "width": width, "height": height, "data": encoded(image)}


def stack_of(images: np.ndarray) -> Json:
    return {**picture(images[0]), "data": encoded(images), "stack": len(images)}


def frame(level: int, side: int = 4) -> Json:
    return picture(np.full((side, side), level, np.uint8))


class JsonTest(harness.DaemonTest):
    def setUp(self) -> None:
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def pixels(self, *shape: int) -> np.ndarray:
        return self.draw.integers(0, 256, shape, np.uint8)

    def floats(self, *shape: int) -> np.ndarray:
        return self.draw.integers(-99, 99, shape).astype(np.float32)

    def job(self, pipeline: str | int, **keys: Any) -> Json:
        """Runs a text, or a handle."""
        name = "pipeline" if isinstance(pipeline, str) else "handle"
        return self.control.result("run", **{name: pipeline}, **keys)

    def open(self, text: str) -> int:
        return self.control.result("open", pipeline=text)["handle"]

    def assert_refused(self, reply: Json, code: str, part: str) -> None:
        self.assertFalse(reply["ok"], reply)
        self.assertEqual(reply["error"]["code"], code, reply)
        self.assertIn(part, reply["error"]["message"])


class Parameters(JsonTest):
    def test_each_job_has_its_own_box_and_side(self) -> None:
        image = self.pixels(30, 41, 3)
        axes = {"none": (), "h": 1, "v": 0, "hv": (0, 1)}
        for side in [*axes] * 5:
            x, y, width, height = (int(n) for n in self.draw.integers(1, 15, 4))
            params = {"box": [x, y, width, height], "side": side}
            made = self.job("crop={box},flip={side}", params=params, **picture(image))
            self.assertEqual((made["width"], made["height"]), (width, height))
            expected = np.flip(image[y : y + height, x : x + width], axes[side])
            np.testing.assert_array_equal(decoded(made), expected.ravel())

    def test_a_value_does_what_it_would_in_the_text(self) -> None:
        image = picture(self.pixels(12, 17, 3))
        for template, text, values in [
            ("crop={p}", "5x4+2+3", [[2, 3, 5, 4], [2.0, 3.0, 5.0, 4.0], "2, 3, 5, 4", "2/3/5/4"]),
            ("crop={p}", "5x4", [[5, 4], " 5X4\r"]),
            ("resize={p}", "7", [7, [7]]),
            ("convert=bgr,resize=9x5:{p},tensor", "area", ["AREA"]),
            ("convert=bgr,resize=9x5:{p},tensor", "nearest", []),
            ("letterbox={p}", "20x9", [[20, 9]]),
            ("letterbox=20x20:pad={p}", "3", [3]),
            ("blur={p}:sigma={p},erode={p}", "5", [5]),
            ("threshold={p}", "99.5", [99.5]),
            ("tensor:mean={p}:std={p}", "0.485/0.456/0.406", [[0.485, 0.456, 0.406]]),
            ("tensor,scale={p}:{p}", "-1e-3", [-0.001]),
        ]:
            expected = self.job(template.replace("{p}", text), **image)
            for value in [text, *values]:
                self.assertEqual(self.job(template, params={"p": value}, **image), expected)

    def test_describe_and_capacity_take_them(self) -> None:
        self.control.result("attach", version=1)
        shape = {"format": "gray", "width": 2000, "height": 2000}
        text = "resize={size},stats"
        keys = {"params": {"size": [900, 700]}, **shape}
        capacity = self.control.result("capacity", handle=self.open(text), **keys)
        plain = self.control.result("capacity", handle=self.open("resize=900x700,stats"), **shape)
        self.assertEqual(capacity["item_bytes"], plain["item_bytes"])
        self.assertGreaterEqual(capacity["item_bytes"], 2000 * 2000 + 900 * 700)
        described = self.control.result("describe", pipeline="resize={size}", **keys)
        self.assertEqual(described["size"], 900 * 700)
        for cmd, target in [
            ("describe", {"pipeline": text}),
            ("capacity", {"handle": self.open(text)}),
        ]:
            self.assert_refused(self.control.ask(cmd, **target, **shape), "bad_argument", "missing")


class Branches(JsonTest):
    def test_each_result_is_that_of_its_own_chain(self) -> None:
        text = """
            [gray]threshold=200,bbox[bright];
            convert=gray[gray];
            [gray]histogram[levels];
            convert=rgb,resize=9x7[small];
            [small]tensor=f16[input];
            [small]flip=none[copy];
            summary[raw];
        """
        chains = {
            "bright": "convert=gray,threshold=200,bbox",
            "levels": "convert=gray,histogram",
            "input": "convert=rgb,resize=9x7,tensor=f16",
            "copy": "convert=rgb,resize=9x7",
            "raw": "summary",
        }
        # The smaller frame is used where it lies, and the larger one is copied.
        for width, height in [(20, 10), (640, 360)]:
            data = encoded(self.pixels(height * 3 // 2, width))
            keys = {"format": "nv12", "width": width, "height": height, "data": data}
            made = self.job(text, **keys)
            self.assertEqual(list(made), list(chains))
            self.assertEqual(made, {name: self.job(chains[name], **keys) for name in chains})

    def test_a_lone_result_is_under_its_label(self) -> None:
        self.assertEqual(self.job("stats[only]", data="AQIJ"), {"only": stats_of(b"\1\2\x09")})

    def test_a_text_may_be_pasted_from_any_editor(self) -> None:
        image = picture(self.pixels(3, 3, 3))
        text = "convert=gray[g];[g]stats[a];[g]flip=h[b]"
        for pasted in [
            text + ";",
            text.replace(";", ";\r\n") + ";\r\n",
            "\n\t" + text.replace(";", " ;\n\t") + "\n",
            text.replace("[", " [ ").replace("]", " ]\t"),
        ]:
            self.assertEqual(self.job(pasted, **image), self.job(text, **image))

    def test_details_describe_what_run_gives(self) -> None:
        text = "crop={box}[c];[c]summary[levels];[c]flip={side},tensor[input];stats[all]"
        opened = self.control.result("open", pipeline=text, details=True)
        steps = {step["name"]: step for step in self.control.result("steps")["steps"]}
        keys = {"params": {"box": [1, 2, 5, 4], "side": "h"}, **picture(self.pixels(9, 9, 3))}
        made = self.job(opened["handle"], **keys)
        self.assertEqual([result["name"] for result in opened["results"]], list(made))
        for record in opened["results"][::2]:
            self.assertEqual(record["fields"], steps[record["step"]]["fields"])
            self.assertEqual([f["name"] for f in record["fields"]], list(made[record["name"]]))
        shaping = {param["name"]: param["shapes_results"] for param in opened["params"]}
        self.assertEqual(shaping, {"box": True, "side": False})
        self.assertEqual(opened["first_steps"], ["crop", "stats"])

        del keys["data"], made["input"]["data"]
        described = self.control.result("describe", pipeline=text, **keys)["results"]
        self.assertEqual([result["size"] for result in described], [48, 4 * 3 * 4 * 5, 40])
        layout = {"type": "f32", "shape": [3, 4, 5], "to_source": [-1, 0, 6, 0, 1, 2]}
        self.assertEqual(described[1], {"name": "input", **made["input"], **layout})


class Arrays(JsonTest):
    def test_every_type_and_rank(self) -> None:
        for rank, name in enumerate(TYPES):
            shape = [2, 3, 1, 2, 1, 2, 1, 2][: rank % 9]
            dtype = f"{name[0]}{int(name[1:]) // 8}"
            array = self.draw.integers(0 if name[0] == "u" else -100, 100, shape).astype(dtype)
            keys = {"type": name, "shape": shape, "data": encoded(array)}
            made = self.job("summary[values];stats[bytes]", **keys)
            total = array.sum(dtype=np.float64)
            expected = [array.size, array.min(), array.max(), total, total / array.size]
            self.assertEqual(list(made["values"].values()), expected)
            self.assertEqual(made["bytes"], stats_of(array.tobytes()))

    def test_floats_keep_their_dimensions(self) -> None:
        for shape in [[], [0], [3, 0, 2], [2, 3, 4]]:
            a, b = self.floats(*shape), self.floats(*shape)
            keys = {"type": "f32", "shape": shape}
            made = self.job("scale=2,add", data=encoded(a), second=encoded(b), **keys)
            np.testing.assert_array_equal(decoded(made, "f4"), np.ravel(2 * a + b))
            del made["data"]
            self.assertEqual((made["format"], made["type"], made["shape"]), ("array", "f32", shape))
            self.assertEqual(self.control.result("describe", pipeline="scale=2", **keys), made)


class Stacks(JsonTest):
    def test_runs_of_bytes(self) -> None:
        # The longest stack has more items than one batch takes.
        for count, length in [(1, 5), (3, 0), (7, 33), (5000, 3), (3, 300001)]:
            items = self.pixels(count, length)
            made = self.job("stats", stack=count, data=encoded(items))
            self.assertEqual(made, {"items": [stats_of(item.tobytes()) for item in items]})

    def test_images_with_branches_and_one_set_or_many(self) -> None:
        text = "crop={box},convert=bgr,resize=8x6:{how},tensor[t];convert=gray,histogram[h]"
        for side in (21, 150):
            images = self.pixels(9, side, side, 3)
            sets = [
                {"box": [i // 2, 1, 10 + i // 2, 9], "how": ["linear", "area"][i // 2 % 2]}
                for i in range(len(images))
            ]
            for params, each in [(sets, sets), (sets[3], [sets[3]] * len(images))]:
                alone = [self.job(text, params=p, **picture(i)) for p, i in zip(each, images)]
                made = self.job(text, params=params, **stack_of(images))
                self.assertEqual(made, {"items": alone})

    def test_a_stack_may_be_larger_than_the_device(self) -> None:
        with Daemon("--device-memory", "1M") as daemon, daemon.connect() as self.control:
            images = self.pixels(40, 200, 300)
            made = self.job("flip=v,flip=h", **stack_of(images))["items"]
            flipped = [decoded(item).reshape(200, 300) for item in made]
            np.testing.assert_array_equal(flipped, images[:, ::-1, ::-1])

            # Each of these items is cut into pieces too.
            a, b = self.floats(3, 300001), self.floats(3, 300001)
            keys = {"data": encoded(a), "second": encoded(b), "stack": 3, "format": "f32"}
            text = "scale={by}[s];[s]add[y];[s]summary[r];sum[t]"
            made = self.job(text, params=[{"by": by} for by in (1, 2, 3)], **keys)["items"]
            for i, item in enumerate(made):
                total = a[i].sum(dtype=np.float64)
                np.testing.assert_array_equal(decoded(item["y"], "f4"), (i + 1) * a[i] + b[i])
                self.assertEqual(item["r"]["sum"], (i + 1) * total)
                self.assertEqual(item["t"], {"count": 300001, "sum": total})
            status = daemon.status()
            self.assertEqual(status["jobs"]["streamed"], 1)
            self.assertLessEqual(status["memory"]["peak"], 1 << 20)

    def test_frames_run_in_order_and_leave_their_state(self) -> None:
        text = "diff[change];background={rate}[slow]"
        frames = self.pixels(7, 5, 6)
        sets = [{"rate": i / 8} for i in range(len(frames))]
        single, stacked = self.open(text), self.open(text)
        alone = [self.job(single, params=p, **picture(f)) for p, f in zip(sets, frames)]
        made = self.job(stacked, params=sets[:4], **stack_of(frames[:4]))["items"]
        made += self.job(stacked, params=sets[4:6], **stack_of(frames[4:6]))["items"]
        made.append(self.job(stacked, params=sets[6], **picture(frames[6])))
        self.assertEqual(made, alone)
        again = self.job(stacked, params=sets[:4], first_frame=True, **stack_of(frames[:4]))
        self.assertEqual(again["items"], alone[:4])


class State(JsonTest):
    TEXT = "diff,stats"

    def change(self, pipeline: str | int, level: int, **keys: Any) -> int:
        return self.job(pipeline, **frame(level), **keys)["max"]

    def test_a_text_starts_afresh_after_another(self) -> None:
        self.assertEqual([self.change(self.TEXT, level) for level in (10, 30)], [0, 20])
        self.job("stats", data="")
        self.assertEqual([self.change(self.TEXT, level) for level in (35, 42)], [0, 7])
        self.assertEqual(self.change(self.TEXT, 50, first_frame=True), 0)
        self.assertEqual(self.change(self.TEXT, 53, first_frame=False), 3)

    def test_handles_and_the_text_each_keep_their_own(self) -> None:
        early = self.open(self.TEXT)
        self.control.result("attach", version=1)
        streams = [early, self.open(self.TEXT), self.open(self.TEXT), self.TEXT]
        for turn in range(3):
            changes = [self.change(stream, turn * (i + 1)) for i, stream in enumerate(streams)]
            self.assertEqual(changes, [1, 2, 3, 4] if turn else [0] * 4)
        self.job("stats", data="")
        self.assertEqual([self.change(stream, 10) for stream in streams], [8, 6, 4, 0])

    def test_run_and_the_ring_do_not_see_each_others_frames(self) -> None:
        early = self.open(self.TEXT)
        ring = Ring(self.control)
        self.addCleanup(ring.memory.close)
        handle = self.open(self.TEXT)
        with memfd(bytes(range(256))) as fd:
            region = self.control.result("map", [fd])["handle"]

        def in_ring(pipeline: int, level: int) -> tuple[int, Any]:
            return ring.run(pipeline, [(region, level, 1, 0)], image=(GRAY, 1, 1))

        for level, expected in [(10, 0), (30, 20)]:
            self.assertEqual(in_ring(handle, level)[1][3], expected)
            self.assertEqual(self.job(handle, **frame(3 * level, 1))["max"], 3 * expected)
        self.assertIn("not this connection's", in_ring(early, 1)[1])
        self.control.result("close", handle=handle)
        self.assertIn("is closed", in_ring(handle, 1)[1])

    def test_close_frees_the_handle_and_its_state(self) -> None:
        with Daemon("--user-handles", "4") as daemon, daemon.connect() as self.control:
            for attached in (False, True):
                if attached:
                    self.control.result("attach", version=1)
                for turn in range(6):
                    handle = self.open(self.TEXT)
                    if turn % 3:
                        self.assertEqual(self.change(handle, turn), 0)
                    with daemon.connect() as other:
                        self.assert_refused(other.ask("close", handle=handle), "bad_handle", "not")
                    self.assertEqual(
                        self.control.result("close", handle=handle), {"handle": handle}
                    )
                    for cmd, keys in [("close", {}), ("run", frame(1))]:
                        reply = self.control.ask(cmd, handle=handle, **keys)
                        self.assert_refused(reply, "bad_handle", str(handle))
            wait_for(lambda: daemon.status()["memory"]["used"] == 0)

    def test_a_bad_request_changes_nothing(self) -> None:
        handle = self.open("crop={box},diff,stats")
        box = {"box": [0, 0, 2, 2]}
        two = stack_of(np.full((2, 4, 4), 200, np.uint8))
        plain = {"format": None, "width": None, "height": None}
        self.change(handle, 0, params=box)
        cases: list[tuple[Json, str, str]] = [
            ({"params": None}, "bad_argument", "{box} is missing"),
            ({"params": {**box, "side": "h"}}, "bad_argument", 'unknown parameter "side"'),
            ({"params": {**box, " box": "1x1"}}, "bad_argument", "given twice"),
            ({"params": {"box": [0, 0, 2.5, 2]}}, "bad_argument", "whole numbers"),
            ({"params": {"box": [-1, 0, 2, 2]}}, "bad_argument", "not a rectangle"),
            ({"params": {"box": [0, 0, 2]}}, "bad_argument", "not a rectangle"),
            ({"params": {"box": []}}, "bad_argument", "is empty"),
            ({"params": {"box": [3, 3, 2, 2]}}, "bad_shape", "outside the 4x4 image"),
            ({"params": {"box": None}}, "bad_argument", "a string, a number or a list"),
            ({"params": {"box": ["0", 0, 2, 2]}}, "bad_argument", "a string, a number or a list"),
            ({"params": {"box": "2x2\nside=h"}}, "bad_argument", "line break"),
            ({"params": {"box": " " * 5000}}, "limit", "4095 bytes"),
            ({"params": [box]}, "bad_request", "must be an object"),
            ({"stack": 0}, "bad_request", "from 1 to"),
            ({"stack": 2**20 + 1}, "limit", "from 1 to 1048576"),
            ({"stack": True}, "bad_request", "whole number"),
            ({"stack": 2}, "bad_shape", "not 2 items of gray 4x4"),
            ({**two, "params": [box]}, "bad_argument", "1 sets for 2 items"),
            ({**two, "params": [box, 7]}, "bad_request", "must be an object"),
            ({**two, "params": [box, {}]}, "bad_argument", "item 1: parameter {box} is missing"),
            ({**two, "params": [{}, box]}, "bad_argument", "item 0: parameter {box} is missing"),
            ({**two, "params": [box, {"box": "3x3"}]}, "bad_shape", "item 1: its parameters make"),
            ({"type": "u8", "shape": [16]}, "bad_shape", "describe an array"),
            ({**plain, "type": "u8"}, "bad_request", '"shape"'),
            ({**plain, "shape": [16]}, "bad_request", '"type"'),
            ({**plain, "type": "int", "shape": [16]}, "bad_shape", "f64 or bf16"),
            ({**plain, "type": "u8", "shape": [-1]}, "bad_request", "whole numbers"),
            ({**plain, "type": "u8", "shape": [1] * 9}, "limit", "9 dimensions"),
            ({**plain, "type": "u8", "shape": [2**32] * 2}, "bad_shape", "larger than any memory"),
            ({**plain, "type": "u8", "shape": [4, 4]}, "bad_shape", "not an array of u8 (4, 4)"),
            ({"second": "AAAAAA=="}, "bad_shape", "only add and mul"),
            ({"priority": "urgent"}, "bad_request", "normal, low or high"),
            ({"first_frame": 1}, "bad_request", "true or false"),
            ({"pipeline": "stats"}, "bad_request", "not both"),
            ({"handle": 0}, "bad_handle", "pipeline 0"),
            ({"handle": None}, "bad_request", '"pipeline" is missing'),
        ]
        for level, (keys, code, part) in enumerate(cases, 1):
            request = {"handle": handle, "params": box, "first_frame": True, **frame(200), **keys}
            given = {key: value for key, value in request.items() if value is not None}
            with self.subTest(keys=keys):
                self.assert_refused(self.control.ask("run", **given), code, part)
            self.assertEqual(self.change(handle, level, params=box), 1)

    def test_a_text_that_is_refused_at_once_keeps_the_last_ones_state(self) -> None:
        self.change(self.TEXT, 0)
        cases: list[tuple[str, Json, str, str]] = [
            ("[a]stats", {}, "bad_pipeline", "unknown label [a] at column 2"),
            ("flip=h[a];stats", {}, "bad_pipeline", "[a] is unused"),
            ("[a]flip=h[b];[b]flip=v[a]", {}, "bad_pipeline", "cycle"),
            ("summary", {"type": "i32", "shape": [2]}, "bad_shape", "an array of i32 (2) is 8"),
            ("sum", {"type": "i32", "shape": [0]}, "bad_shape", "use summary"),
            ("histogram", {"stack": 2**20}, "limit", "split the stack"),
        ]
        for level, (text, keys, code, part) in enumerate(cases, 1):
            self.assert_refused(self.control.ask("run", pipeline=text, data="", **keys), code, part)
            self.assertEqual(self.change(self.TEXT, level), 1)


class Priorities(harness.DaemonTest):
    """With this little memory, each batch has one item. So the batches count the shares."""

    ITEMS = 40

    def request(self, count: int, priority: str) -> Json:
        keys = stack_of(np.zeros((count, 1, 1), np.uint8))
        return {"pipeline": "resize=1500x1400:nearest,stats", "priority": priority, **keys}

    def launched(self, control: Control) -> int:
        return control.result("status")["batches"]["launched"]

    def test_each_priority_gets_more_than_the_next(self) -> None:
        with Daemon("--device-memory", "4M") as daemon, daemon.connect() as control:
            for higher, lower in [("high", "normal"), ("normal", "low")]:
                with daemon.connect() as rival:
                    idle = self.launched(control)
                    line = json.dumps({"cmd": "run", **self.request(100000, higher)})
                    rival.socket.sendall(line.encode() + b"\n")
                    wait_for(lambda idle=idle: self.launched(control) > idle)
                    before = self.launched(control)
                    control.result("run", **self.request(self.ITEMS, lower))
                    # Equal shares would give twice the items, and these give five times, less the
                    # two turns that a new client has in hand. A slow test can only count more.
                    self.assertGreater(self.launched(control) - before, 3.5 * self.ITEMS)
                # The rival has left in the middle of its stack, so the rest of that is dropped.
                wait_for(lambda: daemon.status()["regions"]["count"] == 1)
                self.assertLess(self.launched(control) - before, 100000)


if __name__ == "__main__":
    harness.main()
