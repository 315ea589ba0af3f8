"""A patch is the small square that holds one symbol, kept as a list of strokes.

Testing a position needs only the patch's bit mask. Its grey levels are computed once a free position is found.
"""

import numpy as np

from allpairs.kernels.jit import Record, inlined
from allpairs.kernels.simd import LANES, Lanes, load, merge_bytes, store
from allpairs.tasks.pairs import strokes
from allpairs.tasks.pairs.strokes import FRACTION_BITS, MAX_PATCH, MAX_RADIUS, ROW_STRIDE

Point = tuple[int, int]

_MOST_STROKES = 7
_SPILL = MAX_RADIUS + 1  # rows above and below the patch, where circles may be drawn and then dropped

PATCH = np.dtype(
    [
        ("counter", np.uint64),  # the state of the random number generator
        ("side", np.int64),
        ("adds", np.bool_),  # whether overlapping strokes add up, or the later one replaces the earlier
        ("count", np.uint64),  # of strokes; the next three fields have each one's table index and position
        ("stroke", np.int64, _MOST_STROKES),
        ("top", np.int64, _MOST_STROKES),
        ("left", np.int64, _MOST_STROKES),
        ("cells", np.uint32, (MAX_PATCH + 2 * _SPILL) * ROW_STRIDE),  # the pixels, in fixed point
    ],
    align=True,
)

# Row s is all ones in its first s lanes, so it crops a vector to a patch of side s. Row 0 is all zeros.
INSIDE = np.where(np.arange(LANES) < np.arange(LANES + 1)[:, None], 2**32 - 1, 0).astype(np.uint32)


@inlined
def _append(patch: Record, stroke: int, top: int, left: int) -> None:
    patch.stroke[patch.count], patch.top[patch.count], patch.left[patch.count] = stroke, top, left
    patch.count += np.uint64(1)


@inlined
def line(patch: Record, start: Point, end: Point) -> None:
    stroke = strokes.line_stroke(end[0] - start[0], end[1] - start[1])
    _append(patch, stroke, min(start[0], end[0]), min(start[1], end[1]))


@inlined
def circle(patch: Record, centre: Point, radius: int) -> None:
    _append(patch, strokes.FIRST_CIRCLE + radius, centre[0] - radius, centre[1] - radius)


@inlined
def lit_pixels(patch: Record) -> Lanes:
    """The patch's bit mask, one lane to a row: the union of its strokes' masks, since no stroke has a black pixel."""
    mask = load(INSIDE, 0, 0)
    for n in range(patch.count):
        rows = load(strokes.MASKS, patch.stroke[n], MAX_PATCH - patch.top[n])
        mask = mask | rows << (patch.left[n] + MAX_RADIUS)  # a circle may start left of the patch
    return (mask >> MAX_RADIUS) & load(INSIDE, patch.side, 0) & ((1 << patch.side) - 1)


@inlined
def paint(patch: Record, canvas: np.ndarray, top: int, left: int) -> None:
    """Draw the patch on the canvas, which must be black under its strokes.

    Each row is written as a whole vector, which may run past the patch, so the canvas needs two more rows below it.
    """
    for row in range(MAX_PATCH):
        store(patch.cells, 0, (_SPILL + row) * ROW_STRIDE, load(INSIDE, 0, 0))
    kept = np.uint32(2**32 - 1 if patch.adds else 0)
    for n in range(patch.count):
        stroke, corner = patch.stroke[n], np.uint64((_SPILL + patch.top[n]) * ROW_STRIDE + patch.left[n])
        pixel = strokes.STARTS[stroke]
        while strokes.INK[pixel]:  # a counted loop would be compiled to gathers and scatters, which are slower
            cell = corner + strokes.CELLS[pixel]
            patch.cells[cell] = (patch.cells[cell] & kept) + strokes.INK[pixel]
            pixel += np.uint64(1)
    inside = load(INSIDE, patch.side, 0)
    for row in range(patch.side):
        grey = (load(patch.cells, 0, (_SPILL + row) * ROW_STRIDE) + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS
        merge_bytes(canvas, top + row, left, grey & inside)
