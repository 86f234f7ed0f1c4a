"""Where map_video reads from, and what it refuses to open. Every server is the test's own."""

import contextlib
import io
import itertools
import os
import socket
import threading
import traceback
from pathlib import Path

import pytest
import rtsp_server
from common import run_script
from harness import PATIENCE_S, wait_for
from video_files import av, clip, packet_places, readers, scene, serve

import cubatch
from cubatch._urls import without_secrets
from cubatch._video import source as source_module


def sums(gpu, source):
    return [record["sum"] for record in gpu.map_video("stats", source)]


@pytest.fixture
def server(tmp_path):
    with serve(tmp_path) as made:
        yield made


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.delenv("http_proxy", raising=False)


def test_each_kind_of_source(gpu, tmp_path, server):
    data = clip(12, format="matroska")
    expected = sums(gpu, io.BytesIO(data))
    assert len(expected) == 12
    path = tmp_path / "concat:%d $x.txt"
    path.write_bytes(data)
    (tmp_path / "a.mkv").write_bytes(data)
    assert sums(gpu, path) == sums(gpu, str(path)) == expected
    assert sums(gpu, f"http://{server.place}/a.mkv") == expected
    with av.open(str(path)) as container:
        assert sums(gpu, container) == expected
        container.seek(0)
        assert sums(gpu, container) == expected
    path.write_bytes(b"a header" + clip(12))
    with path.open("rb") as file:
        file.read(len(b"a header"))
        assert sums(gpu, file) == sums(gpu, io.BytesIO(clip(12)))
        assert not file.closed


def test_a_container_that_is_closed_early(gpu):
    with av.open(io.BytesIO(clip(200))) as container:
        frames = gpu.map_video("stats", container)
        next(frames)
    with pytest.raises(cubatch.BadRequestError, match="was closed"):
        list(frames)


def test_a_file_is_never_taken_for_a_url(gpu, tmp_path, server, monkeypatch):
    url = f"http://{server.place}/a.mp4"
    monkeypatch.chdir(tmp_path)
    with pytest.raises(cubatch.SystemCallError, match="No such file"):
        sums(gpu, Path(url))
    Path(url).parent.mkdir(parents=True)
    Path(url).write_bytes(clip(2))
    assert len(sums(gpu, url)) == 2
    assert not server.asked
    Path("a.mp4").write_bytes(clip(2))
    for name in ("file:a.mp4", f"file://{tmp_path}/a.mp4", "concat:a.mp4"):
        with pytest.raises(cubatch.SystemCallError, match="No such file"):
            sums(gpu, name)


def test_contents_open_nothing_else(gpu, tmp_path, server, monkeypatch):
    def playlist(segment):
        return f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{segment}\n#EXT-X-ENDLIST\n"

    monkeypatch.chdir(tmp_path)
    Path("a.ts").write_bytes(clip(12, format="mpegts"))
    Path("list.txt").write_text("ffconcat version 1.0\nfile a.ts\n")
    Path("local.m3u8").write_text(playlist(f"file:{tmp_path}/a.ts"))
    Path("remote.m3u8").write_text(playlist(f"http://{server.place}/a.ts"))
    for name in ("list.txt", "local.m3u8"):
        with av.open(name) as unguarded:
            assert len(list(unguarded.decode())) == 12
    for name in ("list.txt", "local.m3u8", "remote.m3u8"):
        with open(name, "rb") as file:
            for source in (name, file):
                with pytest.raises(cubatch.BadDataError, match="never opened"):
                    sums(gpu, source)
    assert not server.asked
    with pytest.raises(cubatch.SystemCallError):
        sums(gpu, f"http://{server.place}/local.m3u8")
    assert len(sums(gpu, f"http://{server.place}/remote.m3u8")) == 12


def test_passwords_stay_out_of_errors(gpu, server):
    secret = "hunter2"
    for scheme in ("http", "htp"):
        with pytest.raises(cubatch.SystemCallError, match=rf"me:\*\*\*@{server.place}") as caught:
            sums(gpu, f"{scheme}://me:{secret}@{server.place}/absent?password={secret}")
        assert secret not in "".join(traceback.format_exception(caught.type, caught.value, None))
        assert caught.value.__context__ is None
    assert without_secrets("rtsp://me:p@s/s:?@cam/1") == "rtsp://me:***@cam/1"
    assert (
        without_secrets("rtsp://cam:554/user=me&pwd=x&id=1")
        == "rtsp://cam:554/user=me&pwd=***&id=1"
    )
    assert without_secrets("a:b@c.mp4") == "a:b@c.mp4"


def with_cover(has_video):
    """An MP4 file whose first stream is its cover."""
    file = io.BytesIO()
    with av.open(file, "w", format="mp4") as container:
        streams = [container.add_stream("mjpeg", width=32, height=32, pix_fmt="yuvj420p")]
        streams[0].disposition = av.stream.Disposition.attached_pic.value
        sound = container.add_stream("aac", 8000, layout="mono")
        if has_video:
            streams.append(container.add_stream("libx264", width=64, height=48))
        for stream in streams:
            picture = av.VideoFrame.from_ndarray(scene(1)[0], "rgb24")
            container.mux([*stream.encode(picture), *stream.encode()])
        silence = av.AudioFrame("fltp", "mono", 1024)
        silence.sample_rate = 8000
        silence.planes[0].update(bytes(silence.planes[0].buffer_size))
        container.mux([*sound.encode(silence), *sound.encode()])
    return io.BytesIO(file.getvalue())


def test_cover_art_is_not_the_video(gpu):
    assert [frame.shape for frame in gpu.map_video("convert=gray", with_cover(True))] == [(48, 64)]
    with pytest.raises(cubatch.BadDataError, match="no video, only cover art"):
        sums(gpu, with_cover(False))


def test_what_is_no_video(gpu, tmp_path):
    for data in (b"", b"some text\n" * 500, clip(12)[:-400]):
        with pytest.raises(cubatch.BadDataError):
            sums(gpu, io.BytesIO(data))
    with pytest.raises(cubatch.SystemCallError, match="Is a directory"):
        sums(gpu, tmp_path)
    whole = clip(30, format="mpegts")
    places = packet_places(whole)
    with pytest.raises(cubatch.BadDataError, match="no frame that can be decoded"):
        sums(gpu, io.BytesIO(whole[: places[0]] + whole[places[1] : places[9]]))


def test_a_failed_read_comes_after_the_frames_before_it(gpu):
    class Failing:
        def __init__(self):
            self.file = io.BytesIO(clip(30, format="mpegts"))

        def read(self, size):
            return self.file.read(size) or os.read(-1, 1)

    frames = gpu.map_video("stats", Failing())
    assert len(list(itertools.islice(frames, 30))) == 30
    with pytest.raises(cubatch.SystemCallError, match="Bad file descriptor"):
        next(frames)


@contextlib.contextmanager
def live(kind, folder, data):
    """Gives a source that has sent the data and then stalls."""
    with contextlib.ExitStack() as stack:
        if kind == "url":
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            listener.settimeout(PATIENCE_S)
            threading.Thread(
                target=lambda: stack.enter_context(listener.accept()[0]).sendall(data)
            ).start()
            yield f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        else:
            os.mkfifo(folder / "fifo")
            stack.enter_context(open(folder / "fifo", "r+b", 0)).write(data)
            yield (
                folder / "fifo"
                if kind == "path"
                else stack.enter_context(open(folder / "fifo", "rb"))
            )


@pytest.mark.parametrize("kind", ["path", "file", "url"])
@pytest.mark.parametrize("codec", ["libx264", "mpeg1video"])
def test_a_live_source_is_not_held_back(gpu, tmp_path, kind, codec):
    """It sends less than a second. MPEG-TS ends a frame only when the next two have begun."""
    with live(kind, tmp_path, clip(20, codec, "mpegts", bf="0")) as source:
        frames = gpu.map_video("stats", source)
        assert len(list(itertools.islice(frames, 17))) == 17
        frames.close()
        if kind != "url":
            wait_for(lambda: not readers())
    wait_for(lambda: not readers())


def test_a_camera_over_rtsp(gpu):
    def film():
        session = camera.sessions.get(timeout=PATIENCE_S)
        session.send(data)
        has_results.wait(PATIENCE_S)
        session.drop()

    data, has_results = clip(20, format="h264", bf="0"), threading.Event()
    with contextlib.closing(rtsp_server.Camera()) as camera:
        threading.Thread(target=film).start()
        frames = gpu.map_video("stats", camera.url())
        made = list(itertools.islice(frames, 18))
        has_results.set()
        assert [record["sum"] for record in (*made, *frames)] == sums(gpu, io.BytesIO(data))
        with pytest.raises(cubatch.SystemCallError, match=r"admin:\*\*\*@.*401"):
            sums(gpu, camera.url("wrong"))


def test_a_url_that_falls_silent(gpu, monkeypatch):
    monkeypatch.setattr(source_module, "SILENCE_S", 1.0)
    made = []
    silence = pytest.raises(cubatch.SystemCallError, match="nothing for too long")
    with live("url", None, clip(20, format="mpegts", bf="0")) as url, silence:
        made.extend(gpu.map_video("stats", url))
    assert len(made) >= 18


def test_without_pyav(daemon):
    script = """
        import sys, cubatch
        assert "av" not in sys.modules
        sys.modules["av"] = None
        try:
            cubatch.connect(sys.argv[1]).map_video("stats", "a.mp4")
        except ImportError as error:
            print(error)
    """
    assert "pip install 'cubatch[video]'" in run_script(script, daemon.socket).stdout
