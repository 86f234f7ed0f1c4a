"""cubatch run while its daemon restarts."""

import contextlib
import fcntl
import json
import os
import shutil
import signal
import socket
import subprocess
import termios
import time
from pathlib import Path

import harness
from harness import CUBATCH, PATIENCE_S, Daemon, stats_of, wait_for, y4m
from test_cli import Case, random_frames
from test_cli_kernels import SHIFT
from test_compiler import require_compiler
from test_files import DRAW, np, npy

PIECE = 2 << 20
WINDOW = 8


def pause(pid):
    """Returns False if the process has ended."""

    def state():
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]

    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: state() in "TZ")
    return state() == "T"


def by_input(output):
    """Each input's lines, in the order in which they were printed."""
    lines = {}
    for line in output.splitlines():
        lines.setdefault(json.loads(line)["input"], []).append(line)
    return lines


class Restarting(Case):
    """Each test has a daemon of its own, which it may replace."""

    @classmethod
    def setUpClass(cls):
        pass

    def setUp(self):
        super().setUp()
        self.path = self.folder / "socket"
        self.daemon = None
        self.addCleanup(self.stop)
        self.start()

    def start(self, **options):
        self.daemon = Daemon("--socket", self.path, path=self.path, **options)

    def stop(self, how=signal.SIGTERM):
        daemon, self.daemon = self.daemon, None
        if daemon:
            with daemon.directory:
                daemon.process.send_signal(how)
                daemon.process.wait(PATIENCE_S)

    def restart(self, how=signal.SIGKILL, **options):
        self.stop(how)
        self.start(**options)

    def begin(self, *arguments, stdin=subprocess.PIPE):
        """Starts a run that can print only a few pages before the test reads them."""
        process = subprocess.Popen(
            [CUBATCH, "run", "--socket", self.path, *arguments],
            cwd=self.folder,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        with contextlib.suppress(OSError):  # More than that may have been printed already.
            fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 4096)
        return process

    def finish(self, process, code=0, given=None):
        output, errors = process.communicate(given, PATIENCE_S)
        self.assertEqual(process.returncode, code, errors)
        self.assertEqual(len(errors.splitlines()), code, errors)
        return output, errors.decode()

    def made_files(self):
        made = {path.name: path.read_bytes() for path in self.folder.glob("made-*")}
        for name in made:
            (self.folder / name).unlink()
        return made

    def assert_undisturbed(self, *arguments, how=signal.SIGKILL, **options):
        """Restarts the daemon while the run waits to print, and compares all that it makes."""
        expected = self.finish(self.begin(*arguments))[0], self.made_files()
        process = self.begin(*arguments)
        first = process.stdout.read(1)
        self.restart(how, **options)
        output = first + self.finish(process)[0]
        self.assertGreater(self.daemon.status()["jobs"]["completed"], 1)
        if arguments[-1] == "-":
            self.assertEqual(output, expected[0])
        else:
            self.assertEqual(by_input(output), by_input(expected[0]))
        self.assertEqual(self.made_files(), expected[1])

    def run_in_turns(self, process, jobs):
        """Runs that many jobs, and leaves the command paused. Returns False if it ends first.

        The command and the worker never run together, so a turn has one window of jobs at most.
        """
        status = self.daemon.status()
        worker, enough = status["worker"]["pid"], status["jobs"]["completed"] + jobs
        while self.daemon.status()["jobs"]["completed"] < enough:
            for stopped, running in (worker, process.pid), (process.pid, worker):
                if not pause(stopped):
                    return False
                os.kill(running, signal.SIGCONT)
                time.sleep(0.002)
        return True

    def video(self, name="v.y4m", frames=2000):
        return self.write(name, y4m(4, 4, random_frames(frames, 16), "Cmono"))


class Files(Restarting):
    def test_many_files(self):
        names = [self.write(f"{n}.bin", n.to_bytes(4, "little")) for n in range(1500)]
        for how in (signal.SIGTERM, signal.SIGKILL):
            self.assert_undisturbed("stats", *names, how=how)

    def test_a_video_goes_on_from_where_it_was(self):
        self.assert_undisturbed("flip=h[a];stats[s]", self.video(), "-o", "made-{name}.npy")
        self.assertLess(self.daemon.status()["jobs"]["completed"], 2000)

    def test_state_is_rebuilt_from_the_start_of_each_file(self):
        self.write("stacked.npy", npy(DRAW.integers(0, 256, (4000, 64, 64, 1), np.uint8)))
        pipeline = "background=0.01[a];background=0.02,stats[s]"
        for name, how in [(self.video(), signal.SIGTERM), ("stacked.npy", signal.SIGKILL)]:
            self.assert_undisturbed(pipeline, name, "-o", "made-{name}.npy", how=how)

    def test_a_decoded_video_is_decoded_again(self):
        if not shutil.which("ffmpeg"):
            self.skipTest("ffmpeg is not installed")
        command = ["ffmpeg", "-v", "error", "-i", self.video(), "-c:v", "rawvideo", "v.nut"]
        self.assert_exit(harness.run(*command, cwd=self.folder), 0)
        self.assert_undisturbed("background=0.01,stats", "v.nut")

    def test_a_file_on_standard_input_is_read_again_from_the_same_place(self):
        content = (self.folder / self.video()).read_bytes()
        expected = self.finish(self.begin("diff,stats", "-"), given=content)[0]
        with open(self.folder / self.write("later", b"skip" + content), "rb", 0) as file:
            file.seek(4)
            process = self.begin("diff,stats", "-", stdin=file)
        first = process.stdout.read(1)
        self.restart()
        self.assertEqual(first + self.finish(process)[0], expected)

    def test_a_file_that_has_changed_is_not_read_again(self):
        process = self.begin("diff,stats", self.video())
        process.stdout.read(1)
        self.video(frames=2001)
        self.restart()
        self.assertIn("v.y4m has changed", self.finish(process, 1)[1])

    def test_an_input_that_gets_nowhere_is_given_up(self):
        """Each daemon is killed before the frames that it must repeat can have run."""
        process = self.begin("diff,stats", self.video(frames=4000))
        for _ in range(1000):
            process.stdout.readline()
        pause(process.pid)
        fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
        goes_on = []
        for _ in range(5):
            self.restart()
            goes_on.append(self.run_in_turns(process, 1))
        self.stop(signal.SIGKILL)
        self.assertEqual(goes_on, [True] * 4 + [False])
        self.assertIn("5 times with no progress", self.finish(process, 1)[1])

    def test_the_pieces_of_a_pair(self):
        values = np.arange(3 * WINDOW * PIECE // 8, dtype="f4")
        self.assert_undisturbed("add", *[self.write("a.npy", npy(values))] * 2, "-o", "-")

    def test_the_totals_of_a_large_file(self):
        data = b"\1" * PIECE + bytes(4 * WINDOW * PIECE) + b"\2"
        pause(self.daemon.status()["worker"]["pid"])
        process = self.begin("stats", self.write("big", data))
        self.assertTrue(self.run_in_turns(process, WINDOW + 1))
        self.restart()
        os.kill(process.pid, signal.SIGCONT)
        totals = {"count": len(data), "min": 0, "max": 2, "sum": PIECE + 2, "runs": 3}
        self.assertEqual(json.loads(self.finish(process)[0]), {"input": "big", **totals})

    def test_kernels_are_loaded_again(self):
        program = harness.BUILD / "tests" / "cubatchd-fragile"
        self.restart(program=program)
        require_compiler(self.daemon)
        code = ["--kernel", self.write("shift.cu", SHIFT.encode())]
        self.assert_undisturbed(*code, "kernel=shift:3,stats", self.video(), program=program)


class Pipes(Restarting):
    def stream(self, pipeline):
        """Starts a run on frames of two bytes, and has the first answered."""
        process = self.begin(pipeline, "-", "--size=2x1", "--format=gray")
        process.stdin.write(b"\1\1")
        self.assertEqual(self.next_record(process)["frame"], 0)
        return process

    def test_frames_in_flight_and_half_read_are_kept(self):
        process = self.stream("stats")
        pause(self.daemon.status()["worker"]["pid"])
        process.stdin.write(b"\2\2\3\3\4")
        wait_for(lambda: fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) == bytes(4))
        self.restart()
        self.assertEqual([self.next_record(process)["sum"] for _ in range(2)], [4, 6])
        last = json.loads(self.finish(process, given=b"\5")[0])
        self.assertEqual(last, {"input": "-", "frame": 3, **stats_of(b"\4\5")})

    def test_lost_state_fails_the_input(self):
        process = self.stream("diff,stats")
        self.restart()
        output, error = self.finish(process, 1, b"\2\2")
        self.assertEqual(output, b"")
        self.assertIn("lost the pipeline's state, and standard input is not a file", error)

    def test_lost_totals_fail_the_input(self):
        process = self.begin("stats", "-")
        with open(process.stdin.fileno(), "wb", closefd=False) as pipe:
            pipe.write(bytes((WINDOW + 1) * PIECE))
        self.restart()
        output, error = self.finish(process, 1, b"x")
        self.assertEqual(output, b"")
        self.assertIn("lost its totals so far, and standard input is not a file", error)

    def test_it_keeps_trying_until_the_daemon_is_back(self):
        process = self.stream("stats")
        self.stop()
        with socket.socket(socket.AF_UNIX) as listener:
            listener.settimeout(PATIENCE_S)
            listener.bind(str(self.path))
            listener.listen()
            process.stdin.write(b"\2\2")
            for _ in range(3):
                listener.accept()[0].close()
        self.start()
        self.assertEqual(json.loads(self.finish(process)[0])["sum"], 4)


class NoDaemon(Restarting):
    def test_one_error_ends_the_run_and_its_stalled_pipes(self):
        names = [self.write(f"{n}.bin", b"x") for n in range(1500)]
        os.mkfifo(self.folder / "silent")
        process = self.begin("--wait-ms=50", "stats", "silent", "-", *names)
        process.stdin.write(b"begun")
        process.stdout.read(1)
        self.stop(signal.SIGKILL)
        with process.stdin:
            process.stdin = None
            error = self.finish(process, 1)[1]
        self.assertIn("within 50 ms (--wait-ms), so the run ends: no daemon is listening", error)

    def test_there_is_no_wait_at_the_start(self):
        self.stop()
        process = self.begin("--wait-ms=2000000000", "stats", "-")
        self.assertIn("start cubatchd", self.finish(process, 1)[1])
        done = harness.run(CUBATCH, "run", "--wait-ms=soon", "stats", "-")
        self.assert_exit(done, 2, "--wait-ms takes a whole number")


if __name__ == "__main__":
    harness.main()
