"""Users' kernels, as launches and as steps."""

import multiprocessing
import pickle

import numpy as np
import pytest
from common import assert_same, noise

import cubatch

# The two that cubatchd-fragile imitates.
SOURCE = """
#include <cubatch_kernel.h>
#include "one.h"
extern "C" __global__ void act(const unsigned char *in, unsigned char *out, unsigned long long size,
                               unsigned mischief, unsigned ms)
{
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < size; i += gridDim.x * blockDim.x)
        out[i] = in[i] + ONE * FACTOR;
    if (mischief)
        __trap();
}
extern "C" __global__ void shift(cubatch_batch batch)
{
    const cubatch_item &item = cubatch_find_item(batch);

    for (auto i = cubatch_index(item); i < item.in.size; i += cubatch_stride(item))
        item.out.data[i] = item.in.data[i] + (int)item.arguments[0];
}
"""
ACT, SHIFT = (
    cubatch.Code(SOURCE, name, ["-DFACTOR=1"], {"one.h": "#define ONE 1"})
    for name in ("act", "shift")
)
ZERO = np.uint32(0)


@pytest.fixture
def gpu(kernel_gpu):
    return kernel_gpu


def act(gpu, source, target, size, mischief=ZERO):
    gpu.load_kernel(ACT).launch(source, target, np.uint64(size), mischief, ZERO, grid=4)


def test_a_launch_on_each_kind_of_memory(gpu):
    data = noise(40, 50)
    shared, resident, plain = gpu.zeros((40, 50)), gpu.buffer((40, 50)), np.zeros((50, 40), "u1")
    act(gpu, data[::-1], cubatch.Out(shared), data.size)
    act(gpu, shared, cubatch.Out(resident), data.size)
    act(gpu, resident, cubatch.InOut(resident), data.size)
    act(gpu, resident, cubatch.Out(plain.T), data.size)
    assert_same(plain.T, data[::-1] + np.uint8(4))


def test_what_a_kernel_leaves_alone_stays(gpu):
    out = np.full(10, 77, np.uint8)
    arguments = bytes(10), cubatch.Out(out), np.uint64(4), ZERO, ZERO
    assert gpu.load_kernel(ACT).submit(*arguments, grid=(1, 1), block=(32,)).result() is None
    assert out.tolist() == [1] * 4 + [77] * 6
    act(gpu, None, cubatch.Out(None), 0)


def test_bad_launches(gpu):
    kernel, data = gpu.load_kernel(ACT), noise(8)
    for arguments, grid, words in [
        ((data, data, 8, ZERO, ZERO), 1, "argument 3 is a Python int"),
        ((data, data, np.uint64(8), np.float64(0), ZERO), 1, "argument 4"),
        ((data, data), 1, "5"),
        ((data, data, np.uint64(8), ZERO, ZERO), (1, 0), "grid"),
    ]:
        with pytest.raises(cubatch.BadArgumentError, match=words):
            kernel.launch(*arguments, grid=grid)
    with pytest.raises(cubatch.OverlapError, match="1 and 2"):
        act(gpu, data[:5], cubatch.Out(data[3:]), 5)
    with pytest.raises(TypeError, match="code"):
        pickle.dumps(kernel)


def test_the_compilers_messages(gpu):
    with pytest.raises(cubatch.BadKernelError, match=r"mine\.cu\(2\)") as caught:
        gpu.load_kernel(cubatch.Code("__global__ void f()\n{ first; second; }", file="mine.cu"))
    assert "second" in pickle.loads(pickle.dumps(caught.value)).log
    assert "unused" in gpu.load_kernel("__global__ void act() { int unused; }").log


def test_a_fault_fails_one_job_and_changes_no_output(gpu):
    out = np.zeros(8, np.uint8)
    with pytest.raises(cubatch.FaultError):
        act(gpu, noise(8), cubatch.Out(out), 8, mischief=np.uint32(1))
    assert not out.any()
    act(gpu, noise(8), cubatch.Out(out), 8)
    assert_same(out, noise(8) + np.uint8(1))


def test_a_step_and_a_pipeline_that_carries_its_code(gpu):
    images = list(noise(6, 20, 30) // 2)
    gpu.load_kernel(SHIFT)
    assert_same(gpu.run("kernel=shift:3", images[0]), images[0] + np.uint8(3))
    pipeline = cubatch.Pipeline("kernel=shift:5", socket=gpu.socket, kernels=[SHIFT])
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        assert_same(np.stack(pool.map(pipeline, images)), np.stack(images) + np.uint8(5))


def test_loading_again_and_again_leaks_no_handle(gpu):
    for _ in range(150):  # 300 loads, and a connection may hold 256
        assert gpu.pipeline("kernel=shift:1,stats", kernels=[ACT, SHIFT])(b"a")["sum"] == 98
