"""cubatch run on files of coded video."""

from __future__ import annotations

import json
import os
import signal
import struct
from pathlib import Path

import harness
from clips import H264, LUMA, TS_PACKET, Clips, clip, encode, from_frames, sums, ts_frame_starts
from harness import Daemon, sample
from test_cli import records
from test_cli_restarts import Restarting
from test_files import np

GREEN = (24, 234, 129)
# The daemon never decodes the second codec.
CODECS = {"h264": H264, "ffv1": ("-c:v", "ffv1", "-pix_fmt", "yuv420p")}
# The pipeline then has no room for decode, so the command decodes any codec.
LONGEST = ",".join(["convert=gray", *["flip=none"] * 30, "stats"])


def with_matrix(mp4: bytes, a: int, b: int, c: int, d: int) -> bytes:
    at = mp4.rindex(b"tkhd") + 44
    return mp4[:at] + struct.pack(">5i", a << 16, b << 16, 0, c << 16, d << 16) + mp4[at + 20 :]


def resized() -> bytes:
    return clip("h264", *H264, frames=5) + clip("h264", *H264, frames=5, size="64x96")


class Cases(Clips):
    def assert_green(self, name: str | Path, *options: str) -> None:
        self.assertLessEqual(np.abs(self.pixels(name, *options)[0, 0, 0] - GREEN).max(), 2)

    def test_the_streams_matrix_and_range_apply_unless_they_are_overridden(self) -> None:
        frames = np.full((2, 64, 96, 3), GREEN, np.uint8)
        for codec, matrix, levels in [
            ("h264", "bt709", "tv"),
            ("h264", "bt2020", "pc"),
            ("ffv1", "bt709", "pc"),
            ("ffv1", "bt2020", "tv"),
        ]:
            with self.subTest(codec=codec, matrix=matrix):
                scale = f"scale=out_color_matrix={matrix}:out_range={levels}"
                tags = ["-colorspace", matrix.replace("2020", "2020nc"), "-color_range", levels]
                self.write("a", from_frames("mkv", frames, "-vf", scale, *tags, *CODECS[codec]))
                self.assert_green("a")
                other = "limited" if levels == "pc" else "full"
                wrong = self.pixels("a", "--matrix=bt601", f"--range={other}")[0, 0, 0]
                self.assertGreater(np.abs(wrong - GREEN).max(), 5)

    def test_the_bt709_sample(self) -> None:
        self.assert_green(sample("field/bt709.mp4"))
        self.assert_green(sample("field/bt709.mp4"), "--matrix", "bt709")
        wrong = self.pixels(sample("field/bt709.mp4"), "--matrix", "bt601")[0, 0, 0]
        self.assertLessEqual(np.abs(wrong - (41, 255, 131)).max(), 2)

    def check_resized(self, name: str | Path) -> None:
        done = self.cubatch("run", "convert=gray", name, "-o", "each/{frame}.npy")
        self.assert_exit(done, 0)
        shapes = [np.load(self.folder / f"each/{n}.npy").shape for n in range(10)]
        self.assertEqual(shapes, [(64, 96)] * 5 + [(96, 64)] * 5)
        self.assertEqual(self.pixels(name, pipeline="convert=gray,resize=8x8").shape, (10, 8, 8))

    def test_each_frame_has_its_own_size(self) -> None:
        self.check_resized(self.write("a.h264", resized()))
        self.assertEqual(sums(self.lines(LONGEST, "a.h264")), sums(self.lines(LUMA, "a.h264")))
        pictures = [
            clip("png", "-pix_fmt", "rgb24", frames=1, size=size) for size in ("96x64", "64x96")
        ]
        self.check_resized(self.write("b", pictures[0] * 5 + pictures[1] * 5))
        for name in ("a.h264", "b"):
            self.assertEqual(len(self.lines("convert=gray,diff,stats", name)), 10)

    def test_the_resized_sample(self) -> None:
        self.check_resized(sample("field/resized.h264"))

    def test_only_some_outputs_can_hold_a_change_of_size(self) -> None:
        self.write("a.h264", resized())
        for output in ("o.npy", "o.y4m", "o.raw"):
            done = self.cubatch("run", "convert=gray", "a.h264", "-o", output)
            self.assert_exit(done, 1, output, "from 96x64 to 64x96", "resize=", "{frame}")
        self.assertEqual(self.files(), ["a.h264"])
        self.assert_exit(self.cubatch("run", "convert=gray", "a.h264", "-o", "o.ppm"), 0)
        made = (self.folder / "o.ppm").read_bytes()
        self.assertEqual([made.count(b"P6\n96 64\n"), made.count(b"P6\n64 96\n")], [5, 5])
        self.assertEqual(len(made), 10 * (13 + 96 * 64 * 3))

    def check_damaged(self, name: str | Path) -> list[bool]:
        done = self.cubatch(
            "run", "convert=gray[a];[a]stats[s];convert=rgb[b]", name, "-o", "o.npy"
        )
        self.assert_exit(done, 0, "is damaged at frame")
        self.assertEqual(np.load(self.folder / "o.npy").shape, (30, 64, 96, 3))
        marks = [line.get("damaged", False) for line in records(done)]
        self.assertEqual(len(marks), 30)
        self.assertIn(True, marks)
        return marks

    def test_a_lost_packet_marks_frames_until_the_next_keyframe(self) -> None:
        whole = clip("ts", *H264, "-bf", "0", "-qp", "5")
        lost = ts_frame_starts(whole)[14] + TS_PACKET
        self.write("a.ts", whole[:lost] + whole[lost + TS_PACKET :])
        by_command = [line.get("damaged", False) for line in self.lines(LONGEST, "a.ts")]
        for marks in (self.check_damaged("a.ts"), by_command):
            self.assertEqual(marks[:12] + marks[20:], [False] * 22)
            self.assertEqual(marks[14:20], [True] * 6)

    def test_the_damaged_sample(self) -> None:
        self.check_damaged(sample("field/damaged.ts"))

    def test_a_stream_that_is_joined_starts_at_its_first_keyframe(self) -> None:
        whole = clip("ts", *H264)
        expected = sums(self.lines(LUMA, self.write("whole.ts", whole)))[10:]
        self.write("a.ts", whole[ts_frame_starts(whole)[4] :])
        for pipeline in (LUMA, LONGEST):
            done = self.cubatch("run", pipeline, "a.ts")
            self.assertEqual((sums(records(done)), done.errors), (expected, ""))

    def test_the_joined_sample(self) -> None:
        self.assertEqual(len(self.lines(LUMA, sample("field/joined.ts"))), 50)

    def test_an_animation_keeps_its_frames_and_their_times(self) -> None:
        uneven = ["-vf", "settb=1/100,setpts=N*N*2+N*2", "-enc_time_base", "1/100", "-vsync", "0"]
        content = clip("gif", *uneven, frames=6)
        for name, given in [(self.write("a.gif", content), b""), ("-", content)]:
            times = [line["time"] for line in self.lines(LUMA, name, input=given)]
            self.assertEqual(times, [0, 0.04, 0.12, 0.24, 0.4, 0.6])

    def test_the_public_clips(self) -> None:
        for name, count in [
            ("field/mixed_delays.gif", 60),
            ("coded/discard_first_keyframe.mp4", 25),
            ("coded/h265_10bits.mp4", 30),
            ("coded/testsrc2_odd_height_and_width_vp9.mp4", 25),
        ]:
            lines = self.lines(LUMA, sample(name))
            self.assertEqual((len(lines), lines[0]["time"]), (count, 0), name)
        upright = self.pixels(sample("coded/nasa_13013_rotated.mp4"), pipeline="convert=gray")
        self.assertEqual(upright.shape, (17, 480, 270))


class Containers(Clips):
    def test_frames_equal_ffmpegs_from_a_file_and_from_a_pipe(self) -> None:
        for extension, *options in [
            ("mp4", *H264),
            ("h264", *H264),
            ("avi", *H264),
            ("flv", *H264),
            ("ts", "-c:v", "libx265", "-x265-params", "log-level=none"),
            ("webm", "-c:v", "libvpx-vp9", "-deadline", "realtime"),
            ("mpg", "-c:v", "mpeg1video", "-bf", "2"),
            ("m2v", "-bf", "2"),
            ("nut", "-c:v", "rawvideo", "-pix_fmt", "nv12"),
        ]:
            with self.subTest(extension=extension):
                content = clip(extension, *options, frames=12)
                planes = self.by_ffmpeg(self.write("a", content), "yuv420p").reshape(12, -1)
                expected = [
                    {"frame": n, "time": round(n / 25, 6), "sum": planes[n, : 96 * 64].sum()}
                    for n in range(12)
                ]
                for name, given in [("a", b""), ("-", content)]:
                    lines = self.lines(LUMA, "--range=full", name, input=given)
                    self.assertEqual([{k: r[k] for k in expected[0]} for r in lines], expected)

    def test_streams_of_jpeg_files(self) -> None:
        for content in (clip("mjpeg", frames=4), clip("bin", "-f", "mpjpeg", frames=4)):
            self.assertEqual(len(self.lines(LUMA, "-", input=content)), 4)

    def test_other_pixel_formats(self) -> None:
        for options in [
            ("-c:v", "prores"),
            ("-c:v", "ffv1", "-pix_fmt", "yuv411p"),
            ("-c:v", "ffv1", "-pix_fmt", "gbrp10le"),
        ]:
            self.write("a", clip("mkv", *options, frames=2))
            error = self.pixels("a").ravel() - self.by_ffmpeg("a", "rgb24")
            self.assertLess(np.abs(error).mean(), 4, options)

    def test_frames_are_upright(self) -> None:
        before = self.decoded()
        turns = {
            (0, 1, -1, 0): lambda frames: np.rot90(frames, -1, (1, 2)),
            (0, -1, 1, 0): lambda frames: np.rot90(frames, 1, (1, 2)),
            (1, 0, 0, -1): lambda frames: frames[:, ::-1],
            (0, 1, 1, 0): lambda frames: frames.swapaxes(1, 2),
        }
        for options in (H264, CODECS["ffv1"], ("-c:v", "png")):
            content = clip("mov", *options, frames=2)
            stored = self.pixels(self.write("a", content))
            for matrix, turn in turns.items():
                self.write("a", with_matrix(content, *matrix))
                np.testing.assert_array_equal(self.pixels("a"), turn(stored), str(matrix))
        self.assertEqual(self.decoded() - before, 2 * (1 + len(turns)))

    def test_the_frame_rate_reaches_a_y4m_file(self) -> None:
        for extension in ("mp4", "ts", "h264"):
            self.write("a", clip(extension, *H264, "-r", "30000/1001", frames=5))
            done = self.cubatch("run", "convert=gray", "a", "-o", "-", "--output-format=y4m")
            self.assertIn(b" F30000:1001 ", done.stdout[:40], extension)

    def test_cover_art_is_not_the_video(self) -> None:
        self.write("cover.png", clip("png", frames=1, size="32x32"))
        sound = ["-f", "lavfi", "-i", "sine=duration=0.1", "-i", self.folder / "cover.png"]
        cover = ["-map", "0", "-map", "1", "-c:v", "copy", "-disposition:v:0", "attached_pic"]
        self.assert_refused(LUMA, "song", encode("flac", *sound, *cover), "no video stream")
        film = ["-i", self.folder / self.write("film", clip("mp4", *H264))]
        self.write("a", encode("mp4", *sound, *film, *cover, "-map", "2"))
        self.assertEqual([line["count"] for line in self.lines(LUMA, "a")], [96 * 64] * 30)

    def test_a_file_in_which_nothing_decodes_is_an_error(self) -> None:
        whole = clip("ts", *H264)
        starts = ts_frame_starts(whole)
        for pipeline in (LUMA, LONGEST):
            self.assert_refused(pipeline, "a.ts", whole[: starts[0]] + whole[starts[1] : starts[9]])
        self.assert_exit(self.cubatch("run", "convert=gray", "a.ts", "-o", "o.npy"), 1, "no frame")
        self.assertEqual(self.files(), ["a.ts"])

    def test_a_file_that_is_cut_off_fails_after_its_whole_frames(self) -> None:
        for extension, *options in [("mp4", "-movflags", "faststart"), ("mkv",)]:
            content = clip(extension, *H264, *options)
            done = self.cubatch("run", LUMA, self.write("a", content[: len(content) * 3 // 4]))
            self.assert_exit(done, 1, "cannot decode all of a")
            self.assertGreaterEqual(len(records(done)), 10)

    def test_the_user_may_write_the_step(self) -> None:
        self.write("a", with_matrix(clip("mp4", *H264), 0, 1, -1, 0))
        self.assertEqual(self.pixels("a", pipeline="decode=h264,convert=gray").shape, (30, 96, 64))
        made = self.pixels("a", pipeline="decode=h264:rotate=180,convert=gray")
        self.assertEqual(made.shape, (30, 64, 96))
        self.assert_exit(self.cubatch("run", f"decode=hevc,{LUMA}", "a"), 1, "h264", "decode=hevc")

    def test_a_label_cannot_hide_the_time(self) -> None:
        self.assert_refused(f"{LUMA}[time]", "a", clip("mp4", *H264), '"time"', "another label")

    def test_many_videos_at_once(self) -> None:
        names = [self.write(f"{n}.mp4", clip("mp4", *H264)) for n in range(20)]
        lines = self.lines("convert=gray,diff,stats", *names)
        found = [sums([line for line in lines if line["input"] == name]) for name in names]
        self.assertEqual(found, [sums(self.lines("convert=gray,diff,stats", names[0]))] * 20)


class WhoDecodes(Clips):
    def use_daemon(self, *arguments: str) -> None:
        self.daemon = Daemon(*arguments)
        self.addCleanup(self.daemon.stop)

    def test_the_daemon_does_unless_it_declines(self) -> None:
        content = clip("mkv", *H264)
        expected = self.lines("convert=gray,diff,stats", "-", input=content)
        self.assertEqual((len(expected), self.decoded()), (30, 30))
        for arguments in (["--video-codecs", "vp9"], ["--image-pixels", "100"]):
            self.use_daemon(*arguments)
            self.assertEqual(self.lines("convert=gray,diff,stats", "-", input=content), expected)
            self.assertEqual(self.decoded(), 0)
            done = self.cubatch("run", f"decode=h264,{LUMA}", "-", input=content)
            self.assert_exit(done, 1, arguments[0])

    def test_files_take_turns_if_few_decoders_fit(self) -> None:
        content = clip("mp4", *H264, "-preset", "ultrafast", frames=12, size="1280x720")
        names = [self.write(f"{n}.mp4", content) for n in range(5)]
        self.use_daemon("--video-decoder", "cpu", "--device-memory", "64M", "--memory-wait-ms", "1")
        self.assertEqual(len(self.lines(LUMA, *names)), 60)
        self.use_daemon("--video-decoder", "cpu", "--device-memory", "8M", "--memory-wait-ms", "1")
        done = self.cubatch("run", LUMA, *names[:2])
        self.assert_exit(done, 1, "0.mp4", "1.mp4", "the budget of")


class Restarts(Restarting):
    def long_clip(self) -> str:
        """Only its first keyframe has the parameter sets, and B-frames refer across keyframes."""
        options = ["-x264-params", "open-gop=1:b-adapt=0:bframes=2:keyint=20:scenecut=0"]
        units = clip("h264", "-c:v", "libx264", *options, frames=400, size="64x64").split(b"\0\0\1")
        kept = [u for n, u in enumerate(units) if n < 4 or (u[0] & 31) not in (7, 8)]
        return str(self.write("a.h264", b"\0\0\1".join(kept)))

    def test_a_video_goes_on_from_its_last_keyframe(self) -> None:
        self.assert_undisturbed(f"{LUMA}[s];convert=rgb[a]", self.long_clip(), "-o", "made-a.npy")

    def test_a_video_with_state_is_read_again(self) -> None:
        self.assert_undisturbed("convert=gray,background=0.1,stats", self.long_clip())

    def test_a_pipe_goes_on_unless_it_had_state(self) -> None:
        content = (self.folder / self.long_clip()).read_bytes()
        expected = self.finish(self.begin(LUMA, "-"), given=content)[0]
        half = len(content) // 10
        for pipeline, code in [(LUMA, 0), ("convert=gray,diff,stats", 1)]:
            process = self.begin(pipeline, "-")
            process.stdin.write(content[:half])
            first = b"".join(process.stdout.readline() for _ in range(25))
            self.restart()
            output, errors = self.finish(process, code, content[half:])
            if code:
                self.assertIn("has lost the pipeline's state", errors)
            else:
                self.assertEqual(first + output, expected)

    def test_a_followed_pipe_goes_on_with_fresh_state(self) -> None:
        os.mkfifo(self.folder / "camera")
        for content in (clip("h264", *H264), clip("nut", *CODECS["ffv1"])):
            process = self.begin("--follow", "convert=gray,diff,stats", "camera")
            with open(self.folder / "camera", "wb", 0) as camera:
                camera.write(content[: len(content) * 3 // 4])
                lines = [process.stdout.readline() for _ in range(5)]
                self.restart()
                camera.write(content[len(content) * 3 // 4 :])
            lines += [process.stdout.readline() for _ in range(25)]
            self.assertEqual([json.loads(line)["frame"] for line in lines], list(range(30)))
            self.assertIn(b"has lost the pipeline's state", process.stderr.readline())
            self.assertIn(b"has dropped", process.stderr.readline())
            process.send_signal(signal.SIGTERM)
            self.finish(process)


if __name__ == "__main__":
    harness.main()
