"""Typed arrays: `summary` reads their values, and `stats` warns that it reads their bytes."""

import math
import warnings

import cv2
import numpy as np
import pytest
from common import SHIFT, assert_same, noise, stats_of

import cubatch

DTYPES = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
SHAPES = [(), (0,), (7,), (3, 0), (3, 5), (3, 5, 3), (2, 3, 4), (2, 1, 2, 1, 2, 1, 2, 3)]


def values(dtype, *shape):
    """The values are large enough to use every byte, but their sum fits 64 bits."""
    dtype, draw = np.dtype(dtype), np.random.default_rng(shape)
    if dtype.kind == "f":
        return np.array(draw.normal(0, 100, shape), dtype)
    top = 1 if dtype.kind == "b" else min(np.iinfo(dtype).max, 2**56)
    return np.array(draw.integers(-top * (dtype.kind == "i"), top, shape, endpoint=True), dtype)


def summary_of(array):
    numbers = [number + 0 for number in array.ravel().tolist()]
    total = math.fsum(numbers) if array.dtype.kind == "f" else sum(numbers)
    return {
        "count": array.size,
        "min": min(numbers, default=None),
        "max": max(numbers, default=None),
        "sum": total,
        "mean": pytest.approx(total / array.size, rel=1e-15) if array.size else None,
    }


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_and_rank_in_every_kind_of_memory(gpu, dtype):
    for shape in SHAPES:
        array, shared = values(dtype, *shape), gpu.zeros(shape, dtype)
        shared[...] = array
        records = gpu.run("summary", [array, shared, gpu.upload(array)])
        assert records == [summary_of(array)] * 3
        if array.size:
            assert {type(records[0][name]) for name in ("min", "max", "sum")} == {
                float if array.dtype.kind == "f" else int
            }


@pytest.mark.parametrize("is_shared", [False, True])
@pytest.mark.parametrize("dtype", DTYPES)
def test_any_byte_order_strides_and_alignment(gpu, dtype, is_shared):
    make = gpu.zeros if is_shared else np.zeros
    array = values(dtype, 6, 10)
    swapped = make(array.shape, array.dtype.newbyteorder())
    unaligned = make(array.nbytes + 1, np.uint8)[1:].view(dtype).reshape(array.shape)
    swapped[...] = unaligned[...] = array
    for view in (swapped, unaligned, unaligned[:, :7], unaligned.T[::-2], swapped[::2, 1]):
        assert gpu.run("summary", view) == summary_of(view)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_stack_of_typed_items(gpu, dtype):
    for shape in [(5,), (5, 0), (5, 7), (3, 2, 1, 2, 1, 2, 1, 2, 3)]:
        stack = values(dtype, *shape)
        expected = [summary_of(stack[index, ...]) for index in range(len(stack))]
        assert gpu.run("summary", stack, stacked=True) == expected


def test_extreme_values(gpu):
    assert gpu.run("summary", np.int64([-(2**63), 2**63 - 1]))["min"] == -(2**63)
    record = gpu.run("summary", np.uint64([2**64 - 1] * 2))
    assert (record["max"], record["sum"]) == (2**64 - 1, 2.0**65)
    assert gpu.run("summary", np.float16([1, np.inf]))["mean"] == math.inf
    assert math.isnan(gpu.run("summary", np.float64([1, np.nan]))["min"])
    assert gpu.run("summary", np.int16(-3))["sum"] == -3
    assert gpu.run("summary", b"\xff\1")["sum"] == 256
    assert gpu.run("summary", np.float32([-2]).tobytes(), format="f32")["sum"] == -2


def test_bytes_with_a_side_too_long_for_an_image(gpu):
    tall = np.ones(((1 << 20) + 1, 2), np.uint8)
    assert gpu.run("summary", tall)["sum"] == tall.size
    with pytest.raises(cubatch.BadShapeError, match="sides of 1 to 1048576"):
        gpu.run("blur=3", tall)


def test_an_image_serves_image_steps_and_summary_at_once(gpu):
    image = noise(6, 8, 3)
    results = gpu.run("summary[all];crop=3x2+1+1,summary[part];tensor=f16,summary[t]", image)
    assert results["all"] == summary_of(image)
    assert results["part"] == summary_of(image[1:3, 1:4])
    assert results["t"] == summary_of((image / np.float32(255)).astype("f2"))


def test_floats_serve_float_steps_and_summary_at_once(gpu):
    array = values("f4", 3, 4)
    results = gpu.run("scale=2[twice];summary[all]", array)
    assert_same(results["twice"], 2 * array)
    assert results["all"] == summary_of(array)


def test_a_kernel_keeps_the_type_only_for_a_step_that_reads_it(kernel_gpu):
    kernel_gpu.load_kernel(SHIFT)
    array = values("i4", 2, 3)
    assert_same(kernel_gpu.run("kernel=shift:0", array), array.ravel().view(np.uint8))
    assert kernel_gpu.run("kernel=shift:0,summary", array) == summary_of(array)
    for other in (array, array.T, array.astype("f8")):
        assert_same(kernel_gpu.run("kernel=shift:0[copy];summary[all]", other)["copy"], other)


INTEGERS = np.int32([1000, -5, 70000])


@pytest.mark.parametrize(
    ("text", "data", "options", "kind", "words"),
    [
        ("summary", np.ones(2, "c8"), {}, cubatch.BadShapeError, "complex64.*astype"),
        ("summary", np.ones(2, "M8[s]"), {}, cubatch.BadShapeError, "datetime64"),
        ("summary", np.ones(2, "U2"), {}, cubatch.BadShapeError, "U2"),
        ("summary", np.ones(2, "S1"), {}, cubatch.BadShapeError, "S1"),
        ("summary", np.ones(2, "i4,i4"), {}, cubatch.BadShapeError, "cannot read"),
        ("summary", np.ones(2, np.longdouble), {}, cubatch.BadShapeError, "cannot read"),
        ("summary", np.array([None]), {}, cubatch.BadShapeError, "objects"),
        ("summary", np.ones((1,) * 9, "i2"), {}, cubatch.LimitError, "9 dimensions"),
        ("summary", INTEGERS, {"format": "bytes"}, cubatch.BadShapeError, "misread.*int32"),
        ("summary", np.ones(2, "f4"), {"format": "bytes"}, cubatch.BadShapeError, "misread"),
        ("summary", np.ones(4, "i1"), {"format": "f32"}, cubatch.BadShapeError, "misread"),
        ("summary", INTEGERS, {"width": 3}, cubatch.BadShapeError, "format"),
        ("sum[a];summary[b]", INTEGERS, {}, cubatch.BadShapeError, "float32, not an array of i32"),
        ("sum[a];stats[b]", INTEGERS, {}, cubatch.BadShapeError, "float32, not int32"),
        ("scale=2,summary", np.ones(4, "?"), {}, cubatch.BadShapeError, "float32, not bool"),
        ("flip=h,summary", np.ones((2, 2), "u2"), {}, cubatch.BadShapeError, "image.*u16"),
    ],
)
def test_refusals(gpu, text, data, options, kind, words):
    with pytest.raises(kind, match=words):
        gpu.run(text, data, **options)
    assert gpu.run("summary", INTEGERS)["sum"] == 70995


def warnings_of(action):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    assert {warning.filename for warning in caught} <= {__file__}
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("array", [INTEGERS, np.int8([-5]), np.float32([1.5])])
def test_counting_the_bytes_of_a_typed_array_warns_once(gpu, array):
    results = []
    (message,) = warnings_of(lambda: results.extend(gpu.run("stats", [array] * 3)))
    assert results == [stats_of(array)] * 3
    assert message.startswith(f"stats reads the bytes of this {array.dtype} array")
    assert "summary" in message
    assert not warnings_of(lambda: gpu.run("stats", array))
    (message,) = warnings_of(lambda: gpu.pipeline("histogram").submit(gpu.upload(array)).result())
    assert message.startswith("histogram")
    (message,) = warnings_of(lambda: results.append(gpu.run("summary[a];stats[b]", array)))
    assert results[-1] == {"a": summary_of(array), "b": stats_of(array)}


@pytest.mark.parametrize(("extension", "name"), [(".png", "PNG"), (".jpg", "JPEG")])
def test_counting_the_bytes_of_an_image_file_warns_once(gpu, extension, name):
    file, results = cv2.imencode(extension, noise(8, 8))[1].tobytes(), []
    (message,) = warnings_of(lambda: results.extend(gpu.map("stats", [b"", file, file])))
    assert results[1:] == [stats_of(file)] * 2
    assert f"{name} file" in message
    assert "decode it first" in message


@pytest.mark.parametrize(
    ("text", "data", "options"),
    [
        ("stats", b"\x89PN", {}),
        ("stats", noise(4, 4, 4), {}),
        ("stats", np.ones(3, "?"), {}),
        ("stats", np.uint8([[255, 216, 255]]), {}),
        ("stats", INTEGERS, {"format": "bytes"}),
        ("stats", b"\xff\xd8\xff\xe0", {"format": "bytes"}),
        ("summary", INTEGERS, {}),
        ("scale=2,stats", np.float32([1]), {}),
    ],
)
def test_no_warning_without_a_cause(gpu, text, data, options):
    assert not warnings_of(lambda: gpu.run(text, data, **options))
