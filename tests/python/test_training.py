"""Whole training loops that a loader feeds. Those with PyTorch run in $CUBATCH_PYTHON."""

import os
import re
import subprocess
import sys

import numpy as np
import pictures
import pytest
from common import BACKEND, examples_in, promised_by, run_script
from harness import PATIENCE_S, ROOT

EXAMPLE = ROOT / "client/examples/train.py"
GUIDE = ROOT / "docs/training.md"
SMALL = ["--model=resnet18", "--side=32", "--batch-size=8", "--learning-rate=0.002"]


@pytest.fixture(scope="module")
def torch_python():
    python = os.environ.get("CUBATCH_PYTHON", sys.executable)
    probe = "from importlib.util import find_spec as f; exit(not (f('torch') and f('torchvision')))"
    if subprocess.call([python, "-c", probe]):
        pytest.skip(f"{python} has no PyTorch")
    return python


@pytest.fixture
def folder(tmp_path):
    pictures.write_classes(tmp_path / "train", 32, side=40)
    pictures.write_classes(tmp_path / "val", 5, side=40)
    (tmp_path / "train/red/bad.jpg").write_text("<html>Not found</html>")
    return tmp_path


@pytest.mark.parametrize("arrays", ["numpy", "torch"])
def test_training_goes_on_with_the_same_batches_when_the_worker_is_killed(request, arrays):
    python = request.getfixturevalue("torch_python") if arrays == "torch" else sys.executable
    script = (ROOT / "tests/python/training.py").read_text()
    assert run_script(script, arrays, python=python).stdout.split() == ["16", "2"]


def test_tensors_borrow_the_buffers_and_stay_right(service, torch_python):
    script = """
        import sys, cubatch, numpy as np, pictures, torch
        device, files = sys.argv[1], pictures.files(199, 40, pictures.jpeg_of)
        gpu, text = cubatch.connect(), "decode,convert=rgb,crop=32x32"
        right = torch.from_numpy(np.stack(gpu.run(text, files))).to(device)
        loader = cubatch.Loader(gpu, text, files, batch_size=4, prefetch=2)
        addresses, late = set(), []
        for images, _ in loader:
            addresses.add(images.data_ptr())
            if device == "cuda":  # The copy below is still queued when the loop drops its batch.
                torch.cuda._sleep(10_000_000)
            late.append(images.clone())
        assert len(addresses) <= 7, f"the loop used {len(addresses)} buffers"
        assert torch.equal(torch.cat(late), right), "a buffer was written while it was being read"
        images, labels = map(torch.cat, zip(*list(loader)))
        assert torch.equal(images, right), "a batch that was kept has changed"
        assert labels.tolist() == [*range(199)]
    """
    run_script(script, BACKEND, python=torch_python)


def test_the_example(service, torch_python, folder):
    command = [torch_python, EXAMPLE, folder, "--epochs=6", *SMALL]
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert done.returncode == 0, done.stderr
    assert re.search(r"skipped .*bad\.jpg", done.stderr)
    epochs = np.float64(re.findall(r"epoch \d+: loss (\S+), accuracy (\S+)", done.stdout))
    assert len(epochs) == 6, done.stdout
    assert epochs[3:, 0].min() < epochs[0, 0], done.stdout
    assert epochs[3:, 1].max() >= 0.9, done.stdout


def test_the_guide(service, capsys, monkeypatch, folder):
    """Its examples that need no PyTorch run, and print what their comments say."""
    blocks = examples_in(GUIDE)
    script = "".join(block for block in blocks if 'arrays="numpy"' in block)
    monkeypatch.chdir(folder)
    names = {}
    exec(script, names)
    names["gpu"].close()
    promised = promised_by(script)
    assert promised
    assert capsys.readouterr().out.splitlines() == promised


def test_the_guide_names_real_steps(gpu):
    table = GUIDE.read_text().partition("| In torchvision |")[2].partition("\n\n")[0]
    texts = re.findall(r"\| `([a-z][^`]*)`[^|]*\|$", table.replace("R/G/B", "1/2/3"), re.MULTILINE)
    assert len(texts) == 9
    for text in texts:
        picture = pictures.picture(0)
        assert gpu.run(text, pictures.jpeg_of(picture) if "decode" in text else picture).size
