"""A job's seed, through each way of sending a job. All must draw as one stack does."""

import asyncio
import base64
import io
import os
import pickle
import signal

import numpy as np
import pytest
from common import BACKEND, assert_same, noise
from harness import CUBATCH, PATIENCE_S, Control, run, wait_for

import cubatch
from cubatch import _stacks

TEXT = "random_crop=12x10,random_flip,jitter:brightness=0.4:contrast=0.4"
IMAGE = noise(30, 40, 3)
STACK = np.stack([IMAGE] * 6)
SEED = 2**64 - 2


def count_different(items):
    return len({item.tobytes() for item in items})


@pytest.fixture
def expected(gpu):
    made = gpu.run(TEXT, STACK, stacked=True, seed=SEED)
    assert count_different(made) == len(STACK)
    return made


def test_items_draw_by_their_index(gpu, expected, monkeypatch):
    assert_same(gpu.run(TEXT, IMAGE, seed=np.uint64(SEED)), expected[0])
    assert_same(gpu.submit(TEXT, IMAGE, seed=SEED).result(PATIENCE_S), expected[0])
    assert_same(asyncio.run(gpu.run_async(TEXT, IMAGE, seed=SEED)), expected[0])
    assert_same(np.stack(gpu.run(TEXT, list(STACK), seed=SEED)), expected)
    stacks = gpu.map(TEXT, np.split(STACK, [1, 1, 4]), stacked=True, seed=SEED)
    assert_same(np.concatenate(list(stacks)), expected)
    monkeypatch.setattr(_stacks, "STACK_ITEMS_MAX", 4)
    assert_same(gpu.run(TEXT, STACK, stacked=True, seed=SEED), expected)


def test_a_bad_item_keeps_its_index(gpu, expected):
    made = gpu.run(TEXT, [IMAGE, b"no picture", IMAGE], seed=SEED, return_exceptions=True)
    assert isinstance(made[1], cubatch.BadShapeError)
    assert_same(made[2], expected[2])


def test_a_seed_for_each_item(gpu):
    seeds = [0, 5, 0, 1, 2**63, 7]
    alone = np.stack([gpu.run(TEXT, IMAGE, seed=seed) for seed in seeds])
    assert count_different(alone) == 5
    assert_same(np.stack(gpu.run(TEXT, list(STACK), seed=seeds)), alone)
    assert_same(np.stack(list(gpu.map(TEXT, STACK, seed=iter(seeds)))), alone)
    assert_same(gpu.run(TEXT, STACK, stacked=True, seed=np.array(seeds, np.uint64)), alone)


def test_without_a_seed_every_job_differs(gpu, daemon):
    gpu.run(TEXT, IMAGE, seed=1)
    with cubatch.connect(daemon.socket) as one, cubatch.connect(daemon.socket) as other:
        made = [own.run(TEXT, IMAGE) for own in (gpu, one, other) for _ in range(3)]
    assert count_different([*made, *gpu.run(TEXT, STACK, stacked=True)]) == 9 + len(STACK)


def test_a_pipeline_keeps_its_seed(service, expected):
    pipeline = pickle.loads(pickle.dumps(cubatch.Pipeline(TEXT, seed=SEED)))
    assert_same(np.stack(pipeline(list(STACK))), expected)
    assert (
        count_different([pipeline(IMAGE), pipeline(IMAGE, seed=1), pipeline(IMAGE, seed=None)]) == 3
    )


def test_bad_seeds(gpu):
    for seed in (-1, 2**64):
        with pytest.raises(cubatch.BadRequestError, match=r"seed must be from 0 to 2\*\*64 - 1"):
            gpu.run(TEXT, IMAGE, seed=seed)
    for seed in (1.5, "7", [1]):
        with pytest.raises(TypeError, match="seed is an integer"):
            gpu.run(TEXT, IMAGE, seed=seed)
    for data, stacked in ((list(STACK), False), (STACK, True)):
        with pytest.raises(cubatch.BadArgumentError, match="6 items, and seed has 2"):
            gpu.run(TEXT, data, stacked=stacked, seed=[1, 2])
    with pytest.raises(cubatch.BadArgumentError, match="seed has run out"):
        list(gpu.map(TEXT, STACK, seed=[1]))


def test_photos_of_different_sizes(gpu):
    photo_files = pytest.importorskip("photo_files")
    files = photo_files.mixed_files(8)
    text = "convert=rgb,random_crop=32x32,random_flip,tensor=f16"
    made = gpu.run(f"decode,{text}", files, seed=3)
    assert_same(np.stack(made), np.stack(gpu.run(text, gpu.run("decode", files), seed=3)))


def test_json(daemon, expected):
    def ask(**keys):
        data = base64.b64encode(IMAGE).decode()
        return control.ask(
            "run", pipeline=TEXT, data=data, format="rgb", width=40, height=30, **keys
        )

    def pixels(**keys):
        return base64.b64decode(ask(**keys)["result"]["data"])

    with Control(daemon.socket) as control:
        assert pixels(seed=str(SEED), seed_index=4) == expected[4].tobytes()
        assert pixels(seed=0) == pixels(seed="0") != pixels() != pixels()
        for seed in (-1, 0.5, 2**53, "", "1x", "-1", str(2**64), None):
            assert '"seed" must be a whole number' in ask(seed=seed)["error"]["message"]
        assert 'needs a "seed"' in ask(seed_index=1)["error"]["message"]


def command(daemon, folder, *arguments):
    return run(CUBATCH, "run", f"--socket={daemon.socket}", *arguments, cwd=folder)


def test_the_command(daemon, expected, tmp_path):
    np.save(tmp_path / "frames.npy", STACK)
    names = [f"{index}.npy" for index in range(len(STACK))]
    for name in names:
        np.save(tmp_path / name, IMAGE)
    for inputs in (["--frames", "frames.npy"], ["--stack", *names]):
        done = command(daemon, tmp_path, TEXT, *inputs, f"--seed={SEED}", "-o", "made.npy")
        assert done.returncode == 0, done.errors
        assert_same(np.load(tmp_path / "made.npy"), expected)
    done = command(daemon, tmp_path, TEXT, "0.npy", f"--seed={2**64}", "-o", "made.npy")
    assert done.returncode == 2
    assert "--seed is a whole number" in done.errors


@pytest.mark.parametrize("kind", [("libx264", "mp4"), ("msmpeg4", "avi")])
def test_the_frames_of_a_video(gpu, daemon, tmp_path, kind):
    """The daemon decodes the first, whose frames are out of order, and the client the second."""
    import video_files

    data, text = video_files.clip(30, *kind), f"convert=gray,{TEXT}"
    frames = np.stack(list(gpu.map_video("convert=gray", io.BytesIO(data))))
    expected = gpu.run(TEXT, frames, stacked=True, seed=SEED)
    assert_same(np.stack(list(gpu.map_video(text, io.BytesIO(data), seed=SEED))), expected)
    with pytest.raises(cubatch.BadRequestError, match="one integer for all"):
        gpu.map_video(text, io.BytesIO(data), seed=[1])
    if kind[0] == "libx264":
        (tmp_path / "clip.mp4").write_bytes(data)
        done = command(daemon, tmp_path, text, "clip.mp4", f"--seed={SEED}", "-o", "made.npy")
        if "FFmpeg" in done.errors:
            pytest.skip(done.errors)
        assert done.returncode == 0, done.errors
        assert_same(np.load(tmp_path / "made.npy"), expected)


@pytest.mark.parametrize("seed", [SEED, None])
def test_a_replay_draws_the_same(seed):
    """The worker is killed in the middle of a long stack, and the next one starts it again."""
    with cubatch.start(backend=BACKEND) as gpu:
        text = "random_crop=12x10,resize=400x400,blur=101,resize=8x8:area"
        count = 50 if BACKEND == "cpu" else 20000
        stack = np.broadcast_to(IMAGE, (count, *IMAGE.shape))
        out = gpu.zeros((count, 8, 8, 3))
        worker = gpu.status()["worker"]["pid"]
        future = gpu.submit(text, stack, stacked=True, out=out, seed=seed)
        wait_for(lambda: out[0].all() and out[1].all())
        os.kill(worker, signal.SIGSTOP)
        first, is_finished = out[0].copy(), out[-1].any()
        out[0] = 0
        os.kill(worker, signal.SIGKILL)
        future.result(PATIENCE_S)
        assert not is_finished
        assert_same(out[0], first)
        assert count_different(out) > 0.9 * min(count, 1000)
        if seed:
            assert_same(out[:50], gpu.run(text, stack[:50], stacked=True, seed=seed))
