"""The peers that have a session of ONNX Runtime. Arguments: FOLDER cuda|cpu resident|photos."""

from __future__ import annotations

import itertools
import os
import sys

import member
import numpy as np
import photos

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The benchmark's own output may be JSON.
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

import onnxruntime  # noqa: E402

FOLDER, DEVICE, WORK = member.ARGUMENTS
BATCH = 64
CUDA_OPTIONS = {
    "prefer_nhwc": "1",
    "enable_cuda_graph": "1",
    "cudnn_conv_algo_search": "HEURISTIC",
    # By default the arena doubles, which would count against the peer's memory.
    "arena_extend_strategy": "kSameAsRequested",
}


class Session:
    """A CUDA graph needs its input and output to stay at the same addresses."""

    def __init__(self, model: str, tensors: np.ndarray) -> None:
        provider = f"{DEVICE.upper()}ExecutionProvider"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if DEVICE == "cuda":
            onnxruntime.preload_dlls()
        self.session = onnxruntime.InferenceSession(
            model, options, [(provider, CUDA_OPTIONS if DEVICE == "cuda" else {})]
        )
        self.session.disable_fallback()
        assert self.session.get_providers()[0] == provider, f"{provider} did not load"

        self.no_logits = np.full((len(tensors), 1000), np.nan, np.float16)
        self.input = onnxruntime.OrtValue.ortvalue_from_numpy(tensors.copy(), DEVICE, 0)
        self.logits = onnxruntime.OrtValue.ortvalue_from_numpy(self.no_logits.copy(), DEVICE, 0)
        self.binding = self.session.io_binding()
        self.binding.bind_ortvalue_input("input", self.input)
        self.binding.bind_ortvalue_output("logits", self.logits)
        # The graph is captured during these.
        for _ in range(3):
            self.run()
        self.logits.update_inplace(self.no_logits)

    def run(self) -> None:
        """Returns when the device has finished."""
        self.session.run_with_iobinding(self.binding)


def run_resident(data: photos.Photos) -> None:
    tensors = [photos.tensor_of(photos.crop_with_pillow(file)) for file in data.files]
    session = Session(data.model, np.stack([tensors[i % photos.COUNT] for i in range(BATCH)]))
    session.run()
    while member.report(BATCH):
        session.run()
    for i, logits in enumerate(session.logits.numpy()):
        data.check("pillow", i % photos.COUNT, *photos.top_of(logits))


def run_photos(data: photos.Photos) -> None:
    """The answers are checked afterwards, since that would take a peer's scarce processor time."""
    session = Session(data.model, np.zeros((1, 3, photos.SIDE, photos.SIDE), np.float16))
    for way, crop in photos.CROPS.items():
        answers = []
        for photo in itertools.islice(itertools.cycle(range(photos.COUNT)), member.INDEX, None):
            session.input.update_inplace(photos.tensor_of(crop(data.files[photo]))[None])
            session.run()
            answers.append((photo, *photos.top_of(session.logits.numpy()[0])))
            if not member.report(1):
                break
        for answer in answers:
            data.check(way, *answer)
        member.next_trial()


{"resident": run_resident, "photos": run_photos}[WORK](photos.Photos(FOLDER))
