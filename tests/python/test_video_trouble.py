"""map_video with many threads, Ctrl-C, an early end, and a worker or a daemon that is killed."""

import concurrent.futures
import io
import os
import random
import signal
import threading
from pathlib import Path

import pytest
from common import BACKEND, kill_daemon, paused
from harness import PATIENCE_S, wait_for
from video_files import MOTION, clip, readers

import cubatch

CODECS = [("libx264", "mp4"), ("msmpeg4", "avi")]


def test_threads_share_a_connection(gpu):
    def run(data):
        return list(gpu.map_video(MOTION, io.BytesIO(data))), gpu.run("stats", data)

    videos = [clip(12 + count, *kind) for count in (0, 2) for kind in CODECS]
    expected = list(map(run, videos))
    assert expected[0][0][-1]["nonzero"] > 0
    with concurrent.futures.ThreadPoolExecutor(12) as pool:
        assert list(pool.map(run, videos * 3, timeout=PATIENCE_S)) == expected * 3


@pytest.mark.parametrize("kind", CODECS)
def test_killing_the_worker_changes_no_result(kind):
    data, kills = clip(60, *kind), random.Random(5).sample(range(30), 2)
    with cubatch.start(backend=BACKEND) as gpu:
        expected = list(gpu.map_video(MOTION, io.BytesIO(data), with_info=True))
        made = []
        for info, record in gpu.map_video(MOTION, io.BytesIO(data), with_info=True):
            made.append((info, record))
            if info.index in kills:
                worker = gpu.status()["worker"]
                os.kill(worker["pid"], signal.SIGKILL)
                wait_for(lambda old=worker: gpu.status()["worker"]["restarts"] > old["restarts"])
                gpu.run("stats", b"the new worker answers")
        assert made == expected
        assert gpu.status()["worker"]["restarts"] == 2


@pytest.mark.parametrize("kind", CODECS)
def test_a_daemon_that_dies_ends_the_video(kind):
    with cubatch.start(backend=BACKEND) as gpu:
        frames = gpu.map_video(MOTION, io.BytesIO(clip(60, *kind)), return_exceptions=True)
        next(frames)
        kill_daemon(gpu)
        with pytest.raises(cubatch.DisconnectedError):
            for result in frames:
                assert not isinstance(result, cubatch.Error)
    wait_for(lambda: not readers())


@pytest.mark.parametrize("kind", CODECS)
def test_closing_early_frees_everything(tmp_path, kind):
    def is_all_free():
        status = gpu.status()
        # A connection keeps its one region for staging, which only frames from PyAV pass through.
        regions = status["regions"]["count"] - (kind[0] == "msmpeg4")
        return not (regions or status["video"]["streams"] or status["video"]["bytes"] or readers())

    path = tmp_path / "video"
    path.write_bytes(clip(60, *kind))
    with cubatch.start(backend=BACKEND) as gpu:
        for _ in range(3):
            frames = gpu.map_video(MOTION, path)
            next(frames)
            assert not is_all_free()
            frames.close()
            wait_for(is_all_free)
            assert path.resolve() not in [one.resolve() for one in Path("/proc/self/fd").iterdir()]


def interrupted(frames):
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        list(frames)


def test_ctrl_c_while_the_source_stalls(gpu, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    interrupted(gpu.map_video("stats", tmp_path / "fifo"))
    wait_for(lambda: not readers())


def test_closing_the_connection_while_the_source_stalls(gpu, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    frames = gpu.map_video("stats", tmp_path / "fifo")
    threading.Timer(0.1, gpu.close).start()
    with pytest.raises(cubatch.DisconnectedError):
        next(frames)


@pytest.mark.parametrize("kind", CODECS)
def test_ctrl_c_while_the_daemon_stalls(gpu, kind):
    frames = gpu.map_video(MOTION, io.BytesIO(clip(60, *kind)))
    next(frames)
    with paused(gpu.status()["worker"]["pid"]):
        interrupted(frames)
    assert len(list(gpu.map_video(MOTION, io.BytesIO(clip(60, *kind))))) == 60
