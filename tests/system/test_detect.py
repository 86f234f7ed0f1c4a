"""The step `detect` against OpenCV's NMSBoxes, on arrays and behind a model."""

from __future__ import annotations

from typing import Any

import harness
from geometry import Moves, draw_moves
from model_bytes import FLOAT, field, model, node, port
from model_daemon import ModelTest, load, text
from test_pixels import cv2, np

LAYOUTS = ("yolo", "yolov5", "rows", "detr")
FIELDS = ("x", "y", "width", "height", "score", "index")
Rows = list[dict[str, Any]]


def draw_output(draw: Any, layout: str, anchors: int, size: Any = (640, 640)) -> Any:
    """The boxes lie in clusters, and some reach past the picture. Many scores are equal."""
    classes = int(draw.choice([1, 3, 20]))
    seeds = np.hstack([draw.random((8, 2)), draw.uniform(0.1, 0.5, (8, 2))])
    boxes = seeds[draw.integers(8, size=anchors)] + draw.uniform(-0.09, 0.09, (anchors, 4))
    boxes *= 1 if layout == "detr" else np.tile(size, 2)
    scores = np.round(draw.random((anchors, classes)) ** classes * 64) / 64
    if layout == "rows":
        corners = [boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]
        return np.column_stack([*corners, scores.max(1), scores.argmax(1)]).astype("f4")
    objectness = draw.random((anchors, int(layout == "yolov5")))
    rows = np.hstack([boxes, objectness, scores]).astype("f4")
    return rows.T.copy() if layout == "yolo" else rows


def detections(
    output: Any,
    layout: str,
    score: float = 0.25,
    iou: float = 0.45,
    most: int = 100,
    unit: Any = (1, 1),
) -> Rows:
    rows = (output.T if layout == "yolo" else output).astype("f4")
    first, second = (rows[:, at : at + 2].astype("f8") * unit for at in (0, 2))
    if layout == "rows":
        boxes, scores, classes = np.hstack([first, second - first]), rows[:, 4], rows[:, 5]
    else:
        each = rows[:, 5:] if layout == "yolov5" else rows[:, 4:]
        scores = each.max(1) * (rows[:, 4] if layout == "yolov5" else 1)
        boxes, classes = np.hstack([first - second / 2, second]), each.argmax(1)
    kept = []
    for index in np.unique(classes):
        own = np.flatnonzero(classes == index)
        chosen = cv2.dnn.NMSBoxes(boxes[own].tolist(), scores[own].tolist(), score, iou)
        kept += own[np.ravel(chosen).astype(int)].tolist()
    kept.sort(key=lambda anchor: (-scores[anchor], anchor))
    return [
        dict(zip(FIELDS, (*boxes[i].tolist(), float(scores[i]), int(classes[i]))))
        for i in kept[:most]
    ]


def constant_model(output: Any, input_shape: list[int]) -> bytes:
    """Takes a picture, and gives that output whatever the picture shows."""
    shape = [1, *output.shape]
    head = b"".join(field(1, side) for side in shape) + field(2, FLOAT) + field(8, "w")
    body = node("Identity", "w", "y") + field(5, head + field(9, output.tobytes()))
    return model(body, [port("x", [1, *input_shape])], port("y", shape))


def run(control: harness.Control, pipeline: str, array: Any, **fields: Any) -> Any:
    fields.setdefault("shape", list(array.shape))
    return control.run(pipeline, array.tobytes(), type=f"f{8 * array.itemsize}", **fields)


class Arrays(harness.DaemonTest):
    def setUp(self) -> None:
        super().setUp()
        self.control = self.connect()
        self.draw = np.random.default_rng(1)

    def test_every_layout_and_type(self) -> None:
        counts = set()
        for case in range(120):
            layout = LAYOUTS[case % 4]
            anchors = int(self.draw.choice([1, 5, 256, 257, 1000]))
            output = draw_output(self.draw, layout, anchors).astype(("f4", "f2", "f8")[case % 3])
            score, iou = self.draw.choice([0, 0.25, 0.75]), self.draw.choice([0, 0.45, 0.8, 1])
            most = int(self.draw.choice([1, 100, 300]))
            made = run(self.control, f"detect={layout}:score={score}:iou={iou}:max={most}", output)
            self.assertEqual(made, {"boxes": detections(output, layout, score, iou, most)}, case)
            counts.add(len(made["boxes"]))
        self.assertLessEqual({0, 1, 100, 300}, counts)

    def test_limits_that_are_met_exactly(self) -> None:
        rows = np.float32([[0, 0, 4, 1, 0.9, 0], [0, 0, 2, 1, 0.8, 0], [0, 0, 4, 1, 0.5, 7]])
        for options, scores in (("iou=0.5:score=0.5", [0.9, 0.8]), ("iou=0.49", [0.9, 0.5])):
            made = run(self.control, f"detect=rows:{options}", rows)["boxes"]
            self.assertEqual([box["score"] for box in made], np.float32(scores).tolist())
        self.assertEqual(run(self.control, "detect=rows", rows[:0]), {"boxes": []})

    def test_an_anchor_with_a_bad_number_is_left_out(self) -> None:
        for layout in LAYOUTS:
            output = draw_output(self.draw, layout, 400)
            rows = output.T if layout == "yolo" else output
            rows[0::8, 0] = rows[1::8, 4:] = np.nan
            rows[2::8, 3] = rows[3::8, 4] = np.inf
            rows[4::8, 2] = -1e9
            good = rows[np.arange(400) % 8 > 4]
            expected = detections(good.T if layout == "yolo" else good, layout)
            self.assertTrue(expected)
            self.assertEqual(run(self.control, f"detect={layout}", output)["boxes"], expected)
        one_class = np.float32([[5, 5, 2, 2, np.nan, 0.5]])
        self.assertEqual(run(self.control, "detect=detr", one_class)["boxes"][0]["index"], 1)
        no_class = np.float32([[0, 0, 1, 1, 0.9, index] for index in (-1, 0.5, np.nan, 1e20)])
        self.assertEqual(run(self.control, "detect=rows", no_class)["boxes"], [])

    def test_a_stack_with_a_score_for_each_item(self) -> None:
        outputs = np.stack([draw_output(self.draw, "rows", 300) for _ in range(70)])
        own = [{"score": i / 70} for i in range(70)]
        for params in (own, own[35]):
            made = run(
                self.control,
                "detect=rows:score={score}",
                outputs,
                shape=[1, 300, 6],
                stack=70,
                params=params,
            )
            scores = [i / 70 if params is own else 0.5 for i in range(70)]
            expected = [{"boxes": detections(o, "rows", s)} for o, s in zip(outputs, scores)]
            self.assertEqual(made["items"], expected)

    def test_a_long_item_goes_in_slices(self) -> None:
        output = draw_output(self.draw, "yolo", 60000 if harness.BACKEND == "cuda" else 8400)
        with harness.Daemon("--slice-us", "100") as daemon, daemon.connect() as control:
            for iou in (0.1, 0.7):
                made = run(control, f"detect=yolo:iou={iou}:score=0.9:max=300", output)
                self.assertEqual(made["boxes"], detections(output, "yolo", 0.9, iou, 300))
            self.assertGreater(daemon.status()["batches"]["sliced"], 2)

    def test_a_wrong_shape_is_refused_with_the_layouts(self) -> None:
        wanted = "yolo takes (4 + classes, N), yolov5 (N, 5 + classes), rows (N, 6) and detr (N, 4"
        for layout, kind, shape, part in (
            ("yolo", "f32", [4, 100], wanted),
            ("yolo", "f32", [300, 6], wanted),
            ("yolo", "f32", [2100, 84], wanted),
            ("yolo", "f32", [2, 6, 100], wanted),
            ("yolo", "f32", [1000], wanted),
            ("yolov5", "f32", [100, 5], wanted),
            ("yolov5", "f32", [84, 2100], wanted),
            ("detr", "f32", [84, 2100], wanted),
            ("rows", "f32", [100, 7], "does not fit an array of f32 (100, 7)"),
            ("rows", "i32", [100, 6], "needs a model's output of floats"),
            ("rows", "f32", [262145, 6], "at most 262144"),
        ):
            data = text(bytes(4 * int(np.prod(shape))))
            reply = self.control.ask(
                "run", pipeline=f"detect={layout}", data=data, type=kind, shape=shape
            )
            self.assertIn(part, reply["error"]["message"])


class Models(ModelTest):
    def check(self, control: harness.Control, moves: Moves, case: int, draw: Any) -> None:
        layout = LAYOUTS[case % 4]
        width, height = moves.size
        output = draw_output(draw, layout, 200, moves.size)
        is_planar = case % 3 > 0
        load(
            control,
            constant_model(output, [1, height, width] if is_planar else [height, width, 1]),
            f"m{case}",
        )
        tensor = "tensor" if is_planar else "tensor:layout=hwc"
        pipeline = (
            f"{moves.text},{tensor},model=m{case}{',scale=1' * (case % 5 == 0)},detect={layout}"
        )
        width, height = moves.source
        made = control.run(
            pipeline, bytes(width * height), format="gray", width=width, height=height
        )["boxes"]
        expected = detections(output, layout, unit=moves.size if layout == "detr" else (1, 1))
        for box in expected:
            for axis, (start, length) in enumerate((("x", "width"), ("y", "height"))):
                low, high = moves.back(axis, box[start], box[length])
                box[start], box[length] = low, high - low
        self.assertTrue(expected)
        made_table, table = (
            [[box[f] for f in FIELDS] for box in rows] for rows in (made, expected)
        )
        np.testing.assert_allclose(made_table, table, rtol=0, atol=1e-9, err_msg=pipeline)

    def test_boxes_are_in_the_source_picture_and_clipped_to_it(self) -> None:
        control = self.serve()
        draw = np.random.default_rng(2)
        for case in range(16):
            self.check(control, draw_moves(draw), case, draw)

    def test_a_real_detector_finds_the_one_face(self) -> None:
        self.put("faces.onnx", harness.sample("models/faces.onnx").read_bytes())
        face, rocket = (harness.sample(f"coded/{name}") for name in ("face_1.jpeg", "rocket.jpg"))
        control = self.serve()
        pipeline = "decode,convert=rgb,resize=320x240,tensor:mean=0.5:std=0.5"
        pipeline += ",model=faces,detect=yolo:score=0.7"
        (box,) = control.run(pipeline, face.read_bytes())["boxes"]
        np.testing.assert_allclose([box[f] for f in FIELDS[:4]], [315, 198, 274, 404], atol=2)
        self.assertEqual(control.run(pipeline, rocket.read_bytes()), {"boxes": []})


if __name__ == "__main__":
    harness.main()
