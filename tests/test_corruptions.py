"""Each corruption is what the docs state, on any task."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

import allpairs
from allpairs import AllPairsError
from allpairs.tasks.corruptions import CORRUPTIONS


class Colours(allpairs.Task):
    channels = 3
    corruption = symbols = "the user's own attributes"

    def __init__(self, size):
        self.size = size

    def scene(self, rng):
        return rng.integers(60, 196, (3, self.size, self.size), np.uint8), rng.integers(2)


def clean_and_corrupted(task, corruption, count=20):
    return (allpairs.task(task, corruption=each).batch(count) for each in (None, corruption))


@given(st.sampled_from(list(CORRUPTIONS)), st.sampled_from(["3-9", "pentomino", "symbols"]) | st.integers(8, 40))
def test_a_corruption_changes_only_pixels_and_is_a_pure_function(corruption, name):
    task = Colours(name) if isinstance(name, int) else allpairs.task(name)
    clean, changed = clean_and_corrupted(task, corruption, 4)
    assert np.array_equal(clean.labels, changed.labels) and np.array_equal(clean.types, changed.types)
    assert not any(map(np.array_equal, clean.images, changed.images))
    again = pickle.loads(pickle.dumps(allpairs.task(task, corruption=corruption)))
    assert np.array_equal(again.take([3, 1]).images, changed.images[[3, 1]])
    assert again != task and np.array_equal(again.corrupted("none").batch(4).images, clean.images)
    assert len(again.batch(0)) == 0


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_threads_change_no_pixel(corruption):
    task = allpairs.task("2-2", corruption=corruption)
    assert np.array_equal(task.batch(300, threads=1).images, task.batch(300, threads=3).images)


def test_noise_and_dim_have_their_stated_strengths():
    clean, noisy = clean_and_corrupted(Colours(40), "noise")
    noise = noisy.images - clean.images.astype(int)
    assert (noise.min(), noise.max(), round(noise.std())) == (-45, 45, 20) and abs(noise.mean()) < 0.3
    assert abs(np.corrcoef(noise[0].ravel(), noise[1].ravel())[0, 1]) < 0.05
    clean, dim = clean_and_corrupted("4-4", "dim")
    assert np.abs(dim.images - 0.4 * clean.images).max() < 1


def test_blur_is_scipys_convolution():
    clean, blurred = clean_and_corrupted(Colours(20), "blur")
    weights = np.outer([1, 4, 1], [1, 4, 1])[None, None] / 36
    assert np.abs(blurred.images - ndimage.convolve(clean.images / 1, weights, mode="nearest")).max() < 1


def test_rescale_is_pillows_resize_and_moves_the_boxes():
    clean, small = clean_and_corrupted(allpairs.task("4-4", 80), "rescale")
    for before, after, boxes in zip(clean.images, small.images, small.boxes, strict=True):
        wanted = np.pad(Image.fromarray(before).resize((64, 64), Image.Resampling.BILINEAR), 8)
        assert np.abs(after - wanted.astype(int)).max() <= 2
        for top, left, bottom, right in boxes:
            after[top:bottom, left:right] = 0
        assert after.max() < 64


def test_clutter_adds_twelve_strokes_clear_of_the_symbols():
    clean, cluttered = clean_and_corrupted("4-4", "clutter")
    for before, after in zip(clean.images, cluttered.images, strict=True):
        strays = before != after
        assert not (strays & ndimage.binary_dilation(before, np.ones((5, 5)))).any()
        assert ndimage.label(strays, np.ones((3, 3)))[1] == 12


def test_a_corrupted_file_task_survives_pickling():
    batch = Colours(10).batch(40)
    np.savez("data.npz", images=batch.images, labels=batch.labels)
    task = allpairs.task("data.npz", corruption="dim")
    assert (
        pickle.loads(pickle.dumps(task)).batch(5).images.max() < 80 <= allpairs.task("data.npz").batch(5).images.max()
    )


def test_bad_corruptions_get_a_message():
    for wrong in ("fog", "", 3, ["noise"]):
        with pytest.raises(AllPairsError, match="must be one of noise, dim"):
            allpairs.task("4-4", corruption=wrong)
    with pytest.raises(AllPairsError, match="cannot be corrupted"):
        allpairs.task("histogram-4-4", corruption="noise")
