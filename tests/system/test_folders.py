"""A socket path that is a folder of daemons."""

import contextlib
import json
import os
import re
import signal
import socket
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

import harness
from harness import BACKEND, CUBATCH, CUBATCHD, PATIENCE_S, Control, Daemon, run, wait_for, y4m

NOBODY = 65534
FRAME = b"FRAME\n" + bytes(4)


class Folder(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory(prefix="cubatch-test-")
        self.addCleanup(directory.cleanup)
        self.folder = Path(directory.name)
        self.environment = {**os.environ, "CUBATCH_SOCKET": str(self.folder)}

    def serve(self, number, *arguments):
        """The daemon finds the folder as the clients do, and chooses its socket's name."""
        path = self.folder / f"gpu{number}.sock"
        daemon = Daemon(f"--device={number}", *arguments, path=path, env=self.environment)
        self.addCleanup(daemon.directory.cleanup)
        self.addCleanup(lambda: daemon.process.poll() is None and daemon.stop())
        return daemon

    def attach(self, daemon, count=1):
        for _ in range(count):
            control = daemon.connect()
            self.addCleanup(control.close)
            control.result("attach", version=1)
        return control

    def listen(self, name):
        listener = socket.socket(socket.AF_UNIX)
        self.addCleanup(listener.close)
        listener.settimeout(PATIENCE_S)
        listener.bind(str(self.folder / name))
        listener.listen()
        return listener

    def imitate(self, name, reply):
        """Makes a socket that gives every request this reply. Returns the list of requests."""
        listener, requests = self.listen(name), []

        def answer():
            while True:
                with listener.accept()[0] as client:
                    if not (request := client.recv(4096)):
                        return
                    requests.append(json.loads(request)["cmd"])
                    client.sendall(reply + b"\n")

        thread = threading.Thread(target=answer)
        thread.start()
        self.addCleanup(thread.join)
        self.addCleanup(lambda: Control(self.folder / name).close())
        return requests

    @contextlib.contextmanager
    def stopped(self, pid):
        os.kill(pid, signal.SIGSTOP)
        try:
            wait_for(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def cubatch(self, *arguments, **options):
        return run(CUBATCH, *arguments, env=self.environment, **options)

    def run_job(self):
        done = self.cubatch("run", "stats", "-", input=b"\1\2")
        self.assertEqual(done.returncode, 0, done.errors)
        self.assertEqual(json.loads(done.stdout)["sum"], 3)

    def start(self, *arguments):
        process = subprocess.Popen(
            [CUBATCH, *arguments],
            env=self.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process


class Choosing(Folder):
    def test_the_least_busy_daemon_is_chosen(self):
        first, second = self.serve(0), self.serve(1)
        self.attach(first, 4)
        self.attach(second)
        self.run_job()
        self.assertEqual([d.status()["jobs"]["completed"] for d in (first, second)], [0, 1])

    def test_a_working_client_counts_as_four_and_an_asking_one_as_none(self):
        daemon = self.serve(0)
        with daemon.connect() as working, daemon.connect():
            working.run("stats", b"x")
            self.assertEqual(daemon.status()["load"], 1)
            with self.stopped(daemon.status()["worker"]["pid"]):
                working.socket.sendall(b'{"cmd":"run","pipeline":"stats","data":"AQ=="}\n')
                wait_for(lambda: daemon.status()["load"] == 4)

    def test_attach_has_a_limit_on_the_load(self):
        daemon = self.serve(0)
        self.attach(daemon, 2)
        with daemon.connect() as control:
            self.assertEqual(control.ask("attach", version=1, max_load=1)["error"]["code"], "full")
            control.result("attach", version=1, max_load=2)

    def test_clients_that_come_together_spread_evenly(self):
        daemons = [self.serve(n) for n in range(3)]
        (self.folder / "cubatch.sock").symlink_to("gpu0.sock")
        self.attach(daemons[0], 6)
        # The clients all wait for their first answers, and so see the same loads.
        with contextlib.ExitStack() as stack:
            for daemon in daemons:
                stack.enter_context(self.stopped(daemon.process.pid))
            for process in [self.start("run", "stats", "-") for _ in range(18)]:
                descriptors = Path(f"/proc/{process.pid}/fd")
                wait_for(lambda found=descriptors: len(list(found.iterdir())) >= 6)
        wait_for(lambda: sum(daemon.status()["load"] for daemon in daemons) == 24)
        self.assertEqual([daemon.status()["load"] for daemon in daemons], [8, 8, 8])

    def test_what_cannot_run_jobs_is_passed_over(self):
        good, full, hung = self.serve(0), self.serve(1, "--user-connections=0"), self.serve(2)
        self.attach(good, 3)
        self.listen("dead.sock").close()
        (self.folder / "notes").write_text("not a socket")
        (self.folder / "nowhere").symlink_to("absent")
        status = {**full.status(), "refusal": None, "ready": False}
        unready = self.imitate("unready", json.dumps({"ok": True, "result": status}).encode())
        foreign = self.imitate("foreign", b"HTTP/1.1 400 Bad Request")
        with self.stopped(hung.process.pid):
            self.run_job()
        self.assertEqual(good.status()["jobs"]["completed"], 1)
        self.assertEqual({*unready, *foreign}, {"status"})

    def test_a_daemon_that_stops_after_it_was_chosen_is_passed_over(self):
        good = self.serve(0)
        reply = json.dumps({"ok": True, "result": good.status()}).encode()
        requests = self.imitate("leaving", reply)
        self.attach(good, 3)
        self.run_job()
        self.assertEqual(requests[:2], ["status", "attach"])

    def test_a_draining_daemon_is_passed_over(self):
        draining, good = self.serve(0), self.serve(1)
        self.attach(good, 6)
        with draining.connect() as control, self.stopped(draining.status()["worker"]["pid"]):
            control.socket.sendall(b'{"cmd":"run","pipeline":"stats","data":"AQ=="}\n')
            wait_for(lambda: draining.status()["load"])
            draining.process.terminate()
            wait_for(lambda: not draining.path.exists())
            self.run_job()
        self.assertEqual(good.status()["jobs"]["completed"], 1)
        # A second SIGTERM, from the cleanup, would kill a daemon that is already exiting.
        self.assertEqual(draining.process.wait(PATIENCE_S), 0, draining.log())
        self.assertNotIn("starting another", draining.log())

    def test_a_daemon_that_its_first_client_starts_is_waited_for(self):
        listener = self.listen("gpu0.sock")
        process = self.start("run", "stats", "-")
        wait_for(lambda: len(list(Path(f"/proc/{process.pid}/fd").iterdir())) >= 4)
        script = 'LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null'
        command = ["sh", "-c", script, "sh", CUBATCHD, "--backend", BACKEND, "--socket-mode=600"]
        mode = (self.folder / "gpu0.sock").stat().st_mode
        with subprocess.Popen(command, stdin=listener, stderr=subprocess.PIPE) as daemon:
            try:
                self.assertEqual(json.loads(process.communicate(b"\1\2", PATIENCE_S)[0])["sum"], 3)
            finally:
                daemon.terminate()
            self.assertIn(b"set SocketMode=", daemon.stderr.read())
        self.assertEqual((self.folder / "gpu0.sock").stat().st_mode, mode)

    def test_a_run_moves_to_another_daemon(self):
        first, second = self.serve(0), self.serve(1)
        self.attach(second, 2)
        process = self.start("run", "stats", "-")
        process.stdin.write(y4m(2, 2, [], "Cmono") + FRAME)
        process.stdout.readline()
        first.stop()
        process.stdin.write(FRAME)
        self.assertEqual(json.loads(process.stdout.readline())["frame"], 1)
        with second.connect() as control:
            names = [client["name"] for client in control.result("clients")["clients"]]
        self.assertIn("standard input", names)

    def test_errors_name_the_folder_and_the_cause(self):
        def assert_fails(*parts):
            done = self.cubatch("run", "stats", "-")
            self.assertEqual(done.returncode, 1)
            for part in str(self.folder), *parts:
                self.assertIn(part, done.errors)

        assert_fails("no daemon is listening in the folder")
        self.listen("gpu1.sock").close()
        assert_fails("no daemon is listening on", "gpu1.sock")
        self.serve(0, "--user-connections=0")
        assert_fails("--user-connections")

    def test_a_strangers_socket_in_a_public_folder_is_not_used(self):
        if os.geteuid():
            self.skipTest("being two users needs root")
        os.chown(self.serve(0).path, NOBODY, NOBODY)
        self.run_job()
        self.folder.chmod(0o1777)
        self.assertIn("no daemon is listening in", self.cubatch("run", "stats", "-").errors)


class Watching(Folder):
    def setUp(self):
        super().setUp()
        self.daemons = [self.serve(2), self.serve(10)]
        self.paths = [str(daemon.path) for daemon in self.daemons]
        (self.folder / "cubatch.sock").symlink_to("gpu2.sock")
        self.listen("gpu3.sock").close()
        for daemon, name in zip(self.daemons, ["door", "yard"]):
            control = self.attach(daemon)
            control.result("name", name=name)
            control.run("stats", b"x")

    def test_doctor_reports_the_dead_daemon(self):
        checks = json.loads(self.cubatch("doctor", "--json").stdout)["checks"]
        outcomes = {check["check"]: check["outcome"] for check in checks}
        self.assertEqual([outcomes["daemons"], outcomes["job"]], ["failed", "ok"])

    def output(self, *arguments):
        done = self.cubatch(*arguments)
        self.assertEqual(done.returncode, 0, done.errors)
        self.assertRegex(
            done.errors, r"^cubatch: warning: no daemon is listening on .*gpu3.sock\n$"
        )
        return done.stdout.decode()

    def test_reports_show_every_daemon_once(self):
        for command in "status", "clients":
            lines = self.output(command, "--json").splitlines()
            self.assertEqual([json.loads(line)["socket"] for line in lines], self.paths)
        for command in "status", "clients", "models":
            self.assertEqual(re.findall("^(/.*):$", self.output(command), re.MULTILINE), self.paths)

    def test_metrics_have_one_header_and_a_series_for_each_daemon(self):
        text = self.output("status", "--prometheus")
        types = re.findall(r"# TYPE (\w+)", text)
        self.assertEqual(len(types), len(set(types)))
        self.assertEqual(
            re.findall(r'cubatch_ready\{socket=".*/(.*)"\} (.)', text),
            [("gpu2.sock", "1"), ("gpu3.sock", "0"), ("gpu10.sock", "1")],
        )
        self.assertEqual(text.count("\ncubatch_user_device_seconds_total{"), 2)

    def test_top_follows_daemons_that_come_and_go(self):
        def await_line(pattern):
            while not re.search(pattern, line := top.stdout.readline().decode()):
                self.assertTrue(line)

        top = self.start("top", "-d0.02")
        for pattern in "^gpu2.sock: .* done", " door$", "listening on .*gpu3", " yard$":
            await_line(pattern)
        self.serve(4)
        await_line("^gpu4.sock: .*ready")
        self.daemons[0].stop()
        with Control(self.paths[1]) as control:
            control.result("name", name="later")
            await_line(" later$")


if __name__ == "__main__":
    harness.main()
