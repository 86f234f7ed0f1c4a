"""A borrower's calls to the CUDA driver, against cuda.h and the imitation in fake_cuda.c."""

import ctypes
import gc
import os
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from ctypes import POINTER, byref, c_char_p, c_int, c_int32, c_int64, c_uint64, c_void_p, py_object
from pathlib import Path

import numpy as np
import pytest
from common import BACKEND, assert_same, noise
from harness import BUILD, PATIENCE_S, wait_for

import cubatch
from cubatch import _cuda, _native

FAKE = BUILD / "tests/libfake_cuda.so"
UUID = b"\xa1" * 16

pytestmark = [
    pytest.mark.skipif(BACKEND != "cpu", reason="the other backend's run checks this"),
    pytest.mark.skipif(not FAKE.exists(), reason=f"{FAKE} is absent"),
]


class Fake:
    """Its attributes are the imitation's counters."""

    def __init__(self):
        vars(self)["library"] = ctypes.CDLL(str(FAKE))

    def __getattr__(self, name):
        return c_int.in_dll(self.library, f"fake_{name}").value

    def __setattr__(self, name, value):
        c_int.in_dll(self.library, f"fake_{name}").value = value

    def fail(self, call):
        (ctypes.c_char * 64).in_dll(self.library, "fake_failing").value = call.encode()

    def finish(self):
        self.finished = self.queued


@pytest.fixture
def fake(monkeypatch):
    """Makes the package take the daemon for one on a GPU. Nothing may be left in the driver."""

    def lend(connection, handle, loan):
        status = real(connection, handle, loan)
        loan._obj.memory, loan._obj.uuid[:] = _native.CUDA_MEMORY, UUID
        return status

    real, fake = _native.lib.cubatch_buffer_lend, Fake()
    monkeypatch.setattr(_native.lib, "cubatch_buffer_lend", lend)
    monkeypatch.setattr(_cuda, "LIBRARY", str(FAKE))
    fake.imports = fake.stream_records = fake.context_records = 0
    forget_the_driver()
    yield fake
    fake.fail("")
    fake.finish()
    gc.collect()
    wait_for(lambda: fake.held == 0)
    forget_the_driver()
    context, mode = c_void_p(), c_int()
    fake.library.cuCtxGetCurrent(byref(context))
    fake.library.cuThreadExchangeStreamCaptureMode(byref(mode))
    assert (fake.early_unmaps, context.value, mode.value) == (0, None, 0)


def forget_the_driver():
    _cuda._driver.cache_clear()
    _cuda._context.cache_clear()


class Managed(ctypes.Structure):
    """DLManagedTensorVersioned, written from DLPack's specification."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", c_void_p),
        ("deleter", ctypes.CFUNCTYPE(None, c_void_p)),
        ("flags", c_uint64),
        ("data", c_void_p),
        ("device", c_int32 * 2),
        ("rank", c_int32),
        ("type", ctypes.c_uint8 * 4),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


USED = b"used_dltensor_versioned"
pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
rename = ctypes.PYFUNCTYPE(c_int, py_object, c_char_p)(("PyCapsule_SetName", ctypes.pythonapi))


def consume(buffer, **keys):
    """Takes the capsule's tensor, as a framework would."""
    capsule = buffer.__dlpack__(max_version=(1, 0), **keys)
    tensor = Managed.from_address(pointer_of(capsule, b"dltensor_versioned"))
    rename(capsule, USED)
    return tensor


def drop(tensor):
    """This calls the deleter without the interpreter's lock."""
    tensor.deleter(ctypes.addressof(tensor))


def size_checks(kind, c_type):
    yield f"sizeof({c_type}) == {ctypes.sizeof(kind)}"
    is_pointer = kind in (c_void_p, c_char_p) or hasattr(kind, "contents")
    yield f"std::is_pointer_v<{c_type}> == {int(is_pointer)}"
    if hasattr(kind, "contents"):
        yield from size_checks(kind._type_, f"std::remove_pointer_t<{c_type}>")


def test_the_declarations_are_those_of_the_header():
    facts = [
        f"(long)({name}) == {value}"
        for name, value in vars(_cuda).items()
        if name.startswith(("CU_", "CUDA_"))
    ]
    for struct in _cuda.CUmemLocation, _cuda.CUmemAccessDesc:
        for field, _ in struct._fields_:
            facts.append(f"offsetof({struct.__name__}, {field}) == {getattr(struct, field).offset}")
    for name, arguments in _cuda.CALLS.items():
        # The header has this call only from CUDA 12.5.
        guard = name == "cuCtxRecordEvent"
        listed = f"decltype(arguments_of({name}))"
        own = [f"std::tuple_size_v<{listed}> == {len(arguments)}"]
        for index, kind in enumerate(arguments):
            own += size_checks(kind, f"std::tuple_element_t<{index}, {listed}>")
        facts += [
            f"\n#if CUDA_VERSION >= 12050\n{x}\n#else\n1\n#endif\n" if guard else x for x in own
        ]
    source = f"""
        #include <cstddef>
        #include <cstdio>
        #include <cuda.h>
        #include <tuple>
        template <typename... A> std::tuple<A...> arguments_of(CUresult (*)(A...));
        int main()
        {{
            const bool facts[] = {{{",".join(f"({fact})" for fact in facts)}}};
            for (const bool holds : facts)
                putchar('0' + holds);
        }}
    """
    folders = os.environ.get("CUBATCH_CUDA_INCLUDE", "/usr/local/cuda/include").split(":")
    with tempfile.TemporaryDirectory() as folder:
        command = ["c++", "-std=c++17", *(f"-I{one}" for one in folders), "-xc++", "-", "-o", "a"]
        subprocess.run(command, input=source, text=True, cwd=folder, check=True)
        answers = subprocess.check_output([f"{folder}/a"], text=True)
    assert len(answers) == len(facts) > 100
    assert [fact for fact, answer in zip(facts, answers) if answer != "1"] == []


def test_a_buffer_is_mapped_once_on_the_gpu_that_has_its_uuid(gpu, fake):
    data = noise(3, 5, 8).astype(np.float32)
    buffer = gpu.upload(data)
    assert buffer.__dlpack_device__() == (2, 1)
    for index in range(3):
        tensor = consume(buffer[index], stream=1, dl_device=(2, 1), copy=False)
        assert (tensor.version[0], tensor.flags, tensor.device[:]) == (1, 0, [2, 1])
        assert (tensor.shape[: tensor.rank], tensor.type[:]) == ([5, 8], [2, 32, 1, 0])
        assert ctypes.string_at(tensor.data + tensor.byte_offset, 160) == data[index].tobytes()
        drop(tensor)
    assert fake.imports == 1
    capsule = buffer.__dlpack__()
    assert (c_int32 * 2).from_address(pointer_of(capsule, b"dltensor") + 8)[:] == [2, 1]


def test_copies(gpu, fake):
    data = noise(2, 40)
    buffer = gpu.upload(data)
    tensor = consume(buffer[1], copy=True)
    assert (tensor.flags, tensor.device[:], buffer.is_borrowed) == (2, [2, 1], False)
    assert ctypes.string_at(tensor.data, 40) == data[1].tobytes()
    drop(tensor)
    buffer.__dlpack_device__()
    assert_same(np.from_dlpack(buffer, device="cpu"), data)
    with pytest.raises(BufferError, match="no copy"):
        np.from_dlpack(buffer, device="cpu", copy=False)
    assert not buffer.is_borrowed


@pytest.mark.parametrize("stream", [None, 1, 2, -1, 0x7F0012345678])
def test_a_loan_ends_with_the_kernels_that_were_queued_when_it_was_dropped(gpu, fake, stream):
    buffer = gpu.buffer(10, lendable=True)
    tensor = consume(buffer, stream=stream)
    fake.queued += 1
    dropper = threading.Thread(target=drop, args=[tensor])
    dropper.start()
    dropper.join()
    fake.queued += 1
    assert buffer.is_borrowed
    with ThreadPoolExecutor() as pool:
        upload = pool.submit(buffer.upload, noise(10))
        is_early = wait([upload], 0.02).done
        fake.finished += 1
    upload.result()
    assert not is_early and not buffer.is_borrowed
    assert (fake.stream_records, fake.context_records) == (
        (1, 0) if stream in (None, 1) else (0, 1)
    )
    fake.finish()


def test_a_job_that_reads_waits_for_the_kernels_of_a_live_array(gpu, fake):
    buffer = gpu.buffer(10, lendable=True)
    tensor = consume(buffer)
    fake.queued += 1
    with ThreadPoolExecutor() as pool:
        download = pool.submit(buffer.download)
        wait([download], 0.02)
        ctypes.memset(tensor.data, 5, 10)
        fake.finish()
    assert (download.result() == 5).all()
    drop(tensor)


def test_a_driver_that_cannot_record_a_whole_context_waits_for_it(gpu, fake):
    _cuda._driver().calls.pop("cuCtxRecordEvent", None)
    buffer = gpu.buffer(10, lendable=True)
    tensor = consume(buffer, stream=2)
    fake.queued += 1
    drop(tensor)
    assert fake.finished == fake.queued
    assert not buffer.is_borrowed


def test_memory_stays_mapped_and_charged_until_the_kernels_have_finished(gpu, fake, daemon):
    wait_for(lambda: daemon.status()["buffers"]["lent_bytes"] == 0)
    tensor = consume(gpu.upload(noise(10)))
    address = tensor.data
    fake.queued += 1
    drop(tensor)
    time.sleep(0.02)
    assert ctypes.string_at(address, 10) == noise(10).tobytes()
    assert daemon.status()["buffers"]["lent_bytes"] == 2 << 20
    fake.finish()
    assert gpu.status()["buffers"]["lent_bytes"] == 0
    # Another thread destroys the loan's event, just after it has freed the buffer.
    wait_for(lambda: fake.held == 0)


@pytest.mark.parametrize(
    "call",
    [
        *("cuDeviceGetCount", "cuDevicePrimaryCtxRetain", "cuCtxPushCurrent_v2"),
        *("cuMemImportFromShareableHandle", "cuMemAddressReserve", "cuMemMap", "cuMemSetAccess"),
    ],
)
def test_a_failure_to_map_leaves_nothing_behind(gpu, fake, call):
    buffer = gpu.buffer(10, lendable=True)
    fake.fail(call)
    with pytest.raises(cubatch.DeviceError, match=f"{call} failed.*CUDA_ERROR_UNKNOWN"):
        buffer.__dlpack__()
    assert fake.held == 0
    assert not [fd for fd in Path("/proc/self/fd").iterdir() if "slab" in str(fd.resolve())]
    fake.fail("")
    drop(consume(buffer))


def test_a_failure_to_record_is_reported_by_the_next_question(gpu, fake):
    buffer = gpu.buffer(10, lendable=True)
    tensor = consume(buffer)
    fake.queued += 1
    fake.fail("cuEventRecord")
    drop(tensor)
    with pytest.raises(cubatch.DeviceError, match="cuEventRecord failed"):
        buffer.upload(noise(10))
    fake.fail("")
    assert buffer.is_borrowed
    fake.finish()
    assert not buffer.is_borrowed


def test_no_driver_and_no_such_gpu(gpu, fake, monkeypatch):
    buffer = gpu.buffer(10, lendable=True)
    fake.fail("cuInit")
    with pytest.raises(cubatch.DeviceError, match=r"GPU-a1a1a1a1-a1a1-.* the 0 that.*CUDA_VISIBLE"):
        buffer.__dlpack__()
    fake.fail("")
    with pytest.raises(cubatch.DeviceError, match="the 2 that"):
        _cuda._context(bytes(16))
    forget_the_driver()
    monkeypatch.setattr(_cuda, "LIBRARY", "/nonexistent/libcuda.so.1")
    with pytest.raises(cubatch.UnsupportedError, match="needs the NVIDIA driver"):
        buffer.__dlpack__()


def test_the_example_in_c(service, tmp_path):
    (tmp_path / "libcuda.so.1").symlink_to(FAKE)
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "LD_PRELOAD": str(FAKE)}
    done = subprocess.run(
        [BUILD / "examples/borrow"], capture_output=True, env=environment, timeout=PATIENCE_S
    )
    assert (done.returncode, done.stdout) == (0, b"1000 of 1000 values are right\n"), done.stderr
