"""Makes videos, and says what they hold. Importing it skips the tests if there is no PyAV."""

import contextlib
import functools
import http.server
import io
import threading

import numpy as np
import pytest

av = pytest.importorskip("av")

RATE = 25
GROUP = 10  # frames from one keyframe to the next
WIDTH, HEIGHT = 160, 144  # NVDEC takes no smaller HEVC.
MOTION = "convert=gray,background=0.1,threshold=25,bbox"
QUIET = {"libx265": {"x265-params": "log-level=none:pools=none:open-gop=0:scenecut=0"}}


def scene(count, width=WIDTH, height=HEIGHT):
    """A square moves over four colours, so no turn or mirror of a frame equals another."""
    frames = np.empty((count, height, width, 3), np.uint8)
    across, down = width // 4, height // 4
    frames[:, :down, :across], frames[:, :down, across:] = (24, 234, 129), (200, 30, 40)
    frames[:, down:, :across], frames[:, down:, across:] = (40, 60, 220), (90, 90, 90)
    for index, frame in enumerate(frames):
        left = 2 * index % (width - 16)
        frame[height // 2 : height // 2 + 16, left : left + 16] = 250
    return frames


def encode(frames, codec="libx264", format="mp4", pixels="yuv420p", prepare=None, **options):
    """Returns the file's bytes. `prepare` may change the stream before it starts."""
    file = io.BytesIO()
    with av.open(file, "w", format=format) as container:
        stream = container.add_stream(codec, RATE, QUIET.get(codec, {}) | options)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, stream.gop_size, stream.bit_rate = pixels, GROUP, 1_000_000
        stream.thread_count = 1
        if prepare:
            prepare(stream)
        for index, frame in enumerate(frames):
            picture = av.VideoFrame.from_ndarray(frame, "rgb24")
            picture.pts = index
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return file.getvalue()


@functools.cache
def clip(count=30, codec="libx264", format="mp4", **options):
    return encode(scene(count), codec, format, **options)


def lumas(data):
    """Returns the Y plane of each frame, as PyAV decodes it."""
    with av.open(io.BytesIO(data)) as container:
        planes = [frame.planes[0] for frame in container.decode(video=0)]
    return [np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width] for p in planes]


def packet_places(data):
    """Returns the position in the file of each packet."""
    with av.open(io.BytesIO(data)) as container:
        return [packet.pos for packet in container.demux(video=0) if packet.size]


def readers():
    return [thread for thread in threading.enumerate() if thread.name == "cubatch-video"]


@contextlib.contextmanager
def serve(folder):
    """Serves the folder on loopback, and lists the paths that were asked for."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            made.asked.append(self.path)

        def log_message(self, *_):
            pass

    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as made:
        made.asked, made.place = [], f"127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=(0.01,)).start()
        try:
            yield made
        finally:
            made.shutdown()
