"""A released task version never changes a pixel. This file runs on the oldest NumPy and Numba too."""

import hashlib
import struct

import numpy as np
import pytest
from PIL import Image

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


PINNED_VARIANTS = {
    ("novel", None, "train"): "ed918d52172e39fc",
    ("novel", None, "validation"): "68635d3bda4ea0fd",
    ("novel", None, "test"): "788e7ffb51b1158f",
    ("digits", None, "train"): "2a60d753d14e1191",
    ("digits", None, "test"): "08fbe1428ffb37a0",
    ("blocks", None, "train"): "cb09f638078515ce",
    ("blocks", None, "test"): "3e8dd00584546fe4",
    ("paper", "noise", "test"): "59764d3f6ab82680",
    ("paper", "dim", "test"): "63212987eb44ba5e",
    ("paper", "blur", "test"): "410f5920464dbecd",
    ("paper", "clutter", "test"): "e994ae791b47fa4b",
    ("paper", "rescale", "test"): "7e66a91ee7d1df86",
}


def write_examples(folder):
    """Scattered blocks of grey, as a folder of symbols and as MNIST."""
    images = np.frombuffer(hashlib.shake_128().digest(100 * 25), np.uint8).reshape(100, 5, 5)
    images = np.pad((images * (images > 128)).repeat(4, 1).repeat(4, 2), ((0, 0), (4, 4), (4, 4)))
    for n, image in enumerate(images[:48]):
        (folder / "blocks" / str(n % 4)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.repeat(1 + n % 3, 0)).save(folder / "blocks" / str(n % 4) / f"{n}.png")
    for prefix, part in (("train", images), ("t10k", 255 - images[::-1])):
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 100, 28, 28) + part.tobytes())
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 100) + bytes(range(10)) * 10)


@pytest.mark.parametrize(("symbols", "corruption", "split"), PINNED_VARIANTS)
def test_other_symbols_and_corruptions_are_pinned(tmp_path, symbols, corruption, split):
    write_examples(tmp_path)
    files = {"blocks": {"symbols": tmp_path / "blocks"}, "digits": {"data_dir": tmp_path}}.get(symbols, {})
    variant = {"symbols": symbols, "corruption": corruption} | files
    assert digest("4-4", split, **variant) == PINNED_VARIANTS[symbols, corruption, split]


def test_the_order_of_a_fixed_set_is_pinned():
    assert shuffled(np.arange(995, 1005), 1000, seed=0).tolist() == [42, 548, 598, 345, 943, 942, 509, 747, 833, 154]


def test_no_platform_can_round_the_cosine_table_differently():
    assert np.abs(UNROUNDED_COSINES % 1 - 0.5).min() > 1e-5  # a double's error here is below 1e-6
