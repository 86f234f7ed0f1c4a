"""Image files as items, for pipelines that start with decode. Pillow gives the right answers."""

import asyncio
import mmap
import multiprocessing
import os
import random
import signal
import time

import numpy as np
import pytest
from common import BACKEND, assert_same, differences, noise, stats_of, tensor_of
from harness import PATIENCE_S, wait_for

import cubatch
from cubatch import _layouts

Image = pytest.importorskip("PIL.Image")

from photo_files import bad_files, file_of, mixed_files, pixels_of  # noqa: E402

IMAGE = noise(20, 30, 3)
FILE = file_of(IMAGE)


def test_every_kind_of_bytes_and_a_path(gpu, tmp_path):
    path = tmp_path / "upload_0001"
    path.write_bytes(FILE)
    flat = np.frombuffer(FILE, np.uint8)
    shared = gpu.zeros(len(FILE) + 3)[3:]
    shared[:] = flat
    with path.open("rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    kinds = [FILE, bytearray(FILE), memoryview(FILE), memoryview(FILE).cast("c"), mapped, path]
    for item in [*kinds, flat, flat[:, None], flat.repeat(2)[::2], shared]:
        assert_same(gpu.run("decode", item), IMAGE)


def test_every_call_takes_a_file(gpu):
    assert_same(gpu.submit("decode", FILE).result(), IMAGE)
    assert_same(asyncio.run(gpu.run_async("decode", FILE)), IMAGE)
    assert_same(gpu.pipeline("decode,tensor")(FILE), tensor_of(IMAGE))
    assert gpu.run("decode,stats", FILE, format="bytes") == stats_of(IMAGE)
    assert gpu.capacity("decode,tensor", FILE)["item_bytes"] >= IMAGE.nbytes
    for scale in (1, 2):
        layout = gpu.describe("decode,resize=15x10", file_of(noise(20 * scale, 30, 3)))
        assert layout == ((10, 15, 3), np.uint8)
        assert layout.to_source.tolist() == [[2, 0, 0], [0, 2 * scale, 0]]


def test_a_jpeg_is_close_to_pillows(gpu):
    ramp = np.add.outer(np.arange(48), np.arange(64))[..., None] * [2, 1, 0]
    file = file_of(ramp.astype(np.uint8), "JPEG", subsampling=0)
    np.testing.assert_allclose(gpu.run("decode", file).astype(int), pixels_of(file), atol=4)


@pytest.mark.parametrize(
    "steps",
    ["flip=none", "resize=16,tensor", "resize=9x7", "convert=rgb,letterbox=8x8", "histogram"],
)
def test_results_are_sized_for_any_mix_of_files(gpu, steps):
    files = mixed_files(40)
    for file, result in zip(files, gpu.run(f"decode,{steps}", files)):
        expected = gpu.run(steps, pixels_of(file))
        if steps == "histogram":
            assert result == expected
        else:
            assert_same(result, expected)


def test_branches_parameters_and_state(gpu):
    files = mixed_files(6)
    params = [{"box": (index % 3, 1, 2 + index % 4, 5)} for index in range(6)]
    text = "decode[all];[all]stats[levels];[all]crop={box}[cut]"
    for file, one, result in zip(files, params, gpu.map(text, files, params=params)):
        x, y, width, height = one["box"]
        assert result["levels"] == stats_of(pixels_of(file))
        assert_same(result["cut"], pixels_of(file)[y : y + height, x : x + width])
    frames = noise(12, 9, 11)
    assert_same(np.stack(gpu.run("decode,diff", [*map(file_of, frames)])), differences(frames))


@pytest.mark.parametrize(
    ("steps", "questions"), [("stats", 1), ("resize=16,crop=8x8,tensor", 2), ("resize=16", 30)]
)
def test_the_daemon_is_asked_only_about_sizes_that_matter(gpu, monkeypatch, steps, questions):
    asked = []
    ask = _layouts.Layouts._ask
    monkeypatch.setattr(_layouts.Layouts, "_ask", lambda *given: asked.append(1) or ask(*given))
    files = [file_of(noise(*(9, 10 + index, 3)[: 2 + index % 2])) for index in range(30)]
    gpu.run(f"decode,{steps}", files * 2)
    assert len(asked) == questions


def test_a_batch_is_built_in_a_resident_buffer(gpu):
    files, steps = mixed_files(10), "convert=rgb,resize=8x6,tensor"
    batch = gpu.buffer((10, 3, 6, 8), np.float32)
    gpu.run(f"decode,{steps}", files, out=batch)
    assert_same(batch.download(), np.stack(gpu.run(steps, [*map(pixels_of, files)])))
    with pytest.raises(cubatch.BadShapeError, match=r"makes uint8 \(20, 30, 3\)"):
        gpu.run("decode", FILE, out=gpu.buffer((30, 20, 3)))


@pytest.mark.parametrize("text", ["decode", "decode,resize=8x8", "decode,stats"])
def test_a_bad_file_fails_alone(gpu, tmp_path, text):
    bad = [*bad_files(), (tmp_path / "absent", "system", "absent': No such file")]
    items = [item for file, _, _ in bad for item in (FILE, file)]
    futures = [gpu.submit(text, item) for item in items]
    for results in (
        gpu.run(text, items, return_exceptions=True),
        list(gpu.map(text, items, return_exceptions=True)),
        [future.exception() or future.result() for future in futures],
    ):
        np.testing.assert_equal(results[::2], [gpu.run(text, FILE)] * len(bad))
        for (_, code, part), error in zip(bad, results[1::2]):
            assert error.code == code
            assert part in str(error)
    with pytest.raises(cubatch.BadDataError, match="item 1: the file is empty"):
        gpu.run(text, items)
    results = gpu.map(text, items)
    np.testing.assert_equal(next(results), gpu.run(text, FILE))
    with pytest.raises(cubatch.BadDataError, match="empty"):
        next(results)


def test_the_operators_limits():
    with cubatch.start(backend=BACKEND, image_formats="png", image_pixels=600) as gpu:
        for text in ("decode", "decode,stats"):
            gpu.run(text, FILE)
            with pytest.raises(cubatch.LimitError, match="image-pixels"):
                gpu.run(text, file_of(noise(1, 601, 3)))
            with pytest.raises(cubatch.DeniedError, match="image-formats"):
                gpu.run(text, file_of(IMAGE, "JPEG"))


def test_what_is_not_one_file_is_refused(gpu):
    for item, options, kind, part in [
        (IMAGE, {}, cubatch.BadShapeError, "leave out decode"),
        (np.zeros(9, np.float32), {}, cubatch.BadShapeError, "leave out decode"),
        (Image.fromarray(IMAGE), {}, cubatch.BadShapeError, "not a Pillow image"),
        ("photo.png", {}, TypeError, "pathlib.Path"),
        (gpu.upload(FILE), {}, cubatch.BadRequestError, "resident buffer"),
        (np.zeros((2, 9), np.uint8), {"stacked": True}, cubatch.BadRequestError, "list of files"),
        (FILE, {"format": "rgb"}, cubatch.BadShapeError, "no format"),
    ]:
        with pytest.raises(kind, match=part):
            gpu.run("decode", item, **options)


@pytest.mark.parametrize("text", ["resize=8x8", "convert=gray,bbox"])
def test_a_file_without_decode_is_told_to_add_it(gpu, tmp_path, text):
    gpu.run(text, IMAGE)
    for call in (gpu.run, gpu.describe):
        with pytest.raises(cubatch.BadShapeError, match="add decode"):
            call(text, FILE)
    with pytest.raises(TypeError, match="add decode"):
        gpu.run(text, tmp_path / "photo.png")
    with pytest.raises(cubatch.BadShapeError) as refusal:
        gpu.run(text, bytes(99))
    assert "add decode" not in str(refusal.value)


def send_photos(socket, seed, rounds, stop):
    """Runs in a process of its own, which fails at the first wrong result."""
    cases = [(file, pixels_of(file)) for file in mixed_files(24, seed, side=200)]
    cases += [(file, code) for file, code, _ in bad_files()]
    draw = random.Random(seed)
    with cubatch.connect(socket) as gpu:
        while not stop.is_set():
            draw.shuffle(cases)
            files = (file for file, _ in cases)
            results = gpu.map("decode,flip=h", files, depth=16, return_exceptions=True)
            for (_, expected), result in zip(cases, results):
                if isinstance(expected, str):
                    assert result.code == expected, result
                else:
                    assert not isinstance(result, Exception), result
                    assert_same(result, expected[:, ::-1])
            rounds.value += 1


def test_processes_get_pillows_answers_while_the_worker_is_killed():
    context, draw = multiprocessing.get_context("spawn"), random.Random(0)
    stop, counts = context.Event(), [context.RawValue("i") for _ in range(4)]
    kills = 12 if BACKEND == "cpu" else 4
    with cubatch.start(backend=BACKEND) as gpu:
        processes = [
            context.Process(target=send_photos, args=(gpu.socket, seed, rounds, stop), daemon=True)
            for seed, rounds in enumerate(counts)
        ]

        def wait_for_whole_rounds():
            """So the jobs that met one kill have finished before the next."""
            goals = [rounds.value + 1 for rounds in counts]
            for process, rounds, goal in zip(processes, counts, goals):
                wait_for(lambda p=process, r=rounds, g=goal: r.value >= g or not p.is_alive())
                assert process.is_alive()

        for process in processes:
            process.start()
        try:
            wait_for_whole_rounds()
            for _ in range(kills):
                time.sleep(draw.uniform(0, 0.05))
                worker = gpu.status()["worker"]["pid"]
                assert worker > 0
                os.kill(worker, signal.SIGKILL)
                wait_for(lambda old=worker: gpu.status()["worker"]["pid"] not in (old, 0, None))
                wait_for_whole_rounds()
        finally:
            stop.set()
            for process in processes:
                process.join(PATIENCE_S)
        assert [process.exitcode for process in processes] == [0] * len(processes)
        assert gpu.status()["worker"]["restarts"] == kills
