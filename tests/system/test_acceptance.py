"""The main job on real footage, the crowd in one context, and the kernels under the sanitizer."""

import filecmp
import os
import shutil
import subprocess
import time

import harness
from harness import BUILD, CUBATCH, Daemon, run

try:
    import cv2
    import numpy as np
except ImportError as missing:
    harness.skip_all(f"{missing.name} is not installed for this Python")

PIPELINE = "convert=rgb,resize=224x224,tensor"
STREAMS = 12
LONG_S = 400


def decode(path):
    """Yields a video's frames as I420."""
    video = cv2.VideoCapture(str(path))
    while (frame := video.read()[1]) is not None:
        yield cv2.cvtColor(frame, cv2.COLOR_BGR2YUV_I420)


def gpu_processes():
    listed = run("nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader")
    return len(listed.stdout.split())


class OnTheGpu(harness.DaemonTest):
    def convert(self, pipeline, name, socket):
        done = self.cubatch(
            "--socket", socket, "run", pipeline, "video.y4m", "-o", name, timeout=LONG_S
        )
        self.assert_exit(done, 0)
        return np.load(self.folder / name, mmap_mode="r")

    def test_twelve_processes_on_real_footage(self):
        frames = list(decode(harness.sample("bottle-detection.mp4")))
        height, width = frames[0].shape[0] * 2 // 3, frames[0].shape[1]
        (self.folder / "video.y4m").write_bytes(harness.y4m(width, height, frames))

        command = [CUBATCH, "--socket", self.daemon.path, "run", PIPELINE, "video.y4m", "-o"]
        streams = [
            subprocess.Popen([*command, f"{n}.npy"], cwd=self.folder) for n in range(STREAMS)
        ]
        self.assertEqual([stream.wait(LONG_S) for stream in streams], [0] * STREAMS)
        status = self.daemon.status()
        self.assertEqual(status["jobs"]["completed"], STREAMS * len(frames))
        self.assertEqual(status["jobs"]["failed"], 0)
        self.assertGreater(status["batches"]["shared"], 0)

        with Daemon("--backend", "cpu") as cpu:
            tensors = self.convert(PIPELINE, "cpu.npy", cpu.path)
        for n in range(STREAMS):
            self.assertTrue(filecmp.cmp(self.folder / "cpu.npy", self.folder / f"{n}.npy", False))

        colour = self.convert("convert=rgb", "colour.npy", self.daemon.path)
        small = self.convert("convert=rgb,resize=224x224", "small.npy", self.daemon.path)
        self.assertEqual({len(colour), len(small), len(tensors)}, {len(frames)})
        worst = [0, 0]
        for n, frame in enumerate(frames):
            expected = (
                cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_I420),
                cv2.resize(colour[n], (224, 224)),
            )
            for step, made in enumerate((colour[n], small[n])):
                worst[step] = max(worst[step], int(cv2.absdiff(made, expected[step]).max()))
            self.assertTrue((tensors[n] == small[n].transpose(2, 0, 1) / np.float32(255)).all())
        print(f"\n{STREAMS} x {len(frames)} frames of {width}x{height} on {status['device']}")
        print(f"batches {status['batches']}; convert and resize differ from OpenCV by {worst}")
        self.assertLessEqual(max(worst), 1)

    def test_a_crowd_adds_one_context(self):
        if not shutil.which("nvidia-smi"):
            self.skipTest("there is no nvidia-smi")
        before = gpu_processes()
        if before == 0:
            self.skipTest("nvidia-smi lists no processes here, not even the running daemon")
        environment = {**os.environ, "CUBATCH_TEST_ROUNDS": "1000"}
        added = []
        command = [BUILD / "tests" / "test_threads", harness.BACKEND]
        with subprocess.Popen(command, env=environment) as crowd:
            while crowd.poll() is None:
                children = run("pgrep", "-c", "-P", str(crowd.pid)).stdout
                added.append((gpu_processes() - before, int(children)))
                time.sleep(0.1)
        print(f"\npairs seen of added GPU processes and child processes: {sorted(set(added))}")
        self.assertEqual(crowd.returncode, 0)
        self.assertEqual(max(added), (1, 65))

    def test_the_kernels_under_compute_sanitizer(self):
        if not shutil.which("compute-sanitizer"):
            self.skipTest("there is no compute-sanitizer")
        for tool, clean in [("memcheck", ": 0 errors"), ("racecheck", ": 0 hazards")]:
            command = ["--tool", tool, "--error-exitcode", "9", BUILD / "tests" / "test_kernels"]
            done = run("compute-sanitizer", *command, harness.BACKEND, timeout=LONG_S)
            summary = done.stdout.decode().splitlines()[-1]
            print(f"\n{tool}: {summary}")
            self.assertEqual(done.returncode, 0, done.stdout.decode()[-4000:] + done.errors)
            self.assertIn(clean, summary)


if __name__ == "__main__":
    harness.main()
