"""Pillow's images in every mode, and arrays whose channels are not as an image step needs them."""

import io

import numpy as np
import pytest
from common import assert_same, noise, run_script, stats_of

import cubatch

Image = pytest.importorskip("PIL.Image")

from photo_files import turned_file_of  # noqa: E402

COLOURS = noise(12, 17, 3)
SAME = "flip=none"


def in_mode(mode):
    image = Image.fromarray(np.dstack([COLOURS, noise(12, 17)]))
    steps = {"RGBA": [], "RGBa": [], "LA": [], "La": ["LA"], "PA": ["RGB", "P"]}.get(mode, ["RGB"])
    for step in [*steps, mode]:
        image = image.convert(step)
    return image


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "mode", ["RGB", "L", "1", "P", "PA", "CMYK", "YCbCr", "HSV", "LAB", "RGBA", "RGBX", "LA"]
)
def test_an_image_step_gets_the_right_colours(gpu, mode):
    image = in_mode(mode)
    expected = np.asarray(image.convert("L" if mode in ("L", "1", "LA") else "RGB"))
    for _ in range(2):
        assert_same(gpu.run(SAME, image), expected)
        assert gpu.run("threshold=99,stats", image) == gpu.run("threshold=99,stats", expected)
    assert gpu.describe(SAME, image).shape == expected.shape
    named = "rgb" if expected.ndim == 3 else "gray"
    assert_same(gpu.run("blur=3", image, format=named), gpu.run("blur=3", expected))


@pytest.mark.parametrize(
    ("mode", "straight", "plain"), [("RGBa", "RGBA", "RGB"), ("La", "LA", "L")]
)
def test_premultiplied_alpha_is_undone(gpu, mode, straight, plain):
    image = in_mode(mode)
    assert_same(gpu.run(SAME, image), np.asarray(image.convert(straight).convert(plain)))


@pytest.mark.filterwarnings("error")
def test_a_palette_gives_colours_unless_the_bytes_are_asked_for(gpu):
    indices, palette = noise(12, 17), noise(256, 3)
    image = Image.fromarray(indices)
    image.putpalette(palette.tobytes())
    assert gpu.run("stats", image) == stats_of(palette[indices])
    assert gpu.run("stats", image, format="bytes") == stats_of(indices)
    image.info["transparency"] = noise(256).tobytes()
    assert_same(gpu.run(SAME, image), palette[indices])


def test_a_step_that_takes_any_array_still_gets_every_channel(gpu):
    image = in_mode("RGBA")
    assert gpu.run("stats", image, format="rgb") == stats_of(COLOURS)
    assert gpu.run("stats", image) == stats_of(np.asarray(image))


@pytest.mark.parametrize(("dtype", "mode"), [("u2", "I;16"), ("i4", "I"), ("f4", "F")])
def test_wide_samples_are_values_and_no_picture(gpu, dtype, mode):
    values = noise(12, 17).astype(dtype) * 200
    image = Image.fromarray(values)
    assert gpu.run("summary", image)["sum"] == values.sum(dtype=float)
    for text in (SAME, "resize=4x4", "convert=gray,bbox"):
        gpu.run(text, COLOURS)
        with pytest.raises(cubatch.BadShapeError, match=f"mode {mode}: .* scale its values"):
            gpu.run(text, image)


def test_only_decode_turns_a_picture_upright(gpu):
    file = turned_file_of(COLOURS)
    assert_same(gpu.run(SAME, Image.open(io.BytesIO(file))), COLOURS)
    assert_same(gpu.run("decode", file), np.rot90(COLOURS, -1))


def test_an_image_is_no_stack(gpu):
    with pytest.raises(TypeError, match="not a stack"):
        gpu.run(SAME, in_mode("RGB"), stacked=True)


def test_the_package_does_not_import_pillow(daemon):
    run_script(
        """
        import sys, cubatch
        assert cubatch.connect(sys.argv[1]).run("stats", bytearray(3))["count"] == 3
        assert "PIL" not in sys.modules
        """,
        daemon.socket,
    )


@pytest.mark.parametrize(
    ("shape", "advice"),
    [
        ((12, 17, 4), "array[..., :3]"),
        ((12, 17, 2), "array[..., 0]"),
        ((3, 12, 17), "np.moveaxis(array, 0, -1)"),
        ((1, 12, 17), "np.moveaxis(array, 0, -1)"),
        ((4, 12, 17), "np.moveaxis(array[:3], 0, -1)"),
    ],
)
def test_other_channels_are_refused_with_advice_that_works(gpu, shape, advice):
    array = noise(*shape)
    for text in (SAME, "convert=gray,bbox"):
        gpu.run(text, COLOURS)
        for item, options in [(array, {}), (array, {"format": "rgb"}), ([array], {})]:
            with pytest.raises(cubatch.BadShapeError) as refusal:
                gpu.run(text, item, **options)
            assert str(refusal.value).endswith(advice)
    with pytest.raises(cubatch.BadShapeError, match=r"its (last channel|channels)"):
        gpu.run(SAME, array[None], stacked=True)
    assert gpu.run(SAME, eval(advice)).shape[:2] == (12, 17)
    assert gpu.run("stats", array) == stats_of(array)
