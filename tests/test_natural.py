import gzip
import hashlib
import http.server
import os
import pickle
import struct
import tarfile
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import write_natural_sets
from PIL import Image

import allpairs
from allpairs import AllPairsError
from allpairs.data.augment import augment
from allpairs.tasks import natural_files


@pytest.mark.parametrize(
    ("name", "shape"), [("mnist", (28, 28)), ("fashion-mnist", (28, 28)), ("cifar10", (3, 32, 32))]
)
def test_local_files_split_into_train_validation_and_test(tmp_path, name, shape):
    write_natural_sets(tmp_path)
    task = allpairs.task(name, data_dir=tmp_path)
    assert [task.length(split) for split in ("train", "validation", "test")] == [90, 10, 20]
    batch = task.batch(10, split="validation")
    assert batch.images.shape == (10, *shape) and (np.arange(90, 100) == batch.images.reshape(10, -1).T).all()
    assert batch.labels.tolist() == list(range(10))
    with pytest.raises(AllPairsError, match="index"):
        task.take([90])


def test_colour_images_export_as_png(cli, tmp_path):
    write_natural_sets(tmp_path / "data")
    records = np.random.default_rng(0).integers(10, size=(20, 3073), dtype=np.uint8)
    records.tofile("data/cifar10/test_batch.bin")
    cli("generate", "cifar10", "--num=2", "--split=test", "--data-dir=data", "--dest=out")
    assert np.array_equal(Image.open("out/000001.png"), records[1, 1:].reshape(3, 32, 32).transpose(1, 2, 0))


def test_cifars_archive_is_read_without_unpacking(tmp_path):
    write_natural_sets(tmp_path / "plain")
    with tarfile.open("cifar-10-binary.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "plain" / "cifar10", "cifar-10-batches-bin")
    assert allpairs.task("cifar10", data_dir=tmp_path).batch(90).images[89].max() == 89


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "cifar10"])
def test_cut_off_and_missing_files_are_named(tmp_path, name):
    with pytest.raises(AllPairsError, match="holds no"):
        allpairs.task(name, data_dir=tmp_path).batch(1)
    write_natural_sets(tmp_path)
    for path in (tmp_path / name).iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(AllPairsError, match=r"cut short|damaged"):
        allpairs.task(name, data_dir=tmp_path).batch(1)


@pytest.mark.parametrize(
    ("fault", "cause"), [(None, None), ("403", "403"), ("cut", "IncompleteRead"), ("other", "checksum")]
)
def test_downloads(tmp_path, monkeypatch, fault, cause):
    body = gzip.compress(struct.pack(">2I", 0x801, 1) + b"\1")

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403 if fault == "403" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write({"cut": body[:5], "other": body[::-1]}.get(fault, body))

    monkeypatch.setenv("ALLPAIRS_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        checksums = {"labels.gz": f"md5:{hashlib.md5(body).hexdigest()}"}
        source = replace(
            natural_files.SOURCES["mnist"], url=f"http://127.0.0.1:{server.server_port}/", checksums=checksums
        )
        monkeypatch.setitem(natural_files.SOURCES, "mnist", source)
        if fault is None:
            assert (natural_files.download("mnist") / "labels.gz").read_bytes() == body
            return
        with pytest.raises(AllPairsError, match=cause):
            natural_files.download("mnist")
    assert not [path for path in Path().rglob("*") if path.is_file()]


@pytest.mark.parametrize("mirror", [False, True])
def test_augmentation_shifts_by_up_to_four_and_flips_only_if_asked(mirror):
    torch.manual_seed(0)
    images = torch.zeros(2000, 1, 28, 28)
    images[:, :, 13:15, 5:7] = 1
    _, _, rows, columns = augment(images, mirror).nonzero().T
    assert 8 <= rows.min() <= 9 and 18 <= rows.max() <= 19
    assert (columns > 14).float().mean() == pytest.approx(0.5 * mirror, abs=0.04)


def test_batch_norm_is_fitted_to_images_as_training_shows_them(tmp_path):
    def normed(channels, size, classes):
        return torch.nn.Sequential(torch.nn.BatchNorm2d(1), torch.nn.Flatten(), torch.nn.Linear(size**2, classes))

    write_natural_sets(tmp_path)
    run = allpairs.train("mnist", normed, samples=180, batch_size=90, data_dir=tmp_path, device="cpu")
    clean = torch.tensor(allpairs.task("mnist", data_dir=tmp_path).batch(90).images)[:, None] / 255
    shown = augment(clean.repeat(50, 1, 1, 1), mirror=False).mean()
    assert shown < 0.9 * clean.mean()  # the padding is black
    assert allpairs.load(run.folder, normed)[0].running_mean.item() == pytest.approx(shown.item(), rel=0.04)


def test_a_relative_folder_is_not_taken_for_its_namesake_elsewhere(tmp_path, monkeypatch):
    write_natural_sets(tmp_path / "data")
    assert allpairs.task("mnist", data_dir="data").length("test") == 20
    monkeypatch.chdir(tmp_path / "data")
    with pytest.raises(AllPairsError, match="holds no"):
        allpairs.task("mnist", data_dir="data").length("test")


def test_lengths_need_no_download(monkeypatch):
    monkeypatch.setattr(natural_files, "download", lambda name: pytest.fail(f"downloads {name}"))
    for name, train in (("mnist", 55_000), ("fashion-mnist", 55_000), ("cifar10", 45_000)):
        task = allpairs.task(name)
        assert [task.official_length(split) for split in ("train", "validation", "test")] == [train, 5000, 10_000]


@pytest.mark.parametrize(("name", "place"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")])
def test_torchvisions_folders(tmp_path, name, place):
    write_natural_sets(tmp_path / "ours")
    Path("data", place).mkdir(parents=True)
    Path("ours", name).rename(Path("data", place, "raw"))
    for folder in ("data", f"data/{place}", f"data/{place}/raw"):
        assert allpairs.task(name, data_dir=folder).batch(3).labels.tolist() == [0, 1, 2]
    with pytest.raises(AllPairsError, match="holds no"):
        allpairs.task({"mnist": "fashion-mnist"}.get(name, "mnist"), data_dir="data").batch(1)


def test_mnist_is_not_taken_for_fashion_mnist(tmp_path):
    write_natural_sets(tmp_path)
    labels = Path("mnist/t10k-labels-idx1-ubyte")
    labels.write_bytes(labels.read_bytes()[:8] + bytes([7, 2, 1, 0, 4, 1, 4, 9]) + bytes(12))
    with pytest.raises(AllPairsError, match="those of mnist"):
        allpairs.task("fashion-mnist", data_dir="mnist").batch(1, split="test")


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_torchvisions_cifar_is_read_and_runs_no_code(protocol):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    pixels = np.random.default_rng(0).integers(256, size=(2, 3072), dtype=np.uint8)
    (folder := Path("cifar-10-batches-py")).mkdir()
    (folder / "test_batch").write_bytes(pickle.dumps({b"data": pixels, b"labels": [7, 3]}, protocol))
    batch = allpairs.task("cifar10", data_dir=".").batch(2, split="test")
    assert np.array_equal(batch.images.reshape(2, -1), pixels) and batch.labels.tolist() == [7, 3]
    for n in range(1, 6):
        (folder / f"data_batch_{n}").write_bytes(pickle.dumps(MakesAFolder(), protocol))
    with pytest.raises(AllPairsError, match="not a batch of CIFAR-10"):
        allpairs.task("cifar10", data_dir=".").batch(1)
    assert not Path("ran").exists()
