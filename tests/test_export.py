import io
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import allpairs
from allpairs.cli import main
from allpairs.io.export import Export


def test_pngs_with_the_authors_flags(cli):
    Path("samples").mkdir()
    cli(
        "generate",
        *[
            "--pixels",
            "72",
            "--num-pairs",
            "4",
            "--num-classes",
            "5",
            "--num",
            "12",
            "--dest",
            "samples",
            "--csv",
            "truth.csv",
        ],
    )
    batch, paths = allpairs.task("4-5", 72).batch(12), sorted(Path("samples").iterdir())
    assert [path.name for path in paths] == [f"{n:06}.png" for n in range(12)]
    assert np.array_equal([np.asarray(Image.open(path)) for path in paths], batch.images)
    assert Path("truth.csv").read_text().split() == [str(label) for label in batch.labels]


@pytest.mark.parametrize(("name", "count"), [("7-7", 2000), ("pentomino", 1), ("histogram-4-4", 3)])
def test_npz_holds_the_batch(cli, name, count):
    cli("generate", name, "--num", count, "--dest", "a b/é.NPZ", "--seed", 4, "--start", "1e12")
    batch, stored = allpairs.task(name).batch(count, 10**12, 4), np.load("a b/é.NPZ")
    assert zipfile.ZipFile("a b/é.NPZ").testzip() is None
    for array in ("images", "labels", "types", "boxes"):
        assert np.array_equal(stored[array], getattr(batch, array))


def test_memory_does_not_grow_with_the_export():
    def peak(count):
        tracemalloc.start()
        Export(allpairs.task("4-4"), count).to_npz(Path(f"{count}.npz"))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(40_000) < 1.1 * peak(4_000)


@pytest.mark.parametrize("kind", ["to_npz", "to_pngs"])
def test_an_interrupted_export_leaves_no_file(tmp_path, kind):
    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        getattr(Export(allpairs.task("18-18"), 400, advance=interrupt), kind)(tmp_path / "out", tmp_path / "labels.csv")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_nothing_is_overwritten_unasked(cli):
    Path("mine").mkdir()
    files = [Path(name) for name in ("mine.npz", "mine.csv", "mine.png", "mine/photo.JPG")]
    for path in files:
        path.write_text("precious")
    cli("generate", "4-4", "--dest", "mine.npz", fails="exists")
    cli("generate", "4-4", "--dest", "mine", fails="exists")
    cli("generate", "4-4", "--dest", "new", "--csv", "mine.csv", fails="exists")
    cli("show", "4-4", "--out", "mine.png", fails="exists")
    cli("train", "4-4", "--out", "mine", fails="not a run's folder")
    cli("report", "mine", "--out", "mine.csv", fails="exists")
    cli("study", "histogram", "--out", "mine", fails="something other")
    assert all(path.read_text() == "precious" for path in files)
    cli("show", "4-4", "--out", "mine.png", "--overwrite")
    assert Image.open("mine.png").width > 500


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("generate 4-44 --dest x", "number of types"),
        ("generate 7-7 --size 40 --dest x", "too small"),
        ("generate 7-7 --num lots --dest x", "--num"),
        ("generate 7-7 --num 1e12 --dest x", "between"),
        ("generate 7-7 --num-pairs 3 --dest x", "name the task once"),
        ("generate 7-7 --split test --seed 1 --dest x", "same for every seed"),
        ("generate mnist --seed 1 --data-dir data --dest x", "same for every seed"),
        ("show symbols --seed 1", "same for every seed"),
        ("show nonsense", "unknown task"),
        ("train 4-4 --samples 2X", "--samples"),
        ("train 4-4 --seed -1", "--seed"),
        ("train 4-4 --minutes 0", "minutes"),
        ("train 4-4 --recipe swift", "recipe"),
        ("train 4-4 --model alexnet", "unknown model"),
        ("train 4-4 --device tpu", "device"),
        ("train 4-4 --lr nan", "finite"),
        ("train 4-4 --recipe-option nesterov=1", "no option"),
        ("train 4-4 --recipe-option momentum=1", "below 1"),
        ("train 4-4 --recipe fast --train-set 1k", "fixed training set"),
        ("evaluate nowhere", "not a run's folder"),
    ],
)
def test_bad_commands_get_one_line_and_write_nothing(cli, tmp_path, arguments, cause):
    assert len(cli(*arguments.split(), fails=cause).err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("encoding", ["ascii", "cp932"])
def test_output_survives_an_encoding_that_lacks_its_letters(monkeypatch, encoding):
    for name, status in (("stdout", 0), ("stderr", 1)):  # the second time, the file exists
        monkeypatch.setattr(sys, name, output := io.TextIOWrapper(io.BytesIO(), encoding, write_through=True))
        with pytest.raises(SystemExit) as ended:
            main(["generate", "4-4", "--num=1", "--dest=é.npz"])
        assert ended.value.code == status and rb"\xe9.npz" in output.buffer.getvalue()
