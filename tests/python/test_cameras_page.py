"""The commands in docs/cameras.md run, on a generated video and with a stand-in for DETR."""

import json
import os
import re
import subprocess

import models
import numpy as np
from harness import PATIENCE_S, ROOT
from video_files import encode, scene

BLOCKS = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/cameras.md").read_text(), re.DOTALL)


def save_detector(path):
    """It always finds the second of two classes, in the middle of its input."""
    row = models.onnx.numpy_helper.from_array(np.float32([[[0.5, 0.5, 0.25, 0.5, 0.1, 0.9]]]))
    models.save(
        path,
        [models.onnx.helper.make_node("Constant", [], ["y"], value=row)],
        [models.port("x", models.make_models.F32, [1, 3, 576, 768])],
        [models.port("y", models.make_models.F32, [1, 1, 6])],
    )


def test_the_commands(model_daemon, tmp_path):
    frames = scene(1, 192, 144)[[0, 0, 0]]
    frames[2, 100:130, 20:60] = 255
    (tmp_path / "yard.mp4").write_bytes(encode(frames))
    (tmp_path / "detr.txt").write_text("nothing\nperson\n")
    save_detector(tmp_path / "detr.onnx")
    # The other blocks need the network.
    script = "".join(block for block in BLOCKS if "cubatch run" in block and "://" not in block)
    done = subprocess.run(
        ["bash", "-ec", script],
        capture_output=True,
        cwd=tmp_path,
        env={**os.environ, "CUBATCH_SOCKET": model_daemon.socket},
        timeout=PATIENCE_S,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [len(line.get("motion", line)["boxes"]) for line in lines] == [0, 0, 1] * 4
    still, _, moved = lines[-3:]
    assert (still["objects"], still["shot"]) == (None, None)
    (box,) = moved["objects"]["boxes"]
    assert [box[key] for key in ("label", "x", "y", "width", "height")] == [
        "person",
        72,
        36,
        48,
        72,
    ]
    assert os.listdir(tmp_path / "shots/yard") == ["2.jpg"]
