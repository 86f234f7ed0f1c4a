"""The examples in docs/python.md run, and print what their comments say."""

import contextlib
import re

import pytest
from common import BACKEND
from harness import ROOT

import cubatch

FIRST, *LATER = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)


@pytest.mark.parametrize("example", LATER, ids=range(len(LATER)))
def test_an_example(service, capsys, monkeypatch, tmp_path, example):
    if "from PIL" in example:
        pytest.importorskip("PIL")
    monkeypatch.chdir(tmp_path)
    script, names = FIRST + example, {}
    promised = re.findall(r"print\(.*  # (.*)", script)
    lacks_gpu = "load_kernel" in example and BACKEND == "cpu"
    with pytest.raises(cubatch.UnsupportedError) if lacks_gpu else contextlib.nullcontext():
        exec(script, names)
    names["gpu"].close()
    assert capsys.readouterr().out.splitlines() == (promised[:1] if lacks_gpu else promised)
