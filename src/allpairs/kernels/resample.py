"""Resizing and blurring with a triangle filter, in integer arithmetic, so that every CPU gives the same pixels."""

import numpy as np

from allpairs.kernels.jit import inlined, kernel

PIXEL = 256  # positions and lengths are counted in these parts of a source pixel; pixel n has its centre at n · PIXEL
LEVEL = 256  # results are counted in these parts of a grey level
_WEIGHT_BITS = 12


@kernel
def triangle_filter(count: int, first: int, step: int, reach: int) -> np.ndarray:
    """A row for each of `count` outputs at first, first + step, …: the index of its first input, then the weights."""
    taps = np.zeros((count, (2 * reach - 1) // PIXEL + 2), np.int32)
    for n in range(count):
        centre = first + n * step
        taps[n, 0] = start = (centre - reach) // PIXEL + 1
        total = below = given = 0
        for tap in range(1, taps.shape[1]):
            taps[n, tap] = max(reach - abs((start + tap - 1) * PIXEL - centre), 0)
            total += taps[n, tap]
        for tap in range(1, taps.shape[1]):  # rounding the running sum keeps the total exact
            below += taps[n, tap]
            taps[n, tap] = (below << _WEIGHT_BITS) // total - given
            given += taps[n, tap]
    return taps


@inlined
def _filter_and_transpose(source: np.ndarray, taps: np.ndarray, sums: np.ndarray, out: np.ndarray, bits: int) -> None:
    """Whole rows are summed, which compiles to SIMD. The rows at the source's edges repeat beyond it."""
    height, width = source.shape
    for n in range(len(taps)):
        for column in range(width):
            sums[column] = 1 << (bits - 1)
        for tap in range(1, taps.shape[1]):
            row, weight = source[min(max(taps[n, 0] + tap - 1, 0), height - 1)], taps[n, tap]
            for column in range(width):
                sums[column] += weight * row[column]
        for column in range(width):
            out[column, n] = sums[column] >> bits


@kernel
def resampled(image: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The bytes of `image` through two results of `triangle_filter`, as int32 in parts of a grey level."""
    sums = np.empty(max(image.shape[1], len(rows)), np.int32)
    half, result = np.empty((image.shape[1], len(rows)), np.int32), np.empty((len(rows), len(columns)), np.int32)
    _filter_and_transpose(image, rows, sums, half, _WEIGHT_BITS - 8)
    _filter_and_transpose(half, columns, sums, result, _WEIGHT_BITS)
    return result
