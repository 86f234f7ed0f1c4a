"""Many jobs at once: map, futures, asyncio, threads, and Ctrl-C."""

import asyncio
import concurrent.futures
import contextlib
import gc
import itertools
import os
import random
import signal
import sys
import threading
import time

import numpy as np
import pytest
from common import BACKEND, assert_same, differences, kill_daemon, noise, paused, stats_of
from harness import PATIENCE_S, wait_for

import cubatch


@pytest.fixture
def worker(gpu):
    """Its process id, once `stats` needs nothing more from the daemon than the job."""
    gpu.run("stats", b"warm")
    return gpu.status()["worker"]["pid"]


def test_map_keeps_order_and_reads_little_ahead(gpu):
    taken = []

    def endless():
        for index in itertools.count():
            taken.append(index)
            yield bytes(index % 5 * 300_000 + index)

    for index, record in zip(range(100), gpu.map("stats", endless(), depth=4)):
        assert record["count"] == index % 5 * 300_000 + index
        assert len(taken) <= index + 4


def test_map_takes_a_source_that_reuses_its_array(gpu):
    frames, reused = noise(30, 5, 7), np.empty((5, 7), np.uint8)

    def source():
        for frame in frames:
            reused[...] = frame
            yield reused

    assert_same(np.stack(list(gpu.map("diff", source()))), differences(frames))


def broken_source():
    yield from (b"a", b"bb")
    raise OSError("the camera is gone")


@pytest.mark.parametrize(
    ("items", "kind"), [(broken_source, OSError), (lambda: [b"a", b"bb", None, b"c"], TypeError)]
)
def test_map_gives_the_results_before_an_error(gpu, items, kind):
    counts = []
    with pytest.raises(kind):
        counts.extend(record["count"] for record in gpu.map("stats", items()))
    assert counts == [1, 2]


def test_map_checks_what_goes_beside_the_items(gpu):
    with pytest.raises(cubatch.BadRequestError, match="out has run out"):
        list(gpu.map("blur=3", noise(3, 4, 4), out=np.empty((2, 4, 4), np.uint8)))
    with pytest.raises(cubatch.BadRequestError, match="depth"):
        gpu.map("stats", [], depth=0)


def test_futures_finish_with_nobody_waiting(gpu):
    items = [noise(size) for size in range(3000)]  # more than the ring holds
    futures = [gpu.submit("stats", item) for item in items]
    called = threading.Event()
    futures[-1].add_done_callback(lambda _: gpu.run("stats", b"") and called.set())
    assert called.wait(PATIENCE_S)
    assert not concurrent.futures.wait(futures, PATIENCE_S).not_done
    assert [future.result() for future in futures] == [stats_of(item) for item in items]
    wait_for(lambda: "cubatch" not in [thread.name for thread in threading.enumerate()])


def test_futures_hold_bounded_memory(gpu):
    data = bytes(16 << 20)
    futures = [gpu.submit("stats", data) for _ in range(60)]
    assert gpu.status()["regions"]["bytes"] < 400 << 20
    assert all(future.result()["count"] == len(data) for future in futures)


def test_cancelling_and_deadlines(gpu, worker):
    failed = gpu.status()["jobs"]["failed"]
    with paused(worker):
        late, unwanted, kept = (gpu.submit("stats", b"abc", deadline_ms=ms) for ms in (1, 0, 0))
        assert unwanted.cancel()
        with pytest.raises(concurrent.futures.TimeoutError):
            kept.result(0.05)
    assert not concurrent.futures.wait([late, unwanted, kept], PATIENCE_S).not_done
    assert isinstance(late.exception(), cubatch.ExpiredError)
    assert kept.result()["count"] == 3
    assert gpu.status()["jobs"]["failed"] == failed + 2


def test_asyncio(gpu, worker):
    frames = noise(40, 5, 7)

    async def main():
        with paused(worker):
            # More than the ring holds, and a pipeline that is not open yet: the loop must go on.
            many = asyncio.gather(*(gpu.run_async("stats", bytes(n)) for n in range(1100)))
            ordered = asyncio.gather(*(gpu.run_async("diff", frame) for frame in frames))
            with pytest.raises(asyncio.TimeoutError):
                await asyncio.wait_for(gpu.run_async("stats", b""), 0.2)
        assert [record["count"] for record in await many] == list(range(1100))
        assert_same(np.stack(await ordered), differences(frames))
        assert (await gpu.pipeline("stats").run_async(b"ab"))["count"] == 2
        with pytest.raises(cubatch.BadPipelineError):
            await gpu.run_async("nothing", b"")

    asyncio.run(main())


def test_threads_share_a_connection(gpu):
    def work(seed):
        image = noise(20 + seed, 90 - seed, seed=seed)
        for level in range(seed, 256, 8):
            expected = np.where(image > level, 255, 0).astype(np.uint8)
            assert_same(gpu.run(f"threshold={level}", image), expected)
            assert gpu.submit("stats", image).result() == stats_of(image)

    with concurrent.futures.ThreadPoolExecutor(32) as pool:
        list(pool.map(work, range(32)))


def test_waiting_releases_the_gil(gpu, worker):
    """Only a Python thread can let the worker go on, and it has work of its own to do first."""
    with paused(worker):
        timer = threading.Timer(0.05, lambda: sum(range(10**6)) and os.kill(worker, signal.SIGCONT))
        timer.start()
        assert gpu.run("stats", b"abc")["count"] == 3
    timer.join()


CALLS = {
    "run": lambda gpu, _: gpu.run("stats", b"abc"),
    "list": lambda gpu, _: gpu.run("stats", [b"abc"] * 2000),
    "future": lambda gpu, _: gpu.submit("stats", b"abc").result(),
    "download": lambda _, buffer: buffer.download(),
    "status": lambda gpu, _: gpu.status(),
    "zeros": lambda gpu, _: gpu.zeros(100),
    "connect": lambda gpu, _: cubatch.connect(gpu.socket),
}


@pytest.mark.parametrize("name", CALLS)
def test_ctrl_c_ends_a_wait(gpu, worker, name):
    buffer = gpu.upload(noise(3))
    with paused(gpu.status()["pid"]), paused(worker), pytest.raises(KeyboardInterrupt):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        CALLS[name](gpu, buffer)
    assert gpu.run("stats", [b"z"] * 2000) == [stats_of(b"z")] * 2000


def test_interrupts_at_any_moment_lose_no_other_threads_result(gpu, worker):
    draw = random.Random(3)
    finished = threading.Event()

    def bystander():
        for count in itertools.count():
            assert gpu.run("stats", bytes(count % 99))["count"] == count % 99
            if finished.is_set():
                return count

    # Python ignores an interrupt inside a finalizer, so earlier tests' garbage must go first.
    gc.collect()
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        other = pool.submit(bystander)
        try:
            for _ in range(1000):
                try:
                    signal.setitimer(signal.ITIMER_REAL, draw.uniform(1e-5, 2e-3))
                    for _ in range(10**5):
                        assert gpu.run("stats", [b"abc", b"d"])[1]["sum"] == 100
                    pytest.fail("the interrupt was swallowed")
                except KeyboardInterrupt:
                    pass
        finally:
            finished.set()
            signal.signal(signal.SIGALRM, before)
        assert other.result(PATIENCE_S) > 0


def test_an_interrupt_at_each_line_of_a_wait_lets_other_threads_go_on(gpu, worker):
    """Python 3.9 can raise KeyboardInterrupt before any line, even the first of a `finally`."""

    def trace(frame, event, _):
        nonlocal lines_left
        if event == "line" and frame.f_code.co_name in ("wait_once", "_stop_reaping"):
            lines_left -= 1
            if not lines_left:
                raise KeyboardInterrupt
        return trace

    for line_count in itertools.count(1):
        lines_left, before = line_count, sys.gettrace()
        sys.settrace(trace)
        try:
            with contextlib.suppress(KeyboardInterrupt):
                gpu._queue.is_alive()
        finally:
            sys.settrace(before)
        assert gpu.submit("stats", b"abc").result(PATIENCE_S)["count"] == 3
        wait_for(lambda: "cubatch" not in [thread.name for thread in threading.enumerate()])
        if lines_left:
            break
    assert line_count > 5


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_the_end_of_the_connection_ends_every_wait(ending):
    with cubatch.start(backend=BACKEND) as owner, cubatch.connect(owner.socket) as gpu:
        gpu.run("stats", b"warm")
        with paused(gpu.status()["worker"]["pid"]), concurrent.futures.ThreadPoolExecutor() as pool:
            waits = [pool.submit(gpu.run, "stats", b"a") for _ in range(3)]
            waits.append(gpu.submit("stats", b"a"))
            time.sleep(0.1)
            gpu.close() if ending == "close" else kill_daemon(owner)
            for wait in waits:
                assert isinstance(wait.exception(PATIENCE_S), cubatch.DisconnectedError)


def test_jobs_outlive_the_worker():
    with cubatch.start(backend=BACKEND) as gpu:
        frames = noise(200, 60, 60)
        results = []
        for result in gpu.map("diff", frames):
            results.append(result)
            if len(results) == 50:
                os.kill(gpu.status()["worker"]["pid"], signal.SIGKILL)
        assert_same(np.stack(results), differences(frames))
        assert gpu.status()["worker"]["restarts"] == 1


@pytest.mark.parametrize("kind", [SystemExit, KeyboardInterrupt, asyncio.CancelledError])
def test_a_callback_that_exits_stops_nothing(gpu, worker, caplog, kind):
    def leave(_):
        raise kind

    later_callbacks = []
    with paused(worker):
        futures = [gpu.submit("stats", bytes(size)) for size in range(5)]
        futures[0].add_done_callback(leave)
        futures[0].add_done_callback(later_callbacks.append)
    assert [future.result(PATIENCE_S)["count"] for future in futures] == list(range(5))
    assert gpu.submit("stats", b"abc").result(PATIENCE_S)["count"] == 3
    wait_for(lambda: later_callbacks)
    assert kind.__name__ in caplog.text
    # A finished future calls back in the caller's own thread, and the caller gets the exception.
    with pytest.raises(kind):
        futures[0].add_done_callback(leave)


@contextlib.contextmanager
def stuck_map(gpu, worker, out):
    """Gives a list with a map that has yielded one result, and has seven jobs that cannot run."""
    frames = noise(8, 5, 7)
    gpu.run("flip=h", frames[0])
    completed = gpu.status()["jobs"]["completed"]

    def source():
        yield frames[0]
        wait_for(lambda: gpu.status()["jobs"]["completed"] > completed)
        pause.enter_context(paused(worker))
        yield from frames[1:]

    with contextlib.ExitStack() as pause:
        maps = [gpu.map("flip=h", source(), out=out)]
        assert_same(next(maps[0]), frames[0, :, ::-1])
        assert len(gpu._queue._unfinished) == 7
        yield maps


@pytest.mark.parametrize("ending", ["close", "drop", "throw", "drop while reaping"])
def test_a_map_that_ends_early_waits_for_its_outputs(gpu, worker, monkeypatch, ending):
    """The worker goes on only when something waits for it."""
    reap = cubatch._native.lib.cubatch_reap

    def resume_and_reap(*arguments):
        os.kill(worker, signal.SIGCONT)
        status = reap(*arguments)
        maps.clear()  # The garbage collector can do this at any moment.
        return status

    with stuck_map(gpu, worker, gpu.zeros((8, 5, 7))) as maps:
        monkeypatch.setattr(cubatch._native.lib, "cubatch_reap", resume_and_reap)
        if ending == "close":
            maps[0].close()
        elif ending == "drop":
            maps.clear()
        elif ending == "throw":
            with pytest.raises(OSError):
                maps[0].throw(OSError())
        else:
            assert gpu.run("stats", b"abc")["count"] == 3
        assert not gpu._queue._unfinished


def test_a_map_does_not_wait_without_outputs_or_after_ctrl_c(gpu, worker):
    with stuck_map(gpu, worker, None) as maps:
        maps[0].close()
        assert len(gpu._queue._unfinished) == 7
    wait_for(lambda: gpu._queue.is_alive() and not gpu._queue._unfinished)
    with stuck_map(gpu, worker, gpu.zeros((8, 5, 7))) as maps:
        with pytest.raises(KeyboardInterrupt):
            maps[0].throw(KeyboardInterrupt())
        assert len(gpu._queue._unfinished) == 7
