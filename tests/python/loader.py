"""A DataLoader whose eight forked workers use a pipeline. Prints the items and the workers seen."""

import sys

import numpy as np
import torch

import cubatch

PREPARE = cubatch.Pipeline("convert=rgb,resize=608x342,tensor", format="nv12")


class Frames(torch.utils.data.Dataset):
    def __len__(self):
        return 256

    def __getitem__(self, index):
        frame = np.random.default_rng(index).integers(0, 256, (1620, 1920), np.uint8)
        worker = torch.utils.data.get_worker_info()
        return PREPARE(frame), index, worker.id if worker else -1


def main(device):
    weight = torch.full((1,), 2.0, device=device)
    assert (weight + weight).item() == 4
    assert torch.cuda.is_initialized() == (device == "cuda")
    frames = Frames()
    frames[0]  # so that the workers inherit a connection too
    loader = torch.utils.data.DataLoader(frames, 2, num_workers=8, multiprocessing_context="fork")
    count, workers = 0, set()
    for _ in range(2):
        for tensors, indices, ids in loader:
            expected = torch.from_numpy(np.stack([frames[int(index)][0] for index in indices]))
            assert torch.equal((tensors.to(device) * weight).cpu(), expected * 2)
            count += len(indices)
            workers.update(ids.tolist())
    print(count, len(workers))


main(sys.argv[1])
