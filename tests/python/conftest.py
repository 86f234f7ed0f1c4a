"""The package is tested from its source, with the library and the programs of one build."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("CUBATCH_BUILD", ROOT / "build")).resolve()
FOLDERS = [str(ROOT / "client/python/src"), str(ROOT / "tests/python"), str(ROOT / "tests/system")]

sys.path[:0] = FOLDERS
os.environ["PYTHONPATH"] = os.pathsep.join([*FOLDERS, *filter(None, [os.getenv("PYTHONPATH")])])
os.environ["CUBATCH_LIBRARY"] = str(BUILD / "lib/libcubatch.so")
os.environ["CUBATCH_BUILD"] = str(BUILD)
os.environ["PATH"] = f"{BUILD / 'bin'}{os.pathsep}{os.environ['PATH']}"
# So that no test can reach a daemon that it did not start.
os.environ["CUBATCH_SOCKET"] = "/nonexistent/cubatch.sock"

from common import BACKEND, start_for_kernels  # noqa: E402

import cubatch  # noqa: E402


@pytest.fixture(scope="session")
def daemon():
    with cubatch.start(backend=BACKEND) as owner:
        yield owner


@pytest.fixture(scope="session")
def kernel_daemon():
    with start_for_kernels() as owner:
        yield owner


@pytest.fixture
def gpu(daemon):
    with cubatch.connect(daemon.socket) as connection:
        yield connection


@pytest.fixture
def kernel_gpu(kernel_daemon):
    """A connection that can load kernels. On the CPU, that needs the CUDA compiler's library."""
    with cubatch.connect(kernel_daemon.socket) as connection:
        try:
            connection.load_kernel("__global__ void act() {}")
        except cubatch.UnsupportedError as reason:
            assert BACKEND == "cpu"
            assert "finds no libnvrtc" in str(reason)
            pytest.skip(str(reason))
        yield connection


@pytest.fixture
def service(daemon, monkeypatch):
    """Makes the daemon the one that is found by default."""
    monkeypatch.setenv("CUBATCH_SOCKET", daemon.socket)
    return daemon


@pytest.fixture(scope="session")
def model_daemon():
    import models

    with models.start() as owner:
        yield owner


@pytest.fixture
def model_gpu(model_daemon):
    with cubatch.connect(model_daemon.socket) as connection:
        yield connection


@pytest.fixture
def made(tmp_path):
    """Writes one of the models of make_models.py, and returns its path."""
    import models

    return lambda name: models.make_models.write(tmp_path, name)
