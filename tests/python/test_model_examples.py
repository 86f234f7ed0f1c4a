"""The programs in client/examples that use models."""

import os
import subprocess
import sys

import numpy as np
import pytest
from common import BACKEND
from harness import BUILD, PATIENCE_S, ROOT
from models import answers, classifier

EXAMPLES = ROOT / "client/examples"


def run(daemon, *command, cwd=None):
    environment = {**os.environ, "CUBATCH_SOCKET": daemon.socket}
    return subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment, timeout=4 * PATIENCE_S
    )


@pytest.mark.parametrize(
    "program", [[BUILD / "examples/classify"], [sys.executable, EXAMPLES / "classify.py"]]
)
def test_classify(model_daemon, tmp_path, program):
    pillow = pytest.importorskip("PIL.Image")
    colours = {"red.png": (250, 40, 90), "blue.bmp": (10, 130, 220)}
    for name, colour in colours.items():
        pillow.new("RGB", (400, 300), colour).save(tmp_path / name)
    (tmp_path / "empty.jpg").touch()
    command = [*program, classifier(tmp_path)]
    done = run(model_daemon, *command, "empty.jpg", "absent.png", *colours, cwd=tmp_path)
    assert done.returncode == 1
    assert "empty.jpg: the file is empty" in done.stderr
    assert "No such file" in done.stderr
    for line, (name, colour) in zip(done.stdout.splitlines(), colours.items()):
        means = (np.divide(colour, 255) - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
        scores = np.exp([*means, *-means]) / np.exp([*means, *-means]).sum()
        best = np.argsort(-scores)[:5]
        label, *rows = line.split()
        assert label == f"{name}:"
        found = np.float64([row.split("=") for row in rows])
        np.testing.assert_allclose(found, np.c_[best, scores[best]], atol=1e-3)
    assert done.stdout.count("\n") == len(colours)
    assert run(model_daemon, *command, *colours, cwd=tmp_path).returncode == 0


def test_embeddings(model_daemon):
    import sources

    tokenizers = pytest.importorskip("tokenizers", minversion="1")
    model, vocabulary = sources.minilm() or pytest.skip("there is no copy of MiniLM")
    texts = ["A cat sleeps on the sofa.", "A kitten naps on the couch.", "Interest rates rose."]
    done = run(model_daemon, sys.executable, EXAMPLES / "embeddings.py", model, vocabulary, *texts)
    assert done.returncode == 0, done.stderr
    tokenizer, expected = tokenizers.Tokenizer.from_file(str(vocabulary)).compile(), []
    for text in texts:
        ids = np.int64([tokenizer.encode(text, padding=None).ids])
        arrays = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = answers(model, arrays)["last_hidden_state"][0].mean(axis=0)
        expected.append(mean / np.linalg.norm(mean))
    found = [float(line.split()[0]) for line in done.stdout.splitlines()]
    tolerance = 2e-4 if BACKEND == "cpu" else 5e-3
    np.testing.assert_allclose(found, np.dot(expected, expected[0]), atol=tolerance)
    assert found[1] > 0.5 > found[2]
