"""Installing into a fresh environment outside the checkout, and running the README's example."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from common import examples_in, promised_by
from harness import ROOT

CLEAN = {
    name: value
    for name, value in os.environ.items()
    if name not in ("PYTHONPATH", "CUBATCH_LIBRARY", "LD_LIBRARY_PATH")
}


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **{"env": CLEAN, **options})
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, as a commit, so that the test sees changes that are not committed yet."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    if subprocess.call([sys.executable, "-m", "pip", "index", "versions", "--retries=1", "numpy"]):
        pytest.skip("pip cannot reach a package index")
    folder = tmp_path_factory.mktemp("repository")
    for name in ("client", "kernels", "proto"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    identity = ("-c", "user.name=test", "-c", "user.email=test@localhost")
    for words in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "All"]):
        call("git", *words, cwd=folder)
    return folder


def build_wheel(repository, folder):
    """By way of a source distribution, which must therefore be whole."""
    pytest.importorskip("build")
    call(sys.executable, "-m", "build", "--outdir", folder, repository / "client/python")
    (wheel,) = folder.glob("cubatch-*-py3-none-linux_*.whl")
    assert "cubatch/py.typed" in zipfile.ZipFile(wheel).namelist()
    return wheel


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_installing(repository, daemon, tmp_path, origin):
    source = f"git+file://{repository}#subdirectory=client/python"
    python = tmp_path / "env/bin/python"
    call(sys.executable, "-m", "venv", tmp_path / "env")
    call(
        python,
        "-m",
        "pip",
        "install",
        source if origin == "git" else build_wheel(repository, tmp_path),
    )
    installed = call(python, "-m", "pip", "freeze").splitlines()
    assert [re.match(r"\w+", line)[0] for line in installed] == ["cubatch", "numpy"]

    (example,) = examples_in("README.md")
    environment = {**CLEAN, "CUBATCH_SOCKET": daemon.socket}
    script = example + "print(open('/proc/self/maps').read())"
    lines = call(python, "-c", script, cwd=tmp_path, env=environment).splitlines()
    promised = promised_by(example)
    assert promised
    assert lines[: len(promised)] == promised
    libraries = {line.split()[-1] for line in lines if re.search("libcubatch|libcjson", line)}
    assert len(libraries) == 2
    assert all(path.startswith(str(tmp_path / "env")) for path in libraries)

    script = "import cubatch; print(cubatch.start(backend='cpu').run('stats', b'a')['sum'])"
    assert call(python, "-c", script, cwd=tmp_path) == "97\n"
    done = subprocess.run([python, "-c", "import cubatch.dask"], capture_output=True, env=CLEAN)
    assert b"pip install 'cubatch[dask]'" in done.stderr
