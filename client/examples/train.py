"""Trains one of torchvision's classifiers on FOLDER/train, and checks it on FOLDER/val.

Each of those has a subfolder for each class. For several GPUs, start it with torchrun.
"""

import argparse
import os

import torch
import torchvision
from torch import distributed

import cubatch

NORMALIZE = "tensor:layout=hwc:mean=0.485/0.456/0.406:std=0.229/0.224/0.225"
TRAIN = "decode,convert=rgb,random_crop={0}x{0},random_flip," + NORMALIZE
VALIDATE = "decode,convert=rgb,resize={1}:antialias,crop={0}x{0}," + NORMALIZE

# torchrun sets these.
RANK = int(os.environ.get("RANK", 0))
LOCAL_RANK = int(os.environ.get("LOCAL_RANK", 0))
WORLD_SIZE = int(os.environ.get("WORLD_SIZE", 1))


def predict(model: torch.nn.Module, images: torch.Tensor) -> torch.Tensor:
    """With layout=hwc, the permuted batch is already in the format channels_last."""
    with torch.autocast("cuda", torch.bfloat16, enabled=images.is_cuda):
        return model(images.permute(0, 3, 1, 2)).float()


def train(
    model: torch.nn.Module, optimizer: torch.optim.Optimizer, loader: cubatch.Loader
) -> float:
    """Returns the epoch's mean loss."""
    model.train()
    losses = []
    for images, labels in loader:
        loss = torch.nn.functional.cross_entropy(predict(model, images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses).mean().item()


@torch.no_grad()
def validate(model: torch.nn.Module, loader: cubatch.Loader) -> float:
    """Returns the accuracy over all ranks."""
    model.eval()
    hits = torch.cat([predict(model, images).argmax(1) == labels for images, labels in loader])
    counts = torch.stack([hits.sum(), torch.ones_like(hits).sum()])
    if WORLD_SIZE > 1:
        distributed.all_reduce(counts)
    return (counts[0] / counts[1]).item()


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--model", default="resnet50")
    parser.add_argument("--side", type=int, default=224)
    parser.add_argument("--batch-size", type=int, default=64, help="for each rank")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--learning-rate", type=float, default=0.02)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--socket", help="{} in it stands for the local rank")
    return parser.parse_args()


def main(options: argparse.Namespace) -> None:
    gpu = cubatch.connect(options.socket and options.socket.format(LOCAL_RANK))
    device = torch.device("cpu")
    if gpu.status()["backend"] == "cuda":
        device = torch.device("cuda", LOCAL_RANK)
        torch.cuda.set_device(device)

    sides = options.side, options.side * 256 // 224
    shared = {"batch_size": options.batch_size, "rank": RANK, "world_size": WORLD_SIZE}
    training = cubatch.Loader(
        gpu,
        TRAIN.format(*sides),
        f"{options.folder}/train",
        shuffle=True,
        drop_last=True,
        seed=options.seed,
        on_error="skip",
        **shared,
    )
    validation = cubatch.Loader(gpu, VALIDATE.format(*sides), f"{options.folder}/val", **shared)
    if not len(training):
        raise SystemExit("the training files do not fill one batch: lower --batch-size")

    torch.manual_seed(options.seed)
    model = torchvision.models.get_model(options.model, num_classes=len(training.classes))
    model = model.to(device, memory_format=torch.channels_last)
    if WORLD_SIZE > 1:
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), options.learning_rate, momentum=0.9)

    for epoch in range(options.epochs):
        training.set_epoch(epoch)
        loss, accuracy = train(model, optimizer, training), validate(model, validation)
        if RANK == 0:
            print(f"epoch {epoch}: loss {loss:.4f}, accuracy {accuracy:.3f}")
    if WORLD_SIZE > 1:
        distributed.destroy_process_group()


if __name__ == "__main__":
    main(parse_options())
