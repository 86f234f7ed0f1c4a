"""The examples in docs/python.md run, and print what their comments say."""

import contextlib

import pytest
from common import BACKEND, examples_in, promised_by

import cubatch

FIRST, *LATER = examples_in("docs/python.md")
# test_borrowing.py runs the example that borrows a buffer, because it starts CUDA.
LATER = [example for example in LATER if "torch.from_dlpack" not in example]


def provide_files(folder, example):
    import models

    if "tokenizers" in example:
        import sources

        pytest.importorskip("tokenizers", minversion="1")
        paths = sources.minilm() or pytest.skip("there is no copy of MiniLM")
        for name, path in zip(("model.onnx", "tokenizer.json"), paths):
            (folder / name).symlink_to(path)
    else:
        models.classifier(folder).rename(folder / "classifier.onnx")
        pytest.importorskip("PIL.Image").new("RGB", (400, 300)).save(folder / "swan.jpg")


@pytest.mark.parametrize("example", LATER, ids=range(len(LATER)))
def test_an_example(service, capsys, monkeypatch, request, tmp_path, example):
    if "from PIL" in example:
        pytest.importorskip("PIL")
    if "map_video" in example:
        import video_files

        (tmp_path / "camera.mp4").write_bytes(video_files.clip())
    if "load_model" in example:
        monkeypatch.setenv("CUBATCH_SOCKET", request.getfixturevalue("model_daemon").socket)
        provide_files(tmp_path, example)
    monkeypatch.chdir(tmp_path)
    script, names = FIRST + example, {}
    promised = promised_by(script)
    lacks_gpu = "load_kernel" in example and BACKEND == "cpu"
    with pytest.raises(cubatch.UnsupportedError) if lacks_gpu else contextlib.nullcontext():
        exec(script, names)
    names["gpu"].close()
    assert capsys.readouterr().out.splitlines() == (promised[:1] if lacks_gpu else promised)
