"""cubatch run with few connections, little memory, stalled inputs and a failing output."""

import os
import resource
import subprocess

import harness
from harness import CUBATCH, Daemon, run, stats_of, wait_for, y4m
from test_cli import Case, records

MIB = 1 << 20


def limited(kind, most):
    return lambda: resource.setrlimit(kind, (most, most))


class Limited(Case):
    def allow_connections(self, free):
        """Starts a daemon that allows 32, and takes the connections that are not to be free."""
        self.daemon = Daemon("--user-connections", "32")
        self.addCleanup(self.daemon.stop)
        first = self.connect()
        wait_for(lambda: first.result("status")["clients"] == 0)
        for _ in range(31 - free):
            self.connect().result("status")

    def small_files(self, count):
        return {self.write(f"{n}.bin", b"%d" % n): b"%d" % n for n in range(count)}

    def assert_all_succeed(self, contents, **options):
        done = self.cubatch("run", "stats", *contents, **options)
        self.assertEqual((done.returncode, done.errors), (0, ""))
        expected = [{"input": name, **stats_of(data)} for name, data in contents.items()]
        self.assertEqual(sorted(records(done), key=str), sorted(expected, key=str))

    def fifos(self, count):
        names = [f"{n}.fifo" for n in range(count)]
        for name in names:
            os.mkfifo(self.folder / name)
        return names

    def writer(self, name):
        """Opening a named pipe for both reading and writing never waits."""
        pipe = open(self.folder / name, "r+b", 0)  # noqa: SIM115
        self.addCleanup(pipe.close)
        return pipe

    def begin(self, *arguments, **options):
        process = subprocess.Popen(
            [CUBATCH, "run", *arguments],
            cwd=self.folder,
            env=self.daemon.environment(),
            stdout=subprocess.PIPE,
            bufsize=0,
            **options,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process


class Shortages(Limited):
    def test_few_connections(self):
        contents = self.small_files(1000)
        for free in (31, 1):
            self.allow_connections(free)
            self.assert_all_succeed(contents)

    def test_inputs_on_one_connection_keep_their_own_state_and_errors(self):
        self.allow_connections(1)
        for n in range(1, 201):
            self.write(f"{n}.y4m", y4m(1, 1, [[0], [n]] * 6, "Cmono"))
        self.write("cut.y4m", y4m(2, 1, [b"ab", b"c"], "Cmono"))
        done = self.cubatch("run", "diff,stats", "cut.y4m", *(f"{n}.y4m" for n in range(1, 201)))
        self.assert_exit(done, 1, "frame 1 of cut.y4m is cut short")
        sums = {}
        for record in records(done):
            sums.setdefault(record["input"], []).append(record["sum"])
        self.assertEqual(
            sums, {"cut.y4m": [0], **{f"{n}.y4m": [0] + [n] * 11 for n in range(1, 201)}}
        )

    def test_few_descriptors(self):
        contents = self.small_files(300)
        for most in (10, 24, 64):
            self.assert_all_succeed(contents, preexec_fn=limited(resource.RLIMIT_NOFILE, most))
        inherited = [os.open(os.devnull, os.O_RDONLY) for _ in range(100)]
        for fd in inherited:
            self.addCleanup(os.close, fd)
        limit = limited(resource.RLIMIT_NOFILE, max(inherited) + 16)
        self.assert_all_succeed(contents, preexec_fn=limit, pass_fds=inherited)

    def test_little_address_space(self):
        limit = limited(resource.RLIMIT_AS, 256 * MIB)
        if run(CUBATCH, "--version", preexec_fn=limit).returncode:
            # A sanitizer reserves terabytes, so such a build gets only the files.
            limit = None
        self.assert_all_succeed(self.small_files(1000), preexec_fn=limit)
        with open(self.folder / "large.pgm", "wb") as image:
            image.truncate(image.write(b"P5 6000 6000 255\n") + 6000 * 6000)
        done = self.cubatch("run", "crop=1x1+0+0,stats", *["large.pgm"] * 12, preexec_fn=limit)
        self.assertEqual((done.returncode, done.errors, len(records(done))), (0, "", 12))


class Stalls(Limited):
    def test_silent_pipes_hold_up_neither_a_file_nor_a_pipe(self):
        names = self.fifos(1000)
        process = self.begin("stats", *names, self.write("file", b"x"))
        self.assertEqual(self.next_record(process)["input"], "file")
        with open(self.folder / names[-1], "wb") as pipe:
            pipe.write(b"abc")
        self.assertEqual(self.next_record(process), {"input": names[-1], **stats_of(b"abc")})
        self.assertLessEqual(self.daemon.status()["clients"], 2)

    def test_more_pipes_than_descriptors(self):
        names = self.fifos(50)
        limit = limited(resource.RLIMIT_NOFILE, 32)
        process = self.begin("stats", *names, self.write("file", b"x"), preexec_fn=limit)
        self.assertEqual(self.next_record(process)["input"], "file")
        for name in names:
            (self.folder / name).write_bytes(b"x")
            self.assertEqual(self.next_record(process)["input"], name)
        self.assertEqual(process.wait(harness.PATIENCE_S), 0)

    def test_streams_that_stall_midway_share_one_connection(self):
        self.allow_connections(1)
        names = self.fifos(150)
        pipes = [self.writer(name) for name in names]
        for pipe in pipes:
            pipe.write(y4m(1, 1, [[0], []], "Cmono"))
        file = self.write("file.y4m", y4m(1, 1, [[0]], "Cmono"))
        process = self.begin("diff,stats", *names, file)
        answered = [self.next_record(process)["input"] for _ in range(151)]
        self.assertCountEqual(answered, [*names, file])
        for n, pipe in enumerate(pipes):
            pipe.write(bytes([n]))
            record = self.next_record(process)
            self.assertEqual((record["input"], record["frame"], record["sum"]), (names[n], 1, n))


class FailingOutput(Limited):
    def test_one_error_ends_the_run(self):
        inputs = [*self.fifos(1), *self.small_files(300)]
        with open("/dev/full", "wb") as full, open(os.devnull, "rb") as read_only:
            for output, cause in (
                (full, "No space left on device"),
                (read_only, "Bad file descriptor"),
            ):
                done = self.cubatch("run", "stats", *inputs, stdout=output)
                error = f"cubatch: cannot write to standard output: {cause}\n"
                self.assertEqual((done.returncode, done.errors), (1, error))

    def test_a_live_stream_is_not_waited_for(self):
        (name,) = self.fifos(1)
        self.writer(name).write(y4m(1, 1, [[0]], "Cmono"))
        with open("/dev/full", "wb") as full:
            done = self.cubatch("run", "stats", name, stdout=full)
        self.assertEqual((done.returncode, len(done.errors.splitlines())), (1, 1))


if __name__ == "__main__":
    harness.main()
