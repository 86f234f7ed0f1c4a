"""cubatch.Loader, with NumPy's arrays. On the CPU backend they borrow its buffers."""

import gc
import os
import pickle
import sys
import threading
from pathlib import Path

import numpy as np
import pictures
import pytest
from common import BACKEND, assert_same, kill_daemon, noise, run_script
from harness import wait_for
from pictures import png_of

import cubatch
from cubatch._loader import pool
from cubatch._loader.batch import equal_parts
from cubatch._loader.order import Epoch

# This gives each file's own picture.
PLAIN = "decode,convert=rgb,crop=8x8"
RANDOM = "decode,convert=rgb,random_crop=6x4,random_flip,tensor=f16"
FILES = pictures.files(150)
PICTURES = np.stack([pictures.picture(index) for index in range(len(FILES))])
# Only a decoder finds this fault, and the header shows the other.
DAMAGED, NO_IMAGE = FILES[0][:-30], b"not an image at all"

only_on_the_cpu = pytest.mark.skipif(BACKEND != "cpu", reason="the other backend's run checks this")


def loader_of(gpu, files=FILES, pipeline=PLAIN, labels=None, **options):
    return cubatch.Loader(gpu, pipeline, files, labels, arrays="numpy", **options)


def indices_in(loader):
    """Checks an epoch's pictures against its default labels, and returns those."""
    batches = []
    for images, indices in loader:
        assert_same(images, PICTURES[indices])
        batches.append(indices.tolist())
    return batches


def whole(loader):
    return [np.concatenate(part) for part in zip(*loader)]


def with_bad(bad, count=len(FILES)):  # noqa: B008
    return [(DAMAGED, NO_IMAGE)[i % 2] if i in bad else FILES[i] for i in range(count)]


@pytest.mark.parametrize(
    ("count", "sizes"), [(1, [1]), (56, [56]), (57, [28, 29]), (256, [51, 51, 51, 51, 52])]
)
def test_a_batch_is_read_in_equal_parts(count, sizes):
    parts = [range(count)[part] for part in equal_parts(count)]
    assert [len(part) for part in parts] == sizes
    assert [row for part in parts for row in part] == [*range(count)]


@pytest.mark.parametrize("batch_size", [1, 7, 64, 65, 150, 1000])
@pytest.mark.parametrize("drop_last", [False, True])
def test_an_epoch_has_the_files_in_order(gpu, batch_size, drop_last):
    loader = loader_of(gpu, batch_size=batch_size, drop_last=drop_last, prefetch=3)
    expected = [[*range(150)][at : at + batch_size] for at in range(0, 150, batch_size)]
    expected = [batch for batch in expected if len(batch) == batch_size or not drop_last]
    assert indices_in(loader) == expected
    assert len(loader) == len(expected)


def test_paths_and_bytes_of_any_kind_mix(gpu, tmp_path, monkeypatch):
    names = ["a.png", os.fsdecode(b"\xff \xe9"), "c"]
    for name, file in zip(names, FILES):
        (tmp_path / name).write_bytes(file)
    monkeypatch.chdir(tmp_path)
    contents = [FILES[3], bytearray(FILES[4]), memoryview(FILES[5]), np.frombuffer(FILES[6], "u1")]
    loader = loader_of(gpu, iter([*names[:2], tmp_path / "c", *contents]), batch_size=4)
    monkeypatch.chdir("/")
    assert indices_in(loader) == [[0, 1, 2, 3], [4, 5, 6]]


def test_labels_follow_their_files(gpu):
    labels = np.arange(300, dtype=">f4").reshape(150, 2)
    images, given = whole(loader_of(gpu, labels=labels, batch_size=32, shuffle=True))
    assert given.dtype == np.float32
    assert_same(images, PICTURES[given[:, 0].astype(int) // 2])


def test_a_folder_has_a_class_for_each_subfolder(gpu, tmp_path):
    names = ["ant/z.PNG", "ant/a/1.jpg", "bee/10.png", "bee/9.png", "linked/0.png"]
    for name, file in zip(names, FILES):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(file)
    for name in ("loose.png", "bee/notes.txt"):
        (tmp_path / name).write_bytes(NO_IMAGE)
    (tmp_path / "linked").rename(tmp_path.parent / f"{tmp_path.name}-linked")
    (tmp_path / "linked").symlink_to(f"{tmp_path}-linked")
    (tmp_path / "bee/again").symlink_to(tmp_path / "bee")
    loader = loader_of(gpu, tmp_path, batch_size=3)
    assert loader.classes == ["ant", "bee", "linked"]
    assert loader.files == [str(tmp_path / name) for name in names]
    images, labels = whole(loader)
    assert_same(images, PICTURES[:5])
    assert_same(labels, np.int64([0, 0, 1, 1, 2]))

    with pytest.raises(cubatch.BadRequestError, match="pass no others"):
        loader_of(gpu, tmp_path, labels=range(5))
    with pytest.raises(cubatch.BadRequestError, match="has no subfolders"):
        loader_of(gpu, tmp_path / "linked")
    with pytest.raises(cubatch.SystemCallError, match=r"absent.*No such file"):
        loader_of(gpu, tmp_path / "absent")
    (tmp_path / "cat").mkdir()
    with pytest.raises(cubatch.BadRequestError, match="cat' has no images"):
        loader_of(gpu, tmp_path)


def test_gray_files_and_files_of_any_size_share_a_batch(gpu):
    files = [png_of(noise(*shape)) for shape in [(9, 30), (40, 7, 3), (1, 1), (300, 200, 3)]]
    for text in [
        "decode,convert=rgb,resize=5x6,tensor:layout=hwc",
        "decode,convert=gray,resize=5x6",
    ]:
        assert_same(
            whole(loader_of(gpu, files, text, batch_size=4))[0], np.stack(gpu.run(text, files))
        )


def test_the_seed_and_the_epoch_decide_the_batches(gpu):
    def epochs(count, first=None, **options):
        loader = loader_of(gpu, FILES[:40], RANDOM, shuffle=True, **{"batch_size": 16, **options})
        if first:
            loader.set_epoch(first)
        return [b"".join(part.tobytes() for part in whole(loader)) for _ in range(count)]

    three = epochs(3)
    assert len({*three, *epochs(2, seed=1), *epochs(1, seed=2**64 - 1)}) == 6
    assert epochs(2, first=1, batch_size=7, prefetch=1, threads=1) == three[1:]


def test_each_file_draws_anew_in_each_epoch(gpu):
    loader = loader_of(gpu, [png_of(noise(60, 60, 3))] * 70, RANDOM, batch_size=70, seed=5)
    first, second = whole(loader)[0], whole(loader)[0]
    assert len({image.tobytes() for image in (*first, *second)}) == 140
    seeds = Epoch(loader._sampling, 1).batch(0).seeds.tolist()
    assert_same(second, np.stack(gpu.run(RANDOM, loader.files, seed=seeds)))


def test_every_order_is_as_likely(gpu):
    sampling = loader_of(gpu, FILES[:3], batch_size=3, shuffle=True)._sampling
    orders = [Epoch(sampling, number).batch(0).indices for number in range(1200)]
    counts = np.unique(orders, axis=0, return_counts=True)[1]
    assert len(counts) == 6
    assert np.abs(counts - 200).max() < 55  # four standard deviations


@pytest.mark.parametrize(
    ("count", "drop_last", "each"), [(23, False, 8), (23, True, 6), (2, False, 1), (2, True, 0)]
)
def test_ranks_share_the_files(gpu, count, drop_last, each):
    options = {"batch_size": 3, "shuffle": True, "drop_last": drop_last, "world_size": 3}
    loaders = [loader_of(gpu, FILES[:count], rank=rank, **options) for rank in range(3)]
    epochs = [indices_in(loader) for loader in loaders]
    assert {len(batches) for batches in epochs} == {len(loader) for loader in loaders}
    assert [sum(map(len, batches)) for batches in epochs] == [each] * 3
    seen = {index for batches in epochs for batch in batches for index in batch}
    assert len(seen) == min(3 * each, count)


def test_a_bad_file_is_raised_with_its_own_batch(gpu, tmp_path):
    (tmp_path / "cut.png").write_bytes(DAMAGED)
    for bad, error, message in [
        (NO_IMAGE, cubatch.BadDataError, "file 140: the file is not an image"),
        (b"", cubatch.BadDataError, "file 140: the file is empty"),
        (tmp_path / "cut.png", cubatch.BadDataError, "cut.png': .*cut short"),
        (tmp_path / "absent", cubatch.SystemCallError, "absent': .*No such file"),
    ]:
        batches = iter(
            loader_of(gpu, [*FILES[:140], bad, *FILES[141:149], NO_IMAGE], batch_size=75)
        )
        assert_same(next(batches)[0], PICTURES[:75])
        with pytest.raises(error, match=message):
            next(batches)


def test_skipping_leaves_out_the_bad_files_alone(gpu):
    bad = {0, 63, 64, 69, *range(70, 140), 149}
    options = {"batch_size": 70, "on_error": "skip"}
    loader = loader_of(gpu, with_bad(bad), RANDOM, **options)
    with pytest.warns(RuntimeWarning, match="skipped file") as caught:
        batches = list(loader)
    assert len(caught) == len(bad)
    assert caught[0].filename == __file__
    assert loader.skipped.keys() == bad
    assert {type(error) for error in loader.skipped.values()} == {cubatch.BadDataError}
    assert [len(labels) for _, labels in batches] == [66, 9]
    good = sorted({*range(150)} - bad)
    for part, expected in zip(whole(batches), whole(loader_of(gpu, FILES, RANDOM, **options))):
        assert_same(part, expected[good])


@pytest.mark.filterwarnings("ignore:skipped file")
@pytest.mark.parametrize("drop_last", [False, True])
def test_every_rank_has_every_batch_whatever_is_skipped(gpu, drop_last):
    bad = {*range(0, 40, 2), 5}  # Rank 0 has no good file.
    options = {"batch_size": 4, "on_error": "skip", "drop_last": drop_last, "world_size": 2}
    for rank, sizes in enumerate([[1] * 5, [3, 4, 4, 4, 4]]):
        loader = loader_of(gpu, with_bad(bad, 40), rank=rank, **options)
        batches, own = indices_in(loader), {*range(rank, 40, 2)}
        assert [len(batch) for batch in batches] == ([4] * 5 if drop_last else sizes)
        assert loader.skipped.keys() == own & bad
        assert own - bad <= {index for batch in batches for index in batch}
        loader.set_epoch(0)
        assert indices_in(loader) == batches


@pytest.mark.filterwarnings("ignore:skipped file")
def test_substitutes_end_only_if_every_file_is_bad(gpu):
    options = {"batch_size": 4, "on_error": "skip", "drop_last": True}
    assert indices_in(loader_of(gpu, with_bad({*range(9)} - {6}, 9), **options)) == [[6] * 4] * 2
    with pytest.raises(cubatch.BadDataError, match=r"every file is bad.*file 0"):
        list(loader_of(gpu, with_bad(range(9), 9), **options))


def test_a_file_that_does_not_suit_the_pipeline_is_never_skipped(gpu):
    loader = loader_of(gpu, [FILES[0], png_of(noise(3, 3, 3))], PLAIN + "+0+0", on_error="skip")
    with pytest.raises(cubatch.BadShapeError, match="file 1"):
        list(loader)


def test_batches_that_are_kept_stay_right(gpu):
    loader = loader_of(gpu, batch_size=2, prefetch=2)
    before = gpu.status()["buffers"]["count"]
    views = [images[1, 2:] for images, _ in loader]
    assert gpu.status()["buffers"]["count"] - before < pool.KEPT_MAX + 12
    indices_in(loader)
    loader.close()
    assert_same(np.stack(views), PICTURES[1::2, 2:])


@only_on_the_cpu
def test_a_loop_borrows_a_few_buffers_again_and_again(gpu):
    loader = loader_of(gpu, batch_size=2, prefetch=4)
    places = set()
    for _ in range(2):
        for images, _ in loader:
            assert not images.flags.owndata
            places.add(os.readlink(mapping_of(images)) + str(images.ctypes.data))
    assert len(places) <= 4 + 2


def mapping_of(array):
    return next(Path("/proc/self/map_files").glob(f"{array.ctypes.data:x}-*"))


class Kernels:
    """Stands for the event behind a borrower's kernels. They end only when something waits."""

    def __init__(self, loan):
        self.loan, self.has_ended = loan, False
        loan._record_event = lambda: self
        loan.wait_for_kernels = lambda: setattr(self, "has_ended", True)

    def has_passed(self):
        return self.has_ended


@only_on_the_cpu
def test_a_loop_that_runs_ahead_of_its_kernels_is_held_back(gpu):
    loader = loader_of(gpu, FILES[:60], batch_size=2, prefetch=2)
    queued, buffers = [], set()
    for images, indices in loader:
        buffer = loader._pool._buffers[-1]
        buffers.add(buffer)
        # This view is no loan, so it sees the memory as a queued kernel would.
        memory = (np.ctypeslib.ctypes.c_uint8 * images.nbytes).from_address(images.ctypes.data)
        queued.append((Kernels(*buffer._allocation.loans), memory, PICTURES[indices].tobytes()))
        assert all(kernels.has_ended or bytes(seen) == right for kernels, seen, right in queued)
    assert len(buffers) <= 2 + 2 + pool.QUEUED_MAX
    for kernels, _, _ in queued:
        kernels.has_ended = True


def test_batches_are_made_while_the_loop_is_busy():
    with cubatch.start(backend=BACKEND) as gpu:
        batches = iter(loader_of(gpu, batch_size=10, prefetch=4, threads=1))
        next(batches)
        wait_for(lambda: gpu.status()["images"]["decoded_cpu"] >= 40)
        assert gpu.status()["images"]["decoded_cpu"] <= 50
        kill_daemon(gpu)
        with pytest.raises(cubatch.DisconnectedError):
            list(batches)


def test_the_default_prefetching_fits_a_small_budget(gpu):
    text = "decode,convert=rgb,resize=512x512"
    assert loader_of(gpu, batch_size=100).prefetch == 11
    with cubatch.start(backend=BACKEND, device_memory="64M") as small:
        loader = loader_of(small, FILES[:60], text, batch_size=5)
        assert loader.prefetch == 4
        assert sum(len(images) for images, _ in loader) == 60


def test_epochs_may_be_left_or_overlap(gpu):
    loader = loader_of(gpu, batch_size=10, shuffle=True, prefetch=3)
    for _ in range(10):
        images, indices = next(iter(loader))
        assert_same(images, PICTURES[indices])
    for pair in zip(loader, loader):
        for images, indices in pair:
            assert_same(images, PICTURES[indices])
    assert loader.epoch == 12


@pytest.mark.parametrize("closes", [False, True])
def test_a_loader_leaves_nothing_behind(gpu, closes):
    def has_nothing():
        threads = [one for one in threading.enumerate() if one.name.startswith("cubatch-loader")]
        return not threads and gpu.status()["buffers"]["count"] == 0

    gc.collect()
    loader = loader_of(gpu, batch_size=10, prefetch=3)
    next(iter(loader))
    assert not has_nothing()
    if closes:
        loader.close()
        with pytest.raises(cubatch.BadRequestError, match="closed"):
            iter(loader)
    else:
        del loader
    wait_for(has_nothing)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"files": []}, cubatch.BadRequestError, "no files"),
        ({"files": [FILES[0], ("a.png", 3)]}, TypeError, "file 1 must be a path"),
        ({"files": ["a\0b"]}, cubatch.BadRequestError, "NUL"),
        ({"labels": [1, 2]}, cubatch.BadRequestError, "150 files"),
        ({"labels": ["cat"] * 150}, cubatch.BadRequestError, "labels are numbers"),
        ({"batch_size": 0}, cubatch.BadRequestError, "batch_size"),
        ({"prefetch": 0}, cubatch.BadRequestError, "prefetch"),
        ({"threads": 1.5}, TypeError, "threads"),
        ({"seed": -1}, cubatch.BadRequestError, "seed"),
        ({"rank": 2, "world_size": 2}, cubatch.BadRequestError, "rank"),
        ({"on_error": "ignore"}, cubatch.BadRequestError, "raise, skip"),
        ({"pipeline": "resize=8x8"}, cubatch.BadPipelineError, "starts with decode"),
        ({"pipeline": "decode,convert=rgb,resize=8"}, cubatch.BadPipelineError, "one size"),
        ({"pipeline": "decode,resize=8x8"}, cubatch.BadPipelineError, "convert=rgb"),
        ({"pipeline": "decode,stats"}, cubatch.BadPipelineError, "one array"),
        ({"pipeline": PLAIN + ",encode=jpeg"}, cubatch.BadPipelineError, "one array"),
        ({"pipeline": PLAIN + ",diff"}, cubatch.BadPipelineError, "state"),
        ({"pipeline": PLAIN + ",flip={side}"}, cubatch.BadArgumentError, "side"),
    ],
)
def test_a_mistake_is_refused_at_once(gpu, options, error, message):
    with pytest.raises(error, match=message):
        loader_of(gpu, **options)


def test_pytorch_is_needed_only_for_its_tensors(gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match='arrays="numpy"'):
        cubatch.Loader(gpu, PLAIN, FILES)
    with pytest.raises(cubatch.BadRequestError, match="arrays is"):
        cubatch.Loader(gpu, PLAIN, FILES, arrays="jax")


def test_a_loader_stays_in_its_process_and_lets_it_end(service, gpu):
    with pytest.raises(TypeError, match="each process"):
        pickle.dumps(loader_of(gpu))
    script = """
        import os, sys, cubatch, pictures
        loader = cubatch.Loader(cubatch.connect(), sys.argv[1], pictures.files(9), arrays="numpy")
        batches = iter(loader)
        kept = next(batches)
        assert "torch" not in sys.modules
        if os.fork() == 0:
            try:
                next(batches)
            except cubatch.ForkedError:
                os._exit(7)
        print(os.waitstatus_to_exitcode(os.wait()[1]), next(batches)[1])
    """
    assert run_script(script, PLAIN).stdout == "7 [1]\n"
