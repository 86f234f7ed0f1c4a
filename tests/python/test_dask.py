"""A cluster of two workers on loopback, each with a daemon of its own, against one daemon."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import dask.bag
import distributed
import numpy as np
import pytest
from common import BACKEND, assert_same, differences, kill_daemon, noise, paused
from harness import PATIENCE_S, wait_for

import cubatch
from cubatch.dask import map_frames, map_videos

PREPARE = "convert=rgb,resize=40x30,tensor"
MOTION = "convert=gray,diff,threshold=100,bbox"
FRAMES = noise(96, 72, 64)  # 64x48 in NV12 or I420


class Node(NamedTuple):
    gpu: cubatch.Connection
    worker: subprocess.Popen

    def jobs(self):
        return self.gpu.status()["jobs"]["completed"]


@contextlib.contextmanager
def make_cluster():
    """This process cannot find a daemon, as a laptop that drives a cluster cannot."""
    with contextlib.ExitStack() as stack:
        scheduler = stack.enter_context(
            distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None)
        )
        nodes = []
        for _ in range(2):
            gpu = stack.enter_context(cubatch.start(backend=BACKEND))
            worker = subprocess.Popen(
                [
                    *(sys.executable, "-m", "dask", "worker", scheduler.scheduler_address),
                    *("--host=127.0.0.1", "--nthreads=2", "--no-nanny", "--no-dashboard"),
                ],
                env={**os.environ, "CUBATCH_SOCKET": gpu.socket},
            )
            stack.callback(worker.wait)
            stack.callback(worker.kill)
            nodes.append(Node(gpu, worker))
        client = stack.enter_context(distributed.Client(scheduler))
        client.wait_for_workers(2, PATIENCE_S)
        yield client, nodes


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    paths = [folder / f"cam {index};$x.y4m" for index in range(12)]
    for path, frames in zip(paths, np.split(FRAMES, 12)):
        body = b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
        path.write_bytes(b"YUV4MPEG2 W64 H48 F25:1 C420jpeg\n" + body)
    return paths


def motion_on_one_daemon(gpu, videos):
    return [
        [
            {"input": str(path), "frame": index, **record}
            for index, record in enumerate(gpu.pipeline(MOTION, format="i420").map(frames))
        ]
        for path, frames in zip(videos, np.split(FRAMES, 12))
    ]


class TestAWholeCluster:
    @pytest.fixture(scope="class")
    @staticmethod
    def cluster():
        with make_cluster() as made:
            yield made

    def test_frames(self, cluster, gpu):
        before = [node.jobs() for node in cluster[1]]
        lazy = map_frames(
            cubatch.Pipeline(PREPARE, format="nv12"), da.from_array(FRAMES, (4, 50, 50))
        )
        assert lazy.chunks == ((4,) * 24, (3,), (30,), (40,))
        assert_same(lazy.compute(), np.stack(gpu.run(PREPARE, list(FRAMES), format="nv12")))
        done = [node.jobs() - jobs for node, jobs in zip(cluster[1], before)]
        assert sum(done) == len(FRAMES)
        assert min(done) > 0

    @pytest.mark.parametrize("text", ["stats", "histogram", "threshold=250,bbox", "tensor,sum"])
    def test_records(self, cluster, gpu, text):
        table = map_frames(text, da.from_array(FRAMES, (40, -1, -1))).compute()
        rows = [{name: row[name].tolist() for name in table.dtype.names} for row in table]
        assert rows == gpu.run(text, list(FRAMES))

    def test_records_with_rows(self, cluster):
        table = map_frames("top=2", np.float32([[1, 3, 2], [9, 8, 7]])).compute()["top"]
        assert table["count"].tolist() == [2, 2]
        assert table["rows"][:, :3].tolist() == [[(1, 3), (2, 2), (0, 0)], [(0, 9), (1, 8), (0, 0)]]

    def test_state_is_never_split(self, cluster):
        lazy = map_frames("diff", da.from_array(FRAMES, (7, -1, -1)))
        assert lazy.numblocks == (1, 1, 1)
        for _ in range(2):
            assert_same(lazy.compute(), differences(FRAMES))
        assert_same(lazy[50:60].compute(), differences(FRAMES)[50:60])

    def test_odd_arrays(self, cluster):
        floats = np.arange(5, dtype="f4")
        assert_same(map_frames("scale=2", da.from_array(floats, 2)).compute(), 2 * floats)
        assert map_frames("resize=4x3", FRAMES[:0]).compute().shape == (0, 3, 4)
        with pytest.raises(cubatch.BadPipelineError, match="did you mean"):
            map_frames("resiz=4x3", FRAMES)
        lazy = da.from_array(FRAMES)
        with pytest.raises(cubatch.BadShapeError, match="known chunks"):
            map_frames("stats", lazy[lazy[:, 0, 0] > 9])

    def test_files_go_through_a_bag(self, cluster):
        photo_files = pytest.importorskip("photo_files")
        files = photo_files.mixed_files(8)
        bag = dask.bag.from_sequence(files, npartitions=4)
        for file, made in zip(files, bag.map(cubatch.Pipeline("decode")).compute()):
            assert_same(made, photo_files.pixels_of(file))
        with pytest.raises(cubatch.BadRequestError, match="pixels, not files"):
            map_frames("decode", FRAMES[:, 0])

    def test_parameters_and_named_results(self, cluster):
        params = [{"box": (index % 50, 3, 9, 7)} for index in range(len(FRAMES))]
        crops = np.stack([x[3:10, n % 50 : n % 50 + 9] for n, x in enumerate(FRAMES)])
        frames = da.from_array(FRAMES, (40, -1, -1))
        lazy = map_frames("crop={box}[c];[c]flip=h[mirror];[c]summary[s]", frames, params=params)
        assert list(lazy) == ["mirror", "s"]
        assert_same(lazy["mirror"].compute(), crops[..., ::-1])
        np.testing.assert_allclose(lazy["s"].compute()["mean"], crops.mean((1, 2)))
        fixed = cubatch.Pipeline("crop={box}", params=params[0])
        assert_same(map_frames(fixed, frames).compute(), FRAMES[:, 3:10, :9])
        with pytest.raises(cubatch.BadArgumentError, match="96 items, and params has 95"):
            map_frames(fixed, frames, params=params[1:])
        with pytest.raises(cubatch.BadShapeError, match=r"makes uint8 \(2, 2\)"):
            map_frames(fixed, frames, params=[*params[1:], {"box": (2, 2)}]).compute()
        with pytest.raises(cubatch.BadRequestError, match="stacked"):
            map_frames(cubatch.Pipeline("stats", stacked=True), frames)

    def test_seeds(self, cluster, gpu, videos):
        text, frames = "random_crop=8x8", da.from_array(FRAMES, (40, -1, -1))
        for seed in (7, list(range(len(FRAMES)))):
            expected = gpu.run(text, FRAMES, stacked=True, seed=seed)
            assert_same(map_frames(text, frames, seed=seed).compute(), expected)
        pipeline = cubatch.Pipeline(f"convert=gray,{text}", seed=7)
        made = dask.compute(*map_videos(pipeline, videos[:2]))
        for index, own in enumerate(np.split(FRAMES, 12)[:2]):
            assert_same(
                made[index], gpu.run(text, own[:, :48], stacked=True, seed=7 + (index << 32))
            )

    def test_typed_arrays(self, cluster):
        rows = FRAMES[:, 0].astype("i4") * -1000
        table = map_frames("summary", da.from_array(rows, (40, -1))).compute()
        assert table["min"].tolist() == rows.min(1).tolist()
        assert np.isnan(map_frames("summary", rows[:2, :0]).compute()["min"]).all()

    def test_videos(self, cluster, gpu, videos, tmp_path):
        def compute(tasks):
            return cluster[0].gather(cluster[0].compute(tasks))

        assert compute(map_videos(MOTION, videos)) == motion_on_one_daemon(gpu, videos)
        pipeline = cubatch.Pipeline(PREPARE, matrix="bt709")
        expected = np.stack(gpu.run(PREPARE, list(FRAMES), format="i420", matrix="bt709"))
        assert_same(np.concatenate(compute(map_videos(pipeline, videos))), expected)
        written = compute(map_videos(pipeline, videos, output=tmp_path / "{name}.npy"))
        assert_same(np.concatenate([np.load(path) for path in written]), expected)

    def test_videos_with_parameters_and_named_results(self, cluster, videos, tmp_path):
        text = "convert=gray,crop={box}[c];[c]flip=h[mirror];[c]flip=v[upside];[c]summary[s]"
        params = [{"box": (x, 3, 9, 7)} for x in (0, 20)]
        tasks = map_videos(text, videos[:2], params=params)
        tasks += map_videos(text, videos[1:2], params=params[1], output=tmp_path / "{label}.npy")
        tasks += map_videos(text, videos[:1])
        first, second, written, bad = cluster[0].compute(tasks)
        crops = FRAMES[8:16, 3:10, 20:29]
        assert_same(first.result()["upside"], FRAMES[:8, 3:10, :9][:, ::-1])
        assert_same(second.result()["mirror"], crops[..., ::-1])
        assert [record["sum"] for record in second.result()["s"]] == crops.sum((1, 2)).tolist()
        assert_same(np.load(written.result()["upside"]), crops[:, ::-1])
        assert isinstance(bad.exception(PATIENCE_S), cubatch.BadArgumentError)

    def test_skipped_results_and_files(self, cluster, gpu):
        frames = FRAMES[:6] // 2
        frames[1::2, 0, 0] = 255
        text = "threshold=200,boxes[b];when=b,flip=h[m];when=b,stats[s];when=b,encode=jpeg[j]"
        lazy = map_frames(text, da.from_array(frames, (4, -1, -1)))
        expected = gpu.run(text, frames, stacked=True)
        made = dask.compute(lazy)[0]
        assert made.pop("b")["boxes"]["count"].tolist() == [0, 1] * 3
        for name, column in made.items():
            assert [one is None for one in column] == [True, False] * 3
            np.testing.assert_equal(column.tolist(), expected[name])

    def test_coded_videos(self, cluster, gpu, tmp_path):
        video_files = pytest.importorskip("video_files")
        path = tmp_path / "cam.mp4"
        path.write_bytes(video_files.clip(4))
        text = "convert=gray,diff,threshold=60,boxes[b];when=b,convert=rgb[p];convert=gray[g]"
        tasks = map_videos(text, [path]) + map_videos(MOTION, [path])
        tasks += map_videos("convert=gray,encode=jpeg", [path])
        tasks += map_videos(
            text.partition("when")[0] + "when=b,convert=gray,encode=jpeg[j]", [path]
        )
        tasks += map_videos("convert=gray,encode=jpeg", [path], output=tmp_path / "{frame}.jpg")
        named, lines, files, gated, pattern = dask.compute(*tasks)
        times = [0, 0.04, 0.08, 0.12]
        assert (named.pop("time"), named.pop("damaged")) == (times, [False] * 4)
        assert [line["time"] for line in lines] == times
        frames = list(gpu.map_video(text, path))
        np.testing.assert_equal(named, {name: [one[name] for one in frames] for name in "bpg"})
        assert (named["p"][0], named["g"].shape) == (None, (4, 144, 160))
        assert (len(files), gated["j"]) == (4, [None, *files[1:]])
        assert Path(pattern.format(frame=3)).read_bytes() == files[3]
        with pytest.raises(cubatch.UnsupportedError, match="both arrays and JPEG"):
            map_videos(f"{text};convert=gray,encode=jpeg[j]", [path])[0].compute()

    def test_a_url(self, cluster, tmp_path):
        video_files = pytest.importorskip("video_files")
        (tmp_path / "a.mkv").write_bytes(video_files.clip(4, format="matroska"))
        with video_files.serve(tmp_path) as server:
            urls = [f"http://me:hunter2@{server.place}/{name}" for name in ("a.mkv", "absent")]
            tasks = map_videos("convert=gray", urls, output=tmp_path / "{name}.npy")
            good, bad = cluster[0].compute(tasks)
            assert good.result() == f"{tmp_path}/{server.place.replace(':', '_')}_a.mkv.npy"
            assert np.load(good.result()).shape == (4, 144, 160)
            assert "me:***@" in str(bad.exception(PATIENCE_S))
        logs = str(cluster[0].get_worker_logs())
        assert "me:***@" in logs
        assert "hunter2" not in logs

    def test_models(self, cluster, videos, tmp_path):
        import models

        path = models.identity(tmp_path, np.dtype("f4"), ["n", 1, "height", "width"])
        pipeline = cubatch.Pipeline("convert=gray,tensor:scale=1,model=m", models={"m": path})
        lazy = map_frames(pipeline, da.from_array(FRAMES, (40, -1, -1)))
        assert_same(lazy.compute(), FRAMES[:, None].astype("f4"))
        (task,) = cluster[0].compute(map_videos(pipeline, videos[:1]))
        assert_same(task.result(), FRAMES[:8, None, :48].astype("f4"))

    def test_bad_videos(self, cluster, videos, tmp_path):
        cut = tmp_path / "cut.y4m"
        cut.write_bytes(videos[0].read_bytes()[:-9])
        bad, good = cluster[0].compute(map_videos(MOTION, [cut, videos[1]]))
        with pytest.raises(cubatch.Error, match=r"cut\.y4m is cut short"):
            bad.result()
        assert len(good.result()) == 8
        with pytest.raises(cubatch.BadRequestError, match="is also that of"):
            map_videos(PREPARE, ["a/x.y4m", "b/x.y4m"], output="{name}.npy")
        with pytest.raises(cubatch.BadRequestError, match="is an input"):
            map_videos("convert=gray", ["x.y4m"], output="./{name}.y4m")


@pytest.mark.parametrize("work", ["frames", "videos"])
def test_a_worker_and_its_daemon_are_killed_mid_run(gpu, videos, work):
    with make_cluster() as (client, (victim, survivor)):
        if work == "frames":
            lazy = [
                map_frames(
                    cubatch.Pipeline(PREPARE, format="nv12"), da.from_array(FRAMES, (4, -1, -1))
                )
            ]
            expected = [np.stack(gpu.run(PREPARE, list(FRAMES), format="nv12"))]
        else:
            lazy, expected = map_videos(MOTION, videos), motion_on_one_daemon(gpu, videos)
        # The victim holds finished tasks and running ones when it dies. Its daemon dies first, so
        # the running ones fail, and must be retried.
        with paused(survivor.gpu.status()["worker"]["pid"]):
            futures = client.compute(lazy)
            wait_for(lambda: victim.jobs() >= 8)
        with paused(victim.gpu.status()["worker"]["pid"]):
            kill_daemon(victim.gpu)
        with contextlib.suppress(TimeoutError):
            distributed.wait(futures, 1.5)
        victim.worker.send_signal(signal.SIGKILL)
        np.testing.assert_equal(client.gather(futures), expected)
        assert survivor.jobs() > 0


def test_a_task_that_loses_its_daemon_is_retried(gpu):
    with make_cluster() as (client, nodes):
        lazy = map_frames("diff", da.from_array(FRAMES, (7, -1, -1)))
        with contextlib.ExitStack() as stack:
            for node in nodes:
                stack.enter_context(paused(node.gpu.status()["worker"]["pid"]))
            future = client.compute(lazy)
            wait_for(
                lambda: any("run_frames" in str(keys) for keys in client.call_stack().values())
            )
            for node in nodes:
                kill_daemon(node.gpu)
        with contextlib.ExitStack() as stack:
            for node in nodes:
                stack.enter_context(cubatch.start(backend=BACKEND, socket=node.gpu.socket))
            assert_same(future.result(PATIENCE_S), differences(FRAMES))


def test_a_task_gives_up_on_a_daemon_that_stays_away(videos):
    with make_cluster() as (client, nodes):
        for node in nodes:
            kill_daemon(node.gpu)
        (future,) = client.compute(map_videos(MOTION, videos[:1], retries=1))
        assert isinstance(future.exception(PATIENCE_S), cubatch.NoDaemonError)


def test_without_a_cluster(service):
    lazy = map_frames("diff", da.from_array(FRAMES, (7, -1, -1)))
    assert_same(lazy.compute(scheduler="threads"), differences(FRAMES))
