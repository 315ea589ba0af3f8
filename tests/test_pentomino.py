import numpy as np
import pytest
from scipy import ndimage

import allpairs
from allpairs.tasks.pentomino import block_hints

SHAPES = ["x. x. x. xx", ".x .x xx x.", "xx xx x.", ".xx xx. .x.", ".x xx .x .x"]
TASK = allpairs.task("pentomino")


def test_sprites_are_their_types_centred_and_apart():
    shapes = [np.array([[cell == "x" for cell in row] for row in shape.split()]) for shape in SHAPES]
    shapes += [shape[:, ::-1] for shape in shapes]
    batch, neighbours = TASK.batch(1500), 0
    for image, label, types, boxes in zip(batch.images, batch.labels, batch.types, batch.boxes, strict=True):
        assert len(set(types)) == 2 - label
        grown, ink = np.zeros(image.shape, int), 0
        for kind, (top, left, bottom, right) in zip(types, boxes, strict=True):
            sprite = image[top:bottom, left:right] == 255
            scale = {5: 1, 20: 2}[sprite.sum()]
            assert any(np.array_equal(sprite[::scale, ::scale], np.rot90(shapes[kind], turn)) for turn in range(4))
            assert [top % 8, left % 8] == [4 - np.ceil(side / 2) for side in sprite.shape]
            alone = np.zeros(image.shape, bool)
            alone[top:bottom, left:right] = sprite
            grown, ink = grown + ndimage.maximum_filter(alone, 2 * scale + 1), ink + sprite.sum()
        assert grown.max() == 1 and np.count_nonzero(image) == ink
        neighbours += np.abs(boxes[0, :2] // 8 - boxes[1, :2] // 8).max() == 1
    assert neighbours > 50  # next-door blocks are refused only when the sprites touch


def test_labels_and_types_are_uniform_and_splits_overlap_by_chance_alone():
    train, test = TASK.batch(50_000), TASK.batch(20_000, split="test")
    assert train.labels.mean() == pytest.approx(0.5, abs=0.01)
    assert np.bincount(train.types[:, 1]) / 50_000 == pytest.approx([0.1] * 10, abs=0.01)
    seen = {image.tobytes() for image in train.images}
    assert sum(image.tobytes() in seen for image in test.images) <= 8  # 1.4 are expected


def test_hints_name_each_blocks_sprite():
    batch = TASK.batch(50)
    hints = block_hints(batch)
    assert ((hints > 0) == batch.images.reshape(50, 8, 8, 8, 8).any((2, 4)).reshape(50, 64)).all()
    assert (np.sort(hints)[:, -3:] == np.sort(batch.types) + 1).all()


def test_the_histogram_decides_the_label():
    batch = allpairs.task("histogram-4-4").batch(500)
    counts = batch.images[:, :, 0, 0] // 31
    assert (counts.sum(1) == 8).all() and ((counts % 2 == 0).all(1) == batch.labels).all()
