"""The cubatch command and the examples, on generated files and on samples."""

import ast
import json
import os
import random
import select
import signal
import struct
import subprocess

import harness
from harness import BUILD, CUBATCH, run, sample, stats_of, y4m


def records(done):
    return [json.loads(line) for line in done.stdout.decode().splitlines()]


def read_npy(path):
    content = path.read_bytes()
    assert content[:8] == b"\x93NUMPY\1\0"
    end = 10 + struct.unpack_from("<H", content, 8)[0]
    header = ast.literal_eval(content[10:end].decode())
    assert end % 64 == 0 and header["fortran_order"] is False
    return header["descr"], header["shape"], content[end:]


def random_frames(count, size, seed=1):
    draw = random.Random(seed)
    return [draw.randbytes(size) for _ in range(count)]


class Case(harness.DaemonTest):
    def write(self, name, content):
        (self.folder / name).write_bytes(content)
        return name

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def spawn(self, *arguments):
        process = subprocess.Popen(
            [CUBATCH, *arguments],
            cwd=self.folder,
            env=self.daemon.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.addCleanup(process.communicate)
        return process

    def next_record(self, process):
        self.assertTrue(select.select([process.stdout], [], [], harness.PATIENCE_S)[0])
        return json.loads(process.stdout.readline())


class Bytes(Case):
    def test_the_line_is_as_documented(self):
        done = self.cubatch("run", "stats", self.write("a.bin", b"\1\2\x09"))
        line = b'{"input":"a.bin","count":3,"min":1,"max":9,"sum":12,"runs":3}\n'
        self.assertEqual((done.returncode, done.stdout, done.errors), (0, line, ""))

    def test_a_thousand_ragged_files(self):
        draw = random.Random(2)
        contents = {f"{n}.bin": draw.randbytes(n * n % 3001) for n in range(1000)}
        done = self.cubatch("run", "stats", *(self.write(*item) for item in contents.items()))
        self.assert_exit(done, 0)
        found = {record.pop("input"): record for record in records(done)}
        self.assertEqual(found, {name: stats_of(data) for name, data in contents.items()})

    def test_runs_cross_the_pieces_of_a_large_input(self):
        piece = 2 << 20
        data = b"\7" * (piece + 1) + b"\3" * (piece - 1) + b"\x09" * (9 * piece) + b"\4"
        expected = {"count": len(data), "min": 3, "max": 9, "sum": sum(data), "runs": 4}
        done = self.cubatch("run", "stats", "-", self.write("big", data), input=data)
        self.assertCountEqual(records(done), [{"input": n, **expected} for n in ("-", "big")])

    def test_a_long_pipe_takes_little_shared_memory(self):
        mebibytes = 8192 if harness.BACKEND == "cuda" else 512
        process = self.spawn("run", "stats", "-")
        most = 0
        for n in range(mebibytes // 16):
            process.stdin.write(bytes([n % 2 + 1]) * (16 << 20))
            most = max(most, self.daemon.status()["regions"]["bytes"])
        process.stdin.close()
        process.stdin = None
        size = mebibytes << 20
        totals = {"count": size, "min": 1, "max": 2, "sum": size * 3 // 2, "runs": mebibytes // 16}
        self.assertEqual(self.next_record(process), {"input": "-", **totals})
        self.assertTrue(0 < most < 256 << 20, most)

    def test_empty_standard_input(self):
        done = self.cubatch("run", "stats", "-")
        self.assertEqual(records(done), [{"input": "-", **stats_of(b"")}])

    def test_any_name_is_valid_json(self):
        names = [b'q"\\\n\t.bin', "\u20ac \U0001f600".encode(), b"\xff\xed\xa0\x80", b"-o"]
        for name in names:
            self.write(os.fsdecode(name), b"x")
        done = self.cubatch("run", "stats", "--", *names)
        expected = [name.decode(errors="replace") for name in names]
        self.assertCountEqual([record["input"] for record in records(done)], expected)

    def test_one_bad_input_does_not_stop_the_others(self):
        self.write("image.PPM", b"P6 1 1 255 ab")
        done = self.cubatch("run", "stats", "no\nsuch", ".", "image.PPM", self.write("ok", b"x"))
        self.assert_exit(
            done, 1, "no?such: No such file", ". is a directory", "image.PPM is cut short"
        )
        self.assertEqual([record["input"] for record in records(done)], ["ok"])

    def test_a_full_disk_is_a_failure(self):
        with open("/dev/full", "wb") as full:
            done = self.cubatch("run", "stats", self.write("a", b"x"), stdout=full)
        self.assert_exit(done, 1, "standard output: No space left")


class Video(Case):
    def test_every_layout_and_header(self):
        for tags, size in [
            ("", 561),
            ("Ip XUNKNOWN=1 C420mpeg2 F30000:1001 A0:0", 561),
            ("C420paldv", 561),
            ("C420", 561),
            ("C422", 741),
            ("C444", 1083),
            ("Cmono", 361),
        ]:
            frames = random_frames(11, size)
            self.write("v.Y4M", y4m(19, 19, frames, tags))
            for pipeline, length in [("stats", size), ("convert=gray,stats", 361)]:
                expected = [
                    {"input": "v.Y4M", "frame": n, **stats_of(frame[:length])}
                    for n, frame in enumerate(frames)
                ]
                self.assertEqual(records(self.cubatch("run", pipeline, "v.Y4M")), expected)

    def test_tags_in_any_order_and_on_frames(self):
        self.write("v.y4m", b"YUV4MPEG2 Cmono H1 W2\nFRAME Ib Xa\n\1\2")
        self.assertEqual(records(self.cubatch("run", "stats", "v.y4m"))[0]["sum"], 3)

    def test_priorities(self):
        self.write("a.bin", b"abc")
        for name in ("low", "normal", "HIGH"):
            done = self.cubatch("run", "stats", "a.bin", "--priority", name)
            self.assertEqual(records(done), [{"input": "a.bin", **stats_of(b"abc")}])
        done = self.cubatch("run", "stats", "a.bin", "--priority", "urgent")
        self.assert_exit(done, 2, "low, normal or high, not urgent")

    def test_matrix_and_range(self):
        for tags, options, expected in [
            ("C420jpeg", [], (254, 0, 0)),
            ("C420jpeg XCOLORRANGE=FULL", [], (238, 14, 14)),
            ("XCOLORRANGE=LIMITED", ["--matrix", "bt709"], (255, 24, 0)),
            ("", ["--matrix=bt709", "--range=full"], (255, 36, 10)),
            ("XCOLORRANGE=FULL", ["--range", "limited"], (254, 0, 0)),
        ]:
            self.write("v.y4m", y4m(1, 1, [[81, 90, 240]], tags))
            self.assert_exit(
                self.cubatch("run", "convert=rgb", "v.y4m", "-o", "o.npy", *options), 0
            )
            for made, wanted in zip(read_npy(self.folder / "o.npy")[2], expected):
                self.assertAlmostEqual(made, wanted, delta=1)

    def test_npy_shapes(self):
        frames = random_frames(20, 36)
        self.write("v.y4m", y4m(6, 4, frames))
        self.write("none.y4m", y4m(6, 4, []))
        for pipeline, kind, shape in [
            ("convert=bgr,resize=5x2", "|u1", (2, 5, 3)),
            ("convert=rgb,tensor", "<f4", (3, 4, 6)),
            ("convert=gray,tensor=f16", "<f2", (1, 4, 6)),
            ("convert=gray", "|u1", (4, 6)),
        ]:
            self.assert_exit(self.cubatch("run", pipeline, "v.y4m", "none.y4m", "-o{name}.npy"), 0)
            self.assertEqual(read_npy(self.folder / "v.npy")[:2], (kind, (20, *shape)))
            self.assertEqual(read_npy(self.folder / "none.npy"), (kind, (0, *shape), b""))
        self.assertEqual(read_npy(self.folder / "v.npy")[2], b"".join(f[:24] for f in frames))

    def test_a_cut_off_video_is_answered_up_to_the_cut(self):
        whole = y4m(19, 19, random_frames(13, 561))
        self.write("whole.y4m", whole)
        for missing, part in [(1, "560 of 561"), (561, "0 of 561"), (564, "0 of 561")]:
            self.write("cut.y4m", whole[:-missing])
            done = self.cubatch("run", "stats", "cut.y4m", "whole.y4m")
            self.assert_exit(done, 1, f"frame 12 of cut.y4m is cut short: {part} bytes")
            self.assertEqual(len(records(done)), 25)
        self.write("cut.npy", b"earlier")
        done = self.cubatch("run", "convert=rgb", "cut.y4m", "whole.y4m", "-o", "{name}.npy")
        self.assert_exit(done, 1, "cut short")
        self.assertEqual(self.files(), ["cut.npy", "cut.y4m", "whole.npy", "whole.y4m"])
        self.assertEqual((self.folder / "cut.npy").read_bytes(), b"earlier")

    def test_bad_videos_name_their_cause(self):
        for content, part in [
            (b"", "is empty"),
            (b"\0\0\0 ftypisom", "does not start with YUV4MPEG2"),
            (b"YUV4MPEG2 W2 H2", "header of v.y4m is cut short"),
            (b"YUV4MPEG2 W2 " + b"X" * 5000, "not a line of text"),
            (b"YUV4MPEG2 W2\n", "no height"),
            (b"YUV4MPEG2 W-2 H2\n", "W-2"),
            (b"YUV4MPEG2 W4294967298 H2\n", "W4294967298"),
            (y4m(2, 2, [], "C420p10"), "C420p10"),
            (y4m(2, 2, [bytes(7), bytes(7)]), "frame 1 of v.y4m does not start with FRAME"),
            (y4m(1000000, 1000000, [bytes(9000)]), "9000 of 1500000000000 bytes"),
        ]:
            self.assert_exit(self.cubatch("run", "stats", self.write("v.y4m", content)), 1, part)

    def test_inputs_and_outputs_that_do_not_suit(self):
        self.write("v.y4m", y4m(2, 2, [bytes(6)]))
        self.write("b.bin", b"x")
        self.assert_exit(
            self.cubatch("run", "tensor", "v.y4m", "-o", "o.npy"), 1, "v.y4m", "convert"
        )
        self.assert_exit(self.cubatch("run", "tensor", "b.bin", "-o", "o.npy"), 1, "plain bytes")
        self.assert_exit(
            self.cubatch("run", "convert=rgb", "v.y4m", "-o", "no/o.npy"), 1, "no/o.npy"
        )
        self.assertEqual(self.files(), ["b.bin", "v.y4m"])

    def test_a_live_stream_is_answered_frame_by_frame_and_delays_no_other(self):
        process = self.spawn("run", "stats", "-", self.write("other", b"x"))
        self.assertEqual(self.next_record(process)["input"], "other")
        process.stdin.write(y4m(2, 1, [], "Cmono"))
        for n in range(3):
            process.stdin.write(b"FRAME\n" + bytes([n, n]))
            self.assertEqual(self.next_record(process)["sum"], 2 * n)

    def test_a_killed_run_leaves_no_file(self):
        process = self.spawn("run", "convert=gray", "-", "-o", "{name}.npy")
        process.stdin.write(y4m(512, 512, random_frames(4, 512 * 512), "Cmono"))
        process.send_signal(signal.SIGKILL)
        process.wait()
        self.assertEqual(self.files(), [])

    def test_the_samples(self):
        expected = json.loads(sample("EXPECTED.json").read_text())
        videos = [name for name in expected if name.endswith(".y4m") and "p10" not in name]
        self.assertGreater(len(videos), 10)
        for name in videos:
            found = records(self.cubatch("run", "convert=gray,stats", sample(name)))
            triples = [[record["min"], record["max"], record["sum"]] for record in found]
            self.assertEqual(triples, expected[name]["luma_min_max_sum"], name)
        self.assert_exit(self.cubatch("run", "stats", sample("yuv420p10_input.y4m")), 1, "C420p10")


class Usage(Case):
    def test_usage_errors_come_before_any_work(self):
        for arguments, part in [
            ([], "Usage: cubatch"),
            (["walk"], "walk is not a command"),
            (["run", "stats"], "needs a pipeline and an input"),
            (["run", "stats", "a", "--fast"], "--fast is not an option"),
            (["run", "stats", "a", "-xy"], "-x is not an option"),
            (["run", "stats", "a", "-o"], "-o needs a value"),
            (["run", "stats", "-", "-"], "only once"),
            (["run", "stats", "a", "--range", "tv"], "limited or full"),
            (["run", "blurr=3", "a"], 'unknown step "blurr"'),
            (["run", "convert=rgb", "a"], "needs -o"),
            (["run", "stats", "a", "-o", "o.npy"], "takes no -o"),
            (["run", "convert=rgb", "a", "-o", "o.png"], "must end in .npy"),
            (["run", "convert=rgb", "a", "b", "-o", "o.npy"], "a and b would both"),
            (["run", "convert=rgb", "x/a.y4m", "y/a.y4m", "-o", "{name}.npy"], "both"),
            (["status", "now"], "takes no argument"),
        ]:
            self.assert_exit(self.cubatch(*arguments), 2, part)

    def test_help_needs_no_daemon(self):
        for arguments, part in [([], b"status"), (["run"], b"resize=WxH"), (["status"], b"--json")]:
            done = self.cubatch("--socket", "none", *arguments, "--help")
            self.assert_exit(done, 0)
            self.assertIn(part, done.stdout)
        self.assert_exit(self.cubatch("--socket", "none", "run", "stats", "-"), 1, "start cubatchd")

    def test_steps_are_listed_with_or_without_a_daemon(self):
        (listed,) = records(self.cubatch("steps", "--json"))
        self.assertIn("`cubatch steps` lists the steps", self.cubatch("run", "zzz", "-").errors)
        for arguments in (["steps"], ["--socket", "none", "steps"]):
            text = self.cubatch(*arguments).stdout.decode()
            self.assertTrue(
                all(s["usage"] in text and s["summary"] in text for s in listed["steps"])
            )

    def test_a_mistyped_pipeline_is_pointed_at(self):
        for pipeline, wrong, meant in [
            ("convert=gray, treshold=9", "treshold", "threshold"),
            ("convert=grey", "grey", "gray"),
            ("resize=9x9:linaer", "linaer", "linear"),
            ("diff,blur=5:sgima=2", "sgima", "sigma"),
            ("Hist", "Hist", "histogram"),
            ("stats,blur=4", "4", None),
        ]:
            done = self.cubatch("run", pipeline, "-")
            self.assert_exit(done, 2, f"did you mean {meant}?" if meant else "odd")
            text, caret = done.errors.splitlines()[1:]
            self.assertEqual(caret.index("^"), text.index(wrong))

    def test_status_both_ways(self):
        self.cubatch("run", "stats", "-")
        (status,) = records(self.cubatch("status", "--json"))
        text = self.cubatch("status").stdout.decode()
        self.assertIn(f"backend  {harness.BACKEND}", text)
        self.assertIn(f"jobs     {status['jobs']['completed']} completed", text)


class Examples(Case):
    def example(self, name, *arguments):
        return run(
            BUILD / "examples" / name, *arguments, cwd=self.folder, env=self.daemon.environment()
        )

    def test_ragged_stats(self):
        done = self.example("ragged_stats")
        self.assert_exit(done, 0)
        self.assertIn(b"1000 of 1000 arrays are right", done.stdout)

    def test_resident_buffers(self):
        with harness.Daemon("--device-memory", "48M") as daemon:
            done = run(BUILD / "examples" / "resident_buffers", env=daemon.environment())
            self.assert_exit(done, 0)
            self.assertIn(b"4194304 of 4194304 values are right, with 48 of 48 MiB", done.stdout)
            buffers = daemon.status()["buffers"]
            self.assertEqual((buffers["loads"], buffers["spills"]), (4, 0))

    def test_cameras(self):
        count = 32 if harness.BACKEND == "cuda" else 2
        done = self.example("cameras", str(count), "4")
        self.assert_exit(done, 0)
        for number, line in enumerate(done.stdout.decode().splitlines()):
            self.assertIn(f"camera {number}: motion in {0 if number % 2 else 2} of 4 frames", line)
        self.assertEqual(number, count - 1)

    def test_video_threads(self):
        names = []
        for n in range(1, 13):
            frame = bytes([20 * n] * 15 + [128] * 12)
            names.append(self.write(f"{n}.y4m", y4m(5, 3, [frame] * n, "XCOLORRANGE=FULL")))
        done = self.example("video_threads", *names, "missing.y4m")
        self.assert_exit(done, 1, "missing.y4m: cannot be opened")
        lines = [f"{n}.y4m: {n} frames, mean {20 * n / 255:.4f}" for n in range(1, 13)]
        self.assertCountEqual(done.stdout.decode().splitlines(), lines)


if __name__ == "__main__":
    harness.main()
