"""Points on a circle in integer arithmetic, so that no platform's `sin` can move a pixel."""

import numpy as np

from allpairs.kernels.jit import inlined

TURN = 2**32  # an angle is an integer, modulo this
COSINE_BITS = 28
_STEP_BITS = 20
_STEPS = TURN >> _STEP_BITS

# A test shows that every entry is far enough from a rounding edge for any `cos` to give this same table.
UNROUNDED_COSINES = np.cos(2 * np.pi * np.arange(_STEPS + 1) / _STEPS) * 2**COSINE_BITS
_COSINES = np.rint(UNROUNDED_COSINES).astype(np.int32)


@inlined
def cosine(angle: int) -> int:
    step, rest = (angle >> _STEP_BITS) & (_STEPS - 1), angle & ((1 << _STEP_BITS) - 1)
    before, after = _COSINES[step], _COSINES[step + 1]
    return before + (((after - before) * rest) >> _STEP_BITS)


@inlined
def on_circle(twice_row: int, twice_column: int, radius: int, angle: int) -> tuple[int, int]:
    """The pixel nearest to centre + radius·(cos, sin). The centre comes doubled, as it may lie between pixels."""
    row = ((twice_row + 1) << (COSINE_BITS - 1)) + radius * cosine(angle)
    column = ((twice_column + 1) << (COSINE_BITS - 1)) + radius * cosine(angle - TURN // 4)
    return row >> COSINE_BITS, column >> COSINE_BITS
