"""The benchmark's pipelines in OpenCV, on one core. Argument: motion|video."""

import itertools

import cv2
import member
import numpy as np

SQUARE = np.ones((3, 3), np.uint8)


def film():
    """The luma of six frames, which is all that the motion pipeline reads."""
    draw = np.random.default_rng(member.INDEX)
    frames = draw.integers(60, 92, (6, 1080, 1920), np.uint8)
    for frame in frames:
        top, left = draw.integers(0, (810, 1440))
        frame[top : top + 270, left : left + 480] = 250
    return frames


def motion():
    average = np.full((270, 480), 76, np.float32)
    for frame in itertools.cycle(film()):
        small = cv2.resize(frame, (480, 270), interpolation=cv2.INTER_AREA)
        small = cv2.GaussianBlur(small, (5, 5), 0)
        cv2.accumulateWeighted(small, average, 0.05)
        change = cv2.absdiff(small, cv2.convertScaleAbs(average))
        mask = cv2.dilate(cv2.threshold(change, 25, 255, cv2.THRESH_BINARY)[1], SQUARE)
        assert cv2.countNonZero(mask) and cv2.boundingRect(mask)[2], "every frame has motion"
        if not member.report(1):
            return


def video():
    rgb, small = np.empty((1080, 1920, 3), np.uint8), np.empty((342, 608, 3), np.uint8)
    planes, tensor = np.empty((3, 342, 608), np.uint8), np.empty((3, 342, 608), np.float32)
    for frame in itertools.cycle(member.random_frames(4)):
        cv2.cvtColor(frame, cv2.COLOR_YUV2RGB_NV12, rgb)
        cv2.resize(rgb, (608, 342), small)
        cv2.split(small, list(planes))
        np.multiply(planes, np.float32(1 / 255), tensor)
        if not member.report(1):
            member.check_tensor(tensor, frame, 0)
            return


cv2.setNumThreads(1)
{"motion": motion, "video": video}[member.ARGUMENTS[0]]()
