"""`stacked=True`: one job for the items along an array's first axis."""

import asyncio

import cv2
import numpy as np
import pytest
from common import assert_same, differences, noise, paused, stats_of, tensor_of
from harness import PATIENCE_S, wait_for

import cubatch
from cubatch import _stacks
from cubatch._native import lib


@pytest.fixture
def submitted(monkeypatch):
    """Lists the jobs that go to the library from now on."""
    real, calls = lib.cubatch_submit, []
    monkeypatch.setattr(lib, "cubatch_submit", lambda *given: calls.append(given) or real(*given))
    return calls


def levels_for(count):
    return [{"level": index % 251} for index in range(count)]


def thresholded(images):
    levels = np.arange(len(images))[:, None, None] % 251
    return np.where(images > levels, 255, 0).astype(np.uint8)


@pytest.mark.parametrize("count", [0, 1, 2, 70])
def test_arrays_records_and_names(gpu, submitted, count):
    images = noise(count, 6, 8, 3)
    tensors = np.moveaxis(images, -1, 1) / np.float32(255)
    records = [stats_of(image) for image in images]
    assert_same(gpu.run("tensor", images, stacked=True), tensors)
    assert gpu.run("stats", images, stacked=True) == records
    assert gpu.run("stats[all]", images.reshape(count, 144), stacked=True) == {"all": records}
    results = gpu.submit("histogram[h];tensor[t];stats[s]", images, stacked=True).result()
    assert list(results) == ["h", "t", "s"]
    assert results["h"] == [{"bins": np.bincount(x.flat, None, 256).tolist()} for x in images]
    assert_same(results["t"], tensors)
    assert results["s"] == records
    assert len(submitted) == (4 if count else 0)


def test_every_way_to_run_a_stack(gpu):
    stacks = [noise(count, 4, 6) for count in (3, 0, 5)]
    params = [levels_for(len(stack)) for stack in stacks]
    pipeline = gpu.pipeline("threshold={level}", stacked=True)
    results = list(pipeline.map(stacks, params=params))
    assert_same(np.concatenate(results[::2]), np.concatenate([*map(thresholded, stacks)]))
    assert len(results[1]) == 0
    last = asyncio.run(pipeline.run_async(stacks[2], params=params[2]))
    assert_same(last, thresholded(stacks[2]))
    assert_same(pipeline(stacks[0], params={"level": 255}), np.zeros_like(stacks[0]))
    assert pipeline(stacks[0][0], params={"level": 0}, stacked=False).shape == (4, 6)


@pytest.mark.parametrize("shape", [(5,), (5, 0), (5, 7), (5, 3, 4)])
def test_floats_with_a_second_input(gpu, shape):
    a, b = noise(*shape).astype("f4"), noise(*shape, seed=1).astype(">f4")
    assert_same(gpu.run("scale=2,add", a, b, stacked=True), 2 * a + b)
    sums = [record["sum"] for record in gpu.run("mul,sum", a, gpu.upload(b), stacked=True)]
    assert sums == [product.sum() for product in a * b]


@pytest.mark.parametrize("kind", ["ordinary", "shared", "buffer"])
def test_each_kind_of_memory(gpu, kind):
    images = noise(7, 6, 8)
    make = {"ordinary": lambda shape: np.zeros(shape, "u1"), "shared": gpu.zeros}.get(kind)
    if make:
        source, whole = make((7, 6, 8)), make((7, 6, 8))
        source[...] = images
    else:
        source, whole = gpu.upload(images), gpu.buffer((7, 6, 8))
    out = whole[1:5]
    assert gpu.run("flip=v", source[2:6], out=out, stacked=True) is out
    expected = np.zeros_like(images)
    expected[1:5] = images[2:6, ::-1]
    assert_same(whole if make else whole.download(), expected)


@pytest.mark.parametrize("view", [np.s_[::2], np.s_[:, :4], np.s_[:, :, :5], np.s_[::-1]])
def test_shared_stacks_with_gaps(gpu, view):
    source, target, expected = gpu.zeros((6, 7, 8)), gpu.zeros((6, 7, 8)), np.zeros((6, 7, 8), "u1")
    source[...] = noise(6, 7, 8)
    gpu.run("flip=h", source[view], out=target[view], stacked=True)
    expected[view] = source[view][..., ::-1]
    assert_same(target, expected)


@pytest.mark.parametrize(
    ("name", "code", "chroma"),
    [("nv12", cv2.COLOR_YUV2RGB_NV12, [(3, 8)]), ("i420", cv2.COLOR_YUV2RGB_I420, [(3, 4)] * 2)],
)
def test_yuv_frames_whole_flat_or_in_planes(gpu, name, code, chroma):
    frames = noise(5, 9, 8)
    rgb = gpu.run("convert=rgb", frames, format=name, stacked=True)
    assert np.abs(rgb.astype(int) - [cv2.cvtColor(frame, code) for frame in frames]).max() <= 1
    flat = frames.reshape(5, 72)
    assert_same(gpu.run("convert=rgb", flat, format=name, width=8, height=6, stacked=True), rgb)
    rest = np.split(flat[:, 48:], len(chroma), axis=1)
    planes = frames[:, :6], *(part.reshape(5, *shape) for part, shape in zip(rest, chroma))
    assert_same(gpu.run("convert=rgb", planes, format=name, stacked=True), rgb)


def test_frames_of_a_stack_advance_the_state_in_order(gpu):
    frames = noise(12, 4, 6)
    gpu.run("diff", frames[5])
    stacks = [frames[:0], frames[:5], frames[5:6], frames[6:11]]
    results = list(gpu.map("diff", stacks, stacked=True, first_frame=True))
    results.append(gpu.run("diff", frames[11])[None])
    assert_same(np.concatenate(results), differences(frames))


def test_a_failed_stack_leaves_the_state_and_out_alone(gpu):
    frames, out = noise(4, 4, 6), np.zeros((3, 4, 6), np.uint8)
    pipeline, good = gpu.pipeline("flip={side},diff"), {"side": "none"}
    pipeline(frames[0], params=good)
    with pytest.raises(cubatch.BadArgumentError, match=r"item 2: parameter {side}"):
        pipeline(frames[1:], out=out, params=[good, good, {"side": "x"}], stacked=True)
    assert not out.any()
    assert_same(pipeline(frames[1:], params=good, stacked=True), differences(frames)[1:])


def test_an_empty_stack_with_no_values_for_its_parameters(gpu):
    text, empty = "crop={box},tensor[t];stats[s]", noise(0, 6, 8, 3)
    assert gpu.run(text, empty, params={"box": (4, 2)}, stacked=True)["t"].shape == (0, 3, 2, 4)
    results = gpu.run(text, empty, params=[], stacked=True)
    assert (results["t"].shape, results["s"]) == ((0,), [])
    out = np.empty((0, 3, 2, 4), "f4")
    assert gpu.run(text, empty, params=[], out={"t": out}, stacked=True)["t"] is out


def test_describe_and_capacity(gpu):
    images = noise(3, 6, 8, 3)
    params = [{"box": (x, 1, 4, 2)} for x in range(3)]
    layouts = gpu.describe("crop={box},tensor[t];stats[s]", images, params=params, stacked=True)
    assert layouts["t"] == ((3, *tensor_of(images[0, :2, :4]).shape), np.float32)
    assert layouts["t"].to_source.tolist() == [[[1, 0, x], [0, 1, 1]] for x in range(3)]
    assert layouts["s"].shape == (3,)
    assert gpu.describe("blur=3", images, stacked=True).to_source.shape == (3, 2, 3)
    with pytest.raises(cubatch.BadShapeError, match=r"item 1: .* alike"):
        gpu.describe("resize={n}", images, params=[{"n": n} for n in (2, 3, 2)], stacked=True)
    one = gpu.capacity("blur=3,stats", images[0])["item_bytes"]
    assert gpu.capacity("blur=3,stats", images, stacked=True)["item_bytes"] == one


@pytest.mark.parametrize(("count", "jobs"), [(4096, 1), (4097, 2), (9000, 3)])
def test_it_is_split_only_past_the_limit_on_parameter_sets(gpu, submitted, count, jobs):
    images = noise(count, 2, 3)
    results = gpu.run(
        "threshold={level}[mask];stats[s]", images, params=levels_for(count), stacked=True
    )
    assert_same(results["mask"], thresholded(images))
    assert [record["sum"] for record in results["s"]] == images.sum((1, 2)).tolist()
    assert len(submitted) == jobs


@pytest.mark.parametrize(("count", "jobs"), [(1 << 20, 1), ((1 << 20) + 1, 2)])
def test_it_is_split_only_past_the_limit_on_items(gpu, submitted, count, jobs):
    a = np.arange(count, dtype="f4")
    assert_same(gpu.submit("add", a, a[::-1], stacked=True).result(), a + a[::-1])
    assert len(submitted) == jobs


def test_it_is_split_past_the_limit_on_the_text_of_parameters(gpu, submitted):
    images = noise(600, 2, 3)
    resident, out = gpu.upload(images), gpu.buffer(images.shape)
    params = [{"level": f"{one['level']:04000}"} for one in levels_for(600)]
    del submitted[:]
    gpu.run("threshold={level}", resident, out=out, params=params, stacked=True)
    assert len(submitted) == 3
    assert_same(out.download(), thresholded(images))


@pytest.fixture
def four_sets_a_job(monkeypatch):
    monkeypatch.setattr(_stacks, "PARAMETER_SETS_MAX", 4)


@pytest.mark.usefixtures("four_sets_a_job")
class TestASplitStack:
    @pytest.mark.parametrize(
        ("bad", "words"),
        [(1, "^item 1: "), (4, "from item 4 of the stack, item 0: "), (9, "from item 8 .* item 1")],
    )
    def test_fails_as_a_whole(self, gpu, bad, words):
        images, out, params = noise(10, 2, 3), np.zeros((10, 2, 3), np.uint8), levels_for(10)
        params[bad] = {"level": 300}
        with pytest.raises(cubatch.BadArgumentError, match=words):
            gpu.run("threshold={level}", images, out=out, params=params, stacked=True)
        assert not out.any()

    def test_has_one_shape_in_all_its_parts(self, gpu):
        params = [{"n": 4}] * 4 + [{"n": 2}] * 4
        with pytest.raises(cubatch.BadShapeError, match=r"item 4: .* \(2, 2\).* \(4, 4\)"):
            gpu.run("resize={n}", noise(8, 3, 3), params=params, stacked=True)

    def test_is_refused_if_it_would_advance_a_state(self, gpu):
        frames, pipeline = noise(6, 2, 3), gpu.pipeline("flip={side},diff")
        params = [{"side": "none"}] * 5
        pipeline(frames[0], params=params[0])
        with pytest.raises(cubatch.LimitError, match=r"first 4 of .* 5 items.*none has run"):
            pipeline(frames[1:], params=params, stacked=True)
        assert_same(
            pipeline(frames[1:5], params=params[:4], stacked=True), differences(frames)[1:5]
        )

    def test_is_cancelled_as_a_whole(self, gpu):
        def submit():
            return gpu.submit("threshold={level}", images, params=levels_for(10), stacked=True)

        images = noise(10, 2, 3)
        assert_same(submit().result(PATIENCE_S), thresholded(images))
        before = gpu.status()
        with paused(before["worker"]["pid"]):
            assert submit().cancel()
        wait_for(lambda: gpu.status()["jobs"]["failed"] == before["jobs"]["failed"] + 3)


STACK = noise(3, 4, 6)
FLOATS = np.ones((3, 4, 6), "f4")
SIZES = [{"n": n} for n in (2, 2, 3)]


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "words"),
    [
        (("stats", np.uint8(1)), {}, cubatch.BadShapeError, "needs a first axis"),
        (("stats", list(STACK)), {}, TypeError, "np.stack"),
        (("blur=3", STACK[0]), {}, cubatch.BadShapeError, "needs an image"),
        (("blur=3", STACK[:0, 0]), {}, cubatch.BadShapeError, "needs an image"),
        (("blur=3", STACK), {"out": STACK[:2]}, cubatch.BadShapeError, r"makes uint8 \(3, 4, 6\)"),
        (("stats", STACK), {"out": STACK}, cubatch.BadRequestError, "record"),
        (("sum", STACK.astype("i4")), {}, cubatch.BadShapeError, "int32"),
        (("add", FLOATS, FLOATS[0]), {}, cubatch.BadShapeError, "3 items, and the second input"),
        (("add", FLOATS, FLOATS.swapaxes(1, 2)), {}, cubatch.BadShapeError, "differ in shape"),
        (("add", FLOATS, FLOATS[:, 0]), {}, cubatch.BadShapeError, "second input must be"),
        (("stats", (STACK, STACK[:2, :2])), {"format": "nv12"}, cubatch.BadShapeError, "a plane"),
        (("resize={n}", STACK), {"params": SIZES[:2]}, cubatch.BadArgumentError, "params has 2"),
        (("resize={n}", STACK), {"params": SIZES}, cubatch.BadShapeError, "item 2: .* alike"),
        (("resize={n}", STACK), {"params": [*SIZES[:2], {}]}, cubatch.BadArgumentError, "item 2"),
    ],
)
def test_refusals(gpu, arguments, options, kind, words):
    with pytest.raises(kind, match=words):
        gpu.run(*arguments, stacked=True, **options)
    assert gpu.run("stats", STACK, stacked=True) == [stats_of(item) for item in STACK]
