"""Models with too little memory, and beside a kernel that traps. No innocent job may fail."""

from __future__ import annotations

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import generated
import numpy as np
import pytest
import sources
from card import Card
from clients import Work, clients_of, models_of, start_daemon, trouble_of
from common import BACKEND
from generated import HEAVY_BYTES, HUNGRY_ITEM_BYTES
from harness import BUILD, PATIENCE_S
from reference import CLASSIFY, Classes, Outputs

import cubatch

NO_TROUBLE = {"failed jobs": 0, "restarts": 0}
LARGEST_BATCH = 64
PRESSURE_CYCLES = 6
# cubatchd-fragile imitates a kernel with this name and these arguments.
TRAP = """
extern "C" __global__ void act(const char *, char *, size_t, unsigned mischief, unsigned)
{
    if (mischief)
        __trap();
}
"""


def work_on_vectors(model: Path, depth: int, seed: int = 0) -> tuple[Work, Outputs]:
    items = generated.vectors(16, seed)
    outputs = Outputs(model, [{"x": item[None]} for item in items])
    return Work(model, f"model={model.stem}", items, outputs.check, depth), outputs


def work_on_photos(folder: Path) -> tuple[Work, Classes]:
    model = sources.random_resnet(folder / "small.onnx", "resnet10", 16)
    photos = sources.real_photos()
    names, classes = list(photos), Classes(model, photos)
    pipeline = CLASSIFY.format(name=model.stem)
    return Work(
        model, pipeline, [*photos.values()], lambda i, r: classes.check(names[i], r)
    ), classes


def test_a_budget_too_small_for_the_largest_batch(tmp_path: Path) -> None:
    budget = LARGEST_BATCH * HUNGRY_ITEM_BYTES * 3 // 8
    model = generated.hungry(tmp_path / "hungry.onnx", 0)
    works, outputs = zip(*(work_on_vectors(model, LARGEST_BATCH, seed) for seed in range(3)))
    with start_daemon(device_memory=budget) as gpu:
        with clients_of(gpu, works) as clients:
            clients.wait_for_results(3 * LARGEST_BATCH)
            [entry] = models_of(gpu)
        print(
            f"\nthe largest batch had {entry['largest_batch']}, after {entry['halvings']} halvings"
        )
        assert trouble_of(gpu) == NO_TROUBLE
        assert gpu.status()["memory"]["peak"] <= budget
    assert 1 < entry["largest_batch"] <= budget // HUNGRY_ITEM_BYTES
    for own in outputs:
        own.judge()


def test_three_models_that_do_not_fit_together(tmp_path: Path) -> None:
    budget = 3 * HEAVY_BYTES - HEAVY_BYTES // 4
    models = [generated.heavy(tmp_path / f"heavy{seed}.onnx", seed) for seed in range(3)]
    works, outputs = zip(*(work_on_vectors(model, 4) for model in models))
    with start_daemon(device_memory=budget) as gpu:
        with clients_of(gpu, works) as clients:
            for _ in range(3):
                clients.wait_for_results(16)
            loads = [entry["loads"] for entry in models_of(gpu)]
        print(f"\nthe models were loaded {loads} times")
        assert trouble_of(gpu) == NO_TROUBLE
        assert gpu.status()["memory"]["peak"] <= budget
    assert len(loads) == 3 < sum(loads)
    for own in outputs:
        own.judge()


def load_and_run(gpu: cubatch.Connection, work: Work) -> None:
    with cubatch.connect(gpu.socket) as own:
        model = own.load_model(work.model)
        items = [*work.items] * (2 * LARGEST_BATCH // len(work.items))
        for i, result in enumerate(own.run(f"model={model.name}", items)):
            work.check(i % len(work.items), result)


@pytest.mark.skipif(BACKEND == "cpu", reason="the other backend's run checks this")
def test_pressure_from_another_process(tmp_path: Path) -> None:
    """While the card is taken, a new model needs room too, besides those that are running."""
    running = [
        work_on_photos(tmp_path),
        work_on_vectors(generated.hungry(tmp_path / "hungry.onnx", 0), LARGEST_BATCH),
        work_on_vectors(generated.heavy(tmp_path / "heavy.onnx", 0), 4),
    ]
    newcomers = [
        work_on_vectors((generated.hungry, generated.heavy)[i % 2](tmp_path / f"new{i}.onnx", i), 1)
        for i in range(1, 1 + PRESSURE_CYCLES)
    ]
    draw = np.random.default_rng(0)
    with contextlib.closing(Card()) as card, ThreadPoolExecutor(1) as thread, start_daemon() as gpu:
        with clients_of(gpu, [work for work, _ in running]) as clients:
            clients.wait_for_results(1)
            for work, _ in newcomers:
                with card.taken():
                    newcomer = thread.submit(load_and_run, gpu, work)
                    time.sleep(draw.uniform(0.2, 0.5))
                newcomer.result(PATIENCE_S)
                clients.wait_for_results(16)
        print(f"\n{gpu.status()['memory']['failed_allocations']} allocations failed")
        assert trouble_of(gpu) == NO_TROUBLE
    for _, differences in running + newcomers:
        differences.judge()


def test_a_kernel_traps_while_others_classify(tmp_path: Path) -> None:
    work, classes = work_on_photos(tmp_path)
    with start_daemon(
        program=BUILD / "tests/cubatchd-fragile" if BACKEND == "cpu" else None
    ) as gpu:
        try:
            kernel = gpu.load_kernel(TRAP)
        except cubatch.UnsupportedError as reason:
            assert BACKEND == "cpu"
            assert "finds no libnvrtc" in str(reason)
            pytest.skip(str(reason))
        with clients_of(gpu, [work] * 3) as clients:
            clients.wait_for_results(len(work.items))
            with pytest.raises(cubatch.FaultError):
                kernel.launch(None, None, np.uint64(0), np.uint32(1), np.uint32(0), grid=1)
            clients.wait_for_results(2 * len(work.items))
        assert trouble_of(gpu) == {"failed jobs": 1, "restarts": 1}
    classes.judge()
