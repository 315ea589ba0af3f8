"""A user's files as a task: the split, the digest, and the forms of data."""

import gc
import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from allpairs import AllPairsError
from allpairs.tasks.base import SPLITS
from allpairs.tasks.files import FileTask

RANDOM = np.random.default_rng(0)
IMAGES, LABELS = RANDOM.integers(0, 256, (100, 12, 12), np.uint8), np.repeat([0, 1, 2], [50, 30, 20])
COLOUR = RANDOM.integers(0, 256, (100, 3, 12, 12), np.uint8)


def archive(images=IMAGES, labels=LABELS, name="a.npz"):
    np.savez(name, images=images, labels=labels)
    return FileTask(name)


def folder(images=IMAGES, labels=LABELS, **options):
    Path("pictures").mkdir()
    for n, image in enumerate(images):
        Image.fromarray(np.moveaxis(image, 0, -1) if image.ndim == 3 else image).save(f"pictures/{n}.png")
    Path("pictures/labels.csv").write_text("".join(f"{label}\n" for label in labels))
    return FileTask("pictures", **options)


def samples(task, split, seed=0):
    batch = task.batch(task.length(split), seed=seed, split=split)
    return [(image.tobytes(), label) for image, label in zip(batch.images, batch.labels, strict=True)]


def test_the_splits_share_out_the_data_with_its_classes_in_proportion():
    task = archive(name="4-4.npz")
    assert (task.name, task.size, task.channels, task.classes) == ("data:4-4.npz", 12, 1, 3)
    assert [task.length(split) for split in SPLITS] == [80, 10, 10]
    found = sorted(sample for split in SPLITS for sample in samples(task, split))
    assert found == sorted(zip(map(np.ndarray.tobytes, IMAGES), LABELS, strict=True))
    assert all(np.bincount(task.batch(10, split=split).labels).tolist() == [5, 3, 2] for split in SPLITS)
    assert samples(task, "train", seed=5) == samples(task, "train")


def test_copies_of_an_image_share_a_split():
    task = archive(np.tile(IMAGES, (3, 1, 1)), np.concatenate([LABELS, LABELS, 2 - LABELS]))
    assert [len({image for image, _ in samples(task, split)}) for split in SPLITS] == [80, 10, 10]


@pytest.mark.parametrize(
    "make",
    [
        folder,
        lambda: folder(IMAGES[:, None].repeat(3, 1)),
        lambda: archive(IMAGES[::-1], LABELS[::-1].astype(float)),
        lambda: archive((IMAGES / 255).astype(">f4")[:, None]),
        lambda: archive(np.asfortranarray(IMAGES[..., None].repeat(3, -1))),
    ],
)
def test_the_same_data_is_the_same_task_in_any_form(make):
    def summary(task):
        return task.digest, [samples(task, split) for split in SPLITS]

    expected = summary(archive())
    gc.collect()
    assert summary(make()) == expected


def test_the_digest_sees_one_pixel_one_label_and_the_shape():
    pixel, label = IMAGES.copy(), LABELS.copy()
    pixel[-1, -1, -1] ^= 1
    label[0] = 1
    assert len({archive(), archive(pixel), archive(labels=label), archive(IMAGES.reshape(100, 9, 16))}) == 4


def test_colour():
    task = archive(np.moveaxis(COLOUR, 1, -1))
    assert task.image_shape == (3, 12, 12) and task == archive(COLOUR) == folder(COLOUR)
    assert {image for image, _ in samples(task, "test")} < set(map(np.ndarray.tobytes, COLOUR))


def test_mixed_images_are_padded_with_black():
    task = folder([*IMAGES[:50, :8, :5], *COLOUR[50:, :, :4]])
    padded = np.zeros_like(COLOUR)
    padded[:50, :, :8, :5], padded[50:, :, :4] = IMAGES[:50, None, :8, :5], COLOUR[50:, :, :4]
    assert {image for split in SPLITS for image, _ in samples(task, split)} == set(map(np.ndarray.tobytes, padded))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: archive(IMAGES[45:55], LABELS[45:55]), "10 distinct images"),
        (lambda: archive(IMAGES * 0), "1 distinct images"),
        (lambda: archive(IMAGES[:0], LABELS[:0]), "no images"),
        (lambda: archive(labels=LABELS * 0), "two classes"),
        (lambda: archive(labels=LABELS - 1), "whole numbers from 0"),
        (lambda: archive(labels=LABELS.reshape(50, 2)), "shape"),
        (lambda: archive(IMAGES.astype(object)), "must be uint8"),
        (lambda: archive(IMAGES.reshape(100, 4, 6, 6)), "shape"),
        (lambda: FileTask(archive().path, label_column=2), "holds its own labels"),
        (lambda: FileTask("absent.npz"), "does not exist"),
        (lambda: FileTask("."), "no images"),
        (lambda: folder(csv="absent.csv"), "does not exist"),
        (lambda: folder(label_column="truth"), "no column truth"),
    ],
)
def test_data_that_cannot_be_a_task(make, cause):
    with pytest.raises(AllPairsError, match=cause):
        make()


def test_a_pickle_holds_no_pixels_and_notices_changed_files():
    expected, pickled = samples(archive(), "test"), pickle.dumps(archive())
    gc.collect()
    assert len(pickled) < 1000 and samples(pickle.loads(pickled), "test") == expected
    archive(labels=2 - LABELS)
    gc.collect()
    with pytest.raises(AllPairsError, match="have changed"):
        pickle.loads(pickled)


def test_floats_load_in_little_more_than_their_bytes():
    np.savez("a.npz", images=RANDOM.random((4000, 76, 76), np.float32), labels=np.arange(4000) % 2)
    tracemalloc.start()
    FileTask("a.npz")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.25 * 4000 * 76 * 76
