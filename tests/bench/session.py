"""A tuned session of ONNX Runtime, for the peers."""

from __future__ import annotations

import os
import sys

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# The benchmark's own output may be JSON.
os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

import onnxruntime  # noqa: E402

CUDA_OPTIONS = {
    "prefer_nhwc": "1",
    "enable_cuda_graph": "1",
    "cudnn_conv_algo_search": "HEURISTIC",
    # By default the arena doubles, which would count against the peer's memory.
    "arena_extend_strategy": "kSameAsRequested",
}


class Session:
    """A CUDA graph needs its input and output to stay at the same addresses."""

    def __init__(self, model: str, device: str, tensors: np.ndarray) -> None:
        provider = f"{device.upper()}ExecutionProvider"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        if device == "cuda":
            onnxruntime.preload_dlls()
        self.session = onnxruntime.InferenceSession(
            model, options, [(provider, CUDA_OPTIONS if device == "cuda" else {})]
        )
        self.session.disable_fallback()
        assert self.session.get_providers()[0] == provider, f"{provider} did not load"

        self.no_logits = np.full((len(tensors), 1000), np.nan, np.float16)
        self.input = onnxruntime.OrtValue.ortvalue_from_numpy(tensors.copy(), device, 0)
        self.logits = onnxruntime.OrtValue.ortvalue_from_numpy(self.no_logits.copy(), device, 0)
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
