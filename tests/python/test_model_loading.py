"""Loading and replacing models, also in other processes and after restarts."""

import gc
import json
import multiprocessing
import os
import pickle
import re
import signal
import socket
import sys
import threading

import numpy as np
import pytest
from common import BACKEND, assert_same, kill_daemon, run_script, state_of
from harness import BUILD, PATIENCE_S, wait_for
from models import identity, start

import cubatch

X = np.float32([1, 2, 3, 4])
LINEAR, NEGATED, TWICE = np.float32([20, 31, 42]), -X, np.tile(X, 2)


@pytest.fixture
def gpu(model_gpu):
    return model_gpu


def test_a_model_shows_its_ports(gpu, made):
    model = gpu.load_model(made("several"))
    assert model.name == "several"
    assert model.inputs[1] == cubatch.Port("ids", np.dtype(np.int64), ("n", 3))
    assert [port.name for port in model.outputs] == ["chosen", "kept", "dropped"]
    assert gpu.load_model(str(made("any_rank")), "other").inputs[0].shape is None
    assert gpu.load_model(made("with_text")).outputs[0].dtype is None
    (row,) = [row for row in gpu.models() if row["name"] == "other"]
    assert (row["source"], row["inputs"][0]["type"]) == ("client", "f32")
    with pytest.raises(TypeError, match="pickle its path"):
        pickle.dumps(model)


def test_what_does_not_load(gpu, made, tmp_path):
    (tmp_path / "text.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    external = made("external")
    (tmp_path / "external.data").unlink()
    for arguments, kind, message in [
        ([tmp_path / "text.onnx"], cubatch.BadModelError, "text.onnx"),
        ([tmp_path / "absent.onnx"], cubatch.BadModelError, "absent.onnx.*No such file"),
        ([external], cubatch.BadModelError, "external.data"),
        ([made("many_inputs")], cubatch.Error, "17 inputs"),
        ([made("linear"), "a,b"], cubatch.BadRequestError, "cannot call a model"),
        ([made("linear"), "a" * 128], cubatch.BadRequestError, "longer than 127"),
        (["a\0b"], cubatch.BadRequestError, "NUL"),
        ([made("linear").read_bytes()], TypeError, "path of an ONNX file, not bytes"),
    ]:
        with pytest.raises(kind, match=message):
            gpu.load_model(*arguments)
    with pytest.raises(cubatch.BadPipelineError, match='no model "linear"'):
        gpu.run("model=linear", X)


def test_a_name_means_its_newest_model(gpu, made):
    first = gpu.load_model(made("linear"), "m")
    assert_same(gpu.run("model=m", X), LINEAR)
    second = gpu.load_model(made("lengths"), "m")
    assert_same(gpu.run("model=m", X), NEGATED)
    with gpu.load_model(made("twice"), "m"):
        assert_same(gpu.run("model=m", X), TWICE)
        second.close()
        assert_same(gpu.run("model=m", X), TWICE)
    assert_same(gpu.run("model=m", X), LINEAR)
    future = gpu.submit("model=m", X)
    first.close()
    first.close()
    assert_same(future.result(), LINEAR)
    with pytest.raises(cubatch.BadPipelineError, match='no model "m"'):
        gpu.run("model=m", X)


def test_replaced_models_do_not_pile_up(gpu, made):
    path = made("linear")
    for _ in range(300):  # A connection may have 256.
        gpu.load_model(path)
    assert_same(gpu.run("model=linear", X), LINEAR)


def test_a_pipeline_keeps_its_model(gpu, made):
    negate = gpu.pipeline("model=m", models={"m": made("lengths")})
    repeat = gpu.pipeline("model=m", models={"m": made("twice")})
    assert_same(negate(X), NEGATED)
    assert_same(repeat(X), TWICE)
    with gpu.load_model(made("linear")):
        linear = gpu.pipeline("model=linear")
    assert_same(linear(X), LINEAR)


def test_threads_that_load_and_close_one_name(gpu, made):
    path, results = made("linear"), []

    def work():
        for _ in range(20):
            with gpu.load_model(path):
                results.append(gpu.run("model=linear", X))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(np.stack(results), np.stack([LINEAR] * 80))


def test_jobs_go_on_while_a_model_loads(gpu, made, tmp_path, monkeypatch):
    gpu.load_model(made("linear"))
    load, results = cubatch._native.lib.cubatch_model_load, []

    def load_after_others_have_run(*arguments):
        thread = threading.Thread(target=lambda: results.append(gpu.run("model=linear", X)))
        thread.start()
        thread.join(PATIENCE_S)
        assert_same(results[0], LINEAR)
        return load(*arguments)

    monkeypatch.setattr(cubatch._native.lib, "cubatch_model_load", load_after_others_have_run)
    gpu.load_model(made("lengths"))
    assert len(results) == 1


def test_lists_for_an_operators_model(tmp_path):
    identity(tmp_path, np.dtype("i2"), ["n", 2])
    with start(models=tmp_path) as gpu:
        assert [(row["name"], row["loaded"]) for row in gpu.models()] == [("same", False)]
        assert_same(gpu.run("model=same", {"x": [7, -8]}), np.int16([7, -8]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pipeline_loads_its_models_in_other_processes(gpu, made, monkeypatch, tmp_path, method):
    monkeypatch.chdir(made("external").parent)
    named = cubatch.Pipeline("model=external", socket=gpu.socket, models=["external.onnx"])
    gpu.load_model("external.onnx", "mine")
    inherited = gpu.pipeline("model=mine")
    monkeypatch.chdir("/")
    with multiprocessing.get_context(method).Pool(2) as pool:
        for pipeline in named, inherited:
            results = pool.map_async(pipeline, [X, {"x": X}] * 3).get(4 * PATIENCE_S)
            assert_same(np.stack(results), np.stack([LINEAR] * 6))


def test_a_forked_child_leaves_the_parents_model_alone(gpu, made):
    script = """
        import os, sys, cubatch, numpy as np
        gpu = cubatch.connect(sys.argv[1])
        model, x = gpu.load_model(sys.argv[2]), np.float32([1, 2, 3, 4])
        pipeline = gpu.pipeline("model=linear")
        if not os.fork():
            model.close()
            try:
                gpu.load_model(sys.argv[2])
            except cubatch.ForkedError:
                print(pipeline(x).tolist(), flush=True)
            os._exit(0)
        os.wait()
        print(gpu.run("model=linear", x).tolist())
    """
    printed = run_script(script, gpu.socket, made("linear")).stdout
    assert printed.splitlines() == [str(LINEAR.tolist())] * 2


def test_pipelines_share_a_load_until_the_file_changes(gpu, made):
    path = made("linear")
    first = gpu.load_model(path)
    gpu.pipeline("model=linear", models=[first])
    assert gpu._models.current["linear"] is first
    made("twice").replace(path)
    assert_same(gpu.pipeline("model=linear", models=[path])(X), TWICE)
    with pytest.raises(TypeError, match="list of paths"):
        cubatch.Pipeline("model=linear", models=path)
    with pytest.raises(ValueError, match="two models are called 'model'"):
        cubatch.Pipeline("model=model", models=["a/model.onnx", "b/model.onnx"])


def test_models_come_back_after_restarts(made, tmp_path):
    path = tmp_path / "socket"
    with start(socket=path) as gpu:
        gpu.load_model(made("twice"))
        pipeline = gpu.pipeline("model=twice")
        assert_same(pipeline(X), TWICE)
        worker = gpu.status()["worker"]["pid"]
        os.kill(worker, signal.SIGKILL)
        assert_same(gpu.run("model=twice", {"x": X[:3]}), np.tile(X[:3], 2))
        assert gpu.status()["worker"]["pid"] != worker
        kill_daemon(gpu)
        with start(socket=path):
            assert_same(pipeline(X), TWICE)


def test_a_model_does_not_keep_a_dropped_daemon_running(made):
    gpu = start()
    pid = gpu.status()["pid"]
    gpu.load_model(made("linear"))
    gpu.run("model=linear", {"x": [1, 2, 3, 4]})
    gc.disable()
    try:
        del gpu
        wait_for(lambda: state_of(pid) == "Z")
    finally:
        gc.enable()


def test_start_finds_onnxruntime_and_does_not_import_it():
    script = """
        import sys, cubatch
        with cubatch.start(backend=sys.argv[1]) as gpu:
            print(gpu.status()["onnxruntime"])
        assert "onnxruntime" not in sys.modules
        assert "onnxruntime" not in open("/proc/self/maps").read()
    """
    folder = os.path.dirname(sys.modules["onnxruntime"].__file__)
    assert run_script(script, BACKEND).stdout == f"{folder}/capi\n"


def test_start_keeps_the_callers_onnxruntime(made, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps({"onnxruntime": str(tmp_path)}))
    for settings in {"onnxruntime": tmp_path}, {"config": config}:
        with cubatch.start(backend=BACKEND, **settings) as gpu:
            assert gpu.status()["onnxruntime"] == str(tmp_path)
            with pytest.raises(cubatch.UnsupportedError, match="pip install"):
                gpu.load_model(made("linear"))


def test_start_works_with_a_daemon_that_lacks_the_setting(tmp_path):
    program = tmp_path / "cubatchd"
    program.write_text(
        "#!/bin/sh\n"
        "case $* in *--onnxruntime=*) echo --onnxruntime=X is not an option; exit 2;; esac\n"
        f'exec "{BUILD}/bin/cubatchd" "$@"\n'
    )
    program.chmod(0o755)
    with cubatch.start(program=program, backend=BACKEND) as gpu:
        assert gpu.status()["onnxruntime"] is None


def hide_features(source, target):
    while (message := socket.recv_fds(source, 1 << 16, 8))[0]:
        socket.send_fds(target, [re.sub(rb',"features":\[.*?\]', b"", message[0])], message[1])
        for fd in message[1]:
            os.close(fd)
    target.shutdown(socket.SHUT_WR)


def test_a_daemon_that_is_too_old(model_daemon, made, tmp_path):
    def serve():
        with listener.accept()[0] as client, socket.socket(socket.AF_UNIX) as daemon:
            daemon.connect(model_daemon.socket)
            replies = threading.Thread(target=hide_features, args=(daemon, client))
            replies.start()
            hide_features(client, daemon)
            replies.join()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "old"))
        listener.listen()
        proxy = threading.Thread(target=serve, daemon=True)
        proxy.start()
        with cubatch.connect(tmp_path / "old") as gpu:
            for call in gpu.models, lambda: gpu.load_model(made("linear")):
                with pytest.raises(cubatch.UnsupportedError, match="too old for models"):
                    call()
            assert gpu.run("stats", b"abc")["sum"] == 294
        proxy.join(PATIENCE_S)
