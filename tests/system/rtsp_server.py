"""A camera on loopback. It sends H.264 over RTSP's own TCP connection, and wants a password."""

from __future__ import annotations

import base64
import contextlib
import queue
import socket
import struct
import threading

USER, PASSWORD = "admin", "hunter2"
SDP = (
    "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=camera\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
    "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\n"
    "a=control:track\r\n"
)
TICKS_PER_FRAME = 3600
SLICE_TYPES = (1, 5)


class Session:
    """A client that has asked the camera to play."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.packets = self.frames = 0

    def send(self, stream: bytes) -> None:
        """Sends a stream with start codes, which has one slice for each frame and no B-frames."""
        for unit in stream.split(b"\0\0\1")[1:]:
            unit = unit.rstrip(b"\0")
            ends_frame = (unit[0] & 31) in SLICE_TYPES
            ticks = 1000 + self.frames * TICKS_PER_FRAME
            header = struct.pack(">BBHII", 0x80, ends_frame << 7 | 96, self.packets, ticks, 1)
            self.connection.sendall(b"$\0" + struct.pack(">H", 12 + len(unit)) + header + unit)
            self.packets += 1
            self.frames += ends_frame

    def drop(self) -> None:
        self.connection.shutdown(socket.SHUT_WR)


class Camera:
    def __init__(self) -> None:
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sessions: queue.Queue[Session] = queue.Queue()
        threading.Thread(target=self.accept, daemon=True).start()

    def url(self, password: str = PASSWORD, path: str = "main") -> str:
        return f"rtsp://{USER}:{password}@127.0.0.1:{self.port}/{path}"

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                connection = self.listener.accept()[0]
                threading.Thread(target=self.serve, args=(connection,), daemon=True).start()

    def serve(self, connection: socket.socket) -> None:
        with connection, connection.makefile("rb") as reader, contextlib.suppress(OSError):
            while first := reader.read(1):
                if first == b"$":  # This is the client's report on what it has received.
                    reader.read(struct.unpack(">xH", reader.read(3))[0])
                    continue
                method = (first + reader.readline()).decode().split()[0]
                headers = {}
                while line := reader.readline().decode().strip():
                    name, _, value = line.partition(": ")
                    headers[name] = value
                reply = self.answer(method, headers)
                connection.sendall(reply.encode())
                if method == "PLAY" and " 200 " in reply:
                    self.sessions.put(Session(connection))

    def answer(self, method: str, headers: dict[str, str]) -> str:
        secret = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        start = f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\n"
        if headers.get("Authorization") != f"Basic {secret}":
            refusal = start.replace("200 OK", "401 Unauthorized")
            return refusal + 'WWW-Authenticate: Basic realm="camera"\r\n\r\n'
        if method == "DESCRIBE":
            return (
                f"{start}Content-Type: application/sdp\r\nContent-Length: {len(SDP)}\r\n\r\n{SDP}"
            )
        if method == "SETUP":
            return start + "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n"
        return start + "\r\n"
