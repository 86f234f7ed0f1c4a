"""No user can take the descriptors that other users, `status` and recovery need."""

import contextlib
import itertools
import json
import os
import resource
import signal
import socket

import harness
from harness import CUBATCHD, wait_for
from test_compiler import require_compiler
from test_protocol import COPY, Ring, memfd
from test_quotas import ALICE, BOB, MIB, SharedDaemonTest, map_untouched

LIMIT = int(os.environ.get("CUBATCH_TEST_DESCRIPTORS", "256"))
STATS = {"pipeline": "stats", "data": "AQI="}


def limited_to(soft, hard):
    return lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def ask(control, cmd, **fields):
    """The daemon may have refused the connection before the request is sent."""
    try:
        return control.ask(cmd, **fields)
    except BrokenPipeError:
        return control.read()


class Descriptors(SharedDaemonTest):
    def start(self, *arguments, **options):
        hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        # The quotas are far above the limit, and the daemon must raise its own soft limit.
        quotas = "--user-connections", "999999", "--user-handles", "999999"
        super().start(*quotas, *arguments, preexec_fn=limited_to(64, LIMIT), **options)
        self.operator = self.connect()

    def fill(self, take):
        """Repeats a request until it is refused, and returns how many times it worked."""
        for count in range(LIMIT):
            reply = take()
            if not reply["ok"]:
                self.assert_over(reply, "descriptors")
                self.assertRegex(reply["error"]["message"], r"has \d+ of a share of \d+")
                return count
        return self.fail("nothing was refused")

    def fill_with_regions(self, uid):
        def take():
            nonlocal control
            reply = map_untouched(control, 4096)
            if not reply["ok"] and "the connection has" in reply["error"]["message"]:
                control = self.attach(uid)
                reply = map_untouched(control, 4096)
            return reply

        control = self.attach(uid)
        return self.fill(take)

    def assert_status_answers(self, uid):
        done = self.cubatch("status", "--json", uid=uid)
        self.assertEqual(done.returncode, 0, done.errors)
        self.assertTrue(json.loads(done.stdout)["ready"])
        return done

    def assert_recovers(self, control):
        def worker():
            return self.operator.result("status")["worker"]

        for deaths in (1, 2, 3):
            os.kill(worker()["pid"], signal.SIGKILL)
            wait_for(lambda deaths=deaths: worker()["restarts"] == deaths)
            self.assertEqual(control.result("run", **STATS)["sum"], 3)
        # The harness takes a restart in the log for a crash.
        self.daemon.log_path.write_text("")

    def assert_others_are_served(self):
        other = self.attach(BOB)
        self.assertTrue(map_untouched(other, 4096)["ok"])
        self.assert_status_answers(ALICE)
        self.assert_recovers(other)

    def test_regions(self):
        self.start()
        self.assertGreater(self.fill_with_regions(ALICE), LIMIT // 3)
        self.assertIn("of a share of", self.assert_status_answers(ALICE).errors)
        self.assertRegex(self.daemon.log(), f"of user {ALICE}: .* descriptors")
        self.assert_others_are_served()

    def test_descriptors_that_the_daemon_inherits(self):
        with contextlib.ExitStack() as stack:
            self.start(pass_fds=[stack.enter_context(memfd(b"")) for _ in range(50)])
        self.assertLess(self.fill_with_regions(ALICE), (LIMIT - 50 - 64) * 3 // 4)

    def test_connections_rings_and_runs(self):
        for cmd, fields in [("status", {}), ("attach", {"version": 1}), ("run", STATS)]:
            with self.subTest(cmd):
                self.start()

                def take(cmd=cmd, fields=fields):
                    control = self.connect(ALICE)
                    reply = ask(control, "locate", handle=1)
                    return control.ask(cmd, **fields) if reply["ok"] else reply

                self.fill(take)
                self.assert_others_are_served()
            self.doCleanups()

    def test_slabs_that_are_all_used(self):
        self.start()
        ring = Ring(self.connect(ALICE))
        self.addCleanup(ring.memory.close)
        source = [(map_untouched(ring.control, 4096)["result"]["handle"], 0, 8, 0)]
        buffers = []

        def take():
            reply = ring.control.ask("allocate", size=MIB)
            if reply["ok"]:
                buffers.append(reply["result"]["handle"])
            return reply

        self.fill(take)
        for buffer in buffers:
            self.assertEqual(ring.run(0, source, [(buffer, 0, 8, 0)], flags=COPY)[0], 0)
        self.assert_others_are_served()

    def test_the_state_of_pipelines(self):
        self.start()
        control = self.connect(ALICE)
        dot = {"data": "Bw==", "format": "gray", "width": 1, "height": 1}

        def take():
            return control.ask(
                "run", handle=control.result("open", pipeline="diff")["handle"], **dot
            )

        self.fill(take)
        self.assert_others_are_served()

    def test_kernels_that_are_loaded_or_cached(self):
        self.start("--kernel-users", str(ALICE))
        require_compiler(self.daemon)
        control = self.attach(ALICE)
        for number in range(12):
            kernel = control.result("load", source=f"__global__ void k{number}() {{}}")
            control.result("unload", handle=kernel["handle"])
        self.assertLessEqual(control.result("status")["kernels"]["cached"], LIMIT // 32)
        self.fill(lambda: control.ask("load", source="__global__ void f() {}"))
        self.assert_others_are_served()

    def test_descriptors_that_wait_for_the_end_of_a_line(self):
        self.start()
        crowd = [self.connect(ALICE) for _ in range(LIMIT // 6)]
        with memfd(b"x") as fd:
            for control in crowd:
                socket.send_fds(control.socket, [b" "], [fd] * 8)
        wait_for(lambda: "dropping passed descriptors" in self.daemon.log())
        self.assert_others_are_served()

    def test_rings_that_are_never_received(self):
        """The kernel counts them against the daemon even after it has closed the connection."""
        self.start()

        def take():
            control = self.connect(ALICE)
            unread.append(control)
            with contextlib.suppress(BrokenPipeError):
                control.socket.sendall(b'{"cmd":"attach","version":1}\n')
                control.socket.shutdown(socket.SHUT_WR)
            reply = json.loads(control.socket.recv(4096, socket.MSG_PEEK))
            wait_for(lambda: self.operator.result("status")["clients"] == 0)
            return reply

        unread = []
        self.fill(take)
        self.assert_others_are_served()
        for control in unread:
            control.close()
        wait_for(lambda: len(os.listdir(f"/proc/{self.daemon.process.pid}/fd")) < 40)
        self.assertGreater(self.fill_with_regions(ALICE), LIMIT // 3)

    def test_many_users_together(self):
        self.start()
        first = self.connect(BOB)
        first.result("run", **STATS)
        for uid in itertools.count(5000):
            if not self.fill(lambda uid=uid: ask(self.connect(uid), "locate", handle=1)):
                break
        self.assertGreater(uid, 5002)
        # Silent connections take the reserve, but cannot keep it.
        silent = [self.connect(5000) for _ in range(50)]
        for asker in (0, 5000, ALICE):
            self.assert_status_answers(asker)
        self.assertIn("of a share of", self.cubatch("run", "stats", "-", input=b"x").errors)
        self.assert_recovers(first)
        for control in silent:
            self.assert_over(control.read(), "descriptors")
            self.assertIsNone(control.read())

    def test_a_limit_that_leaves_nothing_stops_the_start(self):
        done = harness.run(CUBATCHD, "--socket", "/nowhere/socket", preexec_fn=limited_to(64, 64))
        self.assertEqual(done.returncode, 1)
        self.assertIn("may open only 64 descriptors", done.errors)


if __name__ == "__main__":
    harness.main()
