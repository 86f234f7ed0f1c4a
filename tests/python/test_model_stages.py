"""Jobs whose steps lie before, between and after models, mixed at random from several clients."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import models
import numpy as np
import pytest
from common import assert_same

import cubatch

CLIENTS = 4
JOBS = 40


def repeated(items):
    return np.concatenate([items, items], axis=1)


def check_arrays(result, items):
    assert_same(result, repeated(repeated(2 * items) + 1))


def check_branches(result, items):
    assert_same(result["twice"], repeated(items))
    assert [record["sum"] for record in result["before"]] == items.sum(axis=1).tolist()
    assert [record["max"] for record in result["after"]] == (3 * items).max(axis=1).tolist()


PIPELINES = {
    "scale=2,model=twice,scale=1:1,model=twice": check_arrays,
    "sum[before];model=twice[twice];model=same,scale=3,summary[after]": check_branches,
}


def run_client(socket, paths, seed):
    random = np.random.default_rng(seed)
    with cubatch.connect(socket) as gpu:
        for path in paths:
            gpu.load_model(path)
        jobs = []
        for _ in range(JOBS):
            text = random.choice(list(PIPELINES))
            shape = random.choice([1, 2, 70, 150]), random.choice([1, 33, 5000])
            items = random.integers(0, 100, shape).astype(np.float32)
            jobs.append((text, items, gpu.submit(str(text), items, stacked=True)))
        for text, items, future in jobs:
            PIPELINES[text](future.result(), items)


@pytest.mark.parametrize("settings", [{}, {"device_memory": "16M"}, {"slice_us": 100}])
def test_every_answer_is_right_while_the_worker_is_killed(made, tmp_path, settings):
    paths = [made("twice"), models.identity(tmp_path, np.dtype("f4"), ["n", "length"])]
    with models.start(**settings) as owner, ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(run_client, owner.socket, paths, seed) for seed in range(CLIENTS)]
        for completed in 20, 60:
            while (status := owner.status())["jobs"]["completed"] < completed:
                assert not any(client.done() and client.exception() for client in clients)
                time.sleep(0.002)
            with contextlib.suppress(ProcessLookupError, TypeError):
                os.kill(status["worker"]["pid"], signal.SIGKILL)
        for client in clients:
            client.result()
        status = owner.status()
        assert status["worker"]["restarts"] >= 1
        assert max(model["largest_batch"] for model in status["models"]["list"]) > 1
