"""Starting, finding, idling and stopping the daemon."""

import os
import resource
import shlex
import signal
import socket
import time
from pathlib import Path

import harness
from harness import CUBATCH, CUBATCHD, Daemon, run, wait_for


def wake_ups(*pids):
    """How often the daemon's own threads have gone to sleep, and their processor time."""
    total = 0
    for pid in pids:
        task = Path(f"/proc/{pid}/task/{pid}")
        lines = (task / "status").read_text().splitlines()
        total += sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)
        total += sum(map(int, (task / "stat").read_text().rpartition(")")[2].split()[11:13]))
    return total


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


class Lifecycle(harness.DaemonTest):
    def start(self, *arguments, **options):
        return run(CUBATCHD, "--socket", self.folder / "socket", *arguments, **options)

    def test_auto_takes_what_the_machine_has(self):
        if harness.has_gpu() != (harness.BACKEND == "cuda"):
            self.skipTest("the other backend's run checks this")
        with Daemon("--backend", "auto") as daemon:
            self.assertEqual(daemon.status()["backend"], harness.BACKEND)
            (line,) = daemon.log().splitlines()
            self.assertIn("on GPU 0" if harness.has_gpu() else "so running on the CPU", line)

    def test_cuda_never_falls_back(self):
        hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
        if not harness.has_gpu():
            self.assert_exit(self.start("--backend", "cuda"), 1, "no NVIDIA GPU")
        else:
            self.assert_exit(self.start(env=hidden), 1, "unusable", "CUDA_VISIBLE_DEVICES")
        if harness.BACKEND == "cuda":
            self.assert_exit(self.start("--device", "99"), 1, "no device 99")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_only_the_worker_loads_the_driver(self):
        status = self.daemon.status()
        maps = [
            Path(f"/proc/{p}/maps").read_text() for p in (status["pid"], status["worker"]["pid"])
        ]
        self.assertEqual(
            ["libcuda.so" in text for text in maps], [False, harness.BACKEND == "cuda"]
        )

    def test_usage_errors(self):
        for arguments, part in [
            (["--backend", "opencl"], "auto, cuda or cpu"),
            (["--device", "-1"], "whole number"),
            (["--device-memory", "lots"], "not a size"),
            (["--device-memory", "512"], "less than 1M"),
            (["--device-memory"], "needs a value"),
            (["--frobnicate"], "--frobnicate is not an option"),
            (["stray"], "stray is not an option"),
        ]:
            self.assert_exit(self.start(*arguments), 2, part)
        self.assertIn(b"--device-memory SIZE", run(CUBATCHD, "--help").stdout)

    def test_the_budget_is_what_was_asked(self):
        with Daemon("--device-memory", "1.5 MiB") as daemon:
            self.assertEqual(daemon.status()["memory"]["budget"], 1572864)

    def test_paths_that_are_not_free(self):
        precious = self.folder / "file"
        precious.write_text("kept")
        for path, part in [
            (self.daemon.path, "another daemon"),
            (precious, "not a socket"),
            (self.folder / "missing" / "socket", "No such file"),
            (self.folder / ("x" * 120), "107 bytes"),
        ]:
            self.assert_exit(self.start("--backend", "cpu", "--socket", path), 1, part)
        self.assertEqual(precious.read_text(), "kept")
        self.assertTrue(self.daemon.status()["ready"])

    def test_a_killed_daemon_takes_its_worker_and_its_socket_is_reused(self):
        path = self.folder / "socket"
        first = Daemon("--socket", path, path=path)
        with first.directory:
            worker = first.status()["worker"]["pid"]
            first.process.kill()
            first.process.wait()
        wait_for(lambda: has_ended(worker))
        self.assert_exit(run(CUBATCH, "status", "--socket", path), 1, "no daemon is listening")
        Daemon("--socket", path, path=path).stop()

    def test_ctrl_c_stops_both_processes_quietly(self):
        daemon = Daemon(start_new_session=True)
        worker = daemon.status()["worker"]["pid"]
        os.killpg(daemon.process.pid, signal.SIGINT)
        daemon.process.wait(harness.PATIENCE_S)
        self.assertTrue(has_ended(worker))
        daemon.stop()

    def test_clients_find_the_socket_in_order(self):
        default = {**os.environ, "XDG_RUNTIME_DIR": str(self.folder)}
        default.pop("CUBATCH_SOCKET", None)
        named = {**default, "CUBATCH_SOCKET": str(self.daemon.path)}
        with Daemon(path=self.folder / "cubatch.sock", env=default) as own:
            for env, arguments, daemon in [
                (default, ["status"], own),
                (named, ["status"], self.daemon),
                (named, ["status", "--socket", own.path], own),
                (named, ["--socket", own.path, "status"], own),
            ]:
                printed = run(CUBATCH, *arguments, "--json", env=env).stdout
                self.assertIn(f'"pid":{daemon.process.pid},'.encode(), printed)

    def test_both_processes_sleep_when_idle(self):
        control = self.connect()
        control.run("stats", bytes(1 << 20))
        status = control.result("status")
        wait_for(lambda: control.result("status")["memory"]["used"] == 0)
        pids = status["pid"], status["worker"]["pid"]

        def slept_a_whole_second():
            before = wake_ups(*pids)
            time.sleep(1)
            return wake_ups(*pids) == before

        wait_for(slept_a_whole_second)
        self.assertEqual(control.run("stats", b"\7")["sum"], 7)

    def test_status_answers_while_the_worker_does_not(self):
        worker = self.daemon.status()["worker"]["pid"]
        os.kill(worker, signal.SIGSTOP)
        try:
            self.assert_exit(self.cubatch("status"), 0)
        finally:
            os.kill(worker, signal.SIGCONT)

    def test_a_small_dev_shm_is_no_limit(self):
        confine = ["unshare", "--mount", "sh", "-c"]
        mount = "mount -t tmpfs -o size=64M tmpfs /dev/shm"
        if run(*confine, mount).returncode != 0:
            self.skipTest("this user cannot mount a private /dev/shm")
        program = self.folder / "confined"
        inner = shlex.quote(f'{mount} && exec "$0" "$@"')
        program.write_text(f'#!/bin/sh\nexec {shlex.join(confine)} {inner} "$PROGRAM" "$@"\n')
        program.chmod(0o700)
        (self.folder / "v.y4m").write_bytes(harness.y4m(8192, 8192, [bytes(64 << 20)] * 3, "Cmono"))
        with Daemon(program=program, env={**os.environ, "PROGRAM": str(CUBATCHD)}) as daemon:
            env = {**daemon.environment(), "PROGRAM": str(CUBATCH)}
            done = run(program, "run", "stats", self.folder / "v.y4m", env=env)
            self.assertEqual(done.stdout.count(b'"count":67108864'), 3, done.errors)

    def test_running_out_of_descriptors_passes(self):
        with Daemon() as daemon:
            resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (40, 40))
            crowd = [daemon.connect() for _ in range(60)]
            wait_for(lambda: len(os.listdir(f"/proc/{daemon.process.pid}/fd")) >= 40)
            refusal = crowd[0].ask("attach", version=1)
            self.assertIn("Too many open files", refusal["error"]["message"])
            for control in crowd:
                control.socket.shutdown(socket.SHUT_RDWR)
                control.close()
            wait_for(lambda: daemon.status()["clients"] == 0)
            with daemon.connect() as control:
                self.assertEqual(control.run("stats", b"\2")["sum"], 2)


if __name__ == "__main__":
    harness.main()
