"""A script's side of crowd.h. Its first argument says where its `struct member` is."""

import mmap
import sys
import time

import numpy as np

BYTES = 128
CROWD_MAX = 64
READY, GO, STOP = 8, 9, 10

_fd, _offset = map(int, sys.argv[1].split(":"))
INDEX = _offset // BYTES
ARGUMENTS = sys.argv[2:]
_own = memoryview(mmap.mmap(_fd, 0))[_offset:]


def report(finished):
    """Counts finished work, and returns whether to go on."""
    while not _own[GO] and not _own[STOP]:
        _own[READY] = 1
        time.sleep(0.001)
    _own[:8].cast("Q")[0] += finished
    return not _own[STOP]


def next_trial():
    """A script takes the process's place, so it goes through all of the crowd's trials itself."""
    global _own
    _own = _own[CROWD_MAX * BYTES :]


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
