"""cubatch doctor, top and status --prometheus."""

import json
import os
import re
import subprocess

import harness
from harness import BACKEND, CUBATCH, Daemon, has_gpu, run, wait_for

NOBODY = 65534


def as_nobody(action):
    os.seteuid(NOBODY)
    try:
        return action()
    finally:
        os.seteuid(0)


class Operator(harness.DaemonTest):
    def doctor(self, socket, *arguments, **options):
        done = run(CUBATCH, "doctor", "--json", "--socket", socket, *arguments, **options)
        report = json.loads(done.stdout)
        failed = [check for check in report["checks"] if check["outcome"] == "failed"]
        self.assertEqual((done.returncode, report["ok"]), (int(bool(failed)), not failed))
        self.assertTrue(all(check["remedy"] for check in failed))
        return {check["check"]: check["outcome"] for check in report["checks"]}

    def test_doctor_with_a_daemon_and_without(self):
        alone = self.doctor(self.folder / "none")
        beside = self.doctor(self.daemon.path)
        self.assertEqual(
            [alone["socket"], beside["socket"], beside["job"]], ["skipped", "ok", "ok"]
        )
        self.assertEqual(alone["gpu"], "ok" if has_gpu() else "failed")
        if BACKEND == "cuda":
            self.assertNotIn("failed", [*alone.values(), *beside.values()])
            for check in "uvm_node", "versions", "build", "pinned", "mapped", "resident":
                self.assertEqual(alone[check], "ok")
            hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
            self.assertEqual(self.doctor(self.folder / "none", env=hidden)["visible"], "failed")
            self.assertEqual(self.doctor(self.folder / "none", "--device=99")["context"], "failed")

    def test_usage_errors(self):
        for *arguments, part in [
            ("doctor", "--user=no-such-user", "not a user"),
            ("doctor", "--device=first", "number"),
            ("top", "-d0", "above 0"),
            ("top", "now", "takes no argument"),
        ]:
            self.assert_exit(self.cubatch(*arguments), 2, part)

    def test_prometheus(self):
        path = self.folder / 'a"b\\c'
        with Daemon("--socket", path, path=path) as daemon:
            with daemon.connect() as control:
                for _ in range(3):
                    control.run("stats", b"x")
            text = run(CUBATCH, "status", "--prometheus", "--socket", daemon.path).stdout.decode()
        label = r'\w+="(?:[^"\\\n]|\\.)*"'
        family = (
            rf"# HELP (\w+) .+\n# TYPE \1 (?:gauge|counter)\n\1\{{{label}(?:,{label})*\}} (\S+)\n"
        )
        self.assertEqual(re.sub(family, "", text), "")
        values = {name: float(value) for name, value in re.findall(family, text)}
        self.assertEqual([values["cubatch_ready"], values["cubatch_jobs_completed_total"]], [1, 3])
        self.assertTrue(0 < values["cubatch_jobs_running_seconds_total"] < harness.PATIENCE_S)

    def test_top_shows_a_busy_client(self):
        control = self.connect()
        command = [CUBATCH, "top", "-d", "0.3", "-n", "2", "--socket", self.daemon.path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
            wait_for(lambda: control.run("stats", b"x") and top.poll() is not None)
            text = top.stdout.read()
        self.assertEqual((top.returncode, text.count("latency")), (0, 2))
        self.assertRegex(text, r"jobs +[1-9]\d* done")
        self.assertRegex(text, r"and [1-9]\d* us running")
        self.assertRegex(text, rf"\n *{os.getpid()} \S+ +[1-9]\d* ")

    def test_a_user_sees_only_their_own_clients(self):
        if os.geteuid():
            self.skipTest("being two users needs root")
        with Daemon(umask=0) as daemon:
            daemon.path.parent.chmod(0o755)
            with (
                daemon.connect() as root,
                as_nobody(daemon.connect) as asker,
                as_nobody(daemon.connect) as busy,
            ):
                busy.result("attach", version=1)
                busy.result("allocate", size=1000)
                busy.run("stats", b"x")
                seen = asker.result("clients")
                self.assertEqual(seen["others"], 1)
                fields = ["uid", "pid", "finished", "unfinished", "buffer_bytes"]
                self.assertEqual(
                    [[client[key] for key in fields] for client in seen["clients"]],
                    [[NOBODY, os.getpid(), 1, 0, 1000]],
                )
                self.assertEqual(len(root.result("clients")["clients"]), 2)


if __name__ == "__main__":
    harness.main()
