"""The state of a pipeline that is given by its text, while threads and kernels come and go."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from common import SHIFT

import cubatch
from cubatch._native import lib

TEXT = "kernel=shift:1,diff"
OTHER_SHIFT = SHIFT + "// another version\n"


def pixel(value):
    return np.full((1, 1), value, np.uint8)


@pytest.fixture
def shifter(kernel_gpu):
    kernel_gpu.load_kernel(SHIFT)
    return kernel_gpu


def test_threads_that_first_use_a_text_at_once_share_one_state(gpu):
    values = [10, 30, 50, 70]
    barrier = threading.Barrier(len(values))

    def run(value):
        barrier.wait()
        return gpu.run("diff", pixel(value)).item()

    with ThreadPoolExecutor(len(values)) as pool:
        assert list(pool.map(run, values)).count(0) == 1


@pytest.mark.parametrize(
    "code",
    [
        "__global__ void act() {}",
        "namespace shift { __global__ void act() {} }",
        SHIFT.replace("shift", "shift2"),
        cubatch.Code(SHIFT + "__global__ void act() {}", "act"),
    ],
    ids=["unnamed", "namespace", "longer name", "named"],
)
def test_a_text_keeps_its_state_when_another_kernel_is_loaded(shifter, code):
    assert shifter.run(TEXT, pixel(10)).item() == 0
    shifter.load_kernel(code)
    assert shifter.run(TEXT, pixel(13)).item() == 3


def test_a_kernel_that_is_loaded_beside_a_state_can_be_used(shifter):
    shifter.run(TEXT, pixel(10))
    shifter.load_kernel("__global__ void act() {}").launch(grid=1)
    shifter.load_kernel(SHIFT.replace("shift", "shift2"))
    assert shifter.run("kernel=shift2:5", pixel(1)).item() == 6
    assert shifter.run(TEXT, pixel(14)).item() == 4


@pytest.mark.parametrize("function", [None, "shift"])
def test_a_text_switches_to_a_new_kernel_of_the_same_name(shifter, function):
    shifter.run(TEXT, pixel(10))
    shifter.load_kernel(cubatch.Code(OTHER_SHIFT, function))
    assert [shifter.run(TEXT, pixel(value)).item() for value in (20, 22)] == [0, 2]


@pytest.mark.parametrize("function", [None, "mine::shift"])
@pytest.mark.parametrize("text", [TEXT, "kernel=shift"])
def test_a_text_is_refused_once_its_name_means_a_kernel_that_is_no_step(shifter, text, function):
    shifter.run(text, pixel(10))
    shifter.load_kernel(cubatch.Code("namespace mine { __global__ void shift() {} }", function))
    with pytest.raises(cubatch.BadPipelineError, match="cannot be a step"):
        shifter.run(text, pixel(20))


@pytest.mark.parametrize(
    ("text", "names_it"),
    [
        ("diff,stats[motion]", False),
        ("kernel=shift2,blur=3,kernel=shift:2:out=gray,diff,stats[motion]", True),
        (" KERNEL\t= shift2 : 2 ,Kernel:shift\n,diff,stats[motion]", True),
        ("diff[kernel];[kernel]flip=none[shift];[shift]stats[motion]", False),
        ("kernel=shift2[x]; [x] kernel=shift [y];[y]diff,stats[motion]", True),
        ("kernel=shift2[shift];[shift]diff,stats[motion]", False),
    ],
)
def test_only_a_text_that_names_a_new_kernel_starts_afresh(shifter, text, names_it):
    shifter.load_kernel(SHIFT.replace("shift", "shift2"))
    shifter.run(text, pixel(10))
    assert shifter.load_kernel(OTHER_SHIFT).name == "shift"
    assert shifter.run(text, pixel(13))["motion"]["sum"] == (0 if names_it else 3)


@pytest.mark.parametrize(("text", "opens"), [("diff", 2), ("stats", 1)])
def test_pipelines_open_no_more_than_they_use(gpu, monkeypatch, text, opens):
    real, calls = lib.cubatch_pipeline_open, []

    def counted(*arguments):
        calls.append(arguments)
        return real(*arguments)

    monkeypatch.setattr(lib, "cubatch_pipeline_open", counted)
    gpu.pipeline(text)
    gpu.pipeline(text)
    assert len(calls) == opens


def test_a_pipeline_does_not_share_the_state_of_its_text(gpu):
    first = gpu.pipeline("diff")
    assert [first(pixel(10)).item(), gpu.run("diff", pixel(20)).item()] == [0, 0]
    assert gpu.pipeline("diff")(pixel(40)).item() == 0
    assert [first(pixel(13)).item(), gpu.run("diff", pixel(24)).item()] == [3, 4]
