import io
import os
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from conftest import python
from PIL import Image, PngImagePlugin

import allpairs
from allpairs.cli import main
from allpairs.io.export import Export
from allpairs.io.images import read_image
from allpairs.io.png import decode_own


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
    batch, paths = allpairs.task("4-5", 72).batch(12), sorted(Path("samples").glob("*.png"))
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


@pytest.mark.parametrize("options", [{}, {"symbols": "novel", "corruption": "noise"}])
def test_zoom_is_exact_and_is_undone_on_reading(cli, tiny_run, options):
    flags, batch = [f"--{key}={value}" for key, value in options.items()], allpairs.task("4-4", **options).batch(24)
    scores = []
    for dest, zoom in (("plain", 1), ("large", 4), ("large.npz", 4)):
        cli("generate", "4-4", "--num=24", *flags, "--dest", dest, "--zoom", zoom)
        scores.append((allpairs.task(dest).digest, allpairs.evaluate(tiny_run, data=dest) | {"data": 0, "pairs": 0}))
    assert scores[0] == scores[1] == scores[2]
    large, stored = np.kron(batch.images, np.ones((4, 4), np.uint8)), np.load("large.npz")
    assert np.array_equal(Image.open("large/000023.png"), large[23]) and np.array_equal(stored["images"], large)
    assert np.array_equal(stored["boxes"], 4 * batch.boxes)
    large[5, 1, 1] ^= 1
    np.savez("edited.npz", **dict(stored) | {"images": large})
    assert allpairs.task("edited.npz").size == 4 * 76


def test_our_own_decoder_agrees_with_pillow_or_leaves_the_file_to_it():
    Export(allpairs.task("1-2", 32), 1).to_pngs(Path("a"))
    pixels, text = decode_own(path := Path("a/000000.png"), "allpairs")
    with Image.open(path) as picture:
        assert np.array_equal(pixels, picture) and text == picture.info["allpairs"]
    (note := PngImagePlugin.PngInfo()).add_text("allpairs", text)
    Image.fromarray(smooth := np.add.outer(*[np.arange(32, dtype=np.uint8)] * 2)).save("filtered.png", pnginfo=note)
    assert np.array_equal(read_image(Path("filtered.png"))[0], smooth)
    content = path.read_bytes()
    for n in range(len(content)):
        for damaged in (content[:n], content[:n] + bytes([content[n] ^ 1]) + content[n + 1 :]):
            path.write_bytes(damaged)
            assert decode_own(path, "allpairs") is None


def test_hugging_face_datasets_loads_a_folder_as_it_is(cli, tmp_path):
    cli("generate", "4-4", "--num=7", "--zoom=2", "--dest=scenes")
    code = """
import datasets, numpy as np
for rows in datasets.load_dataset("imagefolder", data_dir="scenes")["train"], datasets.load_dataset("scenes")["train"]:
    print([(int(np.sum(row["image"])), row["label"], row["types"]) for row in rows])
"""
    out = python("-c", code, env=os.environ | {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"})
    batch = allpairs.task("4-4").batch(7)
    rows = zip((4 * batch.images.sum((1, 2))).tolist(), batch.labels.tolist(), batch.types.tolist(), strict=True)
    assert out.splitlines() == [str(list(rows))] * 2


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
    files = [Path(name) for name in ("mine.npz", "mine.csv", "mine.png", "mine/photo.JPG", "metadata.jsonl")]
    for path in files:
        path.write_text("precious")
    cli("generate", "4-4", "--dest", "mine.npz", fails="exists")
    cli("generate", "4-4", "--dest", "mine", fails="exists")
    cli("generate", "4-4", "--dest", "new", "--csv", "mine.csv", fails="exists")
    Path("notes").mkdir()
    files[-1] = files[-1].rename("notes/metadata.jsonl")
    cli("generate", "4-4", "--dest", "notes", fails="metadata.jsonl exists")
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
        ("generate 7-7 --zoom 22 --dest x", "between 1 and 21"),
        ("generate 7-7 --dest x --csv x/metadata.jsonl", "another --csv"),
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
