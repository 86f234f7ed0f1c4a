"""Extension blocks on the ring, from a client written from docs/protocol.md alone."""

from __future__ import annotations

import base64
import dataclasses
import mmap
import os
import random
import signal
import struct
from typing import Any

import harness
from harness import Control, Daemon, stats_of, wait_for
from test_protocol import (
    BAD_HANDLE,
    BAD_RANGE,
    BAD_REQUEST,
    CONTINUES,
    COPY,
    GRAY,
    MORE_FOLLOWS,
    OVERLAP,
    STATS,
    Ring,
    memfd,
)

BAD_SHAPE, LIMIT, BAD_ARGUMENT = 3, 8, 19
FIRST_FRAME, EXTENDED = 32, 64
NV12, ARRAY_FORMAT, TENSOR_F32 = 4, 15, 8
I16, U64, F32 = 3, 6, 9
REGION_BYTES = 8 << 20
UNTOUCHED = b"\xee"
LAYOUT = struct.Struct("Q6I8Q6d48s")

Span = tuple[int, int, int, int]


def section(kind: int, body: bytes) -> bytes:
    return struct.pack("II", kind, len(body)) + body + UNTOUCHED * (-len(body) % 8)


def array(element_type: int, *dimensions: int) -> bytes:
    rank = len(dimensions)
    return section(1, struct.pack(f"II{rank}Q", element_type, rank, *dimensions))


def stack(count: int) -> bytes:
    return section(2, struct.pack("Q", count))


def parameters(*sets: str, count: int | None = None) -> bytes:
    text = "".join(f"{lines}\0" for lines in sets).encode()
    return section(3, struct.pack("Q", len(sets) if count is None else count) + text)


def outputs(*spans: Span) -> bytes:
    return section(4, b"".join(struct.pack("4Q", *span) for span in spans))


def layouts(span: Span) -> bytes:
    return section(5, struct.pack("4Q", *span))


def read_record(fields: list[dict[str, Any]], record: bytes) -> dict[str, Any]:
    """Reads any record by its table of fields."""
    read = {}
    for field in fields:
        if field["type"] == "number":
            code = [None, "Q", "q", "d"][record[field["type_offset"]]]
        else:
            code = {"u64": "Q", "f64": "d"}[field["type"]]
        if not code or (field.get("null_if_empty") and not any(record[:8])):
            read[field["name"]] = None
            continue
        words = struct.unpack_from(f"{field.get('length', 1)}{code}", record, field["offset"])
        read[field["name"]] = list(words) if "length" in field else words[0]
    return read


@dataclasses.dataclass
class Job:
    pipeline: int
    inputs: list[Span]
    block: bytes | Span
    output: Span | None = None
    second: Span | None = None
    image: tuple[int, int, int] = (0, 0, 0)
    flags: int = 0


@dataclasses.dataclass
class Outcome:
    status: int
    format: int
    record: bytes
    message: str


class Client:
    """A ring and one region, whose memory is handed out and never reused."""

    def __init__(self, control: Control) -> None:
        self.control = control
        self.ring = Ring(control)
        with memfd(UNTOUCHED * REGION_BYTES) as fd:
            self.region = control.result("map", [fd])["handle"]
            self.memory = mmap.mmap(fd, REGION_BYTES)
        self.used = 0

    def close(self) -> None:
        self.memory.close()
        self.ring.memory.close()

    def open(self, text: str) -> int:
        return self.control.result("open", pipeline=text)["handle"]

    def room(self, size: int, pitch: int = 0) -> Span:
        self.used += size + 1
        return self.region, self.used - size - 1, size, pitch

    def put(self, data: bytes, pitch: int = 0) -> Span:
        span = self.room(len(data), pitch)
        self.memory[span[1] : span[1] + len(data)] = data
        return span

    def get(self, span: Span) -> bytes:
        return self.memory[span[1] : span[1] + span[2]]

    def submit(self, *jobs: Job) -> None:
        for slot, job in enumerate(jobs):
            spans = (
                job.inputs,
                [job.output] if job.output else [],
                [job.second] if job.second else [],
            )
            self.ring.fill(slot, job.pipeline, *spans, image=job.image, flags=job.flags | EXTENDED)
            block = self.put(job.block) if isinstance(job.block, bytes) else job.block
            at = self.ring.jobs + 256 * slot + 32 + 32 * sum(map(len, spans))
            struct.pack_into("4Q", self.ring.memory, at, *block)
        self.ring.publish(*range(len(jobs)))

    def is_done(self) -> bool:
        return struct.unpack_from("Q", self.ring.memory, 384)[0] == self.ring.count

    def outcome(self, slot: int) -> Outcome:
        memory, at = self.ring.memory, self.ring.messages + 256 * slot
        status, kind, record = struct.unpack_from("II56s", memory, self.ring.results + 64 * slot)
        message = memory[at : at + 256].split(b"\0")[0].decode() if status else ""
        return Outcome(status, kind, record, message)

    def run(self, *jobs: Job) -> list[Outcome]:
        self.submit(*jobs)
        wait_for(self.is_done)
        return [self.outcome(slot) for slot in range(len(jobs))]


class RingTest(harness.DaemonTest):
    def setUp(self) -> None:
        super().setUp()
        self.draw = random.Random(1)
        self.client = self.join(self.daemon)

    def join(self, daemon: Daemon) -> Client:
        control = daemon.connect()
        self.addCleanup(control.close)
        client = Client(control)
        self.addCleanup(client.close)
        return client

    def succeed(self, *jobs: Job) -> Outcome:
        outcomes = self.client.run(*jobs)
        self.assertEqual([outcome.message for outcome in outcomes], [""] * len(jobs))
        return outcomes[0]


class Blocks(RingTest):
    def test_the_daemon_lists_the_feature_and_an_empty_block_says_nothing(self) -> None:
        client = self.client
        self.assertIn("extension", client.ring.attached["features"])
        for block in (b"", (0, 0, 0, 0), parameters("")):
            outcome = self.succeed(Job(client.open("stats"), [client.put(b"\1\2\x09")], block))
            self.assertEqual(outcome.format, STATS)
            self.assertEqual(struct.unpack("7Q", outcome.record), (3, 1, 9, 12, 3, 0, 0))

    def test_jobs_with_different_parameters_run_together(self) -> None:
        client = self.client
        pipeline, row = client.open("crop={box},flip={side}"), client.put(bytes(range(200)))
        made = [client.room(50) for _ in range(100)]
        blocks = [parameters(f"side=h\nbox={x},0,{1 + x // 2},1") for x in range(100)]
        before = self.daemon.status()["batches"]["launched"]
        image = (GRAY, 200, 1)
        self.succeed(*(Job(pipeline, [row], *pair, image=image) for pair in zip(blocks, made)))
        self.assertLess(self.daemon.status()["batches"]["launched"] - before, 10)
        for x, span in enumerate(made):
            expected = bytes(range(x, x + 1 + x // 2))[::-1]
            self.assertEqual(client.get(span), expected.ljust(50, UNTOUCHED))
            size, width = struct.unpack_from("QI", client.outcome(x).record)
            self.assertEqual((size, width), (len(expected), len(expected)))

    def test_every_record_is_read_by_its_table(self) -> None:
        client = self.client
        text = "summary[a];stats[b];histogram[c]"
        opened = client.control.result("open", pipeline=text, details=True)
        for values in ([1000, -5, 7, -3000, 0, 1], []):
            data, shape = struct.pack(f"{len(values)}h", *values), [len(values) // 3, 3]
            made = [client.room(result["size"]) for result in opened["results"]]
            block = outputs(*made) + array(I16, *shape)
            job = Job(opened["handle"], [client.put(data)], block, image=(ARRAY_FORMAT, 0, 0))
            self.assertEqual(self.succeed(job).record[:48], client.get(made[0]))
            read = {
                result["name"]: read_record(result["fields"], client.get(span))
                for result, span in zip(opened["results"], made)
            }
            self.assertEqual(read, client.control.run(text, data, type="i16", shape=shape))
            self.assertEqual((read["a"]["sum"], read["b"]), (sum(values), stats_of(data)))

    def test_a_stack_may_have_padding_and_separate_planes(self) -> None:
        client = self.client
        pipeline = client.open("convert=rgb[colour];convert=gray,stats[luma]")
        # The smaller frames are used where they lie, and the larger ones are copied.
        for width, height in [(6, 4), (260, 200)]:
            pitch, out_pitch, image = width + 5, 3 * width + 2, (NV12, width, height)
            frames = [
                [self.draw.randbytes(width) for _ in range(height * 3 // 2)] for _ in range(3)
            ]
            keys = {"format": "nv12", "width": width, "height": height}
            whole, luma, chroma = (
                client.put(b"\0\0\0\0\0".join(row for rows in frames for row in rows[part]), pitch)
                for part in (slice(None), slice(height), slice(height, None))
            )
            for inputs in ([whole], [luma, chroma]):
                colour, records = (
                    client.room(3 * height * out_pitch, out_pitch),
                    client.room(150, 50),
                )
                self.succeed(
                    Job(pipeline, inputs, stack(3) + outputs(colour, records), image=image)
                )
                expected = b""
                for i, rows in enumerate(frames):
                    made = client.control.run("convert=rgb", b"".join(rows), **keys)
                    packed = base64.b64decode(made["data"])
                    for y in range(height):
                        expected += packed[3 * width * y :][: 3 * width] + 2 * UNTOUCHED
                    record = struct.unpack_from("5Q10s", client.get(records), 50 * i)
                    stats = stats_of(b"".join(rows[:height]))
                    self.assertEqual(record, (*stats.values(), 10 * UNTOUCHED))
                self.assertEqual(client.get(colour), expected)

    def test_a_stack_and_its_records_may_lie_in_a_buffer(self) -> None:
        client = self.client
        buffer = client.control.result("allocate", size=1 << 20)["handle"]
        data, made = self.draw.randbytes(5000 * 7), client.room(5000 * 40)
        source, records = (buffer, 1, len(data), 0), (buffer, 100000, made[2], 0)
        self.assertEqual(client.ring.run(0, [client.put(data)], [source], flags=COPY)[0], 0)
        self.succeed(Job(client.open("stats"), [source], stack(5000), records))
        self.assertEqual(client.ring.run(0, [records], [made], flags=COPY)[0], 0)
        expected = [tuple(stats_of(data[at : at + 7]).values()) for at in range(0, len(data), 7)]
        self.assertEqual(list(struct.iter_unpack("5Q", client.get(made))), expected)

    def test_layouts_are_written_for_as_many_items_as_fit(self) -> None:
        client = self.client
        pipeline = client.open("crop={box},resize=4x2,tensor[input];stats[all]")
        sets = [f"box={x}/1/8/{2 + 2 * x}" for x in range(3)]
        for given, room, rows in [(sets, 6, 3), (sets, 5, 2), (sets[:1], 6, 1)]:
            span = client.room(room * LAYOUT.size)
            block = layouts(span) + parameters(*given) + stack(3)
            block += outputs(client.room(3 * 32), client.room(3 * 40))
            self.succeed(Job(pipeline, [client.put(bytes(300))], block, image=(GRAY, 10, 10)))
            expected = b""
            for x in range(rows):
                shape = [32, TENSOR_F32, F32, 4, 2, 1, 3, 1, 2, 4, *[0] * 5]
                expected += LAYOUT.pack(*shape, 2, 0, x, 0, 1 + x, 1, b"")
                expected += LAYOUT.pack(40, STATS, U64, 0, 0, 0, 1, 5, *[0] * 13, b"")
            self.assertEqual(client.get(span), expected.ljust(span[2], UNTOUCHED))

    def test_pieces_of_an_item_keep_each_of_its_records(self) -> None:
        client = self.client
        pipeline, data = client.open("histogram[a];stats[b]"), self.draw.randbytes(999)
        made = client.room(2048), client.room(40)
        for part, flags in [(data[:500], MORE_FOLLOWS), (data[500:], CONTINUES)]:
            self.succeed(Job(pipeline, [client.put(part)], outputs(*made), flags=flags))
        self.assertEqual(
            struct.unpack("256Q", client.get(made[0])), (*map(data.count, range(256)),)
        )
        self.assertEqual(struct.unpack("5Q", client.get(made[1])), (*stats_of(data).values(),))


class BadJobs(RingTest):
    """Each bad job is submitted between two good ones, while another client has one too."""

    def setUp(self) -> None:
        super().setUp()
        client = self.client
        self.other = self.join(self.daemon)
        self.pipeline = client.open("threshold={level}")
        self.source, self.made = client.put(b"\1\2\3\4"), client.room(1000)
        self.level = parameters("level=2")
        self.job = Job(self.pipeline, [self.source], self.level, self.made, image=(GRAY, 2, 2))

    def good_job(self, client: Client) -> Job:
        block = parameters("level=1", "level=3") + stack(2)
        spans = [client.put(b"\1\2\3\4")], block, client.room(4)
        return Job(client.open("threshold={level}"), *spans, image=(GRAY, 2, 1))

    def assert_good(self, client: Client, job: Job, outcome: Outcome) -> None:
        self.assertEqual((outcome.status, client.get(job.output)), (0, b"\0\xff\0\xff"))

    def assert_fails_alone(self, status: int, part: str, **changes: Any) -> None:
        first, last = self.good_job(self.client), self.good_job(self.client)
        others = self.good_job(self.other)
        self.other.submit(others)
        outcomes = self.client.run(first, dataclasses.replace(self.job, **changes), last)
        with self.subTest(part):
            self.assertIn(part, outcomes[1].message)
            self.assertEqual(outcomes[1].status, status)
        self.assertEqual(self.client.get(self.made), UNTOUCHED * 1000)
        self.assert_good(self.client, first, outcomes[0])
        self.assert_good(self.client, last, outcomes[2])
        wait_for(self.other.is_done)
        self.assert_good(self.other, others, self.other.outcome(0))

    def test_the_job_that_the_others_change_is_good(self) -> None:
        self.succeed(self.job)
        self.assertEqual(self.client.get(self.made)[:5], b"\0\0\xff\xff" + UNTOUCHED)

    def test_bad_labels_are_refused_when_the_pipeline_is_opened(self) -> None:
        for text, part in [
            ("flip=h[a];[b]stats", "unknown label [b] at column 12"),
            ("flip=h[a];stats", "[a] is unused"),
            ("stats[s];[a]flip=h[b];[b]flip=v[a]", "the chains form a cycle"),
        ]:
            job = self.good_job(self.client)
            self.client.submit(job)
            error = self.client.control.ask("open", pipeline=text)["error"]
            self.assertEqual(error["code"], "bad_pipeline")
            self.assertIn(part, error["message"])
            wait_for(self.client.is_done)
            self.assert_good(self.client, job, self.client.outcome(0))

    def test_bad_parameters(self) -> None:
        for block, status, part in [
            (b"", BAD_ARGUMENT, "{level} is missing"),
            (parameters(""), BAD_ARGUMENT, "{level} is missing"),
            (parameters("level=256"), BAD_ARGUMENT, '"256" is not a number from 0 to 255'),
            (parameters("level="), BAD_ARGUMENT, "the level is empty"),
            (parameters("level"), BAD_ARGUMENT, "not name=value"),
            (parameters("level=1\nlevel=1"), BAD_ARGUMENT, "given twice"),
            (parameters("Level=1"), BAD_ARGUMENT, '"Level": the pipeline has {level}'),
            (parameters("level=1".ljust(4096)), LIMIT, "longer than 4095 bytes"),
            (parameters("level=1", "level=2"), BAD_ARGUMENT, "2 sets of parameters for 1 items"),
        ]:
            self.assert_fails_alone(status, part, block=block)
        for block, status, part in [
            (parameters("level=1", "level=-1"), BAD_ARGUMENT, "item 1: parameter {level}"),
            (parameters("level=1", count=2), BAD_REQUEST, "end too soon"),
            (parameters("level=1", "level=2", count=1), BAD_REQUEST, "more sets"),
            (parameters("level=1", "level=2", "level=3", count=2), BAD_REQUEST, "more sets"),
        ]:
            self.assert_fails_alone(status, part, block=stack(2) + block, image=(GRAY, 2, 1))

    def test_malformed_blocks(self) -> None:
        span = struct.pack("4Q", *self.made)
        for extra, status, part in [
            (b"\2\0\0", BAD_REQUEST, "ends within a section"),
            (stack(1)[:-1], BAD_REQUEST, "ends within a section"),
            (struct.pack("II", 2, 2**32 - 1), BAD_REQUEST, "ends within a section"),
            (bytes(8), BAD_REQUEST, "unknown kind 0"),
            (section(8, bytes(8)), BAD_REQUEST, "unknown kind 8: it may need a later daemon"),
            (section(7, bytes(8)), BAD_REQUEST, "seed section, of 8 bytes, has a wrong size"),
            (self.level, BAD_REQUEST, "two parameters sections"),
            (section(1, bytes(4)), BAD_REQUEST, "array section, of 4 bytes"),
            (section(1, struct.pack("IIQ", 0, 2, 4)), BAD_REQUEST, "array section, of 16 bytes"),
            (stack(0), BAD_REQUEST, "stack section"),
            (section(2, bytes([1] * 16)), BAD_REQUEST, "stack section, of 16 bytes"),
            (stack(2**20 + 1), LIMIT, "1048577 items"),
            (stack(2**32 + 1), LIMIT, "4294967297 items"),
            (outputs(), BAD_REQUEST, "outputs section, of 0 bytes"),
            (section(4, span + bytes(8)), BAD_REQUEST, "outputs section, of 40 bytes"),
            (outputs(*[self.made] * 17), BAD_REQUEST, "outputs section, of 544 bytes"),
            (section(5, span[:24]), BAD_REQUEST, "layouts section, of 24 bytes"),
        ]:
            self.assert_fails_alone(status, part, block=self.level + extra)
        for block, status, part in [
            (parameters(), BAD_REQUEST, "parameters section"),
            (section(3, struct.pack("Q", 1) + b"level=2"), BAD_REQUEST, "ends with a NUL"),
            (stack(4097) + parameters(*[""] * 4097), LIMIT, "4097 sets"),
        ]:
            self.assert_fails_alone(status, part, block=block)

    def test_a_block_in_the_wrong_place(self) -> None:
        client = self.client
        buffer = client.control.result("allocate", size=64)["handle"]
        for span, status, part in [
            ((client.region, 0, 2**20 + 1, 0), LIMIT, "1048577 bytes"),
            ((client.region, REGION_BYTES - 7, 8, 0), BAD_RANGE, "extension block is outside"),
            ((self.other.region, 0, 8, 0), BAD_HANDLE, "extension block is in region"),
            ((buffer, 0, 8, 0), BAD_REQUEST, "not a buffer"),
        ]:
            self.assert_fails_alone(status, part, block=span)
        copy = {"pipeline": 0, "image": (0, 0, 0), "flags": COPY, "output": (buffer, 0, 4, 0)}
        self.assert_fails_alone(BAD_REQUEST, "no pipeline or extension block", **copy)

    def test_inputs_that_do_not_match_their_blocks(self) -> None:
        stats = {"pipeline": self.client.open("stats")}
        typed = {**stats, "image": (ARRAY_FORMAT, 0, 0)}
        plain = {**stats, "image": (0, 0, 0)}
        for block, changes, status, part in [
            (b"", typed, BAD_SHAPE, "needs its type and dimensions"),
            (array(I16, 2), plain, BAD_SHAPE, "has the format array"),
            (array(12, 2), typed, BAD_SHAPE, "no element type 12"),
            (array(I16, 3), typed, BAD_SHAPE, "4 bytes, which is not 1 item of 6"),
            (array(I16, *[1] * 9), typed, LIMIT, "9 dimensions"),
            (array(I16, 2**63, 2), typed, BAD_SHAPE, "larger than any memory"),
            (array(0, 2**50 + 1) + stack(2**14), typed, BAD_SHAPE, "not 16384 items"),
            (stack(3), plain, BAD_SHAPE, "4 bytes, which is not 3 items"),
            (stack(2), stats, BAD_SHAPE, "too short for 2 items of gray 2x2"),
            (stack(3), {**stats, "image": (GRAY, 1, 1)}, BAD_SHAPE, "3 items take 3"),
            (stack(2), {**plain, "flags": MORE_FOLLOWS}, BAD_REQUEST, "not pieces"),
            (stack(2), {**plain, "output": None}, BAD_SHAPE, "has no output"),
        ]:
            self.assert_fails_alone(status, part, block=block, **changes)

    def test_outputs_that_do_not_suit(self) -> None:
        client = self.client
        region, at = self.made[:2]
        buffer = client.control.result("allocate", size=999)["handle"]
        two = {"pipeline": client.open("flip=h[image];stats[record]"), "output": None}
        image, record = (region, at, 4, 0), (region, at + 4, 40, 0)
        both = outputs(image, record)
        for block, status, part in [
            (b"", BAD_SHAPE, "2 results, and the job has 0 outputs"),
            (outputs(image), BAD_SHAPE, "2 results, and the job has 1 output:"),
            (outputs((region, at, 3, 0), record), BAD_SHAPE, "[image], the output is too short"),
            (outputs(image, (region, at + 4, 39, 0)), BAD_SHAPE, "39 of 40 bytes"),
            (outputs(image, (region, at + 3, 40, 0)), OVERLAP, "overlaps another output"),
            (outputs(self.source, record), OVERLAP, "overlaps the input"),
            (both + layouts((region, at + 44, 383, 0)), BAD_REQUEST, "at least 384 bytes"),
            (both + layouts((buffer, 0, 384, 0)), BAD_REQUEST, "of a region"),
            (both + layouts((region, at + 43, 384, 0)), OVERLAP, "overlaps"),
        ]:
            self.assert_fails_alone(status, part, block=block, **two)
        self.assert_fails_alone(
            BAD_REQUEST, "both in its entry", block=outputs(record), pipeline=two["pipeline"]
        )
        halves = {"block": self.level + stack(2), "image": (GRAY, 2, 1)}
        self.assert_fails_alone(
            BAD_SHAPE, "2 items of gray 2x1: 3 of 4", output=(region, at, 3, 0), **halves
        )

    def test_nothing_may_be_written_over_the_block(self) -> None:
        client = self.client
        block = client.put(self.level)
        self.assert_fails_alone(OVERLAP, "overlaps the extension block", block=block, output=block)
        block = client.put(self.level + layouts((client.region, client.used, 192, 0)))
        self.assert_fails_alone(OVERLAP, "overlaps the extension block", block=block)


class Lifetimes(RingTest):
    FRAMES = 200

    def long_job(self, client: Client) -> Job:
        """Each frame of this stack takes a batch of its own."""
        frames = client.put(bytes(i * i % 251 for i in range(self.FRAMES)))
        sets = [f"side={'hv'[i % 2]}" for i in range(self.FRAMES)]
        block = stack(self.FRAMES) + parameters(*sets)
        pipeline = client.open("resize=300x300:nearest,flip={side},diff,stats")
        return Job(pipeline, [frames], block, client.room(40 * self.FRAMES), image=(GRAY, 1, 1))

    def assert_differences(self, client: Client, job: Job, before: int | None = None) -> None:
        self.assertEqual(client.outcome(0).message, "")
        levels = client.get(job.inputs[0])
        earlier = [levels[0] if before is None else before, *levels]
        records = struct.iter_unpack("5Q", client.get(job.output))
        expected = [90000 * abs(a - b) for a, b in zip(levels, earlier)]
        self.assertEqual([record[3] for record in records], expected)

    def test_unmapping_the_blocks_region_waits_for_the_job(self) -> None:
        client = self.client
        job = self.long_job(client)
        with memfd(job.block) as fd:
            region = client.control.result("map", [fd])["handle"]
        job.block = (region, 0, len(job.block), 0)
        client.submit(job)
        client.control.result("unmap", handle=region)
        self.assertTrue(client.is_done())
        self.assert_differences(client, job)
        self.assertEqual(client.run(job)[0].status, BAD_HANDLE)

    def test_closing_a_pipeline_waits_for_stacks_that_are_still_in_the_ring(self) -> None:
        client = self.client
        pipeline, source = client.open("stats"), client.put(self.draw.randbytes(3000))
        jobs = [Job(pipeline, [source], stack(3000), client.room(40 * 3000)) for _ in range(30)]
        client.submit(*jobs)
        client.control.result("close", handle=pipeline)
        self.assertTrue(client.is_done())
        expected = b"".join(
            struct.pack("5Q", 1, byte, byte, byte, 1) for byte in client.get(source)
        )
        self.assertEqual({client.get(job.output) for job in jobs}, {expected})

    def test_a_new_worker_runs_a_stack_of_frames_again_from_the_same_state(self) -> None:
        daemon = Daemon()
        self.addCleanup(daemon.directory.cleanup)
        self.addCleanup(daemon.process.wait)
        self.addCleanup(daemon.process.terminate)
        client = self.join(daemon)
        job = self.long_job(client)
        client.run(job)
        before = daemon.status()
        client.submit(job)
        wait_for(lambda: daemon.status()["batches"]["launched"] > before["batches"]["launched"] + 2)
        os.kill(before["worker"]["pid"], signal.SIGKILL)
        wait_for(client.is_done)
        self.assert_differences(client, job, before=client.get(job.inputs[0])[-1])
        client.run(dataclasses.replace(job, flags=FIRST_FRAME))
        self.assert_differences(client, job)
        self.assertEqual(daemon.status()["worker"]["restarts"], 1)

    def test_a_client_that_leaves_in_the_middle_of_a_stack_leaves_nothing(self) -> None:
        self.client.control.close()
        for _ in range(5):
            client = self.join(self.daemon)
            before = self.daemon.status()["batches"]["launched"]
            client.submit(self.long_job(client), self.long_job(client))
            wait_for(lambda before=before: self.daemon.status()["batches"]["launched"] > before)
            client.control.close()
        wait_for(lambda: self.daemon.status()["regions"]["count"] == 0)
        client = self.join(self.daemon)
        job = self.long_job(client)
        client.run(job)
        self.assert_differences(client, job)

    def test_a_block_that_changes_while_it_is_read_harms_only_its_jobs(self) -> None:
        client, other = self.client, self.join(self.daemon)
        block = stack(4) + parameters(*(f"box={x},0,2,2" for x in range(4)))
        block += outputs(client.room(99), client.room(999)) + layouts(client.room(999))
        span = client.put(block)
        pipeline = client.open("crop={box}[a];stats[b]")
        job = Job(pipeline, [client.put(bytes(4 * 16))], span, image=(GRAY, 8, 2))
        good = self.long_job(other)
        other.submit(good)
        statuses = set()
        for turn in range(40):
            client.memory[span[1] : span[1] + len(block)] = block
            client.submit(*[job] * 200)
            while turn % 4 and not client.is_done():
                at = self.draw.randrange(len(block))
                client.memory[span[1] + at] = self.draw.choice([0, 1, 8, 255])
                client.memory[span[1] + at] = block[at]
            wait_for(client.is_done)
            statuses |= {client.outcome(slot).status for slot in range(200)}
        self.assertIn(0, statuses)
        wait_for(other.is_done)
        self.assert_differences(other, good)


if __name__ == "__main__":
    harness.main()
