"""Each user's device time and waits, in `status`, `top` and the metrics."""

import os
import re
import signal
import subprocess

import harness
from harness import CUBATCH, wait_for
from test_quotas import ALICE, BOB, SharedDaemonTest

WORK = {"pipeline": "resize=256x256,stats", "format": "gray", "width": 1, "height": 1}


class Users(SharedDaemonTest):
    def work(self, uid, jobs):
        with self.connect(uid) as control:
            for _ in range(jobs):
                control.run(data=b"\7", **WORK)

    def users(self, asker=None):
        with self.connect(asker) as control:
            return {user["uid"]: user for user in control.result("status")["users"]}

    def test_figures_outlast_connections_and_workers(self):
        self.start()
        self.assertIsNone(self.daemon.status()["jobs"]["wait_p99_us"])
        self.work(ALICE, 30)
        self.work(BOB, 3)
        before = self.users()
        os.kill(self.daemon.status()["worker"]["pid"], signal.SIGKILL)
        wait_for(lambda: self.daemon.status()["worker"]["restarts"])
        # The harness takes a restart in the log for a crash.
        self.daemon.log_path.write_text("")
        self.work(BOB, 2)

        status = self.daemon.status()
        users, jobs = {user["uid"]: user for user in status["users"]}, status["jobs"]
        self.assertEqual([users[ALICE]["recent"], users[BOB]["recent"]], [30, 5])
        self.assertEqual(jobs["recent"], 35)
        self.assertEqual(users[ALICE], before[ALICE])
        self.assertGreater(users[BOB]["device_us"], before[BOB]["device_us"])
        times = [user["device_us"] for user in users.values()]
        self.assertAlmostEqual(jobs["device_us"], sum(times), delta=len(times))
        self.assertLessEqual(jobs["wait_p50_us"], jobs["wait_p99_us"])
        self.assertEqual(jobs["wait_p99_us"], max(user["wait_p99_us"] for user in users.values()))
        self.assertEqual(list(self.users(BOB)), [BOB])

    def test_the_summary_and_the_metrics(self):
        self.start()
        self.work(ALICE, 3)
        self.attach(BOB)
        alice = self.users()[ALICE]
        summary = self.cubatch("status").stdout.decode()
        self.assertIn(f"{alice['wait_p99_us']} us at the 99th", summary)
        self.assertRegex(
            summary, r"\n\S+ +[\d.]+ +100% +{wait_p50_us} +{wait_p99_us}\n".format(**alice)
        )

        text = self.cubatch("status", "--prometheus").stdout.decode()
        rows = re.findall(r'(?m)^cubatch_user_(\w+)\{socket=".*",uid="(\d+)"\} (\S+)$', text)
        values = {(name, int(uid)): value for name, uid, value in rows}
        self.assertEqual(float(values["device_seconds_total", ALICE]), alice["device_us"] / 1e6)
        self.assertEqual(float(values["wait_p99_seconds", ALICE]), alice["wait_p99_us"] / 1e6)
        self.assertEqual(values["wait_p50_seconds", BOB], "NaN")
        self.assertEqual(text.count("# TYPE cubatch_user_device_seconds_total counter"), 1)

    def test_top_shows_shares_of_its_own_interval(self):
        self.start()
        self.work(ALICE, 20)
        command = [CUBATCH, "top", "-d", "0.3", "-n", "1", "--socket", self.daemon.path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as top:
            wait_for(lambda: self.work(BOB, 1) or top.poll() is not None)
            text = top.stdout.read()
        self.assertRegex(text, rf"\n{BOB} +[\d.]+ +100% +\d+ +\d+\n{ALICE} +0.000 +0% ")

    def test_more_users_than_rows(self):
        self.start()
        crowd = [self.attach(uid) for uid in range(5000, 5255)]
        self.work(ALICE, 1)
        self.work(BOB, 2)
        users = self.users()
        self.assertEqual((len(users), users[None]["recent"]), (256, 3))
        self.assertEqual(self.users(BOB), {})
        self.assertIn(b'uid="others"', self.cubatch("status", "--prometheus").stdout)
        crowd[7].close()
        wait_for(lambda: self.work(BOB, 1) or BOB in self.users())
        self.assertNotIn(5007, self.users())


if __name__ == "__main__":
    harness.main()
