"""The video load through the Python package. Arguments: the benchmark, and a socket."""

import itertools
import os
import sys
from pathlib import Path

import member
import numpy as np

PROGRAM, SOCKET = member.ARGUMENTS
os.environ["CUBATCH_LIBRARY"] = str(Path(PROGRAM).parents[1] / "lib/libcubatch.so")
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "client/python/src"))

import cubatch  # noqa: E402

DEPTH = 4


def circulate(pipeline, frames, outs):
    for frame in frames:
        member.check_tensor(pipeline(frame), frame, 1)

    out = None if outs is None else itertools.cycle(outs)
    tensors = pipeline.map(itertools.cycle(frames), out=out, depth=DEPTH)
    for frame, tensor in zip(itertools.cycle(frames), tensors):
        if not member.report(1):
            member.check_tensor(tensor, frame, 1)
            return
        tensor[0, 0, 0] = -1  # so that no later round can pass on this one's answer


def main():
    gpu = cubatch.connect(SOCKET)
    pipeline = gpu.pipeline("convert=rgb,resize=608x342,tensor", format="nv12")
    ordinary = member.random_frames(DEPTH)
    shared = gpu.zeros(ordinary.shape)
    shared[...] = ordinary
    circulate(pipeline, shared, gpu.zeros((DEPTH, 3, 342, 608), np.float32))
    member.next_trial()
    circulate(pipeline, ordinary, None)


main()
