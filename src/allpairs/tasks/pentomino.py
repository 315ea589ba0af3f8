"""Pentomino (Gülçehre & Bengio, arXiv 1301.4083): are all three sprites of one type?"""

from dataclasses import dataclass

import numpy as np

from allpairs.kernels.jit import inlined, kernel
from allpairs.kernels.rng import coin, other_than, start_scene, uniform
from allpairs.tasks.base import Batch, BuiltinTask

BLOCK = 8
BLOCKS_ACROSS = 8
_SPRITES = 3
_SHAPES = {"L": "x. x. x. xx", "N": ".x .x xx x.", "P": "xx xx x.", "F": ".xx xx. .x.", "Y": ".x xx .x .x"}
SPRITE_NAMES = (*_SHAPES, *(f"mirrored {name}" for name in _SHAPES))
_POSES = 8  # four quarter turns at each of two scales
_DRAFT = np.dtype([("counter", np.uint64), ("forms", np.int64, _SPRITES), ("blocks", np.int64, _SPRITES)], align=True)
_REACH = 2  # how far a grown sprite can leave its block


def _tabulate() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shapes = [np.array([[cell == "x" for cell in row] for row in rows.split()]) for rows in _SHAPES.values()]
    shapes += [np.fliplr(shape) for shape in shapes]
    pixels = np.zeros((len(shapes) * _POSES, BLOCK, BLOCK), np.uint8)
    grown = np.zeros((len(pixels), BLOCK + 2 * _REACH, BLOCK + 2 * _REACH), np.int64)
    boxes = np.zeros((len(pixels), 4), np.int16)
    for form in range(len(pixels)):
        shape, scale = np.rot90(shapes[form // _POSES], form % 4), 1 + form % _POSES // 4
        top, left = ((BLOCK - scale * cells) // 2 for cells in shape.shape)
        boxes[form] = top, left, top + scale * shape.shape[0], left + scale * shape.shape[1]
        for row, column in np.argwhere(shape) * scale + (top, left):
            pixels[form, row : row + scale, column : column + scale] = 255
            row, column = row + _REACH - scale, column + _REACH - scale
            grown[form, row : row + 3 * scale, column : column + 3 * scale] = 1
    return pixels.view(np.uint64)[..., 0], (grown << np.arange(grown.shape[2])).sum(axis=2), boxes


# For each form (type and pose): its block's rows as 8 bytes each, the bit rows of its grown shape, and its box.
_PIXELS, _GROWN, _BOXES = _tabulate()


@inlined
def _too_close(form: int, block: int, other_form: int, other_block: int) -> bool:
    down = other_block // BLOCKS_ACROSS - block // BLOCKS_ACROSS
    right = other_block % BLOCKS_ACROSS - block % BLOCKS_ACROSS
    if max(abs(down), abs(right)) > 1:
        return False
    overlap, rows = 0, _GROWN.shape[1]
    for row in range(max(0, down * BLOCK), min(rows, rows + down * BLOCK)):
        overlap |= (_GROWN[form, row] << BLOCK) & (_GROWN[other_form, row - down * BLOCK] << (BLOCK + right * BLOCK))
    return overlap != 0 or block == other_block


@kernel
def _fill_scenes(
    key: np.uint64, indices: np.ndarray, words: np.ndarray, labels: np.ndarray, types: np.ndarray, boxes: np.ndarray
) -> None:
    drafts = np.zeros(1, _DRAFT)
    for scene in range(len(indices)):
        source = drafts[0]
        forms, blocks = source.forms, source.blocks
        start_scene(source, key, indices[scene])
        labels[scene] = label = coin(source)
        crowded = True
        while crowded:
            crowded = False
            common = uniform(source, 0, len(SPRITE_NAMES) - 1)
            odd = common if label else other_than(source, common, len(SPRITE_NAMES))
            for n in range(_SPRITES):
                forms[n] = (common if n else odd) * _POSES + uniform(source, 0, _POSES - 1)
                blocks[n] = uniform(source, 0, BLOCKS_ACROSS**2 - 1)
                for earlier in range(n):
                    crowded |= _too_close(forms[n], blocks[n], forms[earlier], blocks[earlier])
        words[scene].fill(0)
        for n in range(_SPRITES):
            top, across = blocks[n] // BLOCKS_ACROSS * BLOCK, blocks[n] % BLOCKS_ACROSS
            for row in range(BLOCK):
                words[scene, top + row, across] = _PIXELS[forms[n], row]
            types[scene, n] = forms[n] // _POSES
            for edge in range(4):
                boxes[scene, n, edge] = _BOXES[forms[n], edge] + (across * BLOCK if edge % 2 else top)


@dataclass(frozen=True)
class Pentomino(BuiltinTask):
    size = BLOCK * BLOCKS_ACROSS

    @property
    def name(self) -> str:
        return "pentomino"

    @property
    def objects(self) -> int:
        return _SPRITES

    @property
    def type_names(self) -> tuple[str, ...]:
        return SPRITE_NAMES

    def augment(self, images: np.ndarray, choice: int) -> None:
        """Shifts by whole blocks, wrapping round."""
        if self._corruption == "rescale":  # its sprites lie across the blocks' edges
            return
        down, across = divmod(choice % BLOCKS_ACROSS**2, BLOCKS_ACROSS)
        images[:] = np.roll(images, (BLOCK * down, BLOCK * across), (1, 2))

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        _fill_scenes(key, indices, batch.images.view(np.uint64), batch.labels, batch.types, batch.boxes)


def block_hints(batch: Batch) -> np.ndarray:
    """The earlier paper's hints: for each of the 64 blocks, 0 if it is empty, else 1 + the type of its sprite."""
    hints = np.zeros((len(batch), BLOCKS_ACROSS**2), np.int64)
    blocks = batch.boxes[..., 0] // BLOCK * BLOCKS_ACROSS + batch.boxes[..., 1] // BLOCK
    np.put_along_axis(hints, blocks, batch.types + 1, axis=1)
    return hints
