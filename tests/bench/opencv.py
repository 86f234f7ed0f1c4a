"""The benchmark's motion pipeline in OpenCV, with a process on each core.

Usage: motion_opencv.py SECONDS. Prints frames a second, and microseconds of processor time a frame.
"""

import multiprocessing
import os
import sys
import time

import cv2
import numpy as np

SQUARE = np.ones((3, 3), np.uint8)


def film(seed):
    """The luma of six frames, which is all that the pipeline reads."""
    draw = np.random.default_rng(seed)
    frames = draw.integers(60, 92, (6, 1080, 1920), np.uint8)
    for frame in frames:
        top, left = draw.integers(0, (810, 1440))
        frame[top : top + 270, left : left + 480] = 250
    return frames


def watch(seed, seconds, start, results):
    cv2.setNumThreads(1)
    frames = film(seed)
    average = np.full((270, 480), 76, np.float32)
    start.wait()
    count, moved, began, used = 0, 0, time.monotonic(), time.process_time()
    while time.monotonic() < began + seconds:
        small = cv2.resize(frames[count % len(frames)], (480, 270), interpolation=cv2.INTER_AREA)
        small = cv2.GaussianBlur(small, (5, 5), 0)
        cv2.accumulateWeighted(small, average, 0.05)
        change = cv2.absdiff(small, cv2.convertScaleAbs(average))
        mask = cv2.dilate(cv2.threshold(change, 25, 255, cv2.THRESH_BINARY)[1], SQUARE)
        moved += cv2.countNonZero(mask) > 0 and cv2.boundingRect(mask)[2] > 0
        count += 1
    results.put((count / (time.monotonic() - began), time.process_time() - used, count, moved))


def main():
    cores = len(os.sched_getaffinity(0))
    start, results = multiprocessing.Barrier(cores), multiprocessing.Queue()
    for seed in range(cores):
        multiprocessing.Process(
            target=watch, args=(seed, float(sys.argv[1]), start, results)
        ).start()
    rate, used, count, moved = np.sum([results.get(timeout=120) for _ in range(cores)], axis=0)
    assert moved == count, "every frame has motion"
    print(rate, used / count * 1e6)


if __name__ == "__main__":
    main()
