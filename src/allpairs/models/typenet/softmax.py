"""The sum of the type branches' softmaxes, as one step of autograd."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from allpairs.kernels.jit import inlined, kernel
from allpairs.kernels.vectors import LANES, exp, load, max_of_lanes, maximum, repeat, store, sum_of_lanes
from allpairs.models.tables import as_table, by_scene, empty_maps

_BLOCK = 32  # pixels that go through each stage together, so that the processor can overlap them


@inlined
def _softmax(logits: np.ndarray, top: int, left: int, powers: np.ndarray, factors: np.ndarray) -> int:
    """Of one branch in a block of pixels, as each pixel's powers and the factor that makes them sum to 1."""
    pixels, types = min(_BLOCK, len(logits) - top), powers.shape[1]
    for n in range(pixels):
        largest = load(logits, top + n, left)
        for c in range(LANES, types, LANES):
            largest = maximum(largest, load(logits, top + n, left + c))
        factors[n] = max_of_lanes(largest)
    for n in range(pixels):
        for c in range(0, types, LANES):
            store(powers, n, c, exp(load(logits, top + n, left + c) - factors[n]))
    for n in range(pixels):
        total = repeat(0)
        for c in range(0, types, LANES):
            total += load(powers, n, c)
        factors[n] = np.float32(1) / sum_of_lanes(total)
    return pixels


@kernel
def _forward(logits: np.ndarray, sums: np.ndarray) -> None:
    types = sums.shape[2]
    powers, factors = np.empty((_BLOCK, types), np.float32), np.empty(_BLOCK, np.float32)
    for scene in range(len(logits)):
        x, total = logits[scene], sums[scene]
        for top in range(0, len(x), _BLOCK):
            for left in range(0, x.shape[1], types):
                for n in range(_softmax(x, top, left, powers, factors)):
                    for c in range(0, types, LANES):
                        earlier = load(total, top + n, c) if left else repeat(0)
                        store(total, top + n, c, earlier + load(powers, n, c) * factors[n])


@kernel
def _backward(logits: np.ndarray, gradients: np.ndarray, results: np.ndarray) -> None:
    types = gradients.shape[2]
    powers, factors = np.empty((_BLOCK, types), np.float32), np.empty(_BLOCK, np.float32)
    for scene in range(len(logits)):
        x, g, result = logits[scene], gradients[scene], results[scene]
        for top in range(0, len(x), _BLOCK):
            for left in range(0, x.shape[1], types):
                for n in range(_softmax(x, top, left, powers, factors)):
                    products = repeat(0)
                    for c in range(0, types, LANES):
                        products += load(powers, n, c) * load(g, top + n, c)
                    mean = sum_of_lanes(products) * factors[n]
                    for c in range(0, types, LANES):
                        store(result, top + n, left + c, load(powers, n, c) * factors[n] * (load(g, top + n, c) - mean))


class SummedSoftmax(torch.autograd.Function):
    """(logits, types) -> float32 maps of `types` channels. The branches' logits lie side by side in the channels."""

    @staticmethod
    def forward(context: Any, logits: Tensor, types: int) -> Tensor:
        sums = empty_maps(logits, types, torch.float32)
        by_scene(_forward, [as_table(logits), as_table(sums)])
        context.save_for_backward(logits)
        return sums

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (logits,) = context.saved_tensors
        result = empty_maps(logits)
        by_scene(_backward, [as_table(logits), as_table(gradient), as_table(result)])
        return result, None
