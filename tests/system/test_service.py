"""The daemon under a service manager: activation, notification, its log, and stopping."""

import json
import os
import shutil
import signal
import socket
import subprocess

import harness
from harness import BACKEND, CUBATCH, CUBATCHD, PATIENCE_S, Control, Daemon, run, wait_for

NOBODY = 65534


class Managed(harness.DaemonTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "socket"
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.addCleanup(self.notices.close)
        self.notices.bind(str(self.folder / "notify"))
        self.notices.settimeout(PATIENCE_S)
        self.environment = {**os.environ, "NOTIFY_SOCKET": str(self.folder / "notify")}

    def start(self, *command, **options):
        process = subprocess.Popen(command, env=self.environment, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def await_notice(self, start):
        while not (notice := self.notices.recv(4096).decode()).startswith(start):
            pass
        return notice

    def activate(self, *options):
        if not shutil.which("systemd-socket-activate"):
            self.skipTest("systemd is not installed")
        passed = ["-ENOTIFY_SOCKET", "-EWATCHDOG_USEC=300000", "-ELD_LIBRARY_PATH"]
        passed = [option for option in passed if "=" in option or option[2:] in self.environment]
        daemon = [CUBATCHD, "--backend", BACKEND]
        process = self.start("systemd-socket-activate", *options, *passed, *daemon)
        wait_for(self.path.exists)
        return process

    def test_from_activation_to_stopping(self):
        process = self.activate("-l", self.path)
        # The connection that starts the daemon is served.
        done = run(CUBATCH, "run", "--socket", self.path, "stats", "-", input=b"\1\2")
        self.assertEqual(json.loads(done.stdout)["sum"], 3)
        self.await_notice("READY=1")
        self.await_notice("STATUS=")
        with Control(self.path) as control:
            worker = control.result("status")["worker"]["pid"]
        os.kill(worker, signal.SIGSTOP)
        for _ in range(15):
            self.await_notice("WATCHDOG=1")
        os.kill(worker, signal.SIGCONT)
        process.terminate()
        self.await_notice("STOPPING=1")
        self.assertEqual(process.wait(PATIENCE_S), 0)
        self.assertTrue(self.path.exists())

    def test_a_socket_of_the_wrong_kind(self):
        process = self.activate("--datagram", "-l", self.path)
        self.notices.sendto(b"x", str(self.path))
        self.assertIn("ListenStream", self.await_notice("STOPPING=1"))
        self.assertEqual(process.wait(PATIENCE_S), 1)

    def test_ready_comes_only_after_a_job(self):
        command = [CUBATCHD, "--backend", BACKEND, "--socket", self.path]
        process = self.start(*command, "--user-handles=0")
        self.assertIn("first job went wrong", self.notices.recv(4096).decode())
        self.assertEqual(process.wait(PATIENCE_S), 1)
        self.start(*command)
        self.assertRegex(self.notices.recv(4096).decode(), r"^READY=1\nSTATUS=.")
        with Control(self.path) as control:
            self.assertEqual(control.result("status")["jobs"]["completed"], 1)

    def test_of_daemons_that_start_together_on_a_stale_socket_one_serves(self):
        del self.environment["NOTIFY_SOCKET"]
        for _ in range(5):
            command = [CUBATCHD, "--backend=cpu", "--socket", self.path]
            daemons = [self.start(*command, stderr=subprocess.PIPE) for _ in range(6)]
            words = [daemon.stderr.readline().decode() for daemon in daemons]
            winners = [d.pid for d, said in zip(daemons, words) if "another daemon" not in said]
            with Control(self.path) as control:
                self.assertEqual(winners, [control.result("status")["pid"]], words)
            for daemon in daemons:
                daemon.kill()
                daemon.communicate()

    def test_no_fallback(self):
        if harness.has_gpu():
            self.skipTest("this machine has a GPU")
        self.assert_exit(run(CUBATCHD, "--no-fallback", "--socket", self.path), 1, "no NVIDIA GPU")

    def test_the_journal_gets_priorities(self):
        with (self.folder / "log").open("w+") as log:
            stream = os.fstat(log.fileno())
            self.environment["JOURNAL_STREAM"] = f"{stream.st_dev}:{stream.st_ino}"
            self.start(CUBATCHD, "--oops", stderr=log).wait()
        self.assertRegex((self.folder / "log").read_text(), "^<3>--oops")
        self.assertRegex(run(CUBATCHD, "--oops", env=self.environment).errors, "^cubatchd: ")

    def test_an_unprivileged_daemon_and_its_group(self):
        if os.geteuid():
            self.skipTest("being several users needs root")

        def job(group):
            command = [self.folder / "cubatch", "run", "--socket", self.path, "stats", "-"]
            return run(*command, input=b"\1\2", user=NOBODY - 1, group=group, extra_groups=[])

        os.chown(self.folder, NOBODY, NOBODY)
        self.folder.chmod(0o755)
        for program in CUBATCH, CUBATCHD:
            shutil.copy(program, self.folder)
        drop = [f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--no-new-privs"]
        command = ["setpriv", *drop, self.folder / "cubatchd", "--backend", BACKEND]
        (self.folder / "notify").chmod(0o666)
        self.start(*command, "--socket", self.path, umask=0o007)
        self.await_notice("READY=1")
        self.assertEqual(json.loads(job(NOBODY).stdout)["sum"], 3)
        self.assert_exit(job(NOBODY - 1), 1, "Permission denied")
        if BACKEND == "cuda":
            self.assert_exit(run(CUBATCH, "doctor", "--socket", self.path), 0)


class Draining(harness.DaemonTest):
    def hold_a_request(self, daemon):
        """Stops the worker with a request unanswered, and sends SIGTERM."""
        control, other = daemon.connect(), daemon.connect()
        self.addCleanup(control.close)
        self.addCleanup(other.close)
        control.run("stats", b"\1")
        worker = daemon.status()["worker"]["pid"]
        os.kill(worker, signal.SIGSTOP)
        control.socket.sendall(b'{"cmd":"run","pipeline":"stats","data":"Ag=="}\n')
        wait_for(lambda: other.result("clients")["clients"][0]["unfinished"])
        daemon.process.terminate()
        return control, other, worker

    def test_accepted_work_is_finished_and_no_more_is_taken(self):
        with Daemon("--drain-ms=60000") as daemon:
            control, other, worker = self.hold_a_request(daemon)
            wait_for(lambda: not other.result("status")["ready"])
            self.assertFalse(daemon.path.exists())
            self.assertEqual(other.ask("attach", version=1)["error"]["code"], "disconnected")
            os.kill(worker, signal.SIGCONT)
            self.assertEqual(control.read()["result"]["sum"], 2)
            self.assertIsNone(control.read())

    def test_after_a_restart_old_handles_mean_nothing(self):
        path = self.folder / "socket"
        handles = []
        for _ in range(2):
            with Daemon("--socket", path, path=path) as daemon, daemon.connect() as control:
                control.result("attach", version=1)
                handle = control.result("allocate", size=1)["handle"]
                self.assertEqual(control.result("locate", handle=handle)["place"], "unused")
                for old in handles:
                    self.assertEqual(control.ask("free", handle=old)["error"]["code"], "bad_handle")
                handles.append(handle)

    def test_the_wait_has_a_limit(self):
        with Daemon("--drain-ms=50") as daemon:
            control, _, worker = self.hold_a_request(daemon)
            self.assertIsNone(control.read())
            os.kill(worker, signal.SIGCONT)
            self.assertIn("1 clients still have work", daemon.log())


if __name__ == "__main__":
    harness.main()
