"""The kernels that use LLVM's vectors, written again in plain Numba for benchmarks/plumbing.py."""

import types

import numba
import numpy as np

from allpairs.kernels.jit import inlined
from allpairs.tasks.pairs import placing, strokes
from allpairs.tasks.pairs.patch import _SPILL, PATCH
from allpairs.tasks.pairs.strokes import FRACTION_BITS, MAX_PATCH, MAX_RADIUS, ROW_STRIDE

_GAP, _ROWS = placing._GAP, MAX_PATCH + 2 * placing._GAP
_PATCH_WITH_MASK = np.dtype([*((name, PATCH[name]) for name in PATCH.names), ("mask", np.uint32, _ROWS)], align=True)
u = np.uint64  # an unsigned index spares the test for a negative one


@inlined
def lit_pixels(patch):
    mask = patch.mask
    mask[:] = 0
    for n in range(patch.count):
        for row in range(MAX_PATCH):
            bits = strokes.MASKS[u(patch.stroke[n]), u(MAX_PATCH - patch.top[n] + row)]
            mask[u(row)] |= np.uint32(bits << (patch.left[n] + MAX_RADIUS))
    for row in range(MAX_PATCH):
        mask[u(row)] = (mask[u(row)] >> MAX_RADIUS) & ((1 << patch.side) - 1) if row < patch.side else 0
    return patch  # which holds the mask


@inlined
def _collides(patch, blocked, top, left):
    mask = patch.mask
    word, found = u(left >> 5), u(0)
    for row in range(MAX_PATCH):
        bits = u(mask[u(row)]) << u(left & 31)
        found |= blocked[word, u(top + row)] & bits | blocked[word + u(1), u(top + row)] & (bits >> u(32))
    return found != 0


@inlined
def _block(patch, blocked, top, left):
    mask = patch.mask
    word = u((left - _GAP) >> 5)
    for row in range(_ROWS):
        bits = u(0)
        for above in range(2 * _GAP + 1):
            bits |= mask[u(row - above)] if row >= above else np.uint32(0)
        bits = (bits | bits << u(1) | bits << u(2) | bits << u(3) | bits << u(4)) << u((left - _GAP) & 31)
        blocked[word, u(top - _GAP + row)] |= np.uint32(bits)
        blocked[word + u(1), u(top - _GAP + row)] |= np.uint32(bits >> u(32))


@inlined
def paint(patch, canvas, top, left):
    for cell in range(_SPILL * ROW_STRIDE, (_SPILL + MAX_PATCH) * ROW_STRIDE):
        patch.cells[u(cell)] = 0
    kept = np.uint32(2**32 - 1 if patch.adds else 0)
    for n in range(patch.count):
        corner, pixel = u((_SPILL + patch.top[n]) * ROW_STRIDE + patch.left[n]), strokes.STARTS[patch.stroke[n]]
        while strokes.INK[pixel]:
            cell = corner + strokes.CELLS[pixel]
            patch.cells[cell] = (patch.cells[cell] & kept) + strokes.INK[pixel]
            pixel += u(1)
    for row in range(patch.side):
        for column in range(patch.side):
            grey = (patch.cells[u((_SPILL + row) * ROW_STRIDE + column)] + (1 << (FRACTION_BITS - 1))) >> FRACTION_BITS
            canvas[u(top + row), u(left + column)] |= min(grey, 255)


def _rebuilt(kernel, **parts):
    """The kernel's source, calling these parts in place of its own."""
    return types.FunctionType(kernel.py_func.__code__, kernel.py_func.__globals__ | parts)


_attempt = inlined(_rebuilt(placing._attempt, lit_pixels=lit_pixels, _collides=_collides, _block=_block, paint=paint))
fill_scenes = numba.njit(_rebuilt(placing.fill_scenes, _attempt=_attempt, PATCH=_PATCH_WITH_MASK), error_model="numpy")


@numba.njit(fastmath=True, error_model="numpy")
def product_by_loops(c, c_rows, a, a_rows, a_columns, b, b_rows):
    for n in range(len(c_rows)):
        for k in range(len(b_rows)):
            factor = a[u(a_rows[n]), u(a_columns[k])]
            target, source = u(c_rows[n]), u(b_rows[k])
            for column in range(c.shape[1]):
                c[target, u(column)] += factor * b[source, u(column)]


@numba.njit(fastmath=True, error_model="numpy")
def product_by_blas(c, c_rows, a, a_rows, a_columns, b, b_rows):
    """Gathers, multiplies and scatters. As in the forward pass, all of `a_columns` and `b_rows` are wanted."""
    gathered = np.empty((len(a_rows), a.shape[1]), np.float32)
    for n in range(len(a_rows)):
        source = u(a_rows[n])
        for column in range(a.shape[1]):
            gathered[n, column] = a[source, column]
    product = gathered @ b
    for n in range(len(c_rows)):
        target = u(c_rows[n])
        for column in range(c.shape[1]):
            c[target, column] += product[n, column]
