"""From photo files to ResNet-18's classes."""

from __future__ import annotations

import functools
import os
import random
import signal
from pathlib import Path
from typing import Any

import pytest
import sources
from clients import Work, clients_of, models_of, start_daemon, trouble_of
from harness import SAMPLES
from photo_files import bad_files
from reference import CLASSIFY, Classes

import cubatch

PIPELINE = CLASSIFY.format(name="resnet18")
CLIENTS = 3
KILLS = 2


@pytest.fixture(scope="module")
def trained(tmp_path_factory: pytest.TempPathFactory) -> Path | None:
    return sources.resnet18(tmp_path_factory.mktemp("trained"))


@pytest.fixture(scope="module")
def known_answers(trained: Path | None) -> dict[str, Any]:
    if not trained:
        pytest.skip(f"{sources.READY.resolve()}/resnet18.onnx is absent")
    photos = sources.real_photos()
    with start_daemon() as gpu:
        model = gpu.load_model(trained)
        answers = gpu.run(CLASSIFY.format(name=model.name), list(photos.values()))
    return {name: answer["top"][0] for name, answer in zip(photos, answers)}


@pytest.mark.parametrize(
    ("name", "index", "score"),
    [
        ("chelsea.png", 285, 0.97),
        ("swan-3584559_640.jpg", 100, 1),
        ("ship-1083562_640.jpg", 510, 1),
        ("border-terrier-164079_1280.jpg", 182, 1),
    ],
)
def test_the_known_class(
    known_answers: dict[str, Any], name: str, index: int, score: float
) -> None:
    if name not in known_answers:
        pytest.skip(f"{SAMPLES / 'coded' / name} is absent")
    assert known_answers[name] == {"index": index, "score": pytest.approx(score, abs=0.02)}


def test_several_processes_with_bad_files_while_the_worker_is_killed(
    trained: Path | None, tmp_path: Path
) -> None:
    model = trained or sources.random_resnet(tmp_path / "resnet18.onnx", "resnet18", 64)
    photos = sources.real_photos()
    classes = Classes(model, photos)
    bad = {f"bad file {i}": case for i, case in enumerate(bad_files())}
    files = {**photos, **{name: case[0] for name, case in bad.items()}}

    def check(names: list[str], index: int, result: Any) -> None:
        if names[index] in photos:
            classes.check(names[index], result)
            return
        _, code, words = bad[names[index]]
        assert isinstance(result, cubatch.Error), f"{names[index]}: {result!r}"
        assert result.code == code
        assert words in str(result)

    works = []
    for seed in range(CLIENTS):
        names = random.Random(seed).sample(list(files), len(files))
        items = [files[name] for name in names]
        works.append(Work(model, PIPELINE, items, functools.partial(check, names)))

    with start_daemon() as gpu:
        with clients_of(gpu, works) as clients:
            clients.wait_for_results(len(files))
            # The three processes loaded equal models.
            assert [entry["loads"] for entry in models_of(gpu)] == [1]
            for _ in range(KILLS):
                os.kill(gpu.status()["worker"]["pid"], signal.SIGKILL)
                clients.wait_for_results(len(files))
            assert [entry["loads"] for entry in models_of(gpu)] == [1 + KILLS]
        assert trouble_of(gpu)["restarts"] == KILLS
    assert set(classes.worst) == set(photos)
    classes.judge()
