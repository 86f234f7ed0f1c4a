"""The video pipeline in PyTorch, from and to pinned memory: first eagerly, then as CUDA graphs."""

import itertools

import member
import torch
from torch.nn import functional

DEPTH = 3
torch.set_num_threads(1)
torch.set_grad_enabled(False)
# BT.601 in limited range, scaled to 0..1. Halves are close enough, and halve the traffic.
CHROMA = torch.tensor([[0, -0.391, 2.018], [1.596, -0.813, 0]], device="cuda").div(255).half()


def prepare(frame):
    """Chroma is mixed at its own size, and spread over each 2 x 2 by broadcasting."""
    luma = frame[:1080].clamp(min=16).half().view(1, 540, 2, 960, 2)
    chroma = frame[1080:].view(-1, 2).half().sub_(128)
    parts = (CHROMA.T @ chroma.T).sub_(16 * 1.164 / 255).view(3, 540, 1, 960, 1)
    rgb = torch.add(parts, luma, alpha=1.164 / 255).clamp_(0, 1).view(1, 3, 1080, 1920)
    return functional.interpolate(rgb, (342, 608), mode="bilinear")[0].float()


class Slot:
    def __init__(self, frame):
        self.frame = torch.from_numpy(frame).pin_memory()
        self.tensor = torch.zeros(3, 342, 608).pin_memory()
        self.stream = torch.cuda.Stream()
        self.graph = None

    def work(self):
        self.tensor.copy_(prepare(self.frame.cuda(non_blocking=True)), non_blocking=True)

    def start(self):
        with torch.cuda.stream(self.stream):
            self.graph.replay() if self.graph else self.work()

    def capture(self):
        self.graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self.graph, stream=self.stream):
            self.work()

    def check(self):
        self.stream.synchronize()
        member.check_tensor(self.tensor.numpy(), self.frame.numpy(), 2)
        self.tensor.zero_()


def circulate(slots):
    for slot in itertools.cycle(slots):
        slot.stream.synchronize()
        slot.start()
        if not member.report(1):
            break
    for slot in slots:
        slot.check()


def main():
    slots = [Slot(frame) for frame in member.random_frames(DEPTH)]
    torch.cuda.synchronize()
    for slot in slots:
        slot.start()
        slot.check()
    circulate(slots)
    member.next_trial()
    for slot in slots:
        slot.capture()
    circulate(slots)


main()
