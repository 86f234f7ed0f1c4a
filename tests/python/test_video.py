"""What map_video makes of each kind of video, when the daemon decodes and when PyAV does."""

import io
import itertools

import numpy as np
import pytest
from common import assert_same, differences
from harness import sample
from video_files import GROUP, HEIGHT, RATE, WIDTH, av, clip, encode, lumas, packet_places, scene

import cubatch
from cubatch._video import run, track

RGB = "convert=rgb"


@pytest.fixture(params=["daemon", "process"])
def decoder(request, monkeypatch):
    """Runs the test with each decoder, and fails it if the daemon's work went to PyAV."""
    if request.param == "process":
        monkeypatch.setattr(track, "CODECS", {})
    else:
        monkeypatch.setattr(run, "decode_in_process", lambda *_: pytest.fail("PyAV decodes"))
    return request.param


def results(gpu, text, data, **options):
    source = io.BytesIO(data) if isinstance(data, bytes) else data
    return list(gpu.map_video(text, source, **options))


def infos(gpu, data):
    return [info for info, _ in results(gpu, "stats", data, with_info=True)]


def assert_near(actual, expected, tolerance):
    assert np.shape(actual) == np.shape(expected)
    assert np.abs(np.subtract(actual, expected, dtype=int)).mean() <= tolerance


@pytest.mark.parametrize(
    ("codec", "format"),
    [("libx264", name) for name in ("mp4", "mpegts", "matroska", "h264", "flv")]
    + [("libx265", "mp4"), ("libvpx-vp9", "webm"), ("libvpx", "webm")],
)
def test_frames_come_in_order_with_their_times(gpu, decoder, codec, format):
    data = clip(14, codec, format)
    made, frames = zip(*results(gpu, "convert=gray", data, with_info=True))
    expected = gpu.run("convert=gray", [np.vstack([y, y[::2]]) for y in lumas(data)], format="i420")
    assert_same(np.stack(frames), np.stack(expected))
    assert [info.index for info in made] == list(range(14))
    assert [info.time for info in made] == pytest.approx(np.arange(14) / RATE)
    assert [info.index for info in made if info.keyframe] == [0, GROUP]
    assert {(info.damaged, info.width, info.height) for info in made} == {(False, WIDTH, HEIGHT)}


@pytest.mark.parametrize(
    ("codec", "format", "pixels"),
    [
        ("mjpeg", "avi", "yuvj422p"),
        ("mpeg4", "avi", "yuv420p"),
        ("mpeg2video", "mpegts", "yuv420p"),
        ("libx264", "mp4", "yuv444p"),
        ("libx264", "mp4", "yuv420p10le"),
    ],
)
def test_other_common_codecs(gpu, decoder, codec, format, pixels):
    assert_near(results(gpu, RGB, clip(3, codec, format, pixels=pixels)), scene(3), 3)


@pytest.mark.parametrize(
    ("codec", "format", "pixels"),
    [
        ("msmpeg4", "avi", "yuv420p"),
        ("prores", "mov", "yuv422p10le"),
        ("ffv1", "matroska", "yuv411p"),
        ("ffv1", "matroska", "yuva420p"),
        ("png", "mov", "rgba"),
        ("bmp", "image2pipe", "bgr24"),
        ("rawvideo", "yuv4mpegpipe", "yuv444p"),
    ],
)
def test_rare_codecs_are_decoded_in_the_process(gpu, codec, format, pixels):
    assert_near(results(gpu, RGB, clip(3, codec, format, pixels=pixels)), scene(3), 3)


def test_results_have_the_form_that_map_gives(gpu, decoder):
    text = "convert=gray,crop={box}[g];[g]diff[d];[g]top=2[t];convert=rgb,tensor=f16[x];stats[s]"
    options = {"params": {"box": (3, 60, 40, 30)}}
    with av.open(io.BytesIO(clip(4))) as container:
        frames = [frame.to_ndarray() for frame in container.decode()]
    expected = list(gpu.pipeline(text).map(frames, format="i420", **options))
    made = results(gpu, text, clip(4), **options)
    np.testing.assert_equal(made, expected)
    assert (list(made[0]), made[0]["x"].dtype) == (["d", "t", "x", "s"], np.float16)


def test_each_video_has_its_own_state(gpu, decoder):
    expected = differences(np.stack(results(gpu, "convert=gray", clip(6))))
    pipeline = gpu.pipeline("convert=gray,diff")
    videos = [pipeline.map_video(io.BytesIO(clip(6))) for _ in range(2)]
    videos.append(gpu.map_video(pipeline.text, io.BytesIO(clip(6))))
    for made in zip(*list(zip(*videos))):
        assert_same(np.stack(made), expected)


def coloured(colorspace, color_range, codec, format):
    """A video whose every pixel has Y, U and V of 150, 90 and 60."""
    file = io.BytesIO()
    with av.open(file, "w", format=format) as container:
        stream = container.add_stream(codec, RATE, width=WIDTH, height=HEIGHT)
        stream.colorspace, stream.color_range = colorspace, color_range
        picture = av.VideoFrame(WIDTH, HEIGHT)
        for plane, level in zip(picture.planes, (150, 90, 60)):
            plane.update(bytes([level]) * plane.buffer_size)
        container.mux([*stream.encode(picture), *stream.encode()])
    return file.getvalue()


def colour(red_weight, blue_weight, is_full):
    y, u, v = (150, -38, -68) if is_full else (134 * 255 / 219, -38 * 255 / 224, -68 * 255 / 224)
    red, blue = y + 2 * (1 - red_weight) * v, y + 2 * (1 - blue_weight) * u
    green = (y - red_weight * red - blue_weight * blue) / (1 - red_weight - blue_weight)
    return pytest.approx([red, green, blue], abs=2)


# H.264 has its colours in the coded data. For MPEG-4, only the container has them.
@pytest.mark.parametrize(("codec", "format"), [("libx264", "h264"), ("mpeg4", "matroska")])
def test_colours(gpu, decoder, codec, format):
    weights = {2: (0.299, 0.114), 1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}
    for colorspace, is_full in itertools.product(weights, (False, True)):
        data = coloured(colorspace, 1 + is_full, codec, format)
        assert results(gpu, RGB, data)[0][0, 0].tolist() == colour(*weights[colorspace], is_full)
    (frame,) = results(gpu, RGB, data, matrix="bt601", range="limited")
    assert frame[0, 0].tolist() == colour(*weights[2], False)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p"])
def test_rotations_and_mirrors(gpu, decoder, pixels):
    for quarters, is_mirrored in itertools.product(range(4), (False, True)):
        turn = 90 * quarters, is_mirrored
        data = encode(scene(2), pixels=pixels, prepare=lambda s, t=turn: s.set_display_rotation(*t))
        upright = np.rot90(scene(2), quarters, (1, 2))
        assert_near(results(gpu, RGB, data), upright[:, :, ::-1] if is_mirrored else upright, 3)


def test_a_change_of_size(gpu, decoder):
    data = b"".join(encode(scene(5, *size), format="h264") for size in ((96, 64), (64, 96)))
    assert [frame.shape for frame in results(gpu, RGB, data)] == [(64, 96, 3)] * 5 + [
        (96, 64, 3)
    ] * 5
    made = results(gpu, "convert=gray,crop=80x8", data, return_exceptions=True)
    assert [type(one) for one in made] == [np.ndarray] * 5 + [cubatch.BadShapeError] * 5
    frames = gpu.map_video("convert=gray,crop=80x8", io.BytesIO(data))
    assert len(list(itertools.islice(frames, 5))) == 5
    with pytest.raises(cubatch.BadShapeError, match="frame 5 of the video: "):
        next(frames)


def test_a_lost_packet_marks_frames_until_the_next_keyframe(gpu, decoder):
    noisy = np.random.default_rng(1).integers(0, 256, (30, HEIGHT, WIDTH, 3), np.uint8)
    whole = encode(noisy, format="mpegts", bf="0", sc_threshold="0")
    lost = packet_places(whole)[13] + 2 * 188
    data = whole[:lost] + whole[lost + 188 :]
    made = infos(gpu, data)
    assert len(made) == 30
    # The parser is one packet behind the demuxer, so the mark may come one frame early.
    marked = [info.index for info in made if info.damaged]
    assert marked in (list(range(12, 20)), list(range(13, 20)))
    with pytest.warns(RuntimeWarning, match="damaged at frame 1[23]") as said:
        assert len(results(gpu, "stats", data)) == 30
    assert [warning.filename for warning in said] == [__file__]


def test_a_start_between_keyframes(gpu, decoder):
    whole = clip(30, format="mpegts")
    made = results(gpu, "stats", whole[packet_places(whole)[4] :], with_info=True)
    assert [record for _, record in made] == results(gpu, "stats", whole)[GROUP:]
    assert not any(info.damaged for info, _ in made)


def test_frames_that_an_edit_list_hides(gpu, decoder):
    file = io.BytesIO()
    with av.open(io.BytesIO(clip(14))) as source, av.open(file, "w", format="mp4") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(180)
        for packet in source.demux():
            if packet.size:
                shift = 3 * packet.duration
                packet.pts, packet.dts, packet.stream = (
                    packet.pts - shift,
                    packet.dts - shift,
                    stream,
                )
                target.mux(packet)
    expected = np.stack(results(gpu, "convert=gray", clip(14)))[3:, ::-1, ::-1]
    assert_same(np.stack(results(gpu, "convert=gray", file.getvalue())), expected)


def test_a_gif_with_mixed_delays(gpu):
    pillow = pytest.importorskip("PIL.Image")
    first, *others = map(pillow.fromarray, scene(6))
    file, delays = io.BytesIO(), [20, 500, 20, 100, 20, 20]
    first.save(file, "GIF", save_all=True, append_images=others, duration=delays)
    made, frames = zip(*results(gpu, RGB, file.getvalue(), with_info=True))
    assert_same(np.stack(frames), scene(6))
    assert [info.time for info in made] == pytest.approx(np.cumsum([0, *delays[:-1]]) / 1000)


def test_a_daemon_that_refuses_the_codec_loses_no_frame(gpu, monkeypatch):
    def refuse(self):
        raise cubatch.UnsupportedError("there is no libavcodec")

    expected = results(gpu, "stats", clip())
    monkeypatch.setattr(run.Video, "_receive", refuse)
    assert results(gpu, "stats", clip()) == expected
    with pytest.raises(cubatch.UnsupportedError, match="no libavcodec"):
        results(gpu, "decode,stats", clip())


def test_a_pipeline_with_its_own_decode(gpu):
    upright = np.stack(results(gpu, RGB, clip(2)))
    assert_same(np.stack(results(gpu, f" Decode ,{RGB}", clip(2))), upright)
    made = results(gpu, f"[a]{RGB}[b];decode=h264:rotate=180[a]", clip(2))
    assert_same(np.stack([one["b"] for one in made]), upright[:, ::-1, ::-1])
    with pytest.raises(cubatch.BadRequestError, match="decode=vp9, but the video is h264"):
        results(gpu, "decode=vp9,stats", clip(2))
    with pytest.raises(cubatch.UnsupportedError, match="leave out decode"):
        results(gpu, "decode,stats", clip(1, "ffv1", "matroska"))


def test_mistakes_in_the_call(gpu, decoder):
    with pytest.raises(cubatch.BadPipelineError, match=r"column 1.*did you mean"):
        results(gpu, "resiz=4x3", clip(2))
    with pytest.raises(cubatch.BadArgumentError, match=r"\{box\} is missing"):
        results(gpu, "convert=gray,crop={box}", clip(2), return_exceptions=True)
    with pytest.raises(cubatch.BadRequestError, match="one dict for all"):
        gpu.map_video("flip={side}", "a.mp4", params=[{"side": "h"}])
    with pytest.raises(TypeError, match="'stacked' is not an option"):
        gpu.map_video("stats", "a.mp4", stacked=True)
    with pytest.raises(TypeError, match="BytesIO"):
        gpu.map_video("stats", clip(2))


def test_the_samples_from_the_field(gpu):
    assert results(gpu, RGB, sample("field/bt709.mp4"))[0][0, 0] == pytest.approx(
        [24, 234, 129], abs=2
    )
    sizes = [(info.width, info.height) for info in infos(gpu, sample("field/resized.h264"))]
    assert sizes == [(96, 64)] * 5 + [(64, 96)] * 5
    damaged = [info.damaged for info in infos(gpu, sample("field/damaged.ts"))]
    assert (len(damaged), damaged[0], any(damaged)) == (30, False, True)
    assert len(infos(gpu, sample("field/joined.ts"))) == 50
    assert len(infos(gpu, sample("field/mixed_delays.gif"))) == 60


@pytest.mark.parametrize(
    ("name", "count", "size"),
    [
        ("nasa_13013_rotated.mp4", 17, (270, 480)),
        ("discard_first_keyframe.mp4", 25, (64, 64)),
        ("h265_10bits.mp4", 30, (200, 200)),
        ("testsrc2_odd_height_and_width_vp9.mp4", 25, (321, 241)),
        ("av1_video.mkv", 125, (640, 360)),
    ],
)
def test_public_clips(gpu, name, count, size):
    made = infos(gpu, sample(f"coded/{name}"))
    assert [(info.width, info.height, info.damaged) for info in made] == [(*size, False)] * count


def test_a_gated_snapshot(gpu, decoder):
    text = "convert=gray,diff,threshold=60,boxes:min=9[motion];when=motion,convert=rgb[picture];"
    text += "when=motion,convert=rgb,encode=jpeg[file];when=motion,stats[levels]"
    still, moved = results(gpu, text, clip(2))
    assert still == {"motion": {"boxes": []}, "picture": None, "file": None, "levels": None}
    assert {box["y"] for box in moved["motion"]["boxes"]} == {HEIGHT // 2}
    assert_near(moved["picture"], scene(2)[1], 3)
    assert moved["file"] == gpu.run("encode=jpeg", moved["picture"])
