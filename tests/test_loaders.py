import itertools
import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import allpairs
from allpairs.kernels.floats import as_floats

TASK = allpairs.task("4-4")


def as_bytes(batches):
    return (torch.cat([images for images, _ in batches])[:, 0] * 255).round().byte().numpy()


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
@pytest.mark.parametrize(("workers", "context"), [(0, None), (1, "fork"), (3, "fork"), (1, "spawn"), (3, "spawn")])
def test_workers_change_nothing(workers, context):
    expected = TASK.batch(400, seed=2)  # the parent's threads have run before any fork
    random.seed(workers), np.random.seed(workers), torch.manual_seed(workers)
    options = {"num_workers": workers, "multiprocessing_context": context}
    batches = list(DataLoader(allpairs.dataset("4-4", seed=2, length=400), 64, **options))
    assert (as_bytes(batches) == expected.images).all()
    assert torch.cat([labels for _, labels in batches]).tolist() == expected.labels.tolist()
    if context != "spawn" or workers == 1:
        streamed = itertools.islice(DataLoader(allpairs.stream("4-4", 50, seed=2), None, **options), 8)
        assert (as_bytes(streamed) == expected.images).all()


def test_a_dataset_is_a_sequence():
    data = allpairs.dataset("4-4", length=5)
    assert len(list(data)) == 5 and torch.equal(data[-1][0], data[4][0])
    assert data[0][0].shape == (1, 76, 76) and data[0][0].dtype == torch.float32 and data[0][0].max() == 1
    assert len(allpairs.dataset("7-7", split="test")) == 20_000


def test_ranks_share_out_the_one_process_stream(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    shares = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        shares.append(list(itertools.islice(allpairs.stream("4-4", 100), 3)))
    assert (as_bytes(itertools.chain(*zip(*shares, strict=True))) == TASK.batch(600).images).all()


def test_a_second_loop_goes_on_where_the_first_stopped():
    stream = allpairs.stream("4-4", 7, start=10**12, dtype=torch.uint8)
    batches = [*itertools.islice(stream, 2), *itertools.islice(stream, 2)]
    assert (torch.cat([images for images, _ in batches])[:, 0].numpy() == TASK.batch(28, 10**12).images).all()


def test_a_fixed_set_repeats_in_a_new_order():
    first, second = as_bytes(itertools.islice(allpairs.stream("4-4", 10, length=30), 6)).reshape(2, 30, -1)
    assert {*map(bytes, first)} == {*map(bytes, second)} == {image.tobytes() for image in TASK.batch(30).images}
    assert (first != second).any()


def test_a_kept_part_of_a_batch_is_never_written_over():
    stream = allpairs.stream("4-4", 200, threads=1)
    kept = [next(stream)[0][3, 0].numpy() if n % 3 == 0 else next(stream)[0].zero_().sum() for n in range(18)]
    assert (np.stack(kept[::3]) == TASK.take(np.arange(3, 3600, 600)).images / np.float32(255)).all()


def test_every_byte_becomes_its_quotient():
    pixels = np.arange(256, dtype=np.uint8).reshape(1, 16, 16)
    assert (as_floats(pixels)[0] == pixels / np.float32(255)).all()


def epoch(batches, steps=4):
    return [image.tobytes() for image in as_bytes(itertools.islice(batches, steps))]


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
@pytest.mark.parametrize(("context", "persistent"), [("fork", False), ("fork", True), ("spawn", False)])
def test_each_epoch_under_workers_is_fresh_and_the_same_in_every_run(context, persistent):
    def two_epochs(workers, **options):
        loader = DataLoader(allpairs.stream("4-4", 5), None, num_workers=workers, **options)
        return epoch(loader) + epoch(loader)

    scenes = two_epochs(1 if context == "spawn" else 2, multiprocessing_context=context, persistent_workers=persistent)
    assert len(set(scenes)) == 40 and scenes == two_epochs(3)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
def test_no_scene_repeats_between_loaders_of_one_stream():
    stream = pickle.loads(pickle.dumps(allpairs.stream("4-4", 5)))
    scenes = [scene for workers in (0, 1, 3, 0, 2, 0) for scene in epoch(DataLoader(stream, None, num_workers=workers))]
    assert len(set(scenes)) == 120


@pytest.mark.filterwarnings("ignore:.*fork")
def test_each_epoch_under_workers_is_a_whole_pass_over_a_fixed_set():
    loader = DataLoader(allpairs.stream("4-4", 7, length=21), None, num_workers=1)
    first, second = epoch(loader, 3), epoch(loader, 3)
    assert first != second and len(set(first)) == 21 and set(first) == set(second)


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
def test_batches_and_items_share_no_storage(dtype):
    batches = list(itertools.islice(allpairs.stream("4-4", 4, dtype=dtype), 3))
    items = [image for image, _ in allpairs.dataset("4-4").__getitems__([0, 1])]
    for tensor in (*itertools.chain(*batches), *items):
        assert tensor.untyped_storage().nbytes() == tensor.nbytes and tensor._version == 0
        tensor.zero_()


@pytest.mark.parametrize("number", [np.uint8, np.int32, np.uint64])
def test_numpy_scalars_as_arguments(number):
    def scenes(number):
        options = {"seed": number(3), "length": number(200), "size": number(80)}
        stream = allpairs.stream(np.str_("4-4"), number(100), start=number(250), threads=number(1), **options)
        return epoch(stream), allpairs.dataset("4-4", **options)[number(199)][0].tolist()

    assert scenes(number) == scenes(int)
