"""cubatch run with parameters, branches, typed arrays and stacks, and cubatch steps NAME."""

from __future__ import annotations

import json
import math
import os
import re
import socket
import subprocess
import threading
from pathlib import Path
from typing import Any

import harness
import numpy as np
from harness import BUILD, stats_of, y4m
from test_cli import records
from test_files import GRAY, RGB, VIDEO, Files, npy, pnm

DRAW = np.random.default_rng(3)
TYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def summary_of(array: Any) -> dict[str, Any]:
    values = np.asarray(array).ravel().tolist()
    total = math.fsum(values) if array.dtype.kind == "f" else sum(values)
    return {
        "count": len(values),
        "min": min(values, default=None),
        "max": max(values, default=None),
        "sum": total,
        "mean": total / len(values) if values else None,
    }


def random_array(shape: tuple[int, ...], kind: str) -> Any:
    """The values need all the bytes of a narrow type, and their sum is exact in any type."""
    dtype = np.dtype(kind)
    if dtype.kind == "f":
        return np.asarray(DRAW.integers(-2000, 2000, shape) / 8, dtype)
    most = 1 if dtype.kind == "b" else min(np.iinfo(dtype).max, 1 << 28)
    return np.asarray(DRAW.integers(-most if dtype.kind == "i" else 0, most + 1, shape), dtype)


class Jobs(Files):
    daemon: harness.Daemon

    def lines(self, *arguments: str, **more: Any) -> list[dict[str, Any]]:
        """Returns the lines of a run that succeeds without a warning."""
        done = self.cubatch("run", *arguments, **more)
        self.assertEqual((done.returncode, done.errors), (0, ""))
        return list(records(done))

    def assert_file(self, name: str, expected: Any) -> None:
        self.assert_gives(np.load(self.folder / name), expected)

    def assert_usage_errors(self, cases: list[tuple[list[str], str]]) -> None:
        """The inputs do not exist, so reading one would add an error."""
        for arguments, part in cases:
            done = self.cubatch("run", *arguments)
            self.assert_exit(done, 2, part)
            self.assertEqual(len(done.errors.splitlines()), 1, done.errors)
        self.assertEqual(self.files(), [])

    def jobs_done(self) -> int:
        return int(self.daemon.status()["jobs"]["completed"])


class Parameters(Jobs):
    def test_values_as_lists_and_as_text(self) -> None:
        self.write("v.npy", npy(VIDEO))
        for box in ("1,2,5,3", "5x3+1+2", "1/2/5/3", "1, 2, 5, 3"):
            options = ["--set", f"box={box}", "--set=side=h"]
            made = self.through("crop={box},flip={side}", "v.npy", *options)
            self.assert_gives(made, VIDEO[:, 2:5, 5:0:-1])

    def test_every_input_and_piece_gets_the_values(self) -> None:
        ones = np.ones(700_000, "f4")
        names = [self.write(f"{n}.npy", npy(ones[:n])) for n in (3, 700_000)]
        found = self.lines("scale={by}:{by},sum", *names, "--set", "by=-1.5")
        self.assertCountEqual([line["sum"] for line in found], [-9, -2_100_000])

    def test_a_wrong_parameter_is_one_error_before_any_input(self) -> None:
        crop = ["crop={box},stats", "a", "b"]
        self.assert_usage_errors(
            [
                (crop, "needs a value for {box}: add --set box=VALUE"),
                ([*crop, "--set", "bx=1x1"], "gives bx, but the pipeline has {box}"),
                (["stats", "a", "--set", "box=1x1"], "has no parameter"),
                ([*crop, "--set", "box"], "NAME=VALUE"),
                ([*crop, "--set", "box=1x1", "--set", "box=2x2"], "box twice"),
                ([*crop, "--set", "box=1,2,3"], "parameter {box}"),
                ([*crop, "--set", "box="], "parameter {box}"),
                ([*crop, "--set", "box=1x1\nx=1"], "line break"),
                (["threshold={t},stats", "a", "--set", "t=256"], "parameter {t}"),
                (["scale={by},sum", "a", "--set", "by=0,5"], "parameter {by}"),
                ([*crop, *(f"--set=p{n}=1" for n in range(33))], "more than 32"),
            ]
        )

    def test_a_box_outside_one_image_fails_that_input_alone(self) -> None:
        names = [self.write("small.npy", npy(GRAY[:2])), self.write("large.npy", npy(GRAY))]
        done = self.cubatch("run", "crop={box},stats", *names, "--set", "box=0,0,4,4")
        self.assert_exit(done, 1, "small.npy", "crop")
        self.assertEqual(
            records(done), [{"input": "large.npy", **stats_of(GRAY[:4, :4].tobytes())}]
        )


class Branches(Jobs):
    def test_each_record_is_under_its_label(self) -> None:
        self.write("a.bin", b"\1\2\x09")
        self.assertEqual(
            self.cubatch("run", "stats[s];summary[v]", "a.bin").stdout,
            b'{"input":"a.bin","s":{"count":3,"min":1,"max":9,"sum":12,"runs":3},'
            b'"v":{"count":3,"min":1,"max":9,"sum":12,"mean":4}}\n',
        )
        self.assertEqual(
            self.lines("stats[only]", "a.bin"), [{"input": "a.bin", "only": stats_of(b"\1\2\x09")}]
        )

    def test_records_and_arrays_of_videos(self) -> None:
        frames = VIDEO[..., 0]
        self.write("a.y4m", y4m(8, 6, frames, "Cmono"))
        self.write("{label}.npy", npy(frames[..., None]))
        text = "flip=v[up];\n[up]histogram[levels];\n[up]flip=h[turned];\ntensor[input];stats[all]"
        found = self.lines(text, "a.y4m", "{label}.npy", "-o", "{name}-{label}.npy")
        self.assertCountEqual(
            found,
            [
                {
                    "input": name,
                    "frame": n,
                    "levels": {"bins": np.bincount(frame.ravel(), minlength=256).tolist()},
                    "all": stats_of(frame.tobytes()),
                }
                for name in ("a.y4m", "{label}.npy")
                for n, frame in enumerate(frames)
            ],
        )
        for name in ("a", "{label}"):
            self.assert_file(f"{name}-turned.npy", frames[:, ::-1, ::-1])
            self.assert_file(f"{name}-input.npy", frames[:, None] / np.float32(255))
        self.assertEqual(len(self.files()), 6)

    def test_one_array_needs_no_label_in_its_name(self) -> None:
        self.write("a.ppm", pnm(RGB, 6))
        found = self.lines("summary[all];flip=h[mirror]", "a.ppm", "-o", "b.ppm")
        self.assertEqual(found, [{"input": "a.ppm", "all": summary_of(RGB)}])
        self.assertEqual((self.folder / "b.ppm").read_bytes(), pnm(RGB[:, ::-1], 6))

    def test_records_and_arrays_of_a_pair_in_pieces(self) -> None:
        a, b = (random_array((3, 401, 500), "f4") for _ in range(2))
        self.write("b.npy", npy(b))
        text = "add[both];[both]scale=2[twice];[both]summary[total];scale=-1[minus];sum[first]"
        found = self.lines(text, "-", "b.npy", "-o", "{label}.npy", input=npy(a))
        first = {"count": a.size, "sum": summary_of(a)["sum"]}
        self.assertEqual(found, [{"input": "-", "total": summary_of(a + b), "first": first}])
        self.assert_file("twice.npy", 2 * (a + b))
        self.assert_file("minus.npy", -a)

    def test_only_a_long_input_is_limited_to_the_records_that_pieces_keep(self) -> None:
        text = "histogram[a];histogram[b];stats[c]"
        (line,) = self.lines(text, self.write("short", b"abc"))
        self.assertEqual((line["a"], line["c"]), (line["b"], stats_of(b"abc")))
        done = self.cubatch("run", text, self.write("long", bytes(3 << 20)))
        self.assert_exit(done, 1, "long", "use fewer of them")

    def test_a_result_without_a_place_is_refused(self) -> None:
        two = "flip=h[a];flip=v[b]"
        self.assert_usage_errors(
            [
                ([two, "x"], "[a] and [b], so it needs -o with {label}"),
                ([two, "x", "-o", "{name}.npy"], "needs -o with {label}"),
                ([two, "x", "-o", "-"], "needs -o with {label}"),
                ([two, "x", "y", "-o", "{label}.npy"], "x and y would both"),
                (
                    ["flip=h[a];flip=v[aa]", "x", "xa", "-o", "{name}{label}.npy"],
                    "[aa] of x and [a]",
                ),
                ([two, "b.npy", "-o", "{label}.npy"], "over the input b.npy"),
                (["stats[s];flip=h[a]", "x"], "the array [a], so it needs -o"),
                (["stats[s];flip=h[a]", "x", "-o", "-"], "[a] cannot go to standard output"),
                (["stats[s];bbox[b]", "x", "-o", "{label}.npy"], "takes no -o"),
                (["flip=h", "x", "-o", "{label}.npy"], "end it with a [label]"),
                (["stats[input];bbox[b]", "x"], "label [input]"),
                (["stats[frame]", "x"], "label [frame]"),
            ]
        )

    def test_a_failed_input_leaves_none_of_its_files(self) -> None:
        self.write("cut.y4m", y4m(2, 1, [b"ab", b"c"], "Cmono"))
        self.write("a.ppm", pnm(RGB, 6))
        done = self.cubatch("run", "flip=h[a];flip=v[b]", "cut.y4m", "-o", "{label}.npy")
        self.assert_exit(done, 1, "cut short")
        done = self.cubatch("run", "flip=h[b];tensor[c]", "a.ppm", "-o", "{label}.ppm")
        self.assert_exit(done, 1, "cannot write c.ppm")
        self.assertEqual(self.files(), ["a.ppm", "cut.y4m"])

    def test_the_caret_is_on_the_right_line(self) -> None:
        for text, wrong, place in [
            ("convert=gray[g];\n\t[g]blurr=3[b];\n[g]stats[s]", "blurr", "line 2, column 5"),
            ("convert=gray[g];\r\n\r\n[grey]stats[s]\r\n", "grey", "line 3, column 2"),
            ("blur=4[b];\nstats[s]", "4", "column 6"),
            ("kernel=\u00e9\u00e9,\tthe column 1", "the", "column"),
            (" " * 3000 + "stats,zzz", "zzz", "column 3007"),
        ]:
            done = self.cubatch("run", text, "-")
            self.assert_exit(done, 2, place)
            line, caret = done.errors.splitlines()[1:]
            self.assertEqual(caret.index("^"), line.index(wrong), done.errors)
            self.assertNotIn("?", line)


class Summaries(Jobs):
    def test_every_type_order_and_rank(self) -> None:
        arrays = [
            layout(random_array(shape, order + kind))
            for kind in TYPES
            for order in "<>"
            for shape in [(), (0, 3), (7,), (4, 5), (2, 1, 3, 1, 2, 1, 2, 2), (1,) * 9]
            for layout in (np.asarray, np.asfortranarray)
        ]
        names = [self.write(f"{n}.npy", npy(array)) for n, array in enumerate(arrays)]
        found = {line.pop("input"): line for line in self.lines("summary", *names)}
        self.assertEqual(found, {name: summary_of(array) for name, array in zip(names, arrays)})

    def test_integers_are_exact_and_nan_is_null(self) -> None:
        cases: list[tuple[Any, dict[str, Any]]] = [
            (np.array([2**64 - 2, 1], "u8"), {"max": 2**64 - 2, "sum": 2**64 - 1}),
            (np.array([-(2**63), 2**63 - 1], "i8"), {"min": -(2**63), "sum": -1}),
            (np.array([1, np.nan]), {"count": 2, "min": None, "sum": None}),
        ]
        for array, expected in cases:
            (line,) = self.lines("summary", "-", input=npy(array))
            self.assertEqual(line, {**line, **expected})

    def test_large_arrays_go_in_pieces(self) -> None:
        for array in [
            random_array((1500, 1401), ">i4"),
            random_array((1 << 19,), "f8"),
            random_array((2100, 2001), "u1"),
            np.asfortranarray(random_array((1100, 1001), "f2")),
        ]:
            before = self.jobs_done()
            expected = summary_of(array)
            found = self.lines("summary", "-", self.write("a.npy", npy(array)), input=npy(array))
            self.assertCountEqual(found, [{"input": name, **expected} for name in ("-", "a.npy")])
            self.assertEqual(self.jobs_done() - before, 2 * math.ceil(array.nbytes / (2 << 20)))

    def test_images_and_frames_give_their_samples(self) -> None:
        frames = random_array((2, 27), "u1")
        self.assertEqual(
            self.lines("summary", self.write("v.y4m", y4m(5, 3, frames))),
            [{"input": "v.y4m", "frame": n, **summary_of(frames[n])} for n in range(2)],
        )
        (line,) = self.lines("convert=bgr,summary", self.write("a.npy", npy(RGB)))
        self.assertEqual(line, {"input": "a.npy", **summary_of(RGB)})

    def test_a_type_without_a_summary_is_refused(self) -> None:
        self.assert_refused("summary", "a.npy", npy(np.zeros(2, "c8")), "complex64 2", "astype")
        self.assert_refused("summary[a];sum[b]", "a.npy", npy(np.zeros(2, "i4")), "takes float32")


class Warnings(Jobs):
    def assert_warns_once(self, done: Any, *parts: str) -> None:
        self.assert_exit(done, 0, "warning", *parts)
        self.assertEqual(len(done.errors.splitlines()), 1, done.errors)

    def test_the_bytes_of_a_typed_array(self) -> None:
        array = np.array([1000, -5, 70000], "i4")
        names = [self.write(f"{n}.npy", npy(array)) for n in range(20)]
        done = self.cubatch("run", "stats", *names)
        self.assert_warns_once(done, "is int32 3", "stats reads its bytes", "summary")
        self.assertCountEqual(
            records(done), [{"input": name, **stats_of(array.tobytes())} for name in names]
        )
        done = self.cubatch("run", "summary[v];histogram[h]", "0.npy")
        self.assert_warns_once(done, "histogram reads its bytes")
        self.assertEqual(records(done)[0]["v"], summary_of(array))

    def test_the_bytes_of_a_coded_file(self) -> None:
        for pipeline, name, content, parts in [
            ("stats", "a.png", PNG, ("a PNG image", "--decode")),
            ("histogram", "upload", b"\xff\xd8\xff\xe0", ("a JPEG image", "--decode")),
            ("summary", "a.mp4", b"\0\0\0\x18ftypisom", ("MP4", "--decode")),
            ("summary", "a.dat", npy(GRAY), ("name it .npy",)),
        ]:
            done = self.cubatch("run", pipeline, self.write(name, content), name)
            self.assert_warns_once(done, name, *parts)
            self.assertEqual(done.stdout, self.cubatch("run", pipeline, "--bytes", name).stdout * 2)
        done = self.cubatch("run", "stats", "-", input=PNG)
        self.assert_warns_once(done, "standard input is a PNG image")
        self.assertEqual(records(done), [{"input": "-", **stats_of(PNG)}])

    def test_bytes_that_are_meant_bring_no_warning(self) -> None:
        self.write("floats.npy", npy(np.ones(3, "f4")))
        for arguments in [
            ["stats", "--bytes", self.write("a.png", PNG)],
            ["stats", self.write("text.png", b"BM is not a picture")],
            ["stats", self.write("bytes.npy", npy(np.ones(3, "u1")))],
            ["summary", "floats.npy"],
            ["scale=2,stats", "floats.npy"],
        ]:
            self.assertEqual(len(self.lines(*arguments)), 1)


class Stacks(Jobs):
    def test_the_first_axis_goes_in_few_jobs(self) -> None:
        rows = random_array((10_000, 3), "i2")
        before = self.jobs_done()
        self.assertEqual(
            self.lines("summary", "--frames", self.write("a.npy", npy(rows))),
            [{"input": "a.npy", "frame": n, **summary_of(row)} for n, row in enumerate(rows)],
        )
        self.assertEqual(self.jobs_done() - before, 3)

    def test_state_and_files_go_on_from_stack_to_stack(self) -> None:
        frames = random_array((300, 100, 101), "u1")
        changes = np.abs(np.diff(frames.astype(int), axis=0, prepend=frames[:1])).astype("u1")
        self.write("a.npy", npy(frames))
        for name, more in [("a.npy", {}), ("-", {"input": npy(frames)})]:
            text = "diff[d];[d]flip=none[changes];[d]stats[s]"
            found = self.lines(text, "--frames", name, "-o", "{label}.npy", **more)
            self.assertEqual([line["s"]["sum"] for line in found], changes.sum((1, 2)).tolist())
            self.assert_file("changes.npy", changes)
        self.lines("diff", "--frames", "a.npy", "-o", "changes.pgm")
        self.assertEqual(
            (self.folder / "changes.pgm").read_bytes(), b"".join(pnm(f, 5) for f in changes)
        )

    def test_a_pair_from_a_file_and_a_pipe(self) -> None:
        a, b = (random_array((9000, 2, 5), "f4") for _ in range(2))
        self.lines("mul", "--frames", self.write("a.npy", npy(a)), "-", "-o", "c.npy", input=npy(b))
        self.assert_file("c.npy", a * b)

    def test_a_live_array_is_answered_as_it_arrives(self) -> None:
        content = npy(np.arange(12, dtype="i4").reshape(6, 2))
        process = self.spawn("run", "summary", "--frames", "-")
        process.stdin.write(content[:-20])
        self.assertEqual([self.next_record(process)["sum"] for _ in range(3)], [1, 5, 9])
        process.stdin.write(content[-20:])
        self.assertEqual([self.next_record(process)["sum"] for _ in range(3)], [13, 17, 21])

    def test_a_cut_off_array_is_answered_up_to_the_cut(self) -> None:
        done = self.cubatch("run", "summary", "--frames", "-", input=npy(np.ones((50, 4)))[:-1])
        self.assert_exit(done, 1, "cut short: 1599 of 1600")
        self.assertEqual([line["frame"] for line in records(done)], list(range(49)))


class WithoutExtensions(Jobs):
    """The daemon is behind a proxy that hides its features, so it looks like an older one."""

    @staticmethod
    def forward(source: socket.socket, target: socket.socket) -> None:
        while True:
            data, fds, _, _ = socket.recv_fds(source, 1 << 16, 8)
            if not data:
                return
            socket.send_fds(target, [re.sub(rb',"features":\[.*?\]', b"", data)], fds)
            for fd in fds:
                os.close(fd)

    def serve_one(self, listener: socket.socket) -> None:
        with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(str(self.daemon.path))
            replies = threading.Thread(target=self.forward, args=(daemon, client))
            replies.start()
            self.forward(client, daemon)
            daemon.shutdown(socket.SHUT_RDWR)
            replies.join()

    def run_behind_proxy(self, *arguments: str) -> subprocess.CompletedProcess[bytes]:
        path = Path(self.folder, "proxy")
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(harness.PATIENCE_S)
            listener.bind(str(path))
            listener.listen()
            server = threading.Thread(target=self.serve_one, args=(listener,))
            server.start()
            done: subprocess.CompletedProcess[bytes] = self.cubatch(
                "--socket", path, "run", *arguments
            )
            server.join()
        path.unlink()
        return done

    def test_released_pipelines_give_the_same(self) -> None:
        self.write("v.npy", npy(VIDEO))
        for arguments in [
            ["stats"],
            [" Convert = gray ,\n HISTOGRAM "],
            ["convert=gray,diff,threshold=99,bbox"],
            ["tensor", "-o", "-"],
        ]:
            before = self.jobs_done()
            done = self.run_behind_proxy(*arguments, "v.npy")
            self.assert_exit(done, 0)
            self.assertEqual(self.jobs_done() - before, len(VIDEO))
            self.assertEqual(done.stdout, self.cubatch("run", *arguments, "v.npy").stdout)

    def test_a_refused_text_may_be_too_new(self) -> None:
        self.assert_exit(self.run_behind_proxy("zzz", "-"), 2, "unknown step", "too old")


class Steps(Jobs):
    def test_one_step_shows_its_options_and_fields(self) -> None:
        for name, parts in [
            ("Letterbox", ["letterbox=WxH", "integer from 0 to 255; 114 by default; may be a {"]),
            ("convert", ["rgb|bgr|gray; required; cannot be a {parameter}"]),
            ("histogram", ["Fields:", "u64, a list of 256"]),
        ]:
            done = self.cubatch("--socket", "none", "steps", name)
            self.assert_exit(done, 0)
            for part in parts:
                self.assertIn(part, done.stdout.decode())
        self.assert_exit(self.cubatch("steps", "walk"), 2, "no step walk")
        self.assert_exit(self.cubatch("steps", "blur", "crop"), 2, "one name")

    def test_every_step_matches_its_table(self) -> None:
        for step in json.loads(self.cubatch("steps", "--json").stdout)["steps"]:
            self.assertEqual(records(self.cubatch("steps", step["name"], "--json")), [step])
            lines = self.cubatch("steps", step["name"]).stdout.decode().splitlines()
            self.assertEqual(
                [line.split()[0] for line in lines[2:] if line.startswith(" ")],
                [item["name"] for item in step["options"] + step.get("fields", [])],
            )

    def test_the_example_of_parameters(self) -> None:
        done = harness.run(BUILD / "examples" / "crops", env=self.daemon.environment())
        self.assert_exit(done, 0)
        self.assertEqual(
            done.stdout.decode().splitlines()[1],
            "200x100+300+20: the mean is 99.5, and the input starts with 0.294, "
            "at (300, 20) of the picture",
        )


if __name__ == "__main__":
    harness.main()
