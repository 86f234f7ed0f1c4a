"""Trains ResNet-50, in mixed precision and channels last. The CPU backend has a tiny model.

The trials are a fixed resident batch, the loader with a daemon that is set up as docs/training.md
says, and the loader with a daemon that has its default settings.
"""

from __future__ import annotations

import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any, Callable

import member
import numpy as np
import photos
import torch
import torchvision
import training_set
from loader_common import (
    BATCH,
    FOLDER,
    HAS_GPU,
    PIPELINE,
    Meter,
    check_batch,
    gpu,
    loader_of,
    start_daemon,
    warm_up,
)

CLASSES = 1000
WARM_UP_STEPS = 5
TOLERANCE = training_set.TOLERANCE_LEVELS / 255 / float(photos.STD.max())
Batch = tuple[torch.Tensor, torch.Tensor]


def fingerprint(images: torch.Tensor) -> torch.Tensor:
    """Gives some pixels of every image."""
    return images[:, ::37, ::37].clone()


class Trainer:
    def __init__(self) -> None:
        model = torchvision.models.get_model("resnet50" if HAS_GPU else "shufflenet_v2_x0_5")
        self.model = model.to("cuda" if HAS_GPU else "cpu", memory_format=torch.channels_last)
        self.optimizer = torch.optim.SGD(self.model.parameters(), 1e-3, momentum=0.9)

    def step(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=HAS_GPU):
            logits = self.model(images.permute(0, 3, 1, 2))
            loss = torch.nn.functional.cross_entropy(logits, labels % CLASSES)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.detach()

    def run_trial(
        self, batches: Iterator[Batch], warm_up_steps: int, on_start: Callable[[], None]
    ) -> tuple[Batch, list[torch.Tensor]]:
        """Returns the last batch, and each batch's fingerprint as it was after its step.

        A step counts when its kernels have finished. The next is queued by then.
        """
        fingerprints, times, earlier = [], [], None
        for number, batch in enumerate(batches):
            loss = self.step(*batch)
            fingerprints.append(fingerprint(batch[0]))
            if earlier:
                earlier.synchronize()
            earlier = torch.cuda.current_stream().record_event() if HAS_GPU else None
            times.append(time.perf_counter())
            if number >= warm_up_steps and not member.report(BATCH):
                break
            if number == warm_up_steps:
                on_start()
        steps_ms = np.percentile(np.diff(times[warm_up_steps - 1 :]), [10, 50, 90]) * 1e3
        print(
            f"    a step's 10th, 50th and 90th percentile: {steps_ms.round(1)} ms", file=sys.stderr
        )
        assert loss.isfinite(), f"the loss is {loss}"
        member.next_trial()
        return batch, fingerprints


def feed(trainer: Trainer, name: str, paths: list[str], daemon: Any) -> None:
    with loader_of(paths, PIPELINE + ":layout=hwc", daemon) as loader:
        warm_up(iter(loader))
        loader.set_epoch(0)
        meter = Meter(loader, daemon)
        # A buffer is mapped when it is first lent, so the warm-up goes through them all.
        steps = WARM_UP_STEPS + (loader.prefetch if HAS_GPU else 0)
        (images, labels), fingerprints = trainer.run_trial(meter, steps, meter.restart)
        meter.stop(name)
        images, labels = images.permute(0, 3, 1, 2).cpu().numpy(), labels.cpu().numpy()
        check_batch(loader, paths, meter.taken - 1, images, labels)
        loader.set_epoch(0)
        for number, (seen, (again, _)) in enumerate(zip(fingerprints, loader)):
            worst = (seen - fingerprint(again)).abs().max()
            assert worst < TOLERANCE, f"step {number} saw another batch, by {worst}"


def main() -> None:
    torch.backends.cudnn.benchmark = True
    trainer = Trainer()
    with training_set.files(FOLDER, HAS_GPU) as paths:
        with loader_of(paths, PIPELINE + ":layout=hwc") as loader:
            for images, labels in itertools.islice(loader, 1):
                resident = images.clone(), labels
            del images
        trainer.run_trial(itertools.repeat(resident), WARM_UP_STEPS, lambda: None)
        with start_daemon(work_queues=32) as daemon:
            feed(trainer, "training_loader", paths, daemon)
        feed(trainer, "training_loader_default", paths, gpu)
    if HAS_GPU:
        print(f"    PyTorch held {torch.cuda.max_memory_reserved() >> 20} MiB", file=sys.stderr)


main()
