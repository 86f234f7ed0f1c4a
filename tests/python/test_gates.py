"""The steps mask, boxes, detect, when and encode, through each way of running a job."""

import io

import numpy as np
import pytest
from common import assert_same, noise

import cubatch
from cubatch import _stacks

GATED = (
    "threshold=200,boxes[found];"
    "when=found,flip=h[mirror];when=found,stats[levels];when=found,encode=jpeg[file];flip=v[always]"
)


def pictures(count=7):
    """Every third picture is dark, and the others have a bright patch whose width is their own."""
    frames = noise(count, 24, 32) // 2
    for index, frame in enumerate(frames):
        frame[5:9, 3 : 4 + index] |= 255 if index % 3 else 0
    return frames


def pixels_of(file):
    assert type(file) is bytes
    assert file.endswith(b"\xff\xd9")
    return np.asarray(pytest.importorskip("PIL.Image").open(io.BytesIO(file)))


def as_stack(gpu, text, frames):
    columns = gpu.run(text, frames, stacked=True)
    return [dict(zip(columns, row)) for row in zip(*columns.values())]


def as_split_stack(gpu, text, frames):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_stacks, "STACK_ITEMS_MAX", 2)
        return as_stack(gpu, text, frames)


WAYS = {
    "run": lambda gpu, text, frames: [gpu.run(text, frame) for frame in frames],
    "map": lambda gpu, text, frames: list(gpu.map(text, frames)),
    "submit": lambda gpu, text, frames: [f.result() for f in [gpu.submit(text, x) for x in frames]],
    "stack": as_stack,
    "split stack": as_split_stack,
}


@pytest.mark.parametrize("way", WAYS)
def test_skipped_results_are_none_and_files_are_bytes(gpu, way):
    frames = pictures()
    results = WAYS[way](gpu, GATED, frames)
    assert len(results) == len(frames)
    for index, (frame, result) in enumerate(zip(frames, results)):
        assert_same(result.pop("always"), frame[::-1])
        if index % 3 == 0:
            assert result == {"found": {"boxes": []}, "mirror": None, "levels": None, "file": None}
            continue
        box = {"x": 3, "y": 5, "width": 1 + index, "height": 4, "area": 4 + 4 * index}
        assert result["found"] == {"boxes": [box]}
        assert_same(result["mirror"], frame[:, ::-1])
        assert result["levels"]["sum"] == frame.sum()
        assert np.abs(pixels_of(result["file"]) - frame.astype(int)).mean() < 8


def test_a_file_as_the_only_result(gpu):
    frames = pictures(3)
    files = gpu.run("encode=jpeg", list(frames))
    assert gpu.run("encode=jpeg", frames, stacked=True) == files
    assert gpu.run("encode=jpeg", frames[:0], stacked=True) == []
    assert pixels_of(gpu.run("decode,resize=8x6,encode=jpeg", files[0])).shape == (6, 8)
    small = gpu.run("encode=jpeg:quality={q}", frames[0], params={"q": 10})
    assert len(small) < len(files[0]) < gpu.describe("encode=jpeg", frames[0]).shape[0]
    with pytest.raises(cubatch.BadRequestError, match="comes as bytes"):
        gpu.run("encode=jpeg", frames[0], out=np.empty(9999, np.uint8))


@pytest.mark.parametrize("memory", ["ordinary", "shared", "resident"])
@pytest.mark.parametrize("stacked", [False, True])
def test_a_skipped_result_leaves_its_out_alone(gpu, memory, stacked):
    frames = pictures(4)
    gpu.run(GATED, frames[[1, 1, 1, 1]], stacked=True)  # This leaves something in the staging.
    out = gpu.zeros(frames.shape) if memory == "shared" else np.empty_like(frames)
    out[...] = 7
    out = gpu.upload(out) if memory == "resident" else out
    gpu.run(GATED, frames if stacked else list(frames), out={"mirror": out}, stacked=stacked)
    expected = frames[:, :, ::-1].copy()
    expected[::3] = 7
    assert_same(out.download() if memory == "resident" else out, expected)


def test_a_polygon_as_a_parameter(gpu):
    image, points = np.full((12, 16), 9, np.uint8), [(2, 1), (10, 1), (10, 6), (2, 6)]
    expected = image.copy()
    expected[1:7, 2:11] = 0
    array = np.int32(points)
    for polygon in (points, array, list(array), array[:, None], array.ravel()):
        assert_same(gpu.run("mask={zone}", image, params={"zone": polygon}), expected)
    with pytest.raises(cubatch.BadArgumentError, match="three or more points"):
        gpu.run("crop={box}", image, params={"box": [(2, 1), (10, 6)]})


def test_detections(model_gpu, tmp_path):
    import models

    rows = np.float32([[4, 6, 14, 26, 0.5, 3], [1, 2, 3, 4, 0.1, 0], [40, 40, 50, 44, 0.75, 1]])
    constant = models.onnx.numpy_helper.from_array(rows[None])
    ports = [models.port("x", models.make_models.F32, [1, 1, 64, 64])]
    path = models.save(
        tmp_path / "fixed.onnx",
        [models.onnx.helper.make_node("Constant", [], ["y"], value=constant)],
        ports,
        [models.port("y", models.make_models.F32, [1, 3, 6])],
    )
    model_gpu.load_model(path)
    record = model_gpu.run("resize=64x64,tensor,model=fixed,detect=rows", noise(128, 128))
    assert record == {
        "boxes": [
            {"x": 80, "y": 80, "width": 20, "height": 8, "score": 0.75, "index": 1},
            {"x": 8, "y": 12, "width": 20, "height": 40, "score": 0.5, "index": 3},
        ]
    }


def test_the_matrix_bt2020(gpu):
    planes = tuple(np.full((2, 2), level, np.uint8) for level in (150, 90, 60))
    pixel = gpu.run("convert=rgb", planes, format="i444", matrix="bt2020", range="full")[0, 0]
    assert pixel.tolist() == pytest.approx([49.7, 195.1, 78.5], abs=1)
