"""What the package's tests share."""

import contextlib
import glob
import os
import re
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from harness import BUILD, PATIENCE_S, ROOT, wait_for

import cubatch

BACKEND = os.environ.get("CUBATCH_TEST_BACKEND", "cpu")
# A batched kernel that adds its first number to each byte.
SHIFT = """
#include <cubatch_kernel.h>
__global__ void shift(cubatch_batch batch)
{
    const cubatch_item &item = cubatch_find_item(batch);

    for (auto i = cubatch_index(item); i < item.in.size; i += cubatch_stride(item))
        item.out.data[i] = item.in.data[i] + (int)item.arguments[0];
}
"""


def noise(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8)


def examples_in(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def promised_by(script):
    """Returns the lines that the script's comments say it prints."""
    return re.findall(r"print\(.*  # (.*)", script)


def stats_of(data):
    flat = np.frombuffer(data if isinstance(data, bytes) else data.tobytes(), np.uint8)
    return {
        "count": flat.size,
        "min": int(flat.min()) if flat.size else None,
        "max": int(flat.max()) if flat.size else None,
        "sum": int(flat.sum(dtype=np.uint64)),
        "runs": int((flat[1:] != flat[:-1]).sum()) + bool(flat.size),
    }


def tensor_of(image):
    return np.moveaxis(image, -1, 0) / np.float32(255)


def differences(frames):
    """What `diff` makes of a sequence."""
    return np.abs(np.diff(frames.astype(int), axis=0, prepend=frames[:1])).astype(np.uint8)


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return "Z"


@contextlib.contextmanager
def paused(pid):
    """For the worker of a daemon that the test started, so that jobs stay unfinished."""
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(lambda: state_of(pid) == "T")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def kill_daemon(gpu):
    status = gpu.status()
    os.kill(status["pid"], signal.SIGKILL)
    wait_for(lambda: state_of(status["pid"]) == state_of(status["worker"]["pid"]) == "Z")
    # Its socket stays open until its other threads have ended too.
    wait_for(lambda: len(glob.glob(f"/proc/{status['pid']}/task/*")) <= 1)


def start_for_kernels():
    """On the CPU, cubatchd-fragile imitates the kernels `act` and `shift`."""
    program = BUILD / "tests/cubatchd-fragile" if BACKEND == "cpu" else None
    return cubatch.start(program=program, backend=BACKEND)


def run_script(text, *arguments, python=sys.executable):
    command = [python, "-c", textwrap.dedent(text), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=4 * PATIENCE_S)
    assert done.returncode == 0, done.stderr
    return done
