"""A script's side of crowd.h. Its first argument says where its `struct member` is."""

import mmap
import sys
import time

import numpy as np

BYTES = 128
READY, GO, STOP = 8, 9, 10

_fd, INDEX = map(int, sys.argv[1].split(":"))
ARGUMENTS = sys.argv[2:]
_own = memoryview(mmap.mmap(_fd, 0))[INDEX * BYTES : (INDEX + 1) * BYTES]
_finished = _own[:8].cast("Q")


def report(finished):
    """Counts finished work, and returns whether to go on."""
    while not _own[GO] and not _own[STOP]:
        _own[READY] = 1
        time.sleep(0.001)
    _finished[0] += finished
    return not _own[STOP]


def random_frames(count):
    """1080p NV12."""
    return np.random.default_rng(INDEX).integers(0, 256, (count, 1620, 1920), np.uint8)


def check_tensor(tensor, frame, levels):
    """The video pipeline's result must be within that many levels of OpenCV's."""
    import cv2

    cv2.setNumThreads(1)
    small = cv2.resize(cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12), (608, 342))
    worst = np.abs(tensor * 255 - small.transpose(2, 0, 1)).max()
    assert worst < levels + 0.01, f"a tensor is {worst} levels from OpenCV's"
