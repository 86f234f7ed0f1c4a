"""Shared arrays and resident buffers: what is copied, and how long memory lasts."""

import gc
import pickle
from functools import partial

import numpy as np
import pytest
from common import BACKEND, assert_same, noise, paused, stats_of
from harness import wait_for

import cubatch


@pytest.fixture
def held(daemon, gpu):
    """The bytes that the daemon holds for `gpu`, which is its newest client."""
    return lambda kind="region_bytes": max(daemon.clients(), key=lambda one: one["id"])[kind]


def test_shared_arrays_are_not_copied(gpu, held):
    frames, results = gpu.zeros((2, 90, 80, 3)), gpu.zeros((2, 90, 80, 3))
    gpu.run("convert=bgr", frames[0, 5:, 3:], out=results[0, :85, :77])
    # A copy would have been taken by now, and would have needed staging.
    with paused(gpu.status()["worker"]["pid"]):
        future = gpu.submit("convert=bgr", frames[1, 5:, 3:], out=results[1, :85, :77])
        frames[1] = noise(90, 80, 3)
    assert_same(future.result(), frames[1, 5:, 3:, ::-1])
    assert held() < 2 * (frames.nbytes + 4096)


def test_shared_memory_may_not_be_both_input_and_output(gpu):
    image = gpu.zeros((8, 8))
    with pytest.raises(cubatch.OverlapError):
        gpu.run("blur=3", image, out=image)


def test_a_region_lasts_as_long_as_any_view(gpu, held):
    whole = gpu.zeros((1000, 300), np.float32)
    whole[7] = 2
    view = memoryview(whole[7, 10:20])
    del whole
    gc.collect()
    assert gpu.run("sum", view) == {"count": 10, "sum": 20}
    assert 1_200_000 <= held() < 1_210_000
    del view
    wait_for(lambda: held() == 0)


def test_a_job_keeps_its_memory(gpu, held):
    gpu.run("stats", gpu.zeros(1))
    data = gpu.zeros(100_000)
    data += 3
    with paused(gpu.status()["worker"]["pid"]):
        future = gpu.submit("stats", data)
        del data
        gc.collect()
    assert future.result()["sum"] == 300_000
    wait_for(lambda: held() == 0)


def test_arrays_outlive_their_connection(daemon, gpu):
    first = cubatch.connect(daemon.socket)
    array, buffer = first.zeros((30, 40)), first.upload(noise(9))
    array[...] = noise(30, 40)
    assert gpu.run("stats", array) == stats_of(array)
    with pytest.raises(cubatch.BadHandleError, match="another connection"):
        gpu.run("stats", buffer)
    first.close()
    wait_for(lambda: gpu.status()["buffers"]["count"] == 0)
    for call in (partial(first.run, "stats", array), first.status, buffer.download):
        with pytest.raises(cubatch.DisconnectedError, match="closed"):
            call()
    buffer.free()
    del first, buffer, call
    gc.collect()
    assert_same(array, noise(30, 40))
    assert_same(pickle.loads(pickle.dumps(array)), array)


def test_results_are_the_callers_own(gpu):
    results = [gpu.run("convert=gray", noise(9, 9, seed=seed)) for seed in range(3)]
    for seed, result in enumerate(results):
        assert_same(result, noise(9, 9, seed=seed))
        assert result.flags.owndata


def test_staging_is_reused_and_bounded(gpu, held):
    for _ in range(200):
        gpu.run("stats", bytes(1 << 20))
    assert held() == 1 << 20
    for mebibytes in (20, 50, 100, 150, 300):
        assert gpu.run("stats", bytes(mebibytes << 20))["count"] == mebibytes << 20
    wait_for(lambda: 0 < held() <= 256 << 20)


@pytest.mark.parametrize("shape", [-1, (2, -3), 1 << 64, (1 << 40, 1 << 40), 1 << 60])
def test_impossible_sizes(gpu, shape):
    for make in (gpu.zeros, gpu.buffer):
        with pytest.raises(cubatch.Error):
            make(shape)
    assert gpu.zeros((0, 3)).shape == gpu.buffer((0, 3)).download().shape == (0, 3)


def test_a_quota_is_its_own_error():
    with cubatch.start(backend=BACKEND, user_handles=20) as gpu:
        for _ in range(100):  # what is dropped is freed before more is asked for
            gpu.buffer(10)
        with pytest.raises(cubatch.QuotaError):
            _ = [gpu.buffer(10) for _ in range(100)]


def test_buffers_as_inputs_and_outputs(gpu):
    frames = noise(5, 900, 1100, 3)
    resident, gray = gpu.upload(frames[:, ::-1]), gpu.buffer((5, 900, 1100))
    assert gray.place == "unused"
    assert_same(resident.download(), frames[:, ::-1])
    assert len(list(gpu.map("convert=gray", resident[1:], out=gray[1:]))) == 4
    assert gray.place == "device"
    assert not gray[0].download().any()
    assert_same(gray[-1].download(), gpu.run("convert=gray", frames[4, ::-1]))
    assert gpu.run("stats", resident[2][10:20]) == stats_of(frames[2, ::-1][10:20])
    with pytest.raises(cubatch.BadShapeError, match="the buffer is"):
        gray.upload(frames)
    for index in (5, slice(None, None, 2)):
        with pytest.raises(IndexError):
            gray[index]
    with pytest.raises(TypeError, match="download"):
        pickle.dumps(gray)


def test_a_chain_of_jobs_on_buffers(gpu):
    a, b = gpu.upload(np.ones(50_000, ">f4")), gpu.buffer(50_000, "f4")
    for _ in range(10):
        gpu.submit("scale=2", a, out=b, after_earlier=True)
        a, b = b, a
    assert_same(a.download(), np.full(50_000, 1024, "f4"))


def test_a_buffer_is_freed_by_hand_or_with_its_last_view(gpu, held):
    buffer, view = gpu.buffer(100), gpu.buffer((4, 25))[1]
    buffer.free()
    buffer.free()
    assert (buffer.place, held("buffer_bytes") > 0) == ("dead", True)
    with pytest.raises(cubatch.BadHandleError):
        gpu.run("stats", buffer)
    assert gpu.run("stats", view)["count"] == 25
    del view
    wait_for(lambda: held("buffer_bytes") == 0)


@pytest.mark.parametrize(("layout", "axes"), [("chw", (2, 0, 1)), ("hwc", (0, 1, 2))])
def test_a_padded_output_for_bytes_that_are_no_image(gpu, layout, axes):
    image = noise(5, 7, 3)
    expected = image.transpose(axes)
    padded = gpu.zeros(np.add(expected.shape, (0, 2, 0)).tolist())
    gpu.run(f"tensor=u8:layout={layout}", image, out=padded[:, :-2])
    assert_same(padded[:, :-2], expected)
    assert not padded[:, -2:].any()
