"""One call: each kind of input and result, and each refusal."""

import array
import ctypes
import re
import subprocess

import numpy as np
import pytest
from common import assert_same, differences, noise, stats_of, tensor_of
from harness import ROOT

import cubatch
from cubatch import _errors, _native


def test_connect_finds_the_service(service):
    # The list of clients leaves out the one that asks, so a second entry needs a spare connection.
    with cubatch.connect(), cubatch.connect() as gpu:
        assert gpu.status()["pid"] == service.status()["pid"]
        assert gpu.status()["version"] == cubatch.__version__
        assert "resize" in [step["name"] for step in gpu.steps()]
        assert len(gpu.clients()) >= 2
        assert gpu.capacity()["budget"] > 0
        assert gpu.capacity("convert=gray,stats", noise(500, 500, 3))["items"] > 0


def test_no_daemon_names_the_socket(tmp_path):
    with pytest.raises(cubatch.NoDaemonError, match="absent"):
        cubatch.connect(tmp_path / "absent")


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview, lambda b: array.array("B", b)])
@pytest.mark.parametrize("data", [b"", b"\5", b"\5\5\7\0"])
def test_bytes(gpu, kind, data):
    assert gpu.run("stats", kind(data)) == stats_of(data)


@pytest.mark.parametrize("shape", [(), (0, 4), (7,), (3, 5), (3, 5, 3), (2, 3, 4), (2, 3, 4, 3)])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "?"])
def test_stats_of_any_array(gpu, shape, dtype):
    data = noise(*shape).astype(dtype)
    assert gpu.run("stats", data) == stats_of(data)


def test_records(gpu):
    image = np.zeros((9, 12), np.uint8)
    image[2:5, 3:10] = 7
    assert gpu.run("bbox", image) == {"nonzero": 21, "x": 3, "y": 2, "width": 7, "height": 3}
    assert gpu.run("histogram", image) == {"bins": np.bincount(image.flat, None, 256).tolist()}
    assert gpu.run("sum", np.float32([1.5, -4])) == {"count": 2, "sum": -2.5}


def test_images(gpu):
    image = noise(6, 8, 3)
    assert_same(gpu.run("resize=4x1", np.uint8([[0, 100]])), np.uint8([[0, 25, 75, 100]]))
    assert_same(gpu.run("convert=bgr", image), image[..., ::-1])
    assert_same(gpu.run("convert=rgb", image, format="bgr"), image[..., ::-1])
    assert_same(gpu.run("crop=2x3+1+2", image[..., :1]), image[2:5, 1:3, 0])
    assert_same(gpu.run("tensor", image), tensor_of(image))
    assert_same(gpu.run("tensor=f16", image), tensor_of(image).astype(np.float16))
    assert gpu.describe("resize=5x4,tensor", image) == ((3, 4, 5), np.float32)
    assert gpu.describe("bbox", image[..., 0])[1].names[0] == "nonzero"


@pytest.mark.parametrize(
    ("options", "colour"),
    [
        ({}, (254, 0, 0)),
        ({"range": "full"}, (238, 14, 14)),
        ({"matrix": "bt709"}, (255, 24, 0)),
        ({"matrix": "bt709", "range": "full"}, (255, 36, 10)),
    ],
)
def test_raw_frames(gpu, options, colour):
    frame = bytes([81] * 19 * 19 + [90] * 100 + [240] * 100)
    rgb = gpu.run("convert=rgb", frame, format="i420", width=19, height=19, **options)
    assert_same(rgb, np.full((19, 19, 3), colour, np.uint8))


@pytest.mark.parametrize(("name", "rows"), [("nv12", 9), ("i420", 9), ("i422", 12), ("i444", 18)])
def test_a_frame_with_two_axes_needs_no_size(gpu, name, rows):
    frame = noise(rows, 8)
    flat = gpu.run("convert=rgb", frame.tobytes(), format=name, width=8, height=6)
    assert_same(gpu.run("convert=rgb", frame, format=name), flat)


@pytest.mark.parametrize("is_shared", [False, True])
def test_planes_with_padding(gpu, is_shared):
    packed = noise(1620, 1920)
    padded = gpu.zeros((1088 + 540, 2048)) if is_shared else np.empty((1628, 2048), np.uint8)
    padded[...] = 0xFF
    planes = padded[:1080, :1920], padded[1088:, :1920]
    planes[0][...], planes[1][...] = packed[:1080], packed[1080:]
    expected = gpu.run("convert=rgb", packed, format="nv12")
    assert_same(gpu.run("convert=rgb", planes, format="nv12"), expected)
    padded[:1620, :1920] = packed
    assert_same(gpu.run("convert=rgb", padded[:1620, :1920], format="nv12"), expected)


def test_floats_keep_their_axes(gpu):
    a, b = noise(3, 4).astype("f4"), noise(3, 4, seed=1).astype("f4")
    assert_same(gpu.run("scale=2,add", a, b), 2 * a + b)
    assert_same(gpu.run("mul", a.astype(">f4"), np.asfortranarray(b)), a * b)
    assert_same(gpu.run("scale=2", a.tobytes()), 2 * a.ravel())
    assert_same(gpu.run("scale=2", np.float32(4)), np.array(8, "f4"))
    assert_same(gpu.run("scale=2", a[:0]), a[:0])
    assert gpu.run("mul,sum", a, b)["sum"] == (a * b).sum()


def random_view(draw, base):
    view = base
    for axis in range(2):
        first = draw.integers(0, view.shape[axis] // 2)
        step = draw.choice([1, 1, 1, 2, -1, -3])
        view = view[(slice(None),) * axis + (slice(first, -draw.integers(1, 5)),)]
        view = view[(slice(None),) * axis + (slice(None, None, step),)]
    view = view[..., [slice(None), slice(None), slice(None, None, -1), 1][draw.integers(4)]]
    return view.swapaxes(0, 1) if draw.integers(4) == 0 else view


@pytest.mark.parametrize("is_shared", [False, True])
def test_any_strides_in_and_out(gpu, is_shared):
    draw = np.random.default_rng(7)
    make = gpu.zeros if is_shared else lambda shape: np.zeros(shape, np.uint8)
    source, target = make((40, 50, 3)), make((40, 50, 3))
    source[...] = noise(40, 50, 3)
    for _ in range(300):
        seed = draw.integers(1 << 30)
        expected = np.full_like(source, 9)
        target[...] = 9
        view, out, twin = (
            random_view(np.random.default_rng(seed), base) for base in (source, target, expected)
        )
        twin[...] = np.where(view > 99, 255, 0)
        assert gpu.run("threshold=99", view, out=out) is out
        assert_same(target, expected)
        assert gpu.run("stats", view) == stats_of(view)
    repeated = np.broadcast_to(source[0], source.shape)
    assert gpu.run("stats", repeated) == stats_of(repeated)


def test_a_list_is_a_ragged_batch(gpu):
    items = [noise(size) for size in (1, 0, 5, 4, 0, 3 << 20)] + [noise(n) for n in range(1500)]
    assert gpu.run("stats", items) == [stats_of(item) for item in items]
    assert gpu.run("stats", []) == []
    floats = [np.ones(n, "f4") for n in (1, 9)]
    assert [r["sum"] for r in gpu.run("add,sum", floats, floats)] == [2, 18]


def test_one_bad_item_harms_no_other(gpu):
    frames = [noise(561, seed=seed) for seed in range(32)]
    frames[20] = frames[20][:-1]
    frame = {"format": "i420", "width": 19, "height": 19}
    results = gpu.run("convert=gray", frames, return_exceptions=True, **frame)
    assert isinstance(results.pop(20), cubatch.BadShapeError)
    assert_same(
        np.stack(results), np.stack([f[:361] for f in frames if f.size == 561]).reshape(-1, 19, 19)
    )
    with pytest.raises(cubatch.BadShapeError, match=r"item 20: .* 561 bytes"):
        gpu.run("convert=gray", frames, **frame)


def test_state_belongs_to_the_text_or_to_a_pipeline(gpu):
    frames = noise(5, 4, 6)
    own = gpu.pipeline("diff")
    for frame, expected in zip(frames, differences(frames)):
        assert_same(gpu.run("diff", frame), expected)
        assert_same(own(255 - frame), expected)
        for level in range(70):  # more texts than are kept
            gpu.run(f"threshold={level}", frame)
    assert_same(np.stack(gpu.run("diff", list(frames), first_frame=True)), differences(frames))


GRAY = noise(4, 6)
FLOATS = np.ones((4, 6), "f4")
FROZEN = np.frombuffer(bytes(24), np.uint8).reshape(4, 6)


@pytest.mark.parametrize(
    ("arguments", "options", "kind", "words"),
    [
        (("stat", b""), {}, cubatch.BadPipelineError, "did you mean stats"),
        (("stats\0,x", b""), {}, cubatch.BadRequestError, "NUL"),
        (("stats," * 1000, b""), {}, cubatch.LimitError, "longer"),
        ((b"stats", b""), {}, TypeError, "str"),
        (("stats", "text"), {}, TypeError, "not str"),
        (("stats", 5), {}, TypeError, "not int"),
        (("stats", (GRAY, GRAY)), {}, TypeError, "pass a list"),
        (("stats", np.array([None])), {}, cubatch.BadShapeError, "objects"),
        (("stats", b""), {"widht": 1}, TypeError, "widht"),
        (("stats", b""), {"format": "yuyv"}, cubatch.BadRequestError, "nv12"),
        (("stats", b""), {"matrix": "bt470"}, cubatch.BadRequestError, "bt709"),
        (("stats", GRAY), {"width": 2**32 + 6}, cubatch.BadRequestError, "width"),
        (("stats", GRAY), {"width": 6.0}, TypeError, "integer"),
        (("stats", GRAY), {"width": 4, "height": 6}, cubatch.BadShapeError, "6 rows"),
        (("stats", b"1234"), {"width": 2}, cubatch.BadShapeError, "format"),
        (("stats", b"1234"), {"format": "gray"}, cubatch.BadShapeError, "width and a height"),
        (("stats", noise(4, 6, 3)), {"format": "i444"}, cubatch.BadShapeError, "width"),
        (("stats", FLOATS), {"format": "gray"}, cubatch.BadShapeError, "uint8"),
        (("stats", GRAY), {"out": GRAY}, cubatch.BadRequestError, "record"),
        (("stats", GRAY, GRAY), {}, cubatch.BadRequestError, "one input"),
        (("add", FLOATS), {}, cubatch.BadRequestError, "two inputs"),
        (("add", FLOATS, FLOATS.T), {}, cubatch.BadShapeError, "differ in shape"),
        (("add", FLOATS, FLOATS.astype("i4")), {}, cubatch.BadShapeError, "int32"),
        (("add", [FLOATS], []), {}, cubatch.BadRequestError, "second has 0"),
        (("sum", np.ones(4)), {}, cubatch.BadShapeError, "float64"),
        (("scale=2", np.ones(4, "i4")), {}, cubatch.BadShapeError, "int32"),
        (("blur=3", noise(4, 6, 4)), {}, cubatch.BadShapeError, r"\(4, 6, 4\) is no image"),
        (("blur=3", FLOATS), {}, cubatch.BadShapeError, "blur"),
        (("blur=3", GRAY), {"out": GRAY.T}, cubatch.BadShapeError, r"uint8 \(4, 6\)"),
        (("blur=3", GRAY), {"out": FROZEN}, cubatch.BadShapeError, "read-only"),
        (("blur=3", GRAY), {"out": bytes(24)}, cubatch.BadShapeError, "out is"),
        (("crop=9x9+0+0", GRAY), {}, cubatch.BadShapeError, "crop"),
    ],
)
def test_refusals(gpu, arguments, options, kind, words):
    with pytest.raises(kind, match=words):
        gpu.run(*arguments, **options)
    assert gpu.run("stats", b"\1")["sum"] == 1


def test_every_status_has_a_class():
    table = re.findall(r'X\(\w+, (\d+), "(\w+)"\)', (ROOT / "proto/util/error.h").read_text())[1:]
    assert len(table) == len(_errors.BY_CODE) >= 29
    for number, code in table:
        error = _native.error_for(int(number), b"why")
        assert (error.code, str(error)) == (code, "why")
        assert type(error) is getattr(cubatch, type(error).__name__)
    assert type(_native.error_for(999, b"")) is cubatch.Error


def test_the_structs_are_those_of_the_header():
    names = ["input", "output", "code", "argument", "launch", "job", "shape", "result", "capacity"]
    names += ["layout", "extension", "loan"]
    lines = ["#include <cubatch.h>"]
    for name in names:
        mirror = getattr(_native, name.title(), _native.Span)
        facts = [f"sizeof(struct cubatch_{name}) == {ctypes.sizeof(mirror)}"] + [
            f"offsetof(struct cubatch_{name}, {field}) == {getattr(mirror, field).offset}"
            for field, _ in mirror._fields_
        ]
        lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    command = ["cc", "-fsyntax-only", f"-I{ROOT / 'client/include'}", "-xc", "-"]
    subprocess.run(command, input="\n".join(lines).encode(), check=True)
