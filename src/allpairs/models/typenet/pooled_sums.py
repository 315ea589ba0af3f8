"""Weighted sums of a map and of its repeated 3×3 max-pools, as one step of autograd.

The pooled maps exist for one scene at a time, in the cache, and the backward pass computes them again. A 3×3 pool is
a pool of three along each row and then along each column; of equal values the first gets the gradient, as in torch.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from allpairs.kernels.jit import inlined, kernel
from allpairs.kernels.vectors import LANES, if_greater, load, maximum, repeat, store
from allpairs.models.sparse.arithmetic import aligned_zeros
from allpairs.models.tables import as_table, by_scene, empty_maps


@inlined
def _neighbours(y: int, x: int, rows: int, columns: int, vertical: int) -> tuple[int, int, int]:
    """A pixel, and those before and after it. At an edge it stands in for the missing one."""
    pixel = y * columns + x
    if vertical:
        return pixel - columns * (y > 0), pixel, pixel + columns * (y < rows - 1)
    return pixel - (x > 0), pixel, pixel + (x < columns - 1)


@inlined
def _pool(maps: np.ndarray, c: int, stages: np.ndarray, columns: int) -> None:
    """stages[0] gets a vector of channels of `maps`, and stages[2 * n] gets that after n pools."""
    rows, target = len(maps) // columns, stages[0]
    for pixel in range(len(maps)):
        store(target, pixel, 0, load(maps, pixel, c))
    for stage in range(len(stages) - 1):
        source, target = stages[stage], stages[stage + 1]
        for y in range(rows):
            for x in range(columns):
                before, pixel, after = _neighbours(y, x, rows, columns, stage % 2)
                largest = maximum(maximum(load(source, before, 0), load(source, after, 0)), load(source, pixel, 0))
                store(target, pixel, 0, largest)


@inlined
def _unpool(source: np.ndarray, gradient: np.ndarray, result: np.ndarray, columns: int, vertical: int) -> None:
    """From the gradient of a pool of three to that of its source."""
    rows = len(source) // columns
    lines, length, line_step, step = (columns, rows, 1, columns) if vertical else (rows, columns, columns, 1)
    for line in range(lines):
        pixel = line * line_step
        before, middle, sum_before, sum_middle = repeat(-np.inf), load(source, pixel, 0), repeat(0), repeat(0)
        for n in range(length):
            after = load(source, pixel + step, 0) if n < length - 1 else repeat(-np.inf)
            whole = load(gradient, pixel, 0)
            to_after = if_greater(after, maximum(before, middle), whole, 0)
            to_middle = if_greater(middle, before, whole - to_after, 0)
            if n:
                store(result, pixel - step, 0, sum_before + (whole - to_after - to_middle))
            before, middle, sum_before, sum_middle = middle, after, sum_middle + to_middle, to_after
            pixel += step
        store(result, pixel - step, 0, sum_before)


@kernel
def _forward(maps: np.ndarray, sums: np.ndarray, pools: np.ndarray, weights: np.ndarray) -> None:
    _, rows, columns = weights.shape
    stages = aligned_zeros((2 * pools.max() + 1) * rows * columns, LANES).reshape(-1, rows * columns, LANES)
    for scene in range(len(maps)):
        for c in range(0, maps.shape[2], LANES):
            _pool(maps[scene], c, stages, columns)
            for n in range(len(pools)):
                pooled, total = stages[2 * pools[n]], repeat(0)
                for y in range(rows):
                    row = repeat(0)
                    for x in range(columns):
                        row += load(pooled, y * columns + x, 0) * weights[n, y, x]
                    total += row
                store(sums[scene], n, c, total)


@kernel
def _backward(
    maps: np.ndarray, gradients: np.ndarray, results: np.ndarray, pools: np.ndarray, weights: np.ndarray
) -> None:
    _, rows, columns = weights.shape
    pixels, by_pixel = rows * columns, weights.reshape(len(weights), -1)
    stages = aligned_zeros(max(2 * pools.max(), 1) * pixels, LANES).reshape(-1, pixels, LANES)
    total, spare = aligned_zeros(pixels, LANES), aligned_zeros(pixels, LANES)
    for scene in range(len(maps)):
        for c in range(0, maps.shape[2], LANES):
            _pool(maps[scene], c, stages, columns)
            total[:] = 0
            for depth in range(pools.max(), -1, -1):
                for n in range(len(pools)):
                    if pools[n] == depth:
                        gradient = load(gradients[scene], n, c)
                        for pixel in range(pixels):
                            store(total, pixel, 0, load(total, pixel, 0) + gradient * by_pixel[n, pixel])
                if depth:
                    _unpool(stages[2 * depth - 1], total, spare, columns, 1)
                    _unpool(stages[2 * depth - 2], spare, total, columns, 0)
            result = results[scene]
            for pixel in range(pixels):
                store(result, pixel, c, load(total, pixel, 0))


class PooledSums(torch.autograd.Function):
    """(maps, pools, weights) -> float32 (scenes, sums, channels).

    Sum n is over the maps after pools[n] max-pools, with weights[n] of shape (rows, columns).
    """

    @staticmethod
    def forward(context: Any, maps: Tensor, pools: np.ndarray, weights: np.ndarray) -> Tensor:
        sums = np.empty((len(maps), len(pools), maps.shape[1]), np.float32)
        by_scene(_forward, [as_table(maps), sums], pools, weights)
        context.save_for_backward(maps)
        context.sums = pools, weights
        return torch.from_numpy(sums)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (maps,) = context.saved_tensors
        result = empty_maps(maps)
        by_scene(_backward, [as_table(maps), gradient.contiguous().numpy(), as_table(result)], *context.sums)
        return result, None, None
