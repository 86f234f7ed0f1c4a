"""Pipelines with several results, each under its name."""

import cv2
import numpy as np
import pytest
from common import assert_same, differences, noise, stats_of, tensor_of

import cubatch

TEXT = (
    "tensor[z];convert=bgr[bgr];[bgr]flip=v[upside];[bgr]histogram[levels];stats[a];"
    "threshold=99[mask]"
)
IMAGE = noise(6, 8, 3)


def assert_results(results, image):
    assert list(results) == ["z", "upside", "levels", "a", "mask"]
    assert_same(results["z"], tensor_of(image))
    assert_same(results["upside"], cv2.flip(cv2.cvtColor(image, cv2.COLOR_RGB2BGR), 0))
    assert results["levels"] == {"bins": np.bincount(image.flat, None, 256).tolist()}
    assert results["a"] == stats_of(image)
    assert_same(results["mask"], cv2.threshold(image, 99, 255, cv2.THRESH_BINARY)[1])


def test_results_come_by_name_in_the_order_of_the_text(gpu):
    assert_results(gpu.run(TEXT, IMAGE), IMAGE)
    assert_results(gpu.submit(TEXT, gpu.upload(IMAGE)).result(), IMAGE)
    images = [noise(side, 9, 3) for side in range(1, 30)]
    for results, image in zip(gpu.run(TEXT, images), images):
        assert_results(results, image)


def test_the_only_result_is_under_its_label(gpu):
    assert gpu.run("stats[all]", IMAGE) == {"all": stats_of(IMAGE)}
    assert sum(gpu.run("histogram[all]", IMAGE)["all"]["bins"]) == IMAGE.size
    out = np.zeros_like(IMAGE)
    assert gpu.run("flip=v[a];[a]flip=h[b]", IMAGE, out={"b": out}).pop("b") is out
    assert_same(out, IMAGE[::-1, ::-1])


def test_the_most_results(gpu):
    results = gpu.run(";".join(f"threshold={n * 16}[r{n}]" for n in range(16)), IMAGE)
    expected = [np.where(n * 16 < IMAGE, 255, 0).astype(np.uint8) for n in range(16)]
    assert_same(np.stack(list(results.values())), np.stack(expected))


def test_out_may_have_any_memory_for_some_of_the_results(gpu):
    padded = gpu.zeros((6, 20, 3))
    out = {"mask": padded[:, 2:10], "z": gpu.buffer((3, 6, 8), "f4"), "upside": None}
    results = gpu.run(TEXT, IMAGE, out=out)
    assert results["mask"] is out["mask"]
    assert results["z"] is out["z"]
    assert_results({**results, "z": results["z"].download()}, IMAGE)
    assert not padded[:, 10:].any()


@pytest.mark.parametrize("call", ["run", "map"])
def test_out_for_many_items_is_a_list_of_dicts_or_a_dict_of_arrays(gpu, call):
    images, masks = noise(4, 6, 8, 3), np.zeros((2, 4, 6, 8, 3), np.uint8)
    for out in ([{"mask": mask} for mask in masks[0]], {"mask": masks[1], "z": None}, {}):
        results = list(getattr(gpu, call)(TEXT, list(images), out=out))
        assert_results(results[3], images[3])
    assert_same(masks, np.stack([np.where(images > 99, 255, 0).astype(np.uint8)] * 2))
    with pytest.raises(cubatch.BadRequestError, match="out has"):
        list(getattr(gpu, call)(TEXT, list(images), out={"mask": masks[0, :3]}))


def test_floats_keep_their_axes_in_each_branch(gpu):
    a, b = noise(3, 4).astype("f4"), noise(3, 4, seed=1).astype("f4")
    results = gpu.run("scale=2[twice];mul[product];sum[total]", a, b)
    assert_same(results["twice"], 2 * a)
    assert_same(results["product"], a * b)
    assert results["total"] == {"count": 12, "sum": a.sum()}


def test_each_branch_keeps_its_state(gpu):
    frames = noise(5, 4, 6)
    results = gpu.run("diff[plain];flip=h,diff[mirrored]", list(frames))
    assert_same(np.stack([one["plain"] for one in results]), differences(frames))
    assert_same(np.stack([one["mirrored"] for one in results]), differences(frames)[..., ::-1])


def test_describe_gives_a_dict(gpu):
    layouts = gpu.describe(TEXT, IMAGE)
    assert list(layouts) == ["z", "upside", "levels", "a", "mask"]
    assert layouts["z"] == ((3, 6, 8), np.float32)
    assert layouts["levels"] == ((), np.dtype([("bins", "u8", (256,))]))
    assert layouts["a"] == ((), np.dtype([(name, "u8") for name in stats_of(b"")]))
    assert layouts["upside"].to_source.tolist() == [[1, 0, 0], [0, -1, 6]]


SPARE = np.zeros_like(IMAGE)


@pytest.mark.parametrize(
    ("text", "out", "kind", "words"),
    [
        ("[gray]stats[a]", None, cubatch.BadPipelineError, "gray"),
        ("[a]blur=3[b];[b]blur=3[a];stats[c]", None, cubatch.BadPipelineError, "cycle"),
        ("stats[a];histogram", None, cubatch.BadPipelineError, "no label"),
        ("stats[a];bbox[b]", None, cubatch.BadShapeError, "bbox"),
        (TEXT, SPARE, cubatch.BadRequestError, "a dict with any of z, upside"),
        (TEXT, {"bgr": SPARE}, cubatch.BadRequestError, "'bgr', but the results are z"),
        (TEXT, {"a": SPARE}, cubatch.BadRequestError, "a is a record"),
        (TEXT, {"mask": SPARE[1:]}, cubatch.BadShapeError, r"out\['mask'\] is uint8 \(5, 8, 3\)"),
        (TEXT, {"mask": SPARE, "upside": SPARE[::-1]}, cubatch.OverlapError, "mask and upside"),
        ("blur=3", {"a": SPARE}, cubatch.BadRequestError, "no label"),
    ],
)
def test_refusals(gpu, text, out, kind, words):
    with pytest.raises(kind, match=words):
        gpu.run(text, IMAGE, out=out)
    assert not SPARE.any()
    assert_results(gpu.run(TEXT, IMAGE), IMAGE)
