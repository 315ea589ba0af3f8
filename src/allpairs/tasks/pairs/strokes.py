"""Anti-aliased lines and circles, as tables of fixed-point pixels. The tests compare them with scikit-image's.

The tables need only square roots and division, which IEEE 754 makes the same on every platform.
"""

import math

import numpy as np

from allpairs.kernels.jit import inlined
from allpairs.kernels.simd import LANES

MAX_PATCH = 18
MAX_RADIUS = 8
ROW_STRIDE = 32  # of a patch's pixels: wide enough that a circle's overhang lands in the padding
FRACTION_BITS = 20  # ink is counted in 2**-20 grey levels

_REACH = MAX_PATCH - 1
_OFFSETS_PER_ROW = 2 * _REACH + 1
FIRST_CIRCLE = MAX_PATCH * _OFFSETS_PER_ROW


def _lines() -> np.ndarray:
    """Within the box of the two ends, ink falls from 1 on the line to 0 at one pixel from it."""
    down, right, row, column = np.ogrid[:MAX_PATCH, -_REACH : _REACH + 1, :MAX_PATCH, :MAX_PATCH]
    length = np.sqrt(np.maximum(down**2 + right**2, 1)).astype(np.float32)  # as scikit-image, to round ties alike
    distance = np.abs(row * right - (column + np.minimum(right, 0)) * down) / length.astype(np.float64)
    in_box = (row <= down) & (column <= np.abs(right))
    return (np.maximum(1 - distance, 0) * in_box).reshape(FIRST_CIRCLE, MAX_PATCH, MAX_PATCH)


def _circle(radius: int) -> np.ndarray:
    """Wu's circle: each row of one octant shares its ink between the two pixels beside the true arc."""
    quadrant = np.zeros((radius + 1, radius + 1))
    quadrant[0, radius] = quadrant[radius, 0] = 1
    row, outer = 0, radius
    while outer > row + 1:
        row += 1
        arc = math.sqrt(radius**2 - row**2)
        outer = math.ceil(arc)
        quadrant[row, outer] = quadrant[outer, row] = 1 - (outer - arc)
        quadrant[row, outer - 1] = quadrant[outer - 1, row] = outer - arc
    mirrored = np.abs(np.arange(-radius, radius + 1))
    return np.pad(quadrant[np.ix_(mirrored, mirrored)], (0, MAX_PATCH - len(mirrored)))


def _tabulate() -> tuple[np.ndarray, ...]:
    dense = np.concatenate([_lines(), [_circle(radius) for radius in range(MAX_RADIUS + 1)]])
    strokes, rows, columns = np.nonzero(dense)
    grey = 255 * dense[strokes, rows, columns]
    ink = np.rint(grey * 2**FRACTION_BITS).astype(np.int64)
    # The kernel rounds ties up, but NumPy rounds them to even, so lower the ties that must go down.
    ink -= ((ink + 2 ** (FRACTION_BITS - 1)) >> FRACTION_BITS) > np.rint(grey)
    starts = np.searchsorted(strokes, np.arange(len(dense) + 1))
    masks = ((dense > 0) << np.arange(MAX_PATCH)).sum(axis=2)
    masks = np.pad(masks, ((0, 0), (MAX_PATCH, LANES + MAX_RADIUS - MAX_PATCH)))
    return (
        (starts[:-1] + np.arange(len(dense))).astype(np.uint64),
        np.insert(rows * ROW_STRIDE + columns, starts[1:], 0).astype(np.uint16),
        np.insert(ink, starts[1:], 0).astype(np.uint32),
        masks.astype(np.uint32),
    )


# Stroke s is a list of pixels from index STARTS[s], ended by a zero: CELLS has their offsets and INK their values.
# MASKS[s, MAX_PATCH + r] has a bit for each lit pixel of its row r, with blank rows above and below.
STARTS, CELLS, INK, MASKS = _tabulate()


@inlined
def line_stroke(down: int, right: int) -> int:
    # A line is the same in both directions, so only those that go down are stored.
    return abs(down) * _OFFSETS_PER_ROW + _REACH + (-right if down < 0 else right)
