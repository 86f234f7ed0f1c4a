"""The steps on each side of a classifier: `tensor`, and then `softmax` and `top`."""

import math

import numpy as np
import pytest
from common import assert_same, noise


def softmax_of(logits):
    terms = np.exp(logits.astype(np.float64) - logits.max(-1, keepdims=True))
    return terms / terms.sum(-1, keepdims=True)


def logits_of(dtype, *shape):
    return np.random.default_rng(shape).normal(0, 3, shape).astype(dtype)


def test_top_is_a_list_of_dicts(gpu):
    scores = np.float32([0.25, 0.5, np.nan])
    assert gpu.run("top=2", scores) == {
        "top": [{"index": 1, "score": 0.5}, {"index": 0, "score": 0.25}]
    }
    assert math.isnan(gpu.run("top=100", scores)["top"][2]["score"])
    assert gpu.run("top=3", scores[:0]) == {"top": []}
    assert gpu.run("top=1", np.array([3, -9, 70000])) == {"top": [{"index": 2, "score": 70000}]}


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_classes_of_a_stack(gpu, dtype):
    logits = logits_of(dtype, 700, 1000)
    made = gpu.run("softmax,top=5", logits, stacked=True)
    assert len(made) == len(logits)
    for record, row, scores in zip(made, logits, softmax_of(logits)):
        order = np.argsort(-row, kind="stable")[:5]
        assert record["top"] == [
            {"index": index, "score": pytest.approx(scores[index], rel=1e-6)} for index in order
        ]


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_softmax_keeps_to_the_last_axis(gpu, dtype):
    logits = logits_of(dtype, 2, 3, 50)
    for item in (logits, logits.transpose(2, 0, 1), logits[0, 0]):
        made = gpu.run("softmax", item)
        assert made.dtype == np.float32
        np.testing.assert_allclose(made, softmax_of(item), rtol=1e-6)
    np.testing.assert_allclose(
        gpu.run("softmax", logits, stacked=True), softmax_of(logits), rtol=1e-6
    )


def test_softmax_between_steps_that_take_a_run_of_floats(gpu):
    logits = logits_of("f4", 4, 10)
    made = gpu.run("scale=0.5,softmax,scale=100", logits)
    np.testing.assert_allclose(made, 100 * softmax_of(logits / 2), rtol=1e-6)


def test_tensors_have_their_shape_type_and_source(gpu):
    image = noise(30, 40, 3)
    part = image[5:25, 7:17]
    for options, expected in [
        ("=u8", part.transpose(2, 0, 1)),
        ("=u8:layout=hwc", part),
        ("=f16:layout=hwc:scale=1", part.astype(np.float16)),
        (":layout=hwc", part / np.float32(255)),
    ]:
        pipeline = gpu.pipeline(f"crop=10x20+7+5,tensor{options}")
        assert_same(pipeline.run(image), expected)
        assert_same(pipeline.run(np.stack([image] * 2), stacked=True), np.stack([expected] * 2))
        assert pipeline.describe(image).to_source.tolist() == [[1, 0, 7], [0, 1, 5]]
        first, second, third = expected.shape
        for zeros in (np.zeros, gpu.zeros):
            padded = zeros((first, second + 2, third), expected.dtype)
            for out in (zeros(expected.shape, expected.dtype), padded[:, :second]):
                pipeline.run(image, out=out)
                assert_same(out, expected)
            assert not padded[:, second:].any()
    assert_same(gpu.run("tensor=u8:layout=hwc", image[..., 0]), image[..., :1])
