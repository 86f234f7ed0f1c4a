"""Values for a pipeline's {name} parameters, given with each job."""

import array
import asyncio
import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from common import SHIFT, assert_same, noise, tensor_of

import cubatch
from cubatch import _layouts
from cubatch._native import lib

AUGMENT = "crop={box},resize=8x6:nearest,flip={side},tensor"
IMAGE = noise(30, 40, 3)
FLIPPED_AXES = {"none": (), "h": (1,), "v": (0,), "hv": (0, 1)}


def draw_params(count):
    draw = np.random.default_rng(count)
    boxes = np.hstack([draw.integers(0, 10, (count, 2)), draw.integers(1, 21, (count, 2))])
    return [{"box": box, "side": draw.choice(list(FLIPPED_AXES))} for box in boxes]


def cropped(image, box):
    x, y, width, height = box
    return image[y : y + height, x : x + width]


def augmented(image, params):
    small = cv2.resize(cropped(image, params["box"]), (8, 6), interpolation=cv2.INTER_NEAREST)
    return tensor_of(np.flip(small, FLIPPED_AXES[params["side"]]))


async def run_all_async(run_async, images, params):
    return await asyncio.gather(*(run_async(x, params=p) for x, p in zip(images, params)))


def run_on_threads(gpu, images, params):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda x, p: gpu.run(AUGMENT, x, params=p), images, params))


WAYS = {
    "threads": run_on_threads,
    "run": lambda gpu, xs, ps: [gpu.run(AUGMENT, x, params=p) for x, p in zip(xs, ps)],
    "list": lambda gpu, xs, ps: gpu.run(AUGMENT, list(xs), params=ps),
    "map": lambda gpu, xs, ps: list(gpu.map(AUGMENT, xs, params=iter(ps))),
    "stack": lambda gpu, xs, ps: gpu.run(AUGMENT, xs, params=ps, stacked=True),
    "submit": lambda gpu, xs, ps: [
        future.result() for future in [gpu.submit(AUGMENT, x, params=p) for x, p in zip(xs, ps)]
    ],
    "async": lambda gpu, xs, ps: asyncio.run(
        run_all_async(lambda x, params: gpu.run_async(AUGMENT, x, params=params), xs, ps)
    ),
    "pipeline": lambda gpu, xs, ps: gpu.pipeline(AUGMENT)(list(xs), params=ps),
    "pipeline map": lambda gpu, xs, ps: list(gpu.pipeline(AUGMENT).map(xs, params=ps)),
    "pipeline async": lambda gpu, xs, ps: asyncio.run(
        run_all_async(gpu.pipeline(AUGMENT).run_async, xs, ps)
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_item_has_its_own_values(gpu, way):
    images, params = noise(40, 30, 40, 3), draw_params(40)
    expected = np.stack([augmented(*pair) for pair in zip(images, params)])
    assert_same(np.stack(WAYS[way](gpu, images, params)), expected)


def test_one_dict_serves_all_items_and_travels_with_a_pipeline(gpu):
    images, (default, other) = list(noise(3, 30, 40, 3)), draw_params(2)
    expected = np.stack([augmented(image, default) for image in images])
    assert_same(np.stack(gpu.run(AUGMENT, images, params=default)), expected)
    pipeline = pickle.loads(pickle.dumps(gpu.pipeline(AUGMENT, params=default)))
    assert_same(np.stack(list(pipeline.map(images))), expected)
    assert_same(copy.copy(pipeline)(IMAGE, params=other), augmented(IMAGE, other))


@pytest.mark.parametrize(
    "box",
    [
        "20x10+3+4",
        np.str_("3/4/20/10"),
        (3, 4, 20, 10),
        [3.0, np.uint8(4), np.float16(20), np.array(10)],
        np.float32([3, 4, 20, 10]),
        array.array("q", [3, 4, 20, 10]),
    ],
)
def test_ways_to_write_a_value(gpu, box):
    assert_same(gpu.run("crop={box}", IMAGE, params={"box": box}), IMAGE[4:14, 3:23])


@pytest.mark.parametrize(
    "factor", [3, -0.1, 1e-30, True, np.int8(-7), np.float16(1001), np.float64(1 / 3), "2.5"]
)
def test_a_number_arrives_exactly(gpu, factor):
    values = noise(3, 4).astype("f4")
    assert_same(gpu.run("scale={a}", values, params={"a": factor}), values * np.float32(factor))


def test_three_numbers_for_the_channels(gpu):
    mean = np.float32([0.485, 0.456, 0.406])
    result = gpu.run("tensor:mean={mean}", IMAGE, params={"mean": mean})
    assert_same(result, tensor_of(IMAGE) - mean[:, None, None])


def test_a_parameter_can_change_the_shape(gpu, monkeypatch):
    monkeypatch.setattr(_layouts, "CACHED_MAX", 5)
    params = draw_params(30) * 2
    for result, one in zip(gpu.run("crop={box},flip={side}", [IMAGE] * 60, params=params), params):
        assert_same(result, np.flip(cropped(IMAGE, one["box"]), FLIPPED_AXES[one["side"]]))


@pytest.mark.parametrize(
    ("shape", "side", "resized", "corner"),
    [
        # torchvision truncates the longer side, and rounds half of the margin to even.
        ((30, 47), 16, (16, 25), (2, 6)),
        ((47, 30), 17, (26, 17), (7, 2)),
        ((20, 20), 15, (15, 15), (2, 2)),
    ],
)
def test_torchvisions_resize_and_centre_crop(gpu, shape, side, resized, corner):
    image = noise(*shape)
    result = gpu.run("resize={n}:nearest,crop={size}", image, params={"n": side, "size": (12, 12)})
    whole = cv2.resize(image, resized[::-1], interpolation=cv2.INTER_NEAREST)
    assert_same(result, cropped(whole, (corner[1], corner[0], 12, 12)))


def test_the_daemon_is_asked_only_about_new_shapes(gpu, monkeypatch):
    real, calls = lib.cubatch_describe_results, []
    monkeypatch.setattr(lib, "cubatch_describe_results", lambda *a: calls.append(a) or real(*a))
    assert len(gpu.run(AUGMENT, [IMAGE] * 2000, params=draw_params(2000))) == 2000
    assert len(calls) == 1
    params = [{"n": 5 + index % 3, "level": index} for index in range(200)]
    gpu.run("resize={n},threshold={level}", [IMAGE] * 200, params=params)
    assert len(calls) == 1 + 3


BOX = (0, 0, 5, 5)


@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize(
    ("bad", "kind", "words"),
    [
        ({"box": BOX}, cubatch.BadArgumentError, "{side} is missing"),
        (None, cubatch.BadArgumentError, "{box} is missing"),
        ({"box": BOX, "side": "h", "sdie": 1}, cubatch.BadArgumentError, "'sdie'.*{box}, {side}"),
        ({"box": BOX, "side": "x"}, cubatch.BadArgumentError, "{side}.*choices"),
        ({"box": BOX, "side": "h\nbox=1x1"}, cubatch.BadArgumentError, "line break"),
        ({"box": BOX, "side": "h\0v"}, cubatch.BadRequestError, "{side} has a NUL"),
        ({"box": BOX, "side": "h" * 5000}, cubatch.LimitError, "longer"),
        ({"box": (0, 0, 5.5, 5), "side": "h"}, cubatch.BadArgumentError, "whole numbers"),
        ({"box": (-1, 0, 5, 5), "side": "h"}, cubatch.BadArgumentError, "-1/0/5/5"),
        ({"box": (0, 0, np.nan, 5), "side": "h"}, cubatch.BadArgumentError, "nan"),
        ({"box": (), "side": "h"}, cubatch.BadArgumentError, "empty"),
        ({"box": (38, 0, 5, 5), "side": "h"}, cubatch.BadShapeError, "outside the 40x30"),
        ({"box": None, "side": "h"}, cubatch.BadArgumentError, "{box}.*NoneType"),
        ({"box": b"\0\0\5\5", "side": "h"}, cubatch.BadArgumentError, "{box}.*bytes"),
        ({"box": {0, 1, 5, 6}, "side": "h"}, cubatch.BadArgumentError, "{box}.*set"),
        ({"box": np.ones((2, 2), int), "side": "h"}, cubatch.BadArgumentError, "{box}.*flat"),
        (BOX, cubatch.BadArgumentError, "a dict, not tuple"),
    ],
)
def test_a_bad_parameter_fails_its_item_alone(gpu, bad, kind, words, position):
    params = draw_params(4)
    params[position] = bad
    results = gpu.run(AUGMENT, [IMAGE] * 4, params=params, return_exceptions=True)
    with pytest.raises(kind, match=words):
        raise results.pop(position)
    del params[position]
    assert_same(np.stack(results), np.stack([augmented(IMAGE, one) for one in params]))


def test_params_that_do_not_match_the_call(gpu):
    params = draw_params(3)
    with pytest.raises(cubatch.BadArgumentError, match="2 items, and params has 3"):
        gpu.run(AUGMENT, [IMAGE] * 2, params=params)
    with pytest.raises(cubatch.BadArgumentError, match="a dict, not list"):
        gpu.run(AUGMENT, IMAGE, params=params[:1])
    with pytest.raises(cubatch.BadArgumentError, match="the pipeline has none"):
        gpu.run("blur=3", IMAGE, params=params[0])
    for wrong in ("box=1x1", 5, iter(params)):
        with pytest.raises(TypeError, match="params is a dict"):
            gpu.run(AUGMENT, [IMAGE] * 3, params=wrong)
    assert gpu.run("stats", b"\5", params={})["sum"] == 5


@pytest.mark.parametrize(("count", "words"), [(2, "params has run out"), (4, "items have run out")])
def test_map_ends_with_an_error_if_the_lengths_differ(gpu, count, words):
    results = []
    with pytest.raises(cubatch.BadArgumentError, match=words):
        params = iter(draw_params(count))
        results.extend(gpu.map(AUGMENT, [IMAGE] * 3, params=params, return_exceptions=True))
    assert [result.shape for result in results] == [(3, 6, 8)] * min(count, 3)


def test_map_takes_params_in_step_with_the_items(gpu):
    levels = itertools.count()
    params = ({"level": level} for level in levels)
    results = gpu.map("threshold={level}", itertools.repeat(IMAGE), params=params, depth=4)
    for level, result in zip(range(50), results):
        assert_same(result, np.where(level < IMAGE, 255, 0).astype(np.uint8))
    assert next(levels) <= 50 + 4


def test_floats_are_still_required_with_parameters(gpu):
    with pytest.raises(cubatch.BadArgumentError, match="finite"):
        gpu.run("scale={a}", np.ones(4, "i4"), params={"a": np.inf})
    with pytest.raises(cubatch.BadShapeError, match="takes float32, not int32"):
        gpu.run("scale={a}", np.ones(4, "i4"), params={"a": 2})


def test_a_kernel_takes_parameters(kernel_gpu):
    kernel_gpu.load_kernel(SHIFT)
    results = kernel_gpu.run("kernel=shift:{by}", [b"\1"] * 3, params=[{"by": n} for n in range(3)])
    assert [result.item() for result in results] == [1, 2, 3]


def test_describe_and_capacity_take_parameters(gpu):
    box = {"box": (3, 4, 20, 10)}
    shape, dtype = layout = gpu.describe("crop={box}", IMAGE, params=box)
    assert (shape, dtype) == (layout.shape, layout.dtype) == ((10, 20, 3), np.uint8)
    sizes = [
        gpu.capacity("resize={n},blur=3,stats", IMAGE, params={"n": n})["item_bytes"]
        for n in (10, 1000)
    ]
    assert sizes[0] < 1000 * 1333 * 3 <= sizes[1]
    with pytest.raises(cubatch.BadArgumentError, match="missing"):
        gpu.describe("crop={box}", IMAGE)


def test_to_source_maps_each_pixel_back(gpu):
    text = "crop={box},resize=40x20:nearest,flip={side}"
    for corner, side in [((3, 4), "h"), ((7, 1), "v")]:
        params = {"box": (*corner, 20, 10), "side": side}
        result = gpu.run(text, IMAGE, params=params)
        matrix = pickle.loads(pickle.dumps(gpu.describe(text, IMAGE, params=params))).to_source
        y, x = np.indices((20, 40)) + 0.5
        source_x, source_y = np.tensordot(matrix, [x, y, np.ones_like(x)], 1).astype(int)
        assert_same(result, IMAGE[source_y, source_x])
    boxed = gpu.describe("letterbox=80x80,tensor", IMAGE)
    assert_same(boxed.to_source, np.array([[0.5, 0, 0], [0, 0.5, -5]]))
    assert gpu.describe("stats", IMAGE).to_source is None
    assert gpu.describe("scale=2", np.ones((2, 2), "f4")).to_source is None


@pytest.mark.parametrize(
    "text", ["convert=gray", "convert=bgr", "tensor", "convert=gray,tensor=f16", "histogram"]
)
def test_shapes_from_a_daemon_that_is_too_old_to_give_layouts(gpu, monkeypatch, text):
    expected = gpu.describe(text, IMAGE)
    unsupported = next(n for n in range(30) if lib.cubatch_status_name(n) == b"unsupported")
    monkeypatch.setattr(lib, "cubatch_describe_results", lambda *_: unsupported)
    assert gpu.describe(text, IMAGE) == expected
    assert gpu.describe("scale=2", bytes(12)) == ((3,), np.float32)
    with pytest.raises(cubatch.UnsupportedError, match="too old"):
        _ = gpu.describe("blur=3", IMAGE).to_source
