"""Symbols that are kept as small images, and drawn on a patch at a random angle and size.

An example is a square of SIDE pixels whose ink lies within a circle, so that it fits its patch at any angle.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from allpairs.kernels.jit import Record, inlined, kernel
from allpairs.kernels.resample import LEVEL, PIXEL, resampled, triangle_filter
from allpairs.kernels.rng import uniform
from allpairs.kernels.simd import LANES, Lanes, gather_pairs, lit_lanes, load, merge_bytes, store
from allpairs.tasks.pairs.angles import COSINE_BITS, TURN, cosine
from allpairs.tasks.pairs.patch import INSIDE

SIDE = 32
_DIAMETER = 30  # of the circle that a patch shows; the rest of the square keeps interpolation within bounds
_INK_DIAMETER, _INK_AREA = 28, 380  # at most, before blurring. The area bounds how crowded a scene can be
_LEAST_PATCH, _LARGEST_PATCH = 16, 19
_FAINT = 24  # fainter pixels become black, or they would keep other symbols away
_PALEST_INK = 5  # in a source image, as a divisor of its brightest; JPEG's ripples and paper's grain stay below
_POSITION_BITS = 16
_MASK_CELL = _LARGEST_PATCH**2 + LANES  # a patch's cells hold its pixels, and from here on its bit mask


def _circles() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    downs, rights = np.zeros((2, _LARGEST_PATCH + 1, _MASK_CELL), np.int32)
    starts = np.zeros((_LARGEST_PATCH + 1, _LARGEST_PATCH + 1), np.int64)
    for side in range(_LEAST_PATCH, _LARGEST_PATCH + 1):
        down, right = np.mgrid[1 - side : side : 2, 1 - side : side : 2]
        inside = down**2 + right**2 <= side**2
        downs[side, : inside.sum()], rights[side, : inside.sum()] = down[inside], right[inside]
        starts[side, 1 : side + 1] = inside.sum(1).cumsum()
    return downs, rights, starts


# By a patch's side: its pixels within the circle, in half pixels from the centre, and where each row of them starts.
_DOWN, _RIGHT, _ROW_STARTS = _circles()


class Examples(NamedTuple):
    """One split of an alphabet, as the kernel takes it."""

    images: np.ndarray  # uint8 (count, SIDE · SIDE), grouped by type
    starts: np.ndarray  # type t has the images from starts[t] up to starts[t + 1]
    most_turn: int  # either way, as an angle of `angles.py`
    pooled: bool  # each scene draws its own types from all of these, instead of taking the first K

    @classmethod
    def upright(cls, types: Sequence[np.ndarray]) -> "Examples":
        """Turned by at most 15°, so that a 6 stays a 6."""
        starts = np.cumsum([0, *map(len, types)], dtype=np.int64)
        return cls(np.concatenate(types).reshape(-1, SIDE * SIDE), starts, TURN // 24, False)


def share_of_split(items: np.ndarray, split: str, held_out: int) -> np.ndarray:
    return np.split(items, [held_out, 2 * held_out])[("test", "validation", "train").index(split)]


@kernel
def _octagon_area(rows: np.ndarray, columns: np.ndarray) -> int:
    """Of the box that interpolation spreads the pixels over, with its corners cut off at 45°."""
    down, right = rows - rows.min(), columns - columns.min()
    up, left = down.max() - down, right.max() - right
    cuts = (down + right).min() ** 2 + (down + left).min() ** 2 + (up + right).min() ** 2 + (up + left).min() ** 2
    return (down.max() + 2) * (right.max() + 2) - cuts // 2


@kernel
def as_example(ink: np.ndarray) -> np.ndarray:
    """The ink of an image with a black border: centred, scaled to the largest size allowed, and brightened to white."""
    ink = ink * (ink > ink.max() // _PALEST_INK)
    rows, columns = np.nonzero(ink)
    twice_row, twice_column = rows.min() + rows.max(), columns.min() + columns.max()
    squared = ((2 * rows - twice_row) ** 2 + (2 * columns - twice_column) ** 2).max()
    step = max(  # IEEE 754 fixes every bit of a square root
        (int(math.sqrt(squared * PIXEL**2)) + 2 * PIXEL) // _INK_DIAMETER,
        int(math.sqrt(_octagon_area(rows, columns) * PIXEL**2 // _INK_AREA)),
    )
    reach, span = max(5 * step // 4, PIXEL), (SIDE - 1) * step
    grey = resampled(
        ink,
        triangle_filter(SIDE, (twice_row * PIXEL - span) // 2, step, reach),
        triangle_filter(SIDE, (twice_column * PIXEL - span) // 2, step, reach),
    )
    example, brightest = np.empty((SIDE, SIDE), np.uint8), max(grey.max(), LEVEL // 16)
    for row in range(SIDE):
        for column in range(SIDE):
            value = grey[row, column] * 255 // brightest
            example[row, column] = value * (value >= _FAINT)
    return example


@inlined
def _bilinear(image: np.ndarray, rows: Lanes, columns: Lanes) -> Lanes:
    places = (rows >> _POSITION_BITS) * SIDE + (columns >> _POSITION_BITS)
    down, right = rows >> (_POSITION_BITS - 8) & 255, columns >> (_POSITION_BITS - 8) & 255
    above, below = gather_pairs(image, places), gather_pairs(image[SIDE:], places)
    above = ((above & 255) << 8) + ((above >> 8) - (above & 255)) * right
    below = ((below & 255) << 8) + ((below >> 8) - (below & 255)) * right
    return ((above << 8) + (below - above) * down) >> 16


@inlined
def _row(patch: Record, row: int) -> tuple[Lanes, int]:
    """Its pixels within the circle, and the column of the first."""
    first, end = _ROW_STARTS[patch.side, row], _ROW_STARTS[patch.side, row + 1]
    return load(patch.cells, 0, first) & load(INSIDE, end - first, 0), (patch.side - end + first) >> 1


@inlined
def draw_example(patch: Record, examples: Examples, symbol: int) -> Lanes:
    """Start a new patch with a random example of `symbol`, and return its bit mask."""
    image = examples.images[uniform(patch, examples.starts[symbol], examples.starts[symbol + 1] - 1)]
    patch.side = side = uniform(patch, _LEAST_PATCH, _LARGEST_PATCH)
    angle = uniform(patch, -examples.most_turn, examples.most_turn - 1)
    # The step in the example for half a pixel of the patch.
    along = cosine(angle) * _DIAMETER // side >> (COSINE_BITS - _POSITION_BITS + 1)
    across = cosine(angle - TURN // 4) * _DIAMETER // side >> (COSINE_BITS - _POSITION_BITS + 1)
    centre = (SIDE - 1) << (_POSITION_BITS - 1)
    for first in range(0, _ROW_STARTS[side, side], LANES):
        down, right = load(_DOWN, side, first), load(_RIGHT, side, first)
        rows, columns = down * along + right * across + centre, right * along - down * across + centre
        store(patch.cells, 0, first, _bilinear(image, rows, columns))
    store(patch.cells, 0, _MASK_CELL, load(INSIDE, 0, 0))
    for row in range(side):
        pixels, column = _row(patch, row)
        patch.cells[_MASK_CELL + row] = lit_lanes(pixels) << column
    return load(patch.cells, 0, _MASK_CELL)


@inlined
def paint_example(patch: Record, canvas: np.ndarray, top: int, left: int) -> None:
    for row in range(patch.side):
        pixels, column = _row(patch, row)
        merge_bytes(canvas, top + row, left + column, pixels)
