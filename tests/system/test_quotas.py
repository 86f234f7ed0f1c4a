"""Quotas follow the user, whatever the number of connections."""

import contextlib
import fcntl
import os
import re
import shutil
import signal
import tempfile
import unittest
from pathlib import Path

import harness
from harness import Daemon, wait_for
from test_protocol import memfd

MIB = 1 << 20
ALICE, BOB = 4001, 4002


@contextlib.contextmanager
def acting_as(uid, gid=0, groups=()):
    """A connection that is made in here belongs to that user. None means the present one."""
    if uid is None:
        yield
        return
    if os.geteuid() != 0:
        raise unittest.SkipTest("only root can be another user")
    with contextlib.ExitStack() as stack:
        stack.callback(os.setgroups, os.getgroups())
        os.setgroups(groups)
        stack.callback(os.setegid, os.getegid())
        os.setegid(gid)
        stack.callback(os.seteuid, 0)
        os.seteuid(uid)
        yield


def map_untouched(control, size):
    """Returns the reply for a region that has no pages yet."""
    fd = os.memfd_create("test", os.MFD_ALLOW_SEALING)
    try:
        os.ftruncate(fd, size)
        fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
        return control.ask("map", [fd])
    finally:
        os.close(fd)


class SharedDaemonTest(unittest.TestCase):
    """Each test starts a daemon of its own, to which any user may connect."""

    def start(self, *arguments, **options):
        self.daemon = Daemon(*arguments, umask=0, **options)
        self.addCleanup(self.daemon.stop)
        self.daemon.path.parent.chmod(0o711)

    def connect(self, uid=None, **groups):
        with acting_as(uid, **groups):
            control = self.daemon.connect()
        self.addCleanup(control.close)
        return control

    def attach(self, uid=None):
        control = self.connect(uid)
        control.result("attach", version=1)
        return control

    def cubatch(self, *arguments, uid=None, **options):
        """Runs the command from a copy, because another user may not reach the build."""
        program = shutil.copy(harness.CUBATCH, self.daemon.path.parent)
        return harness.run(program, *arguments, env=self.daemon.environment(), user=uid, **options)

    def assert_over(self, reply, part):
        self.assertEqual(reply["error"]["code"], "quota", reply)
        self.assertIn(part, reply["error"]["message"])


class Quotas(SharedDaemonTest):
    def test_connections(self):
        self.start("--user-connections", "3")
        held = [self.attach() for _ in range(3)]
        with self.daemon.connect() as surplus:
            self.assert_over(surplus.read(), "3 of a quota of 3 connections")
        done = harness.run(harness.CUBATCH, "status", "--socket", self.daemon.path)
        self.assertIn("--user-connections", done.errors)
        self.assertEqual(done.returncode, 0)
        self.assertIn(b"clients  3,", done.stdout)
        held.pop().close()
        wait_for(lambda: held[0].result("status")["clients"] == 1)
        self.attach()

    def test_handles(self):
        self.start("--user-handles", "2")
        first, second = self.attach(), self.attach()
        first.result("open", pipeline="stats")
        handle = second.result("allocate", size=1)["handle"]
        self.assert_over(self.attach().ask("open", pipeline="stats"), "--user-handles")
        self.assert_over(first.ask("allocate", size=1), "--user-handles")
        second.result("free", handle=handle)
        first.result("allocate", size=1)

    def test_buffers_count_as_spilled(self):
        self.start("--user-spilled-memory", "8M")
        first, second = self.attach(), self.attach()
        first.result("allocate", size=5 * MIB)
        for _ in range(8):
            second.result("allocate", size=MIB // 4)
        self.assert_over(second.ask("allocate", size=1), "8388608 of a quota of 8388608")
        first.close()
        wait_for(lambda: second.ask("allocate", size=6 * MIB)["ok"])

    def test_regions_and_buffers_count_as_mapped(self):
        self.start("--user-mapped-memory", "8M")
        first, second = self.attach(), self.attach()
        region = map_untouched(first, 5 * MIB)["result"]["handle"]
        second.result("allocate", size=1)
        self.assert_over(map_untouched(second, 2 * MIB), "7340032 of a quota of 8388608")
        self.assert_over(second.ask("allocate", size=MIB), "--user-mapped-memory")
        first.result("unmap", handle=region)
        self.assertTrue(map_untouched(second, 6 * MIB)["ok"])

    def test_one_user_cannot_map_all_that_the_daemon_allows(self):
        # Pinning would make the pages real.
        self.start("--user-pinned-memory", "1M")
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        greedy = self.attach(ALICE)
        self.assert_over(map_untouched(greedy, memory // 4 * 3), "--user-mapped-memory")
        self.assertTrue(map_untouched(greedy, memory // 10 * 7)["ok"])
        self.assert_over(greedy.ask("allocate", size=memory // 25), "--user-mapped-memory")
        other = self.attach(BOB)
        self.assertTrue(map_untouched(other, memory // 25)["ok"])
        self.assertEqual(other.run("stats", b"\1\2")["sum"], 3)

    def test_past_the_pinned_quota_jobs_are_staged(self):
        self.start("--user-pinned-memory", "1M")
        for unpinned in (0, MIB):
            with memfd(bytes(MIB)) as fd:
                control = self.attach()
                control.result("map", [fd])
            self.assertEqual(control.result("status")["regions"]["unpinned_bytes"], unpinned)
        self.assertEqual(control.run("stats", b"\1\2")["sum"], 3)
        self.assertEqual(control.result("status")["jobs"]["staged"], 1)
        self.assertRegex(self.daemon.log(), "not pinning a region .*--user-pinned-memory")

    def test_device_memory(self):
        self.start("--user-device-memory", "4M")
        control = self.attach()
        dot = {"data": "Bw==", "format": "gray", "width": 1, "height": 1}
        self.assert_over(control.ask("allocate", size=5 * MIB), "quota is 4194304")
        self.assert_over(
            control.ask("run", pipeline="resize=4096x1025,stats", **dot), "needs 4198400"
        )
        self.assertEqual(control.result("run", pipeline="resize=4096x1024,stats", **dot)["max"], 7)
        self.assertEqual(control.run("stats", bytes(9 * MIB))["count"], 9 * MIB)

    def test_another_user_has_a_quota_of_their_own(self):
        self.start("--user-handles", "1")
        self.attach().result("open", pipeline="stats")
        other = self.attach(65534)
        other.result("open", pipeline="stats")
        self.assert_over(other.ask("open", pipeline="stats"), "user 65534")

    def test_refusals_are_logged_and_cannot_flood_the_log(self):
        self.start("--user-handles", "0")
        for _ in range(200):
            with self.attach(ALICE) as control:
                self.assert_over(control.ask("open", pipeline="stats"), "--user-handles")
        self.assertEqual(self.attach(BOB).ask("allocate", size=1 << 50)["error"]["code"], "limit")
        for uid in range(5000, 5030):
            self.assert_over(self.attach(uid).ask("allocate", size=1), "--user-handles")
        self.daemon.process.terminate()
        self.daemon.process.wait(harness.PATIENCE_S)
        log = self.daemon.log()
        self.assertEqual(len(re.findall(f"of user {ALICE}: .*--user-handles", log)), 5)
        self.assertRegex(log, f"of user {BOB}: .* is too large")
        self.assertEqual(log.count("refusing a request"), 20)
        self.assertIn(f"{231 - 20} more lines", log)


class HighPriority(SharedDaemonTest):
    def may(self, uid, **groups):
        control = self.connect(uid, **groups)
        allowed = control.result("attach", version=1)["high_priority"]
        reply = control.ask("run", pipeline="stats", data="", priority="high")
        self.assertEqual(reply["ok"], allowed)
        if not allowed:
            self.assertEqual(reply["error"]["code"], "denied")
            self.assertIn("--priority-users", reply["error"]["message"])
        self.assertEqual(control.run("stats", b"\1", priority="low")["sum"], 1)
        return allowed

    def test_only_those_named_may_ask(self):
        self.start("--priority-users", str(ALICE), "--priority-groups", "77")
        self.assertTrue(self.may(0) and self.may(ALICE))
        self.assertTrue(self.may(BOB, gid=77) and self.may(BOB, groups=[76, 77]))
        self.assertFalse(self.may(BOB, gid=ALICE, groups=[76]))
        for uid, priority, code in [(ALICE, "high", 0), (BOB, "normal", 0), (BOB, "high", 1)]:
            done = self.cubatch("run", "--priority", priority, "stats", "-", input=b"x", uid=uid)
            self.assertEqual(done.returncode, code, done.errors)
        self.assertIn("may not ask for high priority", done.errors)

    def test_everyone_may_until_a_list_is_given(self):
        with tempfile.NamedTemporaryFile("w") as config:
            Path(config.name).write_text('{"priority-users": null}')
            self.start("--config", config.name)
            self.assertTrue(self.may(BOB))
            Path(config.name).write_text('{"priority-users": []}')
            self.daemon.process.send_signal(signal.SIGHUP)
            wait_for(lambda: "reloaded" in self.daemon.log())
        self.assertFalse(self.may(BOB))
        self.assertTrue(self.may(0))


if __name__ == "__main__":
    harness.main()
