"""The programs in client/examples that read compressed video."""

import os
import subprocess
import sys

import pytest
from harness import BUILD, PATIENCE_S, ROOT
from video_files import RATE, clip

TEXT = "convert=gray,resize=480x270:area,blur=5,background=0.05,threshold=25,dilate=3,boxes:min=20"


@pytest.fixture
def places(gpu, tmp_path):
    """Writes a.mp4, and gives each of its frames' boxes as the examples print them."""
    (tmp_path / "a.mp4").write_bytes(clip())
    records = gpu.map_video(TEXT, tmp_path / "a.mp4")
    found = [["{width}x{height}+{x}+{y}".format(**box) for box in r["boxes"]] for r in records]
    assert (bool(found[0]), bool(found[-1])) == (False, True)
    return {f"{index / RATE:.2f}": boxes for index, boxes in enumerate(found)}


def run(daemon, folder, *command):
    environment = {**os.environ, "CUBATCH_SOCKET": daemon.socket}
    return subprocess.run(
        command, capture_output=True, text=True, cwd=folder, env=environment, timeout=PATIENCE_S
    )


def test_motion_in_c(daemon, tmp_path, places):
    program = BUILD / "examples/motion"
    if not program.exists():
        pytest.skip("the build found no libavformat-dev")
    done = run(daemon, tmp_path, program, "a.mp4")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [" ".join([f"{t}:", *boxes]) for t, boxes in places.items()]
    done = run(daemon, tmp_path, program, "absent.mp4")
    assert (done.returncode, done.stderr) == (1, "motion: cannot open that as a video\n")


def test_motion_in_python(gpu, daemon, tmp_path, places):
    program = sys.executable, ROOT / "client/examples/motion.py"
    done = run(daemon, tmp_path, *program, "absent.mp4", "a.mp4")
    assert done.returncode == 1
    assert "cannot read 'absent.mp4'" in done.stderr
    assert done.stdout.splitlines() == [f"1 {t} {box}" for t in places for box in places[t]]
    assert gpu.run("decode", tmp_path / "motion-1.jpg").shape == (144, 160, 3)
