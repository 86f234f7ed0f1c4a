"""cubatch run on live video: pipes, and cameras that the test starts on loopback."""

from __future__ import annotations

import json
import os
import select
import signal
import subprocess
from pathlib import Path
from typing import IO

import harness
from clips import H264, LUMA, Clips, Line, clip, sums, ts_frame_starts
from harness import CUBATCH, PATIENCE_S, y4m
from rtsp_server import PASSWORD, Camera
from test_cli import random_frames
from test_files import np

Process = subprocess.Popen[bytes]
LIVE = (*H264, "-bf", "0")


class Live(Clips):
    def start(self, *arguments: str) -> Process:
        process = subprocess.Popen(
            [CUBATCH, "run", *arguments],
            cwd=self.folder,
            env=self.daemon.environment(),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def read_line(self, stream: IO[bytes] | None) -> str:
        assert stream and select.select([stream], [], [], PATIENCE_S)[0], "waited in vain"
        return stream.readline().decode()

    def read_lines(self, process: Process, count: int) -> list[Line]:
        return [json.loads(self.read_line(process.stdout)) for _ in range(count)]

    def assert_says(self, process: Process, *parts: str) -> None:
        line = self.read_line(process.stderr)
        self.assertNotIn(PASSWORD, line)
        for part in parts:
            self.assertIn(part, line)

    def interrupt(self, process: Process) -> bytes:
        process.send_signal(signal.SIGINT)
        output, errors = process.communicate(timeout=PATIENCE_S)
        self.assertEqual((process.returncode, errors), (0, b""))
        return output

    def camera(self) -> Camera:
        camera = Camera()
        self.addCleanup(camera.close)
        return camera


class Pipes(Live):
    def test_a_live_stream_is_answered_frame_by_frame(self) -> None:
        # The demuxer and its parser each know that a frame has ended only when the next starts.
        content = clip("ts", *LIVE)
        starts = ts_frame_starts(content)
        process = self.start(LUMA, "-")
        assert process.stdin
        process.stdin.write(content[: starts[3]])
        for n in range(8):
            self.assertEqual(self.read_lines(process, 1)[0]["frame"], n)
            process.stdin.write(content[starts[n + 3] : starts[n + 4]])

    def test_a_named_pipe_drops_and_resumes(self) -> None:
        path = self.folder / "camera"
        os.mkfifo(path)
        plain = y4m(96, 64, random_frames(30, 96 * 64), "Cmono")
        process = self.start("--follow", f"{LUMA}[s];convert=gray[a]", "camera", "-o", "all.npy")
        expected = []
        for content in [clip("ts", *LIVE), plain + b"FRAME\ncut", clip("mkv", "-c:v", "ffv1")]:
            path.write_bytes(content)
            lines = self.read_lines(process, 30)
            self.assertEqual([r["frame"] - len(expected) for r in lines], list(range(30)))
            if expected:
                self.assert_says(process, f"camera has resumed at frame {len(expected)}")
            self.assert_says(process, "camera has dropped", "cut short" * content.endswith(b"cut"))
            expected += [line["s"]["sum"] for line in lines]
            # A program that comes back may make its pipe anew.
            if content.endswith(b"cut"):
                path.unlink()
                os.mkfifo(path)
        self.assertEqual(self.interrupt(process), b"")
        self.assertEqual(np.load(self.folder / "all.npy").sum((1, 2)).tolist(), expected)

    def test_files_and_unnamed_pipes_are_read_once(self) -> None:
        content = clip("ts", *LIVE)
        for pipe in ("-", "/dev/stdin"):
            lines = self.lines("--follow", LUMA, self.write("a", content), pipe, input=content)
            self.assertEqual(len(lines), 60)

    def test_an_error_that_will_not_pass_ends_the_input(self) -> None:
        os.mkfifo(self.folder / "camera")
        process = self.start("--follow", "convert=gray,crop=500x500,stats", "camera")
        (self.folder / "camera").write_bytes(clip("ts", *LIVE, frames=3))
        self.assert_says(process, "camera", "crop")
        self.assertEqual(process.wait(PATIENCE_S), 1)


class Cameras(Live):
    def test_a_camera_drops_and_resumes(self) -> None:
        camera, content = self.camera(), clip("h264", *LIVE)
        expected = sums(self.lines(LUMA, self.write("a.h264", content)))
        process = self.start("--follow", f"{LUMA}[s];convert=gray[a]", camera.url(), "-o{name}.npy")
        for first in (0, 30):
            session = camera.sessions.get(timeout=PATIENCE_S)
            session.send(content)
            # Only the last frame waits, because the parser cannot know that it has ended.
            lines = self.read_lines(process, 29)
            if first:
                self.assert_says(process, "has resumed at frame 30")
                self.assertNotIn(PASSWORD, Path(f"/proc/{process.pid}/cmdline").read_text())
                lines += map(json.loads, self.interrupt(process).splitlines())
            else:
                session.drop()
                lines += self.read_lines(process, 1)
                self.assert_says(process, camera.url("***"), "has dropped")
            count = 29 if first else 30
            self.assertEqual(
                [(r["input"], r["frame"], r["time"], r["s"]["sum"]) for r in lines[:count]],
                [(camera.url("***"), first + n, n / 25, expected[n]) for n in range(count)],
            )
        made = np.load(self.folder / f"127.0.0.1_{camera.port}_main.npy")
        self.assertEqual(made.shape, (30 + len(lines), 64, 96))

    def test_many_cameras_run_at_the_same_time(self) -> None:
        camera = self.camera()
        urls = [camera.url(path=str(n)) for n in range(12)]
        process = self.start("--follow", LUMA, *urls)
        for session in [camera.sessions.get(timeout=PATIENCE_S) for _ in urls]:
            session.send(clip("h264", *LIVE, frames=3))
        found = sorted((line["input"], line["frame"]) for line in self.read_lines(process, 24))
        shown = [url.replace(PASSWORD, "***") for url in urls]
        self.assertEqual(found, sorted((url, n) for url in shown for n in (0, 1)))
        self.interrupt(process)

    def test_a_silent_camera_times_out(self) -> None:
        camera = self.camera()
        done = self.cubatch("run", LUMA, camera.url(), "--timeout-ms", "200")
        self.assert_exit(done, 1, "no video for 200 ms", "--timeout-ms")
        process = self.start("--follow", LUMA, camera.url(), "--timeout-ms", "200")
        self.assert_says(process, "is down", "no video for 200 ms")
        for _ in range(3):
            camera.sessions.get(timeout=PATIENCE_S)
        self.interrupt(process)

    def test_a_signal_ends_the_wait_for_a_camera(self) -> None:
        listener = self.listen()
        url = f"rtsp://127.0.0.1:{listener.getsockname()[1]}/"
        process = self.start("--follow", LUMA, url, "--timeout-ms", "3600000")
        self.addCleanup(listener.accept()[0].close)
        self.interrupt(process)

    def test_a_stream_over_tcp_but_no_playlist(self) -> None:
        listener = self.listen()
        url = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        self.write("other.ts", clip("ts", *LIVE))
        playlist = b"ffconcat version 1.0\nfile other.ts\n"
        for content, code, count in [(clip("ts", *LIVE), 0, 30), (playlist, 1, 0)]:
            process = self.start("stats", url)
            with listener.accept()[0] as connection:
                connection.sendall(content)
            output, errors = process.communicate(timeout=PATIENCE_S)
            self.assertEqual((process.returncode, len(output.splitlines())), (code, count), errors)

    def test_no_error_shows_a_password(self) -> None:
        camera = self.camera()
        place = f"127.0.0.1:{camera.port}"
        for arguments, code, part in [
            ([LUMA, camera.url("wrong-s3cret")], 1, "401"),
            ([LUMA, camera.url("s3cret@s3cret")], 1, f"admin:***@{place}"),
            ([LUMA, f"rtsp://{place}/user=me_password=s3cret&channel=2"], 1, "=***&channel=2"),
            ([LUMA, f"rtsp://{place}/a?access_token=s3cret"], 1, "token=***"),
            ([LUMA, f"rtps://me:s3cret/s3cret@{place}/"], 1, "must start with rtsp"),
            ([camera.url("s3cret"), camera.url("s3cret")], 2, "needs a pipeline"),
            (["convert=rgb", *[camera.url("s3cret")] * 2, "-o", "{path}.npy"], 2, "both"),
            (["stats", "--bytes", camera.url("s3cret")], 2, "--bytes"),
        ]:
            done = self.cubatch("run", *arguments)
            self.assert_exit(done, code, part)
            self.assertNotIn("s3cret", done.errors + done.stdout.decode() + self.daemon.log())


if __name__ == "__main__":
    harness.main()
