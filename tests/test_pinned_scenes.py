"""A released task version never changes a pixel. This file runs on the oldest NumPy and Numba too."""

import hashlib

import numpy as np
import pytest

import allpairs
from allpairs.kernels.shuffle import shuffled
from allpairs.tasks.pairs.angles import UNROUNDED_COSINES

PINNED = {
    ("4-4", "train"): "967f39d626b8b9bd",
    ("4-4", "validation"): "2c84b3768668e015",
    ("4-4", "test"): "1b1ba3ca7c886821",
    ("7-7", "test"): "24808d11426ff038",
    ("18-18", "train"): "5163f4c196b6a30d",
    ("pentomino", "test"): "74446a59b8aa00f6",
    ("symbols", "train"): "cdd3a19a6e17a214",
    ("histogram-4-4", "train"): "49bab78f7add17e1",
}


def digest(name, split, **variant):
    batch = allpairs.task(name, **variant).take([*range(300), 10**12, 2**63], seed=3, split=split)
    arrays = batch.images, batch.labels.astype("<i8"), batch.types, batch.boxes.astype("<i2")
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


@pytest.mark.parametrize(("name", "split"), PINNED)
def test_scenes_are_pinned(name, split):
    assert digest(name, split) == PINNED[name, split]


def test_the_order_of_a_fixed_set_is_pinned():
    assert shuffled(np.arange(995, 1005), 1000, seed=0).tolist() == [42, 548, 598, 345, 943, 942, 509, 747, 833, 154]


def test_no_platform_can_round_the_cosine_table_differently():
    assert np.abs(UNROUNDED_COSINES % 1 - 0.5).min() > 1e-5  # a double's error here is below 1e-6
