"""Clients that misbehave cost a bounded amount, and harm only themselves."""

import base64
import contextlib
import mmap
import os
import random
import resource
import socket
import struct
import threading
import time
from pathlib import Path

import harness
from harness import Daemon, stats_of, wait_for
from test_protocol import GRAY, Ring, memfd

MIB = 1 << 20
EXPIRED, CANCELLED = 27, 28


def descriptors(*pids):
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in pids)


def processor_ticks(pid):
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))


class BesideAGoodClient(harness.DaemonTest):
    """Throughout each test, another client's results are checked."""

    def setUp(self):
        super().setUp()
        self.checked = 0
        self.failures = []
        self.finished = threading.Event()
        self.pids = self.daemon.process.pid, self.daemon.status()["worker"]["pid"]
        self.good = self.connect()
        self.good.run("stats", bytes(1000))
        self.thread = threading.Thread(target=self.keep_checking)
        self.thread.start()

    def keep_checking(self):
        draw = random.Random(1)
        while not self.finished.is_set():
            data = draw.randbytes(draw.randrange(1000))
            reply = self.good.ask("run", pipeline="stats", data=base64.b64encode(data).decode())
            if reply.get("result") != stats_of(data):
                self.failures.append(reply)
            self.checked += 1

    def let_the_other_run(self):
        wanted = self.checked + 20
        wait_for(lambda: self.checked >= wanted)

    def tearDown(self):
        try:
            self.let_the_other_run()
        finally:
            self.finished.set()
            self.thread.join()
        self.assertEqual(self.failures, [])

    @contextlib.contextmanager
    def ring(self, size=MIB):
        with self.daemon.connect() as control, memfd(bytes(size)) as fd:
            ring = Ring(control)
            ring.region = control.result("map", [fd])["handle"]
            ring.buffer = control.result("allocate", size=size)["handle"]
            texts = "stats", "histogram", "resize=97x31:area,tensor", "convert=rgb", "scale=2,sum"
            ring.pipelines = [control.result("open", pipeline=text)["handle"] for text in texts]
            with ring.memory, mmap.mmap(fd, size) as ring.data:
                yield ring

    def test_scribbling_on_jobs_and_inputs_as_they_run(self):
        draw = random.Random(2)
        with self.ring() as ring:
            for _ in range(30):
                for slot in range(64):
                    spans = (
                        [(draw.choice([ring.region, ring.buffer]), 0, 300000, 0)],
                        [(ring.region, 400000, 500000, 0)],
                    )
                    ring.fill(slot, draw.choice(ring.pipelines), *spans, image=(GRAY, 400, 400))
                ring.publish(*range(64))
                while struct.unpack_from("Q", ring.memory, 384)[0] != ring.count:
                    at = ring.jobs + 256 * draw.randrange(64) + draw.randrange(8, 96)
                    ring.memory[at] = draw.choice([0, 1, 2, 4, 255, draw.randrange(256)])
                    ring.memory[ring.results + draw.randrange(4096)] = 255
                    ring.data[draw.randrange(MIB)] = draw.randrange(256)
            ring.data[:3] = b"\1\2\3"
            self.assertEqual(ring.run(ring.pipelines[0], [(ring.region, 0, 3, 0)])[1][4], 6)

    def test_scribbling_on_the_whole_ring(self):
        draw = random.Random(3)
        for _ in range(20):
            with self.ring() as ring, contextlib.suppress(BrokenPipeError):
                for start in (1024 + 4 * ring.slots, 384, 0):
                    ring.memory[start:] = draw.randbytes(len(ring.memory) - start)
                    ring.publish(*draw.sample(range(ring.slots), 100))

    def test_holes_punched_in_a_region(self):
        with self.ring() as ring:
            for slot in range(200):
                ring.fill(slot, ring.pipelines[0], [(ring.region, 0, MIB, 0)])
                ring.publish(slot)
                ring.data.madvise(mmap.MADV_REMOVE)
            self.let_the_other_run()

    def test_a_full_ring_that_is_never_read_and_a_doorbell_that_never_stops(self):
        with self.ring() as ring:
            for slot in range(ring.slots):
                ring.fill(slot, ring.pipelines[0], [(ring.region, 0, 200000, 0)])
            ring.publish(*range(ring.slots))
            os.set_blocking(ring.doorbell, False)
            wanted = self.checked + 50
            deadline = time.monotonic() + harness.PATIENCE_S
            while self.checked < wanted:
                self.assertLess(time.monotonic(), deadline)
                struct.pack_into("I", ring.memory, 512, 1)
                struct.pack_into("I", ring.memory, 640, self.checked)
                with contextlib.suppress(BlockingIOError):
                    os.write(ring.doorbell, bytes(4096))

    def test_surplus_descriptors_are_not_kept(self):
        control = self.connect()
        with self.ring() as ring, memfd(b"x") as fd:
            before = descriptors(*self.pids)
            bell = socket.socket(fileno=os.dup(ring.doorbell))
            self.addCleanup(bell.close)
            for count in (1, 8, 9, 200) * 10:
                self.assertTrue(control.ask("status", [fd] * count)["ok"])
                socket.send_fds(bell, [b"\0"], [fd] * count)
            for _ in range(100):
                socket.send_fds(control.socket, [b" "], [fd] * 8)
            self.let_the_other_run()
            self.assertLessEqual(descriptors(*self.pids), before + 8)
            self.assertTrue(control.ask("status")["ok"])
            wait_for(lambda: descriptors(*self.pids) <= before)

    def test_limits_are_refused_at_once(self):
        control = self.connect()
        control.socket.sendall(b'{"cmd":' + b"[" * 1000000 + b"\n")
        self.assertIn("16", control.read()["error"]["message"])
        for fields, part in [
            ({"pipeline": ",".join(["scale=1"] * 33)}, "32 steps"),
            ({"pipeline": ",".join(["kernel=k"] * 5)}, "4 kernel steps"),
            ({"pipeline": "stats" + " " * 4096}, "4095"),
            ({"pipeline": "resize=1048577x1"}, "1048576"),
            ({"pipeline": "stats", "id": "x" * 1025}, "1024 bytes"),
        ]:
            self.assertIn(part, control.ask("describe", **fields)["error"]["message"])

    def test_deadlines_and_cancellation_by_the_manual(self):
        with self.ring() as ring:
            job = ring.pipelines[0], [(ring.region, 0, 1, 0)]
            now_ms = time.monotonic_ns() // 10**6
            self.assertEqual(ring.run(*job, deadline=(now_ms - 1) % 2**32)[0], EXPIRED)
            self.assertEqual(ring.run(*job, deadline=(now_ms + 60000) % 2**32)[0], 0)
            self.assertEqual(ring.run(*job, cancelled=1)[0], CANCELLED)


class WithADaemonOfTheirOwn(harness.DaemonTest):
    @classmethod
    def setUpClass(cls):
        pass

    def start(self, *options):
        self.daemon = Daemon(*options)
        self.addCleanup(self.daemon.stop)

    def test_long_lines_and_unread_replies_have_a_quota(self):
        self.start("--user-buffered-memory", "6M")
        first, second, third = self.connect(), self.connect(), self.connect()
        dot = {"data": "Bw==", "format": "gray", "width": 1, "height": 1}
        first.socket.sendall(b" " * (3 * MIB))
        with contextlib.suppress(ConnectionError):
            second.socket.sendall(b" " * (3 * MIB))
        self.assertIn("--user-buffered-memory", second.read()["error"]["message"])
        refusal = third.ask("run", id=7, pipeline="resize=2048x1024", **dot)
        self.assertEqual((refusal["id"], refusal["error"]["code"]), (7, "quota"))
        self.assertTrue(first.ask("status")["ok"])
        wait_for(lambda: third.ask("run", pipeline="resize=2048x1024", **dot)["ok"])

    def test_the_limit_on_connections(self):
        self.start("--user-connections", "5000")
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        if hard < 4200:
            self.skipTest("this process may not have enough descriptors")
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        wait_for(lambda: self.daemon.status()["clients"] == 0)
        crowd = []
        for count in range(4096):
            crowd.append(self.connect())
            if count % 64 == 0:
                crowd[-1].result("status")
        self.assertIn("4096 connections", self.connect().read()["error"]["message"])
        self.assertEqual(crowd[0].run("stats", b"\1")["sum"], 1)

    def test_running_out_of_descriptors_neither_spins_nor_kills(self):
        self.start()
        control = self.connect()
        control.run("stats", b"\1")
        pids = self.daemon.process.pid, control.result("status")["worker"]["pid"]
        # The driver needs some at any time. The supervisor holds more, and so runs out first.
        for pid in pids if harness.BACKEND == "cpu" else pids[:1]:
            limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, limits[1]))
            crowd = [self.connect() for _ in range(20)]
            for other in crowd:
                other.socket.sendall(b'{"cmd":"run","pipeline":"stats","data":"AQ=="}\n')
            before = processor_ticks(pid)
            time.sleep(1)
            # A spin would take the whole second.
            self.assertLess(processor_ticks(pid) - before, os.sysconf("SC_CLK_TCK") / 2)
            self.assertEqual(control.run("stats", b"\2")["sum"], 2)
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
            self.assertEqual(self.connect().run("stats", b"\3")["sum"], 3)


if __name__ == "__main__":
    harness.main()
