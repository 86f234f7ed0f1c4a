"""What a video's name or contents must never make cubatch run open."""

from __future__ import annotations

import os
import select
import struct

import harness
from clips import H264, LUMA, Clips, clip


class Guards(Clips):
    """No file may lead the command to another file, or to a listener that the test has opened."""

    def test_a_list_of_other_inputs_is_not_followed(self) -> None:
        self.write("other.ts", clip("ts", *H264))
        listener = self.listen()
        port = listener.getsockname()[1]
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in [
            ("a.m3u8", hls.format("other.ts")),
            ("b.m3u8", hls.format(f"http://127.0.0.1:{port}/other.ts")),
            ("a.ffconcat", "ffconcat version 1.0\nfile other.ts\n"),
            ("a.sdp", f"v=0\nc=IN IP4 127.0.0.1\nm=video {port} RTP/AVP 33\n"),
        ]:
            for path, given in [(self.write(name, text.encode()), b""), ("-", text.encode())]:
                done = self.cubatch("run", LUMA, path, input=given)
                # Newer versions of FFmpeg do not even recognise HLS without its name.
                self.assert_exit(done, 1, "" if name.endswith("m3u8") else "never opened")
                self.assertEqual(done.stdout, b"")
        self.assertEqual(select.select([listener], [], [], 0)[0], [])

    def test_a_movie_does_not_lead_to_the_file_that_it_refers_to(self) -> None:
        movie = self.write("other.mov", clip("mov", *H264))
        alias = bytes(10) + b"\1v".ljust(28, b"\0") + bytes(12)
        alias += (bytes([len(movie)]) + movie.encode()).ljust(64, b"\0") + bytes(16)
        path = f"v:{movie}".encode().ljust(12, b"\0")
        alias += struct.pack(">2H16x2H", 1, 1, 2, len(path)) + path + struct.pack(">hH", -1, 0)
        entry = struct.pack(">I4sI", 12 + len(alias), b"alis", 0) + alias
        content = bytearray(clip("mov", *H264))
        at = content.rindex(b"dref") + 12
        content[at : at + 12] = entry
        for box in (b"moov", b"trak", b"mdia", b"minf", b"dinf", b"dref"):
            start = content.rindex(box, 0, at) - 4
            size = struct.unpack_from(">I", content, start)[0]
            struct.pack_into(">I", content, start, size + len(entry) - 12)
        done = self.cubatch("run", LUMA, self.write("a.mov", bytes(content)))
        self.assert_exit(done, 1, "a.mov")
        self.assertEqual(done.stdout, b"")

    def test_a_name_is_never_a_pattern_or_a_url_if_there_is_such_a_file(self) -> None:
        for n in range(3):
            self.write(f"a{n}.png", clip("png", frames=1))
        self.assert_exit(self.cubatch("run", LUMA, "a%d.png"), 1, "cannot open a%d.png")
        self.assert_refused(LUMA, "a%d.png", b"no picture")
        listener = self.listen()
        name = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        os.mkdir(self.folder / "tcp:")
        self.assertEqual(len(self.lines(LUMA, self.write(name, clip("mp4", *H264)))), 30)
        self.assertEqual(select.select([listener], [], [], 0)[0], [])
        for name in ("file://a0.png", "concat://a0.png"):
            self.assert_exit(self.cubatch("run", LUMA, name), 1, "no such file", "rtsp")


if __name__ == "__main__":
    harness.main()
