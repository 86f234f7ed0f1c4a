"""rotate, warp, cubic and the random steps, against OpenCV, Pillow and torchvision."""

import itertools
import sys

import numpy as np
import pytest
from common import assert_same, noise

import cubatch

cv2 = pytest.importorskip("cv2")
Image = pytest.importorskip("PIL.Image")

from draws import Draws, crop_box, jitter_changes, jitter_with_pillow  # noqa: E402

SAMPLES = 3000
METHODS = {"linear": Image.Resampling.BILINEAR, "cubic": Image.Resampling.BICUBIC}
JITTER = "jitter:brightness=0.6:contrast=0.7:saturation=1.5:hue=0.4"
RANGES = [(1 - 0.6, 1 + 0.6), (1 - 0.7, 1 + 0.7), (0, 1 + 1.5), (-0.4, 0.4)]


@pytest.fixture
def torchvision():
    reason = f"{sys.executable} has no PyTorch"
    module = pytest.importorskip("torchvision", reason=reason)
    pytest.importorskip("torch").manual_seed(1)
    return module


def cases(count, seed):
    """Yields gray and RGB noise, each with a size for the output and the generator."""
    draw = np.random.default_rng(seed)
    for index in range(count):
        sides = [int(draw.integers(1, draw.choice([5, 40, 300]))) for _ in range(4)]
        yield noise(*sides[:2], *[3] * (index % 2)), tuple(sides[2:]), draw


def distance(made, expected):
    assert made.shape == expected.shape
    return np.abs(made.astype(float) - expected).max()


def pillow_resize(image, size, method):
    """Goes across first, as older releases of Pillow do for every shape."""
    across = Image.fromarray(image).resize((size[0], len(image)), METHODS[method])
    return np.asarray(across.resize(size, METHODS[method]))


def assert_alike(made, expected):
    """The two-sample Kolmogorov-Smirnov test on each column, at a level of 1 in 10,000."""
    for column, (one, other) in enumerate(zip(np.sort(made, 0).T, np.sort(expected, 0).T)):
        both = np.concatenate([one, other])
        below = [np.searchsorted(side, both, "right") / len(side) for side in (one, other)]
        limit = 2.23 * np.sqrt(1 / len(one) + 1 / len(other))
        assert np.abs(below[0] - below[1]).max() < limit, column


def test_cubic_with_antialias_equals_pillow(gpu):
    photos = [(noise(375, 500, 3), (341, 256), None), (noise(3, 99999), (2, 5), None)]
    for image, size, _ in [*cases(150, 1), *photos]:
        made = gpu.run("resize={size}:cubic:antialias", image, params={"size": size})
        assert distance(made, pillow_resize(image, size, "cubic")) <= 1, (image.shape, size)


def test_cubic_is_not_fused_away(gpu):
    image = noise(90, 120, 3)
    made = gpu.run(
        "convert=bgr,resize=50x70:{how},tensor=u8:layout=hwc", image, params={"how": "cubic"}
    )
    assert (
        distance(made, cv2.resize(image[..., ::-1], (50, 70), interpolation=cv2.INTER_CUBIC)) <= 1
    )


def test_the_angle_may_be_a_parameter(gpu):
    image = noise(5, 9, 3)
    made = gpu.run("rotate={a}", [image] * 4, params=[{"a": 90 * turns} for turns in range(4)])
    for turns, turned in enumerate(made):
        assert_same(turned, np.rot90(image, -turns))


def random_matrix(draw, image, size):
    linear = draw.uniform(-2, 2, (2, 2))
    return np.column_stack(
        [linear, (size - linear @ image.shape[1::-1]) / 2 + draw.uniform(-3, 3, 2)]
    )


def exact_warp(image, matrix, size, pad):
    points = np.stack([*np.indices(size[::-1])[::-1], np.ones(size[::-1])], -1)
    x, y, _ = np.moveaxis(points @ np.linalg.inv([*matrix, (0, 0, 1)]).T, -1, 0)
    padded = np.pad(np.atleast_3d(image), [(1, 1), (1, 1), (0, 0)], constant_values=pad)
    total = 0
    for column, row in itertools.product(*[(np.floor(at), np.floor(at) + 1) for at in (x, y)]):
        place = [
            np.clip(at + 1, 0, side - 1).astype(int)
            for at, side in zip((row, column), padded.shape)
        ]
        total = (
            total + ((1 - abs(x - column)) * (1 - abs(y - row)))[..., None] * padded[tuple(place)]
        )
    return total.reshape(*size[::-1], *image.shape[2:])


def test_warp_against_opencv_and_exact_arithmetic(gpu):
    # OpenCV 4 rounds each position to a 32nd of a pixel.
    tolerance = 1 if int(cv2.__version__.split(".")[0]) >= 5 else 9
    for image, size, draw in cases(150, 2):
        matrix, pad = random_matrix(draw, image, size), int(draw.choice([0, 200]))
        params = {"size": size, "m": matrix, "pad": pad}
        made = gpu.run("warp={size}:matrix={m}:pad={pad}", image, params=params)
        assert distance(made, exact_warp(image, matrix, size, pad)) < 0.63, params
        assert (
            distance(made, cv2.warpAffine(image, matrix, size, borderValue=[pad] * 3)) <= tolerance
        ), params


@pytest.mark.parametrize(
    "text",
    [
        *(f"crop=70x50+3+4,rotate={angle},flip=h" for angle in (0, 90, 180, 270)),
        "rotate=90,warp=200x200:matrix=0/-2/150.5/2/0/8.5,threshold=127,rotate=270",
        "jitter:brightness=0.3,resize=160x120:cubic,threshold=100",
    ],
)
def test_boxes_are_in_the_source_picture(gpu, text):
    image = np.zeros((60, 80), np.uint8)
    image[10:17, 30:50] = 255
    (box,) = gpu.run(f"{text},boxes", image, seed=1)["boxes"]
    assert [box[name] for name in ("x", "y", "width", "height")] == [30, 10, 20, 7]


def test_positions_after_a_slanted_warp(gpu):
    matrix = cv2.getRotationMatrix2D((40, 30), 25, 1.5)
    back = gpu.describe("warp=90x90:matrix={m}", noise(60, 80), params={"m": matrix}).to_source
    # The matrix takes the centres of pixels, which lie half a pixel from their corners.
    np.testing.assert_allclose(back @ (*(matrix @ (7, 11, 1) + 0.5), 1), (7.5, 11.5))


@pytest.mark.parametrize("step", ["random_flip", "random_crop=9x9"])
def test_positions_are_unknown_after_a_draw(gpu, step):
    assert gpu.describe(f"{step},resize=4x4,tensor", noise(9, 9)).to_source is None
    with pytest.raises(cubatch.BadShapeError, match="boxes cannot give positions"):
        gpu.run(f"{step},rotate=90,boxes", noise(9, 9))
    with pytest.raises(cubatch.BadShapeError, match="detect cannot give positions"):
        gpu.run(f"convert=rgb,{step},crop=5x1,tensor:layout=hwc,detect=yolo", noise(9, 9))


@pytest.mark.parametrize("method", METHODS)
def test_random_crop_and_flip_against_pillow(gpu, method):
    for seed, (image, size, _) in enumerate(cases(100, 3)):
        params = {"size": size, "method": method}
        made = gpu.run("random_crop={size}:{method},random_flip", image, params=params, seed=seed)
        x, y, width, height = crop_box(Draws(seed), *image.shape[1::-1])
        expected = pillow_resize(image[y : y + height, x : x + width], size, method)
        if Draws(seed, position=1).uniform(0, 1) < 0.5:
            expected = expected[:, ::-1]
        assert distance(made, expected) <= 1, (seed, image.shape, size)


def drawn_boxes(gpu, width, height, scale, ratio):
    """Reads each box from a crop's corners. The picture's pixels are their own positions."""
    image = np.dstack(
        [*np.indices((height, width), np.uint8)[::-1], np.zeros((height, width), np.uint8)]
    )
    text = f"random_crop={width}x{height}:nearest:scale={{scale}}:ratio={{ratio}}"
    stack = np.broadcast_to(image, (SAMPLES, *image.shape))
    made = gpu.run(text, stack, stacked=True, seed=4, params={"scale": scale, "ratio": ratio})
    first, last = made[:, 0, 0, :2].astype(int), made[:, -1, -1, :2].astype(int)
    return np.hstack([first, last - first + 1])


def with_area_and_ratio(boxes):
    x, y, width, height = np.transpose(boxes)
    return np.column_stack([boxes, width * height, width / height, x + width, y + height, x - y])


# In the last, about a third of the items find no rectangle that fits, and take the middle.
CROPS = [
    (40, 30, (0.08, 1), (3 / 4, 4 / 3)),
    (20, 50, (0.3, 0.6), (0.2, 3)),
    (60, 12, (0.2, 0.7), (0.5, 2)),
]


@pytest.mark.parametrize("case", CROPS)
def test_the_distribution_of_crops(gpu, case):
    draw = np.random.default_rng(5)
    expected = [crop_box(draw, *case) for _ in range(SAMPLES)]
    assert_alike(with_area_and_ratio(drawn_boxes(gpu, *case)), with_area_and_ratio(expected))


@pytest.mark.parametrize(("text", "chance"), [("", 0.5), ("=0.1", 0.1), ("=0", 0), ("=1", 1)])
def test_the_distribution_of_flips(gpu, text, chance):
    stack = np.broadcast_to(np.uint8([[0, 1]]), (SAMPLES, 1, 2))
    made = gpu.run(f"random_flip{text}[a];random_flip[b]", stack, stacked=True, seed=6)
    first, second = made["a"][:, 0, 0], made["b"][:, 0, 0]
    assert abs(first.mean() - chance) <= 4 * np.sqrt(chance * (1 - chance) / SAMPLES)
    assert abs((first == second).mean() - 0.5) < 2 / np.sqrt(SAMPLES)


def test_jitter_equals_pillow(gpu):
    for seed, (image, _, _) in enumerate(cases(200, 7)):
        expected = jitter_with_pillow(image, jitter_changes(Draws(seed), RANGES))
        assert_same(gpu.run(JITTER, image, seed=seed), expected)
        if image.ndim == 3:
            assert_same(gpu.run(f"convert=bgr,{JITTER}", image, seed=seed), expected[..., ::-1])
    assert_same(gpu.run("jitter", image), image)


def test_the_hue_of_many_colours(gpu):
    image = noise(1000, 1000, 3)
    assert_same(gpu.run("jitter:hue=-0.2/-0.2", image), jitter_with_pillow(image, [(3, -0.2)]))


COLOURS = np.uint8([[(200, 40, 90), (30, 250, 120), (128, 128, 128), (250, 240, 10)]])


def jittered(gpu, text):
    stack = np.broadcast_to(COLOURS, (SAMPLES, *COLOURS.shape))
    return gpu.run(text, stack, stacked=True, seed=8).reshape(SAMPLES, -1)


def test_the_distribution_of_jitter(gpu):
    draw = np.random.default_rng(9)
    changes = (
        [(one, draw.uniform(*RANGES[one])) for one in draw.permutation(4)] for _ in range(SAMPLES)
    )
    expected = [jitter_with_pillow(COLOURS, one).ravel() for one in changes]
    assert_alike(jittered(gpu, JITTER), expected)


def test_each_order_of_jitter_is_as_likely(gpu):
    made = jittered(
        gpu, "jitter:brightness=1.3/1.3:contrast=0.6/0.6:saturation=1.7/1.7:hue=0.1/0.1"
    )
    orders = itertools.permutations(enumerate([1.3, 0.6, 1.7, 0.1]))
    results = np.stack([jitter_with_pillow(COLOURS, order).ravel() for order in orders])
    # A few orders give the same bytes.
    different, repeats = np.unique(results, axis=0, return_counts=True)
    counts, expected = (made[:, None] == different).all(2).sum(0), repeats * SAMPLES / 24
    assert len(different) > 20
    assert counts.sum() == SAMPLES
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected)).all()


def test_distributions_against_torchvision(gpu, torchvision):
    transforms = torchvision.transforms
    for width, height, *ranges in CROPS:
        picture = Image.new("RGB", (width, height))
        drawn = (transforms.RandomResizedCrop.get_params(picture, *ranges) for _ in range(SAMPLES))
        expected = [(x, y, across, down) for y, x, down, across in drawn]
        made = drawn_boxes(gpu, width, height, *ranges)
        assert_alike(with_area_and_ratio(made), with_area_and_ratio(expected))
    jitter, picture = transforms.ColorJitter(0.6, 0.7, 1.5, 0.4), Image.fromarray(COLOURS)
    assert_alike(
        jittered(gpu, JITTER), [np.asarray(jitter(picture)).ravel() for _ in range(SAMPLES)]
    )


def test_pixels_against_torchvision(gpu, torchvision):
    functional = torchvision.transforms.functional
    names = ["brightness", "contrast", "saturation", "hue"]
    for seed in range(20):
        image = noise(120, 160, 3, seed=seed)
        x, y, width, height = crop_box(Draws(seed), 160, 120)
        picture = functional.resized_crop(Image.fromarray(image), y, x, height, width, [48, 64])
        cropped = gpu.run("random_crop=64x48", image, seed=seed)
        assert distance(cropped, np.asarray(picture)) <= 1, seed
        picture = Image.fromarray(image)
        for change, amount in jitter_changes(Draws(seed), RANGES):
            picture = getattr(functional, f"adjust_{names[change]}")(picture, amount)
        assert distance(gpu.run(JITTER, image, seed=seed), np.asarray(picture)) == 0, seed
