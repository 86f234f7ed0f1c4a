"""Packets on the ring, from a client that has no library and makes mistakes."""

from __future__ import annotations

import base64
import os
import re
import signal
import struct
import unittest
from pathlib import Path

import harness
from harness import Daemon, wait_for
from model_bytes import field, model, node, port
from model_daemon import LIBRARY, NO_LIBRARY, load
from test_protocol import BAD_HANDLE, BAD_RANGE, BAD_REQUEST, GRAY, MORE_FOLLOWS
from test_ring_extension import (
    BAD_SHAPE,
    LIMIT,
    Client,
    Job,
    RingTest,
    Span,
    outputs,
    section,
    stack,
)

CONFIG, ABSENT = 1, 8
KEY, DAMAGED, KEPT = 1, 2, 16
FRAME_BYTES = 160
STATS = "decode=h264,stats"


def read_packets() -> list[bytes]:
    """Each picture of this clip is one slice."""
    data = Path(os.environ["CUBATCH_TEST_CLIPS"], "live.h264").read_bytes()
    return re.findall(rb".*?\0\0\x01[\x41\x65].*?(?=\0?\0\0\x01|\Z)", data, re.DOTALL)


def packet(room: Span, time: int = 0, flags: int = 0) -> bytes:
    return section(6, struct.pack("qQ4Q", time, flags, *room))


class Video:
    def __init__(self, client: Client, text: str = STATS) -> None:
        self.client = client
        self.pipeline = client.open(text)
        self.rooms: list[Span] = []

    def job(self, data: bytes, flags: int = 0, more: bytes = b"") -> Job:
        self.rooms.append(self.client.room(FRAME_BYTES))
        block = packet(self.rooms[-1], len(self.rooms) - 1, flags) + more
        return Job(self.pipeline, [self.client.put(data)], block)

    def frame(self, index: int) -> tuple[int, int, int]:
        """The time, the flags other than that for software, and the width."""
        time, flags, _, width = struct.unpack_from("qIII", self.client.get(self.rooms[index]))
        return time, flags & ~4, width

    def play(self, packets: list[bytes]) -> list[bytes]:
        return [outcome.record for outcome in self.client.run(*map(self.job, packets))]


class Packets(RingTest):
    def setUp(self) -> None:
        super().setUp()
        self.packets = read_packets()
        self.whole = Video(self.client).play(self.packets)
        self.assertEqual(len(set(self.whole)), 50)

    def test_a_bad_packet_fails_alone_and_counts_as_lost(self) -> None:
        client, video = self.client, Video(self.client)
        data, room = client.put(self.packets[1]), client.room(FRAME_BYTES)
        buffer = client.control.result("allocate", size=4096)["handle"]
        own, good = video.pipeline, packet(room)
        cases = [
            (Job(own, [data], b""), BAD_REQUEST, "its jobs are packets"),
            (Job(own, [data], section(6, bytes(40))), BAD_REQUEST, "wrong size"),
            (Job(own, [data], good + good), BAD_REQUEST, "two packet sections"),
            (Job(own, [data], packet(room, flags=16)), BAD_REQUEST, "reserved flags"),
            (Job(own, [data], packet(room, flags=ABSENT)), LIMIT, "may have 0"),
            (Job(own, [client.room(40000)], packet(room, flags=CONFIG)), LIMIT, "32768"),
            (Job(own, [(client.region, 0, 1 << 40, 0)], good), LIMIT, "16777216"),
            (Job(own, [(client.region, 1 << 63, 9, 0)], good), BAD_RANGE, "the packet"),
            (Job(own, [(7, 0, 9, 0)], good), BAD_HANDLE, "the packet"),
            (Job(own, [(buffer, 0, 9, 0)], good), BAD_REQUEST, "lies in a region"),
            (Job(own, [data], packet((buffer, 0, 160, 0))), BAD_REQUEST, "lies in a region"),
            (Job(own, [data], packet(client.room(159))), BAD_REQUEST, "160 bytes"),
            (Job(own, [data], packet((0, 0, 0, 0))), BAD_REQUEST, "160 bytes"),
            (Job(own, [data], packet((client.region, 8 << 20, 160, 0))), BAD_RANGE, "the frame"),
            (Job(own, [data, data], good), BAD_SHAPE, "plain bytes"),
            (Job(own, [data], good + stack(2)), BAD_SHAPE, "plain bytes"),
            (Job(own, [data], good, image=(GRAY, 1, 1)), BAD_SHAPE, "plain bytes"),
            (Job(own, [data], good, flags=MORE_FOLLOWS), BAD_SHAPE, "plain bytes"),
            (Job(client.open("stats"), [data], good), BAD_REQUEST, "decode=CODEC"),
        ]
        video.play(self.packets[:1])
        for (_, status, part), outcome in zip(cases, client.run(*(case[0] for case in cases))):
            self.assertEqual(outcome.status, status, outcome.message)
            self.assertIn(part, outcome.message)
        self.assertEqual(video.play(self.packets[1:]), self.whole[1:])
        self.assertEqual((video.frame(1), video.frame(12)), ((1, DAMAGED, 192), (12, KEY, 192)))

    def test_a_cancelled_job_drops_only_its_results(self) -> None:
        video, ring = Video(self.client), self.client.ring
        worker = self.daemon.status()["worker"]["pid"]
        os.kill(worker, signal.SIGSTOP)
        try:
            wait_for(lambda: ") T " in Path(f"/proc/{worker}/stat").read_text())
            self.client.submit(*map(video.job, self.packets[:9]))
            ring.memory[ring.jobs + 256 * 3 + 23] = 1
        finally:
            os.kill(worker, signal.SIGCONT)
        wait_for(self.client.is_done)
        self.assertIn("cancelled", self.client.outcome(3).message)
        self.assertEqual([self.client.outcome(i).record for i in range(4, 9)], self.whole[4:9])

    def test_entries_that_change_after_submission_harm_nobody(self) -> None:
        client, ring, other = self.client, self.client.ring, self.join(self.daemon)
        videos = [Video(client), Video(client, "decode=h264,convert=gray,diff,stats")]
        handles = [video.pipeline for video in videos] + [client.open("stats"), 0]
        for _ in range(4):
            start = client.used
            client.submit(*(video.job(data) for data in self.packets for video in videos))
            other.submit(*map(Video(other).job, self.packets))
            for _ in range(300):
                entry = ring.jobs + 256 * self.draw.randrange(100)
                struct.pack_into("Q", ring.memory, entry, self.draw.choice(handles))
                if self.draw.random() < 0.1:
                    ring.memory[entry + self.draw.randrange(96)] = self.draw.randrange(256)
                    client.memory[self.draw.randrange(start, client.used)] = 1
            wait_for(lambda: client.is_done() and other.is_done())
            self.assertEqual([other.outcome(i).record for i in range(50)], self.whole)

    def test_the_json_commands_say_what_a_video_needs(self) -> None:
        control, handle = self.client.control, self.client.open(STATS)
        data = base64.b64encode(self.packets[0]).decode()
        picture = {"format": "i420", "width": 192, "height": 160}
        for cmd, fields in [
            ("run", {"pipeline": STATS, "data": data}),
            ("run", {"handle": handle, "data": data}),
            ("run", {"pipeline": STATS, "data": "AQ==", "format": "gray", "width": 1, "height": 1}),
            ("describe", {"pipeline": STATS, "size": 100}),
            ("capacity", {"handle": handle, "size": 100}),
        ]:
            self.assertRegex(control.ask(cmd, **fields)["error"]["message"], "video")
        described = control.result("describe", pipeline="decode=h264,convert=rgb", **picture)
        self.assertEqual(described["size"], 3 * 192 * 160)
        self.assertGreater(control.result("capacity", handle=handle, **picture)["items"], 0)


@unittest.skipUnless(LIBRARY, NO_LIBRARY)
class Trials(RingTest):
    def test_a_job_that_waited_for_memory_leaves_its_frame_for_a_trial(self) -> None:
        """Such a job has left the ring, where jobs wait for their models' trials."""
        options = ["--user-device-memory", "24M", "--video-decoder", "cpu"]
        daemon = Daemon("--onnxruntime", LIBRARY, *options)
        self.addCleanup(daemon.stop)
        client, first = self.join(daemon), read_packets()[0]
        axis = field(1, "axis") + field(3, 3) + field(20, 2)
        ports = [port("x", ["n", 1, 1, "k"])], port("y", ["n", 1, 1, None])
        load(client.control, model(node("Concat", "xx", "y", axis), *ports))
        others = [Video(client)]
        others[0].play([first])
        for _ in range((18 << 20) // daemon.status()["video"]["bytes"] - 1):
            others.append(Video(client))
            others[-1].play([first])
        video = Video(client, "decode=h264,convert=gray,resize=4x1,tensor,model=m")
        room = outputs(client.room(32))
        client.submit(video.job(first, more=room))
        client.control.result("close", handle=others[0].pipeline)
        wait_for(client.is_done)
        self.assertEqual((client.outcome(0).message, video.frame(0)), ("", (0, KEY | KEPT, 192)))
        self.assertEqual(client.run(video.job(b"", ABSENT, room))[0].message, "")
        self.assertEqual(video.frame(1)[1] & (KEY | KEPT), KEY)


if __name__ == "__main__":
    harness.main()
