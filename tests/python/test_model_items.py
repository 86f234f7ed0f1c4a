"""What a model is given, and what it gives, against ONNX Runtime's own answers and NumPy."""

import asyncio
import collections
import io

import numpy as np
import pytest
from common import assert_same, noise, tensor_of
from models import answer, answers, identity, make_models, node, port, save

import cubatch

ALL_OUTPUTS = ";".join(f"model=several:output={n}[{n}]" for n in ("chosen", "kept", "dropped"))


@pytest.fixture
def gpu(model_gpu):
    return model_gpu


def floats(*shape, seed=0):
    return noise(*shape, seed=seed).astype(np.float32)


def several(*axes, seed=0):
    return {
        "keep": noise(*axes, 3, seed=seed) > 127,
        "x": floats(*axes, 3, seed=seed + 1),
        "ids": -noise(*axes, 3, seed=seed + 2).astype(np.int64),
    }


def chosen(item):
    return np.where(item["keep"], item["x"], item["ids"]).astype(np.float32)


@pytest.mark.parametrize("name", ["linear", "linear_1", "linear_4", "external"])
def test_items_lists_and_stacks(gpu, made, name):
    gpu.load_model(made(name))
    items, text = floats(11, 4), f"model={name}"
    expected = answers(made("linear"), {"x": items})["y"]
    assert_same(gpu.run(text, items[0]), expected[0])
    assert_same(np.stack(gpu.run(text, list(items))), expected)
    assert_same(gpu.run(text, items, stacked=True), expected)
    assert_same(gpu.run(text, items[:0], stacked=True), expected[:0])
    assert_same(np.stack(gpu.run(text, items.tolist())), expected)


def test_an_item_of_full_rank_keeps_its_first_axis(gpu, made):
    path = gpu.load_model(made("linear")).path
    for item in floats(1, 4), floats(5, 4):
        assert_same(gpu.run("model=linear", item), answers(path, {"x": item})["y"])


@pytest.mark.parametrize("shape", [(), (5,), (4, 6), (4, 6, 1), (4, 6, 3), (3, 4, 6), (4, 6, 4)])
@pytest.mark.parametrize("code", ["u1", "i1", "i4", "i8", "f2", "f4", "f8", "?"])
def test_an_array_arrives_as_it_is(gpu, tmp_path, code, shape):
    dtype = np.dtype(code)
    gpu.load_model(identity(tmp_path, dtype, ["n", *shape]))
    stack = (noise(3, *shape) % (2 if code == "?" else 100)).astype(dtype)
    expected = stack.astype(np.uint8) if code == "?" else stack
    swapped = stack.astype(dtype.newbyteorder())
    shared = gpu.zeros((*stack.shape, 2), dtype)[..., 1]
    shared[...] = stack
    for given in stack, swapped, np.asfortranarray(stack), shared:
        for wrap in (lambda array: array), (lambda array: {"x": array}):
            assert_same(gpu.run("model=same", wrap(given[1, ...])), expected[1, ...])
            assert_same(gpu.run("model=same", wrap(given), stacked=True), expected)


def test_shared_arrays_and_buffers(gpu, tmp_path):
    gpu.load_model(identity(tmp_path, np.dtype("u1"), ["n", 4, 6, 3]))
    padded, item = gpu.zeros((4, 9, 3)), noise(4, 6, 3)
    padded[:, :6] = item
    assert_same(gpu.run("model=same", padded[:, :6]), item)
    out = gpu.buffer(item.shape)
    gpu.run("model=same", gpu.upload(item), out=out)
    assert_same(out.download(), item)


@pytest.mark.parametrize("name", ["lengths", "twice"])
def test_the_result_follows_each_items_length(gpu, made, name):
    path = gpu.load_model(made(name)).path
    items = [floats(length, seed=seed) for seed in range(3) for length in (1, 7, 300, 2)]
    for result, item in zip(gpu.run(f"model={name}", items), items):
        assert_same(result, answer(path, item))
    assert gpu.describe(f"model={name}", floats(9)) == (answer(path, floats(9)).shape, np.float32)


def test_a_result_as_long_as_its_input_has_the_models_shape(gpu, tmp_path):
    ports = [port("x", make_models.F32, ["n", 2, 3])], [port("y", make_models.F32, ["n", 6])]
    gpu.load_model(save(tmp_path / "flat.onnx", [node("Flatten", "x", "y")], *ports))
    item = floats(2, 3)
    assert_same(gpu.run("model=flat", item), item.ravel())
    assert_same(gpu.run("scale=2,model=flat", item), 2 * item.ravel())


def test_float32_is_converted_for_float16(gpu, made):
    gpu.load_model(made("half"))
    item = floats(50) / 7
    for given in item, item.astype(np.float16), {"x": item}, {"x": item.tolist()}:
        assert_same(gpu.run("model=half", given), item.astype(np.float16).astype(np.float32))


def test_a_picture_for_a_model_and_for_an_image_step(gpu, tmp_path):
    gpu.load_model(identity(tmp_path, np.dtype("u1"), ["n", "height", "width", 3]))
    image = noise(4, 6, 3)
    results = gpu.run("model=same[same];flip=h[flipped]", image)
    assert_same(results["same"], image)
    assert_same(results["flipped"], image[:, ::-1])


@pytest.mark.parametrize("step", ["", "crop=4x5,", "crop={box},"])
def test_the_result_follows_each_files_picture(gpu, tmp_path, step):
    pillow = pytest.importorskip("PIL.Image")
    gpu.load_model(identity(tmp_path, np.dtype("f4"), ["n", "channels", "height", "width"]))
    for index, shape in enumerate([(8, 9, 3), (9, 8, 3), (8, 9), (8, 9, 3)]):
        image, file = noise(*shape), io.BytesIO()
        pillow.fromarray(image).save(file, "PNG")
        params = {"box": (0, 0, 2 + index, 3)} if "{" in step else None
        expected = gpu.run(f"{step}tensor", image, params=params)
        result = gpu.run(f"decode,{step}tensor,model=same", file.getvalue(), params=params)
        assert_same(result, expected)
    image = noise(5, 7, 3)
    np.testing.assert_allclose(gpu.run("tensor,model=same", image), tensor_of(image), atol=1e-6)


def test_a_dict_is_one_item_in_every_call(gpu, made):
    gpu.load_model(made("several"))
    text, items = "model=several", [several(seed=3 * index) for index in range(20)]
    expected = np.stack([chosen(item) for item in items])
    assert_same(gpu.run(text, items[0]), expected[0])
    assert_same(gpu.run(text, collections.UserDict(items[1])), expected[1])
    assert_same(gpu.submit(text, items[2]).result(), expected[2])
    assert_same(asyncio.run(gpu.run_async(text, items[3])), expected[3])
    assert_same(np.stack(gpu.run(text, items)), expected)
    assert_same(np.stack(list(gpu.map(text, iter(items)))), expected)
    assert gpu.describe(text, items[0]) == ((3,), np.float32)
    assert gpu.capacity(text, items[0])["items"] > 0


@pytest.mark.parametrize("axes, stacked", [((1,), False), ((5,), False), ((70,), True)])
def test_several_outputs(gpu, made, axes, stacked):
    path, arrays = gpu.load_model(made("several")).path, several(*axes)
    results = gpu.run(ALL_OUTPUTS, arrays, stacked=stacked)
    for name, expected in answers(path, arrays).items():
        assert_same(results[name], expected.view(np.uint8) if name == "dropped" else expected)


@pytest.mark.parametrize("count", [3, 5000])
def test_named_arrays_with_each_items_parameters(gpu, made, count):
    gpu.load_model(made("several"))
    text, arrays = "model=several,scale={by}", several(count)
    factors = np.arange(count, dtype=np.float32)
    result = gpu.run(text, arrays, stacked=True, params=[{"by": by} for by in factors])
    assert_same(result, chosen(arrays) * factors[:, None])
    assert_same(gpu.run(text, several(), params={"by": 3}), 3 * chosen(several()))


def test_lists_get_the_types_of_the_models_inputs(gpu, made):
    gpu.load_model(made("several"))
    item = {"x": [1, 2, 3], "ids": (4, 5, 6), "keep": [1, 0, True]}
    assert_same(gpu.run("model=several", item), np.float32([1, 5, 3]))
    stack = {name: [values, values] for name, values in item.items()}
    assert_same(gpu.run("model=several", stack, stacked=True), np.float32([[1, 5, 3]] * 2))


@pytest.mark.parametrize(
    "code, good, bad",
    [
        ("i4", -(2**31), 2**31),
        ("i4", 3.0, 3.5),
        ("u1", 255, -1),
        ("i8", 2**63 - 1, 2**63),
        ("f4", 2**24, 2**24 + 1),
        ("f8", 2**53, 2**53 + 1),
        ("f2", 65504.0, 1e6),
    ],
)
def test_a_number_that_would_change_is_refused(gpu, tmp_path, code, good, bad):
    gpu.load_model(identity(tmp_path, np.dtype(code), ["n", 1]))
    assert_same(gpu.run("model=same", {"x": [good]}), np.array([good], code))
    with pytest.raises(cubatch.BadShapeError, match=f"takes {np.dtype(code)}, and 'x' has {bad}"):
        gpu.run("model=same", {"x": [bad]})


@pytest.mark.parametrize(
    "change, options, kind, message",
    [
        ({"ids": np.int32([1, 2, 3])}, {}, cubatch.BadShapeError, r"takes i64 \(n, 3\).*i32 \(3\)"),
        ({"x": floats(4)}, {}, cubatch.BadShapeError, r'"x" takes f32 \(n, 3\)'),
        ({"x": []}, {}, cubatch.BadShapeError, "empty"),
        ({"extra": [1]}, {}, cubatch.BadShapeError, 'no input "extra", only x, ids, keep'),
        ({"ids": [[1], [2, 3]]}, {}, cubatch.BadShapeError, "'ids' .* pad them"),
        ({"ids": ["a"]}, {}, cubatch.BadShapeError, "'ids' is not an array of numbers"),
        ({"x": np.ones(3, complex)}, {}, cubatch.BadShapeError, "array 'x'.*complex"),
        ({"x": np.ones((1,) * 9)}, {}, cubatch.LimitError, "9 dimensions"),
        ({"x": None}, {}, TypeError, "'x' is an array or a list, not NoneType"),
        ({7: floats(3)}, {}, TypeError, "name is a str"),
        ({"a\nb": floats(3)}, {}, cubatch.BadArgumentError, "one line"),
        ({f"x{i}": floats(1) for i in range(14)}, {}, cubatch.LimitError, "17 named arrays"),
        ({"x": floats(2, 3)}, {"stacked": True}, cubatch.BadShapeError, "same first axis"),
        ({}, {"format": "gray"}, cubatch.BadShapeError, "takes no format"),
    ],
)
def test_a_bad_dict(gpu, made, change, options, kind, message):
    gpu.load_model(made("several"))
    for text in "model=several", "model=several,top=1":
        with pytest.raises(kind, match=message):
            gpu.run(text, {**several(), **change}, **options)
    assert_same(gpu.run("model=several", several()), chosen(several()))


def test_other_wrong_items(gpu, made):
    for name in "linear", "several", "nonzero":
        gpu.load_model(made(name))
    for text, data, kind, message in [
        ("model=linear", np.ones(4), cubatch.BadShapeError, r"takes f32 \(n, 4\).* f64 \(4\)"),
        ("model=linear", floats(2, 2), cubatch.BadShapeError, r"the item is f32 \(2, 2\)"),
        ("model=linear", bytes(16), cubatch.BadShapeError, r"the item is u8 \(16\)"),
        ("model=linear", [1, 2, 3, 4], TypeError, "a list as several items"),
        ("model=linear", {}, cubatch.BadShapeError, "empty"),
        ("model=linear", {"x": gpu.upload(floats(4))}, cubatch.BadRequestError, "download 'x'"),
        ("model=several", floats(3), cubatch.BadShapeError, "named arrays x, ids, keep"),
        ("model=several", {"x": floats(3)}, cubatch.BadShapeError, 'lacks "ids"'),
        ("model=linear[a];stats[b]", {"x": floats(4)}, cubatch.BadArgumentError, "not stats"),
        ("stats", {"x": floats(4)}, TypeError, "not dict"),
        ("model=nonzero", floats(4), cubatch.BadShapeError, "depends on the data"),
    ]:
        with pytest.raises(kind, match=message):
            gpu.run(text, data)


def test_a_bad_item_fails_alone(gpu, made):
    path = gpu.load_model(made("linear")).path
    good, bad = gpu.run("model=linear", [floats(4), floats(5)], return_exceptions=True)
    assert_same(good, answer(path, floats(4)))
    assert isinstance(bad, cubatch.BadShapeError)
