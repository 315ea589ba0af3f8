"""Files as users have them give the clean file's result, or a message with the cause."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import allpairs
from allpairs import AllPairsError
from allpairs.evaluation.reader import Reader
from allpairs.io.haze import without_haze
from allpairs.io.images import image_paths
from allpairs.io.labels import read_labels

BATCH = allpairs.task("4-4", 72).batch(12, split="test")
READER = Reader(allpairs.task("4-4"), drawn=True)
GREY = Image.fromarray(BATCH.images[0])
WHITE_INK = Image.merge("RGBA", [Image.new("L", GREY.size, 255)] * 3 + [GREY])
IMAGES = [Path(f"{n}.png") for n in range(12)]
LABELS = BATCH.labels.tolist()


@pytest.mark.parametrize(
    "picture",
    [
        GREY,
        *map(GREY.convert, ["RGB", "RGBA", "LA", "P"]),
        WHITE_INK,
        Image.fromarray(BATCH.images[0] * np.uint16(257)),
    ],
)
@pytest.mark.parametrize("name", ["é a.PNG", "a.tiff"])
def test_image_modes(picture, name):
    picture.save(name)
    assert np.array_equal(READER.file(Path(name)).image, BATCH.images[0])


@pytest.mark.parametrize(
    ("picture", "cause"),
    [
        (GREY.point(lambda v: 255 - v), "light background"),
        (GREY.point(lambda v: v // 200), "dim"),
        (Image.new("1", (3000, 9)), "2048"),
    ],
)
def test_images_that_would_mislead(cli, tiny_run, picture, cause):
    picture.save("a.png")
    cli("predict", tiny_run, "a.png", fails=cause)


@pytest.mark.parametrize(
    ("suffix", "quality", "background"), [("jpg", 75, 0), ("jpg", 100, 0), ("webp", 80, 0), ("png", 0, 16)]
)
def test_lossy_files_and_dark_grey_canvases_get_the_clean_answers(cli, suffix, quality, background):
    batch = allpairs.task("6-6").batch(30, split="test")
    Path("scenes").mkdir()
    for n, image in enumerate(batch.images):
        Image.fromarray(np.maximum(image, background)).save(f"scenes/{n}.{suffix}", quality=quality)
    answers = [line.split("\t")[1] for line in cli("predict", "pretrained", "scenes").out.splitlines()]
    assert answers == [("false", "true")[label] for label in batch.labels]


def test_heavy_compression_gets_no_sure_answer(cli):
    GREY.save("a.jpg", quality=40)
    assert "\tunsure\t" in cli("predict", "pretrained", "a.jpg").out


@pytest.mark.parametrize("task", ["1-18", "7-7", "symbols", "pentomino"])
def test_clean_scenes_have_no_haze(task):
    assert all(without_haze(image) is image for image in allpairs.task(task).batch(3000).images)


def lines(form, order=range(12), header=""):
    return header + "".join(form.format(n=n, label=LABELS[n], word=bool(LABELS[n])) for n in order)


BACKWARDS = range(11, -1, -1)


@pytest.mark.parametrize(
    "text",
    [
        lines("{label}\n"),
        "\ufeff" + lines("{label}\r\n"),
        lines("{label}\r"),
        lines(" {label} \n\n"),
        lines("{label}.0\n"),
        lines("{label:.18e}\n"),
        lines("{word}\n", header="label\n"),
        lines("{word}\n").upper(),
        lines('"{label}"\n'),
        lines("{label},,\n") + ",,\n",
        lines("{n}.png,{label}\n", BACKWARDS),
        lines("{n}.PNG;{word}\n", BACKWARDS, "file;paired\n"),
        lines("{label}\tC:\\my, files\\{n}.png\n", BACKWARDS),
        lines("{n},{label}\n", BACKWARDS, "id,label\n"),
        lines("{n},{n}.png,{label}\n", header=",file,label\n"),
        lines("{n}.png,1,{label}\n", header="Title\n\nfile,seen,label\n"),
    ],
)
def test_label_files(text):
    Path("labels.csv").write_bytes(text.encode())
    assert read_labels(Path("labels.csv"), IMAGES).tolist() == LABELS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines("{label}\n", range(11)), "11 labels for 12 images"),
        (lines("{label}\n", range(11)) + "maybe\n", "line 12.*'maybe'"),
        (lines("{label}\n", range(11)) + "2\n", "'2'"),
        (lines("x{n}.png,{label}\n"), "not among the images"),
        (lines("{n}.png,{label}\n", [*range(11), 0]), "twice"),
        (lines("{label},1\n"), "several columns"),
        ("", "no labels"),
        (lines("{label}\n").encode("utf-16"), "UTF-8"),
    ],
)
def test_label_files_whose_meaning_is_not_certain(content, cause):
    Path("labels.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    with pytest.raises(AllPairsError, match=cause):
        read_labels(Path("labels.csv"), IMAGES)


FLOATS = BATCH.images / 255


@pytest.mark.parametrize(
    "images", [BATCH.images, FLOATS, FLOATS.astype("f2")[:, None], BATCH.images[..., None].astype(int)]
)
def test_npz_forms(images):
    np.savez("a.npz", images=images, labels=BATCH.labels.astype(bool)[:, None])
    _, batch = READER.archive(Path("a.npz"))
    assert np.array_equal(batch.images, BATCH.images) and batch.labels.tolist() == LABELS


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": FLOATS * 255}, r"outside \[0, 1\]"),
        ({"images": FLOATS - 0.5}, "outside"),
        ({"images": FLOATS * np.nan}, "outside"),
        ({"images": FLOATS.reshape(12, -1)}, "shape"),
        ({"labels": LABELS[:5]}, "5 labels"),
        ({"labels": 2 * BATCH.labels - 1}, "from 0 to 1"),
        ({"labels": np.array(LABELS, object)}, "plain arrays"),
        ({"allpairs": json.dumps({"format_version": 2, "task": "4-4"})}, "newer allpairs"),
        ({"allpairs": "{"}, "damaged"),
    ],
)
def test_npz_whose_meaning_is_not_certain(arrays, cause):
    np.savez("a.npz", **{"images": BATCH.images, "labels": LABELS} | arrays)
    with pytest.raises(AllPairsError, match=cause):
        READER.archive(Path("a.npz"))


def test_a_messy_folder_scores_as_its_task_does(cli):
    folder = Path("mes scènes")
    folder.mkdir()
    for n, image in enumerate(BATCH.images):
        Image.fromarray(image).convert("RGB").save(folder / f"{n}.PNG")
    for stray in (".DS_Store", "._3.PNG", "Thumbs.db"):
        (folder / stray).write_text("x")
    Path("truth.csv").write_text(lines("{word}\r\n", header="label\r\n"))
    assert [path.stem for path in image_paths(folder)] == [str(n) for n in range(12)]
    scored = json.loads(cli("evaluate", "pretrained", "--data", folder, "--csv", "truth.csv", "--json").out)
    assert (scored["errors"], scored["count"], scored["accuracy"]) == (0, 12, 1)
    Image.fromarray(allpairs.task("9-18").batch(1).images[0]).save("larger.png")
    answers = [line.split("\t")[1] for line in cli("predict", "pretrained", folder, "larger.png").out.splitlines()]
    assert answers == [str(bool(label)).lower() for label in [*LABELS, *allpairs.task("9-18").batch(1).labels]]


def test_damaged_files_are_named(cli, tiny_run):
    cli("generate", "4-4", "--num", 3, "--dest", "a.npz")
    GREY.save("a.png")
    for path in (Path("a.npz"), Path("a.png")):
        path.write_bytes(path.read_bytes()[:200])
    cli("evaluate", tiny_run, "--data", "a.npz", fails="a.npz is damaged")
    cli("predict", tiny_run, "a.png", fails="cannot read a.png")
    cli("predict", tiny_run, "absent.png", fails="cannot read absent.png")


@pytest.mark.parametrize(
    "arguments",
    [
        "predict pretrained a.png",
        "evaluate pretrained --data a.npz",
        "evaluate pretrained --data .",
        "train 4-4 --batch-size 1e9",
        "train 4-4 --size 5000",
        "train 4-4 --seed 1e30",
        "evaluate pretrained --eval-samples 1e12",
        "benchmark --seeds 1e6",
    ],
)
def test_input_past_a_limit_is_refused_before_torch_loads(arguments):
    Image.new("1", (10_000, 10_000)).save("a.png")
    np.savez("a.npz", images=np.zeros((1, 9, 3000), np.uint8), labels=[0])
    command = [sys.executable, "-X", "importtime", "-m", "allpairs", *arguments.split()]
    *imports, message = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "too large" in message or "must be between" in message
    assert all(line.startswith("import time") and not line.endswith(" torch") for line in imports)
