"""Pipelines across forks, pickles and restarts, and the private daemon."""

import copy
import ctypes
import gc
import multiprocessing
import os
import pickle
import platform
import socket
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from common import BACKEND, assert_same, kill_daemon, noise, run_script, state_of, tensor_of
from harness import PATIENCE_S, ROOT, wait_for

import cubatch


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pipeline_in_a_pool(gpu, method):
    images = list(noise(24, 30, 40, 3))
    pipeline = gpu.pipeline("convert=rgb,tensor", format="bgr")
    pipeline(images[0])
    with multiprocessing.get_context(method).Pool(3) as pool:
        assert_same(np.stack(pool.map(pipeline, images)), np.stack(pipeline(images)))
    assert_same(pipeline(images[5]), tensor_of(images[5][..., ::-1]))


def test_forks_while_another_thread_is_busy(service, gpu):
    pipeline, shared = cubatch.Pipeline("stats"), gpu.zeros(1000)
    shared += 1
    buffer, finished, sums = gpu.upload(shared), threading.Event(), set()

    def keep_busy():
        while not finished.is_set():
            sums.update([pipeline.submit(shared).result()["sum"], gpu.run("stats", buffer)["sum"]])

    def child():
        nonlocal buffer
        for call in (gpu.status, buffer.download, lambda: gpu.submit("stats", b"")):
            with pytest.raises(cubatch.ForkedError):
                call()
        assert pipeline(shared)["sum"] == pipeline.submit(shared).result()["sum"] == 1000
        buffer = None
        gpu.close()
        service.close()
        gc.collect()

    busy = threading.Thread(target=keep_busy)
    busy.start()
    children = [multiprocessing.get_context("fork").Process(target=child) for _ in range(8)]
    for process in children:
        process.start()
    for process in children:
        process.join(PATIENCE_S)
    finished.set()
    busy.join()
    assert [process.exitcode for process in children] == [0] * 8
    assert sums == {1000}
    assert gpu.run("stats", buffer)["sum"] == 1000


def test_a_pipeline_needs_no_daemon_until_it_is_used(tmp_path):
    pipeline = pickle.loads(pickle.dumps(cubatch.Pipeline("stats", socket=tmp_path / "s")))
    with pytest.raises(cubatch.NoDaemonError):
        pipeline(b"a")
    with cubatch.start(backend=BACKEND, socket=tmp_path / "s"):
        assert pipeline(b"a")["sum"] == 97


def test_on_another_machine_it_uses_that_ones_daemon(service, monkeypatch, tmp_path):
    pickled = pickle.dumps(cubatch.Pipeline("stats", socket=tmp_path / "only-here"))
    monkeypatch.setattr(platform, "node", lambda: "another machine")
    assert pickle.loads(pickled).connection.status()["pid"] == service.status()["pid"]


def test_pipelines_share_a_connection_but_no_state(service):
    first = cubatch.Pipeline("diff,stats")
    first(np.zeros((2, 2), np.uint8))
    second = copy.copy(first)
    assert second(np.ones((2, 2), np.uint8))["sum"] == 0
    assert first(np.ones((2, 2), np.uint8))["sum"] == 4
    assert first.connection is second.connection
    with pytest.raises(TypeError, match="Pipeline"):
        pickle.dumps(service)


def test_it_reconnects_after_a_restart_and_says_if_state_was_lost(tmp_path):
    path, image = tmp_path / "s", np.ones((2, 2), np.uint8)
    plain, streamed, stateful = (
        cubatch.Pipeline(text, socket=path) for text in ("stats", "stats", "diff,stats")
    )
    for turn in range(3):
        with cubatch.start(backend=BACKEND, socket=path) as owner:
            if turn == 1:
                assert plain(image)["sum"] == 4
            assert [record["sum"] for record in streamed.map([image])] == [4]
            assert plain(image)["sum"] == 4
            if turn:
                with pytest.raises(cubatch.DisconnectedError):
                    stateful(image)
            assert [stateful(image * n)["sum"] for n in (5, 7)] == [0, 8]
            kill_daemon(owner)


def test_a_private_daemon_takes_settings_and_stops_on_close():
    with cubatch.start(backend=BACKEND, device_memory="64M", kernel_users=[1, 2]) as gpu:
        status = gpu.status()
        assert (status["backend"], status["memory"]["budget"]) == (BACKEND, 64 << 20)
    assert state_of(status["pid"]) == "Z"
    assert not Path(gpu.socket).parent.exists()


def test_a_private_daemon_leaves_the_scripts_service_manager_alone(monkeypatch, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(str(tmp_path / "notify"))
        monkeypatch.setenv("NOTIFY_SOCKET", str(tmp_path / "notify"))
        cubatch.start(backend=BACKEND).close()
        with pytest.raises(BlockingIOError):
            manager.recv(999, socket.MSG_DONTWAIT)


def test_a_private_daemon_says_why_it_did_not_start(daemon):
    with pytest.raises(cubatch.NoDaemonError, match=r"device-memory.*lots"):
        cubatch.start(device_memory="lots")
    with pytest.raises(cubatch.NoDaemonError, match="another daemon"):
        cubatch.start(backend=BACKEND, socket=daemon.socket)
    with pytest.raises(cubatch.NoDaemonError, match="cannot start /nonexistent"):
        cubatch.start(program="/nonexistent")


def test_a_private_daemon_outlives_the_thread_that_started_it_but_not_its_last_use():
    made = []
    thread = threading.Thread(target=lambda: made.append(cubatch.start(backend=BACKEND)))
    thread.start()
    thread.join()
    pid = made[0].status()["pid"]
    buffer = made.pop().upload(noise(5))
    threading.Event().wait(0.6)
    assert_same(buffer.download(), noise(5))
    del buffer
    wait_for(lambda: gc.collect() >= 0 and state_of(pid) == "Z")


@pytest.mark.parametrize("ending", ["pass", "os.kill(os.getpid(), 9)"])
def test_a_private_daemon_ends_with_its_script(ending, tmp_path):
    script = f"""if True:
        import cubatch, os
        gpu = cubatch.start(backend="{BACKEND}")
        kept = gpu.zeros(10), gpu.buffer(10), gpu.submit("stats", b"a")
        print(gpu.status()["pid"], flush=True)
        {ending}"""
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, env=environment, timeout=PATIENCE_S
    )
    assert done.stderr == b""
    wait_for(lambda: state_of(int(done.stdout)) == "Z")


def test_the_package_loads_no_cuda(service):
    maps = run_script("""
        import cubatch
        assert cubatch.Pipeline("stats")(b"a")["sum"] == 97
        print(open("/proc/self/maps").read())""").stdout
    assert "libcubatch" in maps
    assert "libcuda" not in maps


def test_a_dataloader_whose_parent_uses_cuda(service):
    python = os.environ.get("CUBATCH_PYTHON", sys.executable)
    if subprocess.call([python, "-c", "import torch"], stderr=subprocess.DEVNULL):
        pytest.skip(f"{python} has no PyTorch")
    script = (ROOT / "tests/python/loader.py").read_text()
    assert run_script(script, BACKEND, python=python).stdout.split() == ["512", "8"]


def test_a_priority_reaches_the_ring_and_travels_with_a_pipeline(service):
    def priorities():
        """Of this process's rings, from where the protocol has them."""
        lines = Path("/proc/self/maps").read_text().splitlines()
        starts = [int(line.split("-")[0], 16) for line in lines if "cubatch-ring" in line]
        return {ctypes.c_uint32.from_address(start + 644).value for start in starts} - {0}

    gc.disable()  # so that no ring goes while it is read
    try:
        with cubatch.connect(priority="low") as gpu:
            assert priorities() == {1}
            gpu.priority = "high"
            copied = pickle.loads(pickle.dumps(gpu.pipeline("stats")))
            gpu.priority = "normal"
            assert priorities() == set()
            assert (copied(b"a")["sum"], priorities()) == (97, {2})
            with pytest.raises(cubatch.BadRequestError, match="urgent"):
                gpu.priority = "urgent"
    finally:
        gc.enable()
