"""A stack of convolutions over the inked cells alone, summed over each scene, as one step of autograd."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from allpairs.cores import in_slices
from allpairs.models.sparse import arithmetic
from allpairs.models.sparse.cells import Links, first_cells, links, merged_cells

_PIXELS_AT_ONCE = 2**17  # few enough that a layer's tables stay in the cache
_NO_GRADIENT = np.empty((0, 0), np.float32)


class _Step(NamedTuple):
    """What the backward pass needs of a layer."""

    inputs: np.ndarray
    outputs: np.ndarray
    links: Links


class _Tape(NamedTuple):
    scenes: slice
    rows: np.ndarray  # the row of the scenes' sums to which each last cell adds
    steps: list[_Step]


def is_residual(side: int) -> bool:
    return side == 3


def stride(side: int) -> int:
    return 2 if side == 4 else 1


def last_cell(sides: Sequence[int]) -> int:
    """In pixels."""
    return 2 << sum(stride(side) == 2 for side in sides)


def _table(sums: np.ndarray) -> np.ndarray:
    return sums.reshape(-1, sums.shape[-1])


def _forward(
    images: np.ndarray, scenes: slice, sides: list[int], weights: list[np.ndarray], sums: list[np.ndarray]
) -> _Tape:
    places, numbers, features = first_cells(images[scenes], last_cell(sides))
    steps: list[_Step] = []
    for n, (side, weight) in enumerate(zip(sides, weights, strict=True)):
        read = numbers
        if stride(side) == 2:
            places, numbers = merged_cells(places, numbers)
        repeats = is_residual(side) and sides[n - 1] == side
        linked = steps[-1].links if repeats else links(read, places, side, stride(side))
        steps.append(_Step(features, arithmetic.forward(features, weight, linked, len(places)), linked))
        features = features + steps[-1].outputs if is_residual(side) else steps[-1].outputs
    rows = np.ravel_multi_index(tuple(places.T), sums[0][scenes].shape[:3], "clip")
    for total, table in zip(sums, (steps[-1].inputs, features), strict=True):
        arithmetic.add_to_rows(_table(total[scenes]), table, rows)
    return _Tape(scenes, rows, steps)


def _backward(
    tape: _Tape,
    sides: list[int],
    transposed: list[np.ndarray],
    sum_gradients: list[np.ndarray],
    totals: list[np.ndarray],
) -> None:
    before_last, gradient = (_table(each[tape.scenes])[tape.rows] for each in sum_gradients)
    for n, step in reversed(list(enumerate(tape.steps))):
        if n == len(sides) - 1:
            earlier = before_last
        elif is_residual(sides[n]):
            earlier = gradient
        else:
            earlier = arithmetic.aligned_zeros(*step.inputs.shape) if n else _NO_GRADIENT
        arithmetic.backward(step.inputs, step.outputs, gradient, transposed[n], step.links, totals[n], earlier)
        gradient = earlier


def _by_tap(weights: Sequence[Tensor], *channel_order: int) -> list[np.ndarray]:
    return [each.detach().permute(2, 3, *channel_order).flatten(0, 1).contiguous().numpy() for each in weights]


class SummedLayers(torch.autograd.Function):
    """(images, threads, taped, by_cell, *weights) -> the input and the output of the last layer.

    Each is (scenes, rows, columns, channels) if `by_cell`, and otherwise summed into one row and column.
    A kernel's side tells its layer's kind. The first and the last are 1×1, and the first reads patches.
    """

    @staticmethod
    def forward(
        context: Any, images: Tensor, threads: int, taped: bool, by_cell: bool, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        pixels, sides, by_tap = (
            images[:, 0].contiguous().numpy(),
            [each.shape[2] for each in weights],
            _by_tap(weights, 1, 0),
        )
        grid = [-(-side // last_cell(sides)) if by_cell else 1 for side in images.shape[2:]]
        sums = [np.zeros((len(images), *grid, width), np.float32) for width in by_tap[-1].shape[1:]]
        at_once = max(_PIXELS_AT_ONCE // (images.shape[2] * images.shape[3]), 1)
        tapes: dict[int, list[_Tape]] = {}

        def work(share: slice) -> None:
            for first in range(share.start, share.stop, at_once):
                tape = _forward(pixels, slice(first, min(first + at_once, share.stop)), sides, by_tap, sums)
                if taped:
                    tapes.setdefault(share.start, []).append(tape)

        in_slices(work, len(images), max(min(threads, len(images)), 1))
        context.save_for_backward(*weights)
        context.shares, context.sides = [tapes[first] for first in sorted(tapes)], sides
        return tuple(map(torch.from_numpy, sums))

    @staticmethod
    @once_differentiable
    def backward(context: Any, *sum_gradients: Tensor) -> tuple[Tensor | None, ...]:
        weights, shares = context.saved_tensors, context.shares
        transposed, gradients = _by_tap(weights, 0, 1), [each.contiguous().numpy() for each in sum_gradients]
        totals = [each.new_zeros(len(shares), *each.permute(2, 3, 1, 0).shape) for each in weights]

        def work(share: slice) -> None:
            own = [each[share.start].flatten(0, 1).numpy() for each in totals]
            for tape in reversed(shares[share.start]):  # the latest is still in the cache
                _backward(tape, context.sides, transposed, gradients, own)

        in_slices(work, len(shares), len(shares))
        return None, None, None, None, *(each.sum(0).permute(3, 2, 0, 1) for each in totals)
