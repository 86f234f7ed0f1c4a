"""cubatch run as a camera recorder: gated chains, a detector, and a file for each frame."""

from __future__ import annotations

import os
import unittest
from typing import Any

import harness
from clips import H264, Clips, from_frames
from harness import Daemon, sample
from model_bytes import FLOAT, INT64, field, floats, model, node, port
from model_daemon import LIBRARY, NO_LIBRARY
from test_files import cv2, np, npy, pnm

MOTION = "convert=gray,diff,threshold=25,boxes:min=20[motion]"
SNAPSHOT = f"{MOTION};when=motion,convert=rgb,encode=jpeg[shot]"
MOVING = [3, 4, 8]


def square_that_moves(width: int = 96, height: int = 64) -> Any:
    frames = np.full((10, height, width, 3), 40, np.uint8)
    for n, frame in enumerate(frames):
        x = 16 * sum(n >= moment for moment in MOVING)
        frame[height // 2 : height // 2 + 16, x : x + 16] = 220
    return frames


def constant_detector() -> bytes:
    """Gives one box of class 1, in YOLO's layout, for any picture of 640x640."""
    box = field(1, 1) + field(1, 6) + field(1, 1) + field(2, FLOAT) + field(8, "box")
    zero = field(2, FLOAT) + field(8, "zero") + field(9, floats(0))
    shape = field(1, 3) + field(2, INT64) + field(8, "shape")
    axes = field(1, "axes") + field(8, 1) + field(8, 2) + field(8, 3) + field(20, 7)
    body = b"".join(
        [
            node("ReduceMean", ["x"], "mean", axes),
            node("Reshape", ["mean", "shape"], "one"),
            node("Mul", ["one", "zero"], "nothing"),
            node("Add", ["nothing", "box"], "y"),
            field(5, box + field(9, floats(320, 320, 160, 80, 0.1, 0.75))),
            field(5, zero),
            field(5, shape + field(9, np.int64([-1, 1, 1]).tobytes())),
        ]
    )
    return bytes(model(body, [port("x", ["n", 3, 640, 640])], port("y", ["n", 6, 1])))


class Snapshots(Clips):
    def inputs(self) -> list[str]:
        """The daemon decodes the first, the command the second, and nothing the third."""
        frames = square_that_moves()
        return [
            self.write("a.mp4", from_frames("mp4", frames, *H264, "-qp", "4")),
            self.write("b.mkv", from_frames("mkv", frames, "-c:v", "ffv1")),
            self.write("c.npy", npy(frames)),
        ]

    def test_a_gated_chain_saves_only_the_frames_with_motion(self) -> None:
        names = self.inputs()
        lines = self.lines(SNAPSHOT, *names, "-o", "shots/{name}/{frame}.jpg")
        for name in names:
            own = [line for line in lines if line["input"] == name]
            self.assertEqual([r["frame"] for r in own if "shot" not in r], MOVING)
            self.assertEqual([r["shot"] for r in own if not r["motion"]["boxes"]], [None] * 7)
            folder = self.folder / "shots" / name[0]
            self.assertEqual(sorted(os.listdir(folder)), [f"{n}.jpg" for n in MOVING])
            for n in MOVING:
                content = (folder / f"{n}.jpg").read_bytes()
                self.assertEqual(content[-2:], b"\xff\xd9")
                made = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
                self.assertLess(np.abs(made.astype(int) - square_that_moves()[n]).mean(), 2)

    def test_one_file_holds_the_frames_that_were_not_skipped(self) -> None:
        self.write("a.npy", npy(square_that_moves()))
        text = f"{MOTION};when=motion,flip=none[kept];when=motion,stats[s]"
        lines = self.lines(text, "a.npy", "-o", "kept.npy")
        self.assertEqual([line["frame"] for line in lines if line["s"] is not None], MOVING)
        self.assert_gives(np.load(self.folder / "kept.npy"), square_that_moves()[MOVING])
        self.lines(SNAPSHOT, "a.npy", "-o", "all.mjpeg")
        self.assertEqual(len(self.lines("convert=gray,stats", "all.mjpeg")), len(MOVING))

    def test_a_still_image(self) -> None:
        frame = square_that_moves()[0]
        self.write("a.ppm", pnm(frame, 6))
        line = self.lines(SNAPSHOT, "a.ppm", "-o", "none.jpg")[0]
        self.assertEqual(line, {"input": "a.ppm", "motion": {"boxes": []}, "shot": None})
        self.lines("encode=jpeg", "a.ppm", "-o", "{name}-{frame}.jpeg")
        self.assertEqual(self.files(), ["a-0.jpeg", "a.ppm"])
        self.assertEqual(cv2.imread(str(self.folder / "a-0.jpeg")).shape, frame.shape)

    def test_a_file_for_each_frame_in_other_formats(self) -> None:
        frames = square_that_moves()
        self.lines("flip=none", self.write("{frame}.npy", npy(frames)), "-o", "{name}-{frame}.ppm")
        self.assertEqual((self.folder / "{frame}-9.ppm").read_bytes(), pnm(frames[9], 6))
        rows = np.arange(12, dtype="f4").reshape(3, 2, 2)
        self.lines("scale=2", "--frames", self.write("rows.npy", npy(rows)), "-o", "{frame}.npy")
        self.assert_gives(np.load(self.folder / "2.npy"), 2 * rows[2])

    def test_outputs_that_cannot_work_are_refused(self) -> None:
        content = npy(square_that_moves())
        self.write("3.npy", content)
        for text, options, code, part in [
            ("encode=jpeg", ["-o", "a.jpg"], 1, "{frame}"),
            ("encode=jpeg", ["-o", "a.npy"], 2, "use .jpg"),
            ("flip=h", ["-o", "{frame}.jpg"], 2, "encode=jpeg"),
            ("flip=h", ["-o", "{name}{frame}.ppm"], 2, "same name"),
            ("flip=h", ["--stack", "-o", "{frame}.npy"], 2, "{frame}"),
            (f"{MOTION};when=motion,flip=h[a]", ["--stack", "-o", "a.npy"], 2, "skip [a]"),
            ("flip=h", ["-o", "{frame}.npy"], 1, "over the input 3.npy"),
        ]:
            self.assert_exit(self.cubatch("run", text, "3.npy", *options), code, part)
        self.assertEqual((self.folder / "3.npy").read_bytes(), content)


class Detectors(Clips):
    @classmethod
    def setUpClass(cls) -> None:
        if not LIBRARY:
            raise unittest.SkipTest(NO_LIBRARY)
        cls.daemon = Daemon("--onnxruntime", LIBRARY)
        cls.addClassCleanup(cls.daemon.stop)

    def test_the_recorder_of_the_manual(self) -> None:
        text = """
          convert=gray,resize=480x270:area,mask=0/0/120/0/120/20/0/20,blur=5,background=0.05,threshold=25,dilate=3,boxes:min=20[motion];
          when=motion,convert=rgb,letterbox=640x640,tensor,model=yolo,detect=yolo[objects]"""
        self.write("yolo.onnx", constant_detector())
        self.write("names.txt", b"cat\ndog\n")
        self.write("a.mp4", from_frames("mp4", square_that_moves(640, 360)[:5], *H264))
        before = self.decoded()
        lines = self.lines("--follow", "--model", "yolo.onnx", "--labels=names.txt", text, "a.mp4")
        box = {"x": 240, "y": 140, "width": 160, "height": 80, "score": 0.75, "index": 1}
        found = {"boxes": [{**box, "label": "dog"}]}
        self.assertEqual([line["objects"] for line in lines], [None] * 3 + [found] * 2)
        self.assertEqual(self.decoded() - before, 5)

    def test_a_moving_face_is_found_only_where_there_is_motion(self) -> None:
        detector = sample("models/faces.onnx")
        # At its full size the face is at x 315, y 198, and is 274 by 404.
        photo = cv2.imread(str(sample("coded/face_1.jpeg")))[:, :, ::-1]
        face = cv2.resize(photo, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)[:240]
        offsets = [0, 0, 0, 20, 40, 60, 60, 60, 30, 30]
        frames = np.full((len(offsets), 240, 320, 3), 128, np.uint8)
        for frame, x in zip(frames, offsets):
            frame[: len(face), x : x + face.shape[1]] = face[:, : 320 - x]
        self.write("a.h264", from_frames("h264", frames, *H264, "-qp", "12"))
        chain = "convert=rgb,resize=320x240,tensor:mean=0.5:std=0.5,model=faces"
        text = f"{MOTION};when=motion,{chain},detect=yolo:score=0.7[faces]"
        lines = self.lines("--model", detector, text, "a.h264")
        self.assertEqual([line["frame"] for line in lines if line["faces"]], [3, 4, 5, 8])
        for line in filter(lambda line: line["faces"], lines):
            (box,) = line["faces"]["boxes"]
            centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
            self.assertLess(
                np.abs(np.subtract(centre, (113 + offsets[line["frame"]], 100))).max(), 8
            )
        (used,) = [m for m in self.daemon.status()["models"]["list"] if m["name"] == "faces"]
        self.assertEqual(used["items"], 4)


if __name__ == "__main__":
    harness.main()
