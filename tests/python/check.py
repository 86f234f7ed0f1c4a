"""Runs one check of the Python code for CTest: check.py CHECK [BACKEND]."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
sys.path.insert(0, str(HERE.parent / "system"))

from harness import skip_all, skip_without_backend  # noqa: E402

PYTEST = ["pytest", "-q", "-rfEs", "-p", "no:cacheprovider"]
APART = [HERE / "test_dask.py", HERE / "test_wheel.py"]
# These start CUDA in their own process, which the package's other tests must be without.
BORROWING = [HERE / "test_borrowing.py", HERE / "test_borrowing_driver.py"]
LOADING = [HERE / "test_loader.py", HERE / "test_training.py"]
MODELS = ROOT / "tests/models"
NEEDS = {"dask": ["distributed"]} | dict.fromkeys(
    ["real_models", "model_trouble", "model_pressure"], ("onnx", "onnxruntime", "PIL")
)
COMMANDS = {
    "ruff": [["ruff", "check", "--no-cache"], ["ruff", "format", "--no-cache", "--check"]],
    "mypy": [
        [
            *("mypy", "--strict", "--cache-dir=/dev/null", "--untyped-calls-exclude=dask"),
            *(ROOT / "client/python/src/cubatch", *ROOT.glob("docs/*.py")),
            *ROOT.glob("tests/runner/*.py"),
            *ROOT.glob("tests/layers/*.py"),
        ]
    ],
    "package": [[*PYTEST, HERE, *(f"--ignore={path}" for path in APART + BORROWING + LOADING)]],
    "borrowing": [[*PYTEST, *BORROWING]],
    "dask": [[*PYTEST, APART[0]]],
    "wheel": [[*PYTEST, APART[1]]],
    "loader": [[*PYTEST, LOADING[0]]],
    "training": [[*PYTEST, LOADING[1]]],
    "real_models": [[*PYTEST, "-s", MODELS / "test_resnet.py", MODELS / "test_minilm.py"]],
    "model_trouble": [[*PYTEST, "-s", MODELS / "test_trouble.py", "-k", "not pressure"]],
    "model_pressure": [[*PYTEST, "-s", MODELS / "test_trouble.py", "-k", "pressure"]],
    "runner": [[*PYTEST, ROOT / "tests/runner"]],
    "layers": [[*PYTEST, ROOT / "tests/layers"]],
}


def main(check, backend="cpu"):
    skip_without_backend(backend)
    for module in [COMMANDS[check][0][0], *NEEDS.get(check, [])]:
        if not importlib.util.find_spec(module):
            skip_all(f"{sys.executable} has no {module}")
    environment = {**os.environ, "CUBATCH_TEST_BACKEND": backend}
    return any(
        subprocess.call([sys.executable, "-m", *command], cwd=ROOT, env=environment)
        for command in COMMANDS[check]
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
