"""What Dask's scheduler spends on each chunk of map_frames. Needs cubatch[dask] and cubatchd."""

import time

import dask.array as da
import distributed
import numpy as np

import cubatch
from cubatch.dask import map_frames

CHUNKS = 2000


def main():
    frames = da.from_array(np.ones((CHUNKS, 8, 8), np.uint8), (1, -1, -1))
    with cubatch.start() as gpu, distributed.Client(n_workers=2, dashboard_address=None) as client:
        lazy = map_frames(cubatch.Pipeline("stats", socket=gpu.socket), frames)
        for _ in range(3):
            # The scheduler is a thread of this process.
            before = client.run_on_scheduler(time.thread_time)
            assert lazy.compute()["sum"].sum() == frames.size
            spent = client.run_on_scheduler(time.thread_time) - before
            print(f"{spent / CHUNKS * 1e3:.2f} ms of the scheduler's time a chunk")


if __name__ == "__main__":
    main()
