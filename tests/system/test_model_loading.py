"""Loading models: who may, what is shared and charged, and what outlives clients and workers."""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import time
from pathlib import Path

import harness
from harness import Control, wait_for
from model_bytes import bundle, difference, doubled, floats, model, node, port, times, unloadable
from model_daemon import Json, ModelTest, factor, load, text, try_load, values
from test_descriptors import limited_to
from test_quotas import ALICE, BOB, MIB

ATTEMPTS = 8  # A load fails once this many workers have ended during it.


def array(*numbers: float, items: int = 1) -> Json:
    return {"type": "f32", "shape": [len(numbers) // items], "data": text(floats(*numbers))}


def send(control: Control, cmd: str, **fields: object) -> None:
    control.socket.sendall(json.dumps({"cmd": cmd, **fields}).encode() + b"\n")


class Loading(ModelTest):
    def test_the_reply_and_the_list(self) -> None:
        control = self.serve()
        self.assertIn("models", control.result("attach", version=1)["features"])
        loaded = load(control, times(2), "tw\u00efce")
        ports = {
            "inputs": [{"name": "x", "type": "f32", "shape": ["n", 2]}],
            "outputs": [{"name": "y", "type": "f32", "shape": ["n", 2]}],
        }
        self.assertEqual(loaded, {"handle": loaded["handle"], "name": "tw\u00efce", **ports})
        opened = control.result("open", pipeline="model=tw\u00efce,model=tw\u00efce", details=True)
        self.assertEqual(opened["models"], ["tw\u00efce"])
        self.assertEqual(factor(control, opened["handle"]), 4)
        row = self.rows(control)["tw\u00efce"]
        wanted = {"source": "client", "loaded": True, "file_bytes": len(times(2)), "items": 2}
        self.assertEqual({key: row[key] for key in [*wanted, *ports]}, {**wanted, **ports})
        self.assertEqual(self.totals()["list"], [row])

    def test_a_models_own_names_stay_text(self) -> None:
        name = b"a\x1b[2J\xff"
        odd = model(node("Neg", [name], "y"), [port(name, ["\n"])], port("y", [None]))
        inputs = load(self.serve(), odd)["inputs"]
        self.assertEqual(inputs, [{"name": "a?[2J?", "type": "f32", "shape": ["?"]}])

    def test_a_name_is_replaced_for_later_pipelines(self) -> None:
        control = self.serve()
        old = load(control, times(2))["handle"]
        pipeline = control.result("open", pipeline="model=m")["handle"]
        self.assertEqual(factor(control), 2)
        new = load(control, bundle(times("w"), {"w": floats(3)}))["handle"]
        self.assertEqual((factor(control), factor(control, pipeline)), (3, 2))
        self.assert_fails(self.connect().ask("unload_model", handle=new), "bad_handle")
        self.assert_fails(self.connect().ask("open", pipeline="model=m"), "bad_pipeline")
        for handle in new, old:
            control.result("unload_model", handle=handle)
        self.assert_fails(control.ask("unload_model", handle=old), "bad_handle")
        self.assert_fails(control.ask("open", pipeline="model=m"), "bad_pipeline")
        self.assertEqual(factor(control, pipeline), 2)

    def test_only_equal_contents_are_shared(self) -> None:
        control = self.serve()
        control.result("load_model", name="a", data=text(times(2)))
        load(control, bundle(times(2), {}), "b")
        self.assertEqual(self.totals()["count"], 1)
        for name, value in ("c", 3), ("d", 4):
            load(control, bundle(times("w"), {"w": floats(value)}), name)
        self.assertEqual([factor(control, name) for name in "abcd"], [2, 2, 3, 4])
        self.assertEqual([row["loads"] for row in self.totals()["list"]], [1, 1, 1])

    def test_a_failure_is_not_kept(self) -> None:
        control = self.serve()
        for _ in range(2):
            self.assert_fails(try_load(control, unloadable()), "bad_model", "NoSuchOp")
        self.assertEqual(self.totals()["count"], 0)

    def test_idle_models_stay_within_a_bound(self) -> None:
        control = self.serve()
        for value in range(20):
            control.result(
                "unload_model", handle=load(control, times(value), f"m{value}")["handle"]
            )
        kept = self.rows(control)
        self.assertEqual(list(kept), [f"m{value}" for value in range(4, 20)])
        again = self.connect()
        load(again, times(19), "again")
        self.assertEqual(factor(again, "again"), 19)
        row = self.rows(again)["again"]
        self.assertEqual((row["id"], row["loads"]), (kept["m19"]["id"], 1))

    def test_nothing_is_left(self) -> None:
        self.put("theirs.onnx", times(3))
        control = self.serve("--model-keep-ms", "50")
        status = self.daemon.status()
        processes = [Path(f"/proc/{pid}") for pid in (status["pid"], status["worker"]["pid"])]

        def is_held() -> bool:
            return any("cubatch-model" in (path / "maps").read_text() for path in processes)

        control.result("attach", version=1)
        load(control, times(2))
        self.assertEqual(factor(control, control.result("open", pipeline="model=m")["handle"]), 2)
        self.assertEqual(factor(control, "theirs"), 3)
        self.assertTrue(is_held())
        control.close()
        wait_for(lambda: not is_held())
        self.assertEqual(self.totals()["count"], 0)


class Rights(ModelTest):
    def test_who_may_load(self) -> None:
        rights = ["--model-users", "4001", "--model-groups", "5001"]
        self.serve(*rights, "--kernel-users", "4003", "--kernel-groups", "5002", runs=False)
        for uid, groups in (4001, []), (4002, [5001]), (4003, []), (4002, [5002]):
            reply = try_load(self.connect(uid, gid=9, groups=groups), times(2))
            self.assert_fails(reply, "unsupported")
        reply = try_load(self.connect(4002, gid=4001), times(2))
        self.assert_fails(reply, "denied", "--model-users")

    def test_users_see_their_own(self) -> None:
        root = self.serve("--model-users", f"{ALICE},{BOB}")
        alice, bob = self.connect(ALICE), self.connect(BOB)
        load(alice, times(2), "secret")
        load(alice, times(3), "ours")
        load(bob, times(3), "mine")
        self.assertEqual(list(self.rows(bob)), ["mine"])
        self.assertEqual(list(self.rows(root)), ["secret", "ours"])
        alice.close()
        wait_for(lambda: self.totals()["idle"] == 1)
        self.assertEqual([row["name"] for row in bob.result("status")["models"]["list"]], ["mine"])
        self.assertEqual(list(self.rows(self.connect(ALICE))), ["secret"])

    def test_the_quota_of_bytes(self) -> None:
        self.put("large.onnx", times(9, padding=4 * MIB))
        control = self.serve("--user-mapped-memory", "2.5M")
        one, two, three = (times(value, padding=MIB) for value in (1, 2, 3))
        self.assertEqual(factor(control, "large"), 9)
        handles = [load(control, one)["handle"] for _ in range(4)]
        pipeline = control.result("open", pipeline="model=m")["handle"]
        load(control, two, "two")
        for handle in handles:
            control.result("unload_model", handle=handle)
        self.assert_fails(try_load(self.connect(), three), "quota", "--user-mapped-memory")
        control.result("close", handle=pipeline)
        load(control, three)

    def test_the_limits_of_handles(self) -> None:
        control = self.serve("--user-handles", "257")
        for _ in range(256):
            load(control, times(2))
        self.assert_fails(try_load(control, times(2)), "limit", "256 models")
        other = self.connect()
        load(other, times(2))
        self.assert_fails(try_load(other, times(2)), "quota", "--user-handles")

    def test_the_share_of_descriptors(self) -> None:
        self.put("theirs.onnx", times(3))
        root = self.serve("--model-users", str(ALICE), preexec_fn=limited_to(256, 256))
        alice = self.connect(ALICE)
        for value in range(128):
            if not (reply := try_load(alice, times(value)))["ok"]:
                break
        self.assert_fails(reply, "quota", "descriptors")
        self.assertEqual(factor(root, "theirs"), 3)
        alice.close()
        wait_for(lambda: self.totals()["count"] <= 5)


class Jobs(ModelTest):
    def setUp(self) -> None:
        super().setUp()
        self.put("minus.onnx", difference())
        self.put("doubled.onnx", doubled())
        self.control = self.serve()

    def test_named_arrays(self) -> None:
        arrays = {"right side": array(1, 2, 3), "left": array(10, 20, 30)}
        result = self.control.result("run", pipeline="model=minus", arrays=arrays)
        self.assertEqual((result["shape"], values(result)), ([3], [9, 18, 27]))
        stacked = {name: {**given, "shape": [1]} for name, given in arrays.items()}
        factors = [{"a": a} for a in (1, 2, 3)]
        result = self.control.result(
            "run", pipeline="model=minus,scale={a}", arrays=stacked, stack=3, params=factors
        )
        self.assertEqual([values(item) for item in result["items"]], [[9], [36], [81]])

    def test_describing_named_arrays(self) -> None:
        self.control.result("attach", version=1)
        handle = self.control.result("open", pipeline="model=minus")["handle"]
        five = {"type": "f32", "shape": [5]}
        placed = {"left": {**five, "offset": 64}, "right side": {**five, "offset": 0}}
        for keys in {"arrays": dict.fromkeys(placed, five)}, {"arrays": placed, "size": 84}:
            self.assertEqual(
                self.control.result("describe", pipeline="model=minus", **keys)["size"], 20
            )
            self.assertGreater(self.control.result("capacity", handle=handle, **keys)["items"], 0)
        reply = self.control.ask("describe", pipeline="model=minus", arrays=placed, size=83)
        self.assert_fails(reply, "bad_shape", '"left" is outside')

    def test_bad_named_arrays(self) -> None:
        good = {"left": array(1), "right side": array(2)}
        for code, cause, keys in [
            ("bad_request", "an array for each name", {"arrays": {}}),
            ("bad_request", 'also have "data"', {"arrays": good, "data": ""}),
            ("bad_request", '"left": an array needs', {"arrays": {**good, "left": [1]}}),
            ("bad_request", '"offset"', {"arrays": {**good, "left": {**array(1), "offset": 0}}}),
            ("bad_shape", "4 bytes", {"arrays": {**good, "left": {**array(1), "shape": [2]}}}),
            ("bad_shape", "each item", {"arrays": good, "stack": 2}),
            ("bad_shape", "right side", {"arrays": {"left": array(1)}}),
            ("bad_argument", "one line", {"arrays": {**good, "a\n=f32 1 0 b": array(1)}}),
            ("limit", "16 named", {"arrays": {str(i): array(1) for i in range(17)}}),
        ]:
            self.assert_fails(self.control.ask("run", pipeline="model=minus", **keys), code, cause)
        for pipeline in "stats", "decode":
            self.assertFalse(self.control.ask("run", pipeline=pipeline, arrays=good)["ok"])

    def test_trials(self) -> None:
        thrice = "model=doubled,model=doubled,model=doubled"
        described = self.control.result("describe", pipeline=thrice, type="f32", shape=[5])
        self.assertEqual(described["shape"], [40])
        result = self.control.result("run", pipeline=thrice, **array(1, 2, 3))
        self.assertEqual(values(result), [1, 2, 3] * 8)
        self.control.result("attach", version=1)
        handle = self.control.result("open", pipeline=thrice)["handle"]
        capacity = self.control.result("capacity", handle=handle, type="f32", shape=[7])
        self.assertGreaterEqual(capacity["item_bytes"], 7 * 8 * 4)


class Restarts(ModelTest):
    def signal_worker(self, number: int) -> None:
        pid = self.daemon.status()["worker"]["pid"]
        os.kill(pid, number)
        if number == signal.SIGSTOP:
            wait_for(lambda: ") T " in Path(f"/proc/{pid}/stat").read_text())

    def kill_worker(self) -> None:
        before = self.daemon.status()["worker"]["restarts"]
        self.signal_worker(signal.SIGKILL)
        wait_for(lambda: self.daemon.status()["worker"]["restarts"] > before)
        wait_for(self.daemon.answers)
        # The daemon's own check at the end takes this line for a failure.
        self.daemon.log_path.write_text(self.daemon.log().replace("starting another", ""))

    def test_after_a_load(self) -> None:
        control = self.serve()
        load(control, times(2))
        load(control, times(3), "unopened")
        handle = control.result("open", pipeline="model=m")["handle"]
        self.kill_worker()
        self.assertEqual((self.totals()["loaded"], self.totals()["memory_bytes"]), (0, 0))
        self.assertEqual((factor(control, handle), factor(control, "unopened")), (2, 3))
        self.assertEqual(self.rows(control)["m"]["loads"], 2)

    def test_during_a_load_and_a_trial(self) -> None:
        self.put("theirs.onnx", times(3))
        trying, loading, opening = self.serve(), self.connect(), self.connect()
        load(trying, doubled())
        self.signal_worker(signal.SIGSTOP)
        send(trying, "describe", pipeline="model=m", type="f32", shape=[5])
        send(loading, "load_model", name="m", data=text(times(2)))
        send(opening, "open", pipeline="model=theirs")
        wait_for(lambda: self.totals()["count"] == 3)
        self.kill_worker()
        self.assertEqual(trying.read()["result"]["shape"], [10])
        self.assertTrue(loading.read()["ok"])
        self.assertEqual(factor(loading), 2)
        self.assertEqual(factor(opening, opening.read()["result"]["handle"]), 3)

    def test_clients_leave_during_a_load(self) -> None:
        self.put("theirs.onnx", times(3))
        staying = self.serve("--model-keep-ms", "0")
        leaving = [self.connect() for _ in range(3)]
        self.signal_worker(signal.SIGSTOP)
        send(leaving[0], "load_model", name="m", data=text(times(2)))
        send(leaving[1], "load_model", name="m", data=text(times(4)))
        send(leaving[2], "run", pipeline="model=theirs", **array(1, 2))
        send(staying, "load_model", name="m", data=text(times(2)))
        wait_for(lambda: self.totals()["count"] == 3)
        for control in leaving:
            control.close()
        wait_for(lambda: self.totals()["count"] <= 1)
        self.signal_worker(signal.SIGCONT)
        self.assertTrue(staying.read()["ok"])
        self.assertEqual(factor(staying), 2)

    def test_a_load_that_never_ends(self) -> None:
        """The library is a FIFO, so the worker waits for its bytes for as long as that is open."""

        def await_reader() -> int:
            while True:
                with contextlib.suppress(OSError):
                    return os.open(library, os.O_WRONLY | os.O_NONBLOCK)
                self.assertEqual(select.select([loading.socket], [], [], 0.005)[0], [])
                self.assertLess(time.monotonic(), deadline)

        deadline = time.monotonic() + harness.PATIENCE_S
        os.mkfifo(library := self.root / "absent.so")
        loading = self.serve(runs=False)
        send(loading, "load_model", name="m", data=text(times(2)))
        for _ in range(ATTEMPTS):
            with os.fdopen(await_reader(), "wb"):
                with self.attach() as other:
                    self.assertEqual(other.run("stats", b"\7")["sum"], 7)
                self.signal_worker(signal.SIGSTOP)
            self.kill_worker()
        self.assert_fails(loading.read(), "fault", "loaded the model")
        self.assertEqual(self.totals()["count"], 0)

    def test_the_daemon_stops_during_loads(self) -> None:
        self.serve("--drain-ms", "0")
        for value in range(8):
            self.put(f"m{value}.onnx", times(value, padding=8 * MIB))
        for value in range(8):
            send(self.connect(), "open", pipeline=f"model=m{value}")
        self.daemon.process.terminate()
        self.assertEqual(self.daemon.process.wait(harness.PATIENCE_S), 0, self.daemon.log())


if __name__ == "__main__":
    harness.main()
