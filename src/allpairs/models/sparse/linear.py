"""A dense first layer that skips black pixels, which are 99% of a Pentomino scene."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from allpairs.kernels.jit import kernel
from allpairs.models.sparse.arithmetic import aligned_zeros
from allpairs.models.sparse.calls import is_plain_call

_MOST_INK = 0.02  # past about this share of the pixels, a whole matrix product is quicker
_RUN = 8  # pixels that are tested for black at once, as the four words that `_list_ink` reads


@kernel
def _list_ink(pixels: np.ndarray, scenes: np.ndarray, places: np.ndarray, values: np.ndarray) -> int:
    """Fills the three lists, and returns their length, or -1 if they are too short."""
    count = 0
    for scene, row in enumerate(pixels):
        pairs = row.view(np.uint64)
        for run in range(len(row) // _RUN):
            first = np.uint64(run * _RUN // 2)
            if pairs[first] | pairs[first + np.uint64(1)] | pairs[first + np.uint64(2)] | pairs[first + np.uint64(3)]:
                if count + _RUN > len(values):
                    return -1
                for place in range(run * _RUN, (run + 1) * _RUN):
                    scenes[count], places[count], values[count] = scene, place, row[place]
                    count += row[place] != 0
    return count


@kernel
def _summed_rows(rows: int, targets: np.ndarray, table: np.ndarray, sources: np.ndarray, by: np.ndarray) -> np.ndarray:
    sums = aligned_zeros(rows, table.shape[1])
    for n, factor in enumerate(by):
        target, source = targets[n], sources[n]
        for column in range(table.shape[1]):
            sums[target, column] += factor * table[source, column]
    return sums


class _InkProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, by_pixel: Tensor, count: int, *ink: np.ndarray) -> Tensor:
        context.pixels, context.ink = len(by_pixel), ink
        scenes, places, values = ink
        return torch.from_numpy(_summed_rows(count, scenes, by_pixel.detach().contiguous().numpy(), places, values))

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        scenes, places, values = context.ink
        by_pixel = _summed_rows(context.pixels, places, gradient.contiguous().numpy(), scenes, values)
        return torch.from_numpy(by_pixel), None, None, None, None


class InkLinear(nn.Linear):
    """The function and the weights of `nn.Linear`."""

    def forward(self, pixels: Tensor) -> Tensor:
        fits = pixels.shape[1:] == (self.in_features,) and not self.in_features % _RUN
        if fits and is_plain_call(pixels, self.weight):
            most = int(_MOST_INK * pixels.numel())
            ink = np.empty(most, np.uint32), np.empty(most, np.uint32), np.empty(most, np.float32)
            if (count := _list_ink(pixels.contiguous().numpy(), *ink)) >= 0:
                return _InkProduct.apply(self.weight.T, len(pixels), *(each[:count] for each in ink)) + self.bias
        return super().forward(pixels)
