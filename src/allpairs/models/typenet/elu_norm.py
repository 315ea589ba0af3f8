"""ELU and then batch norm, as one step of autograd that keeps only its output."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from allpairs.kernels.jit import inlined, kernel
from allpairs.kernels.vectors import LANES, Vector, exp, if_greater, load, store
from allpairs.models.tables import as_table, by_scene, empty_maps


@inlined
def _elu(x: Vector) -> Vector:
    return if_greater(x, 0, x, exp(x) - 1)


@kernel
def _add_moments(inputs: np.ndarray, sums: np.ndarray, origin: np.ndarray) -> None:
    """Sums of elu(x) - elu(origin) and of its square. About zero, float32 would lose a small variance."""
    for scene in range(len(inputs)):
        x, total = inputs[scene], sums[scene]
        for top in range(0, len(x), 64):
            for c in range(0, x.shape[1], LANES):
                centre = _elu(load(origin, 0, c))
                first = second = centre * 0
                for pixel in range(top, min(top + 64, len(x))):
                    value = _elu(load(x, pixel, c)) - centre
                    first, second = first + value, second + value * value
                store(total, 0, c, load(total, 0, c) + first)
                store(total, 1, c, load(total, 1, c) + second)


@kernel
def _normalise(maps: np.ndarray, statistics: np.ndarray) -> None:
    for scene in range(len(maps)):
        x = maps[scene]
        for pixel in range(len(x)):
            for c in range(0, x.shape[1], LANES):
                store(x, pixel, c, (_elu(load(x, pixel, c)) - load(statistics, 0, c)) * load(statistics, 1, c))


@kernel
def _add_gradient_moments(gradients: np.ndarray, outputs: np.ndarray, sums: np.ndarray) -> None:
    """Sums of the gradient, and of its product with the output."""
    for scene in range(len(outputs)):
        g, y, total = gradients[scene], outputs[scene], sums[scene]
        for top in range(0, len(y), 64):
            for c in range(0, y.shape[1], LANES):
                first = second = load(total, 0, c) * 0
                for pixel in range(top, min(top + 64, len(y))):
                    value = load(g, pixel, c)
                    first, second = first + value, second + value * load(y, pixel, c)
                store(total, 0, c, load(total, 0, c) + first)
                store(total, 1, c, load(total, 1, c) + second)


@kernel
def _input_gradients(
    results: np.ndarray, gradients: np.ndarray, outputs: np.ndarray, statistics: np.ndarray, moments: np.ndarray
) -> None:
    for scene in range(len(outputs)):
        result, g, y = results[scene], gradients[scene], outputs[scene]
        for pixel in range(len(y)):
            for c in range(0, y.shape[1], LANES):
                output = load(y, pixel, c)
                activation = output * load(statistics, 2, c) + load(statistics, 0, c)
                slope = if_greater(activation, 0, 1, activation + 1) * load(statistics, 1, c)
                store(
                    result, pixel, c, slope * (load(g, pixel, c) - load(moments, 0, c) - output * load(moments, 1, c))
                )


def _means(add_moments: Any, tables: list[np.ndarray], *shared: np.ndarray) -> Tensor:
    """(2, channels). Each scene has its own sums, so the result does not depend on the number of threads."""
    scenes, pixels, channels = tables[0].shape
    sums = np.zeros((scenes, 2, channels), np.float32)
    by_scene(add_moments, [*tables, sums], *shared)
    return torch.from_numpy(sums.sum(0, dtype=np.float64) / (scenes * pixels))


def _batch_statistics(maps: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The mean and variance after ELU. Updates the running ones, as `norm` itself would."""
    assert norm.running_mean is not None and norm.running_var is not None and norm.num_batches_tracked is not None
    origin = maps[:1, :, maps.shape[2] // 2, maps.shape[3] // 2].detach().float().contiguous()
    offset, square = _means(_add_moments, [as_table(maps)], origin.numpy())
    mean, variance = (nn.functional.elu(origin[0]) + offset).float(), (square - offset**2).clamp(min=0).float()
    count = maps.numel() // maps.shape[1]
    norm.num_batches_tracked += 1
    share = 1 / int(norm.num_batches_tracked) if norm.momentum is None else norm.momentum
    norm.running_mean.lerp_(mean, share)
    norm.running_var.lerp_(variance * (count / max(count - 1, 1)), share)
    return mean, variance


class EluNorm(torch.autograd.Function):
    """(maps, norm) -> norm(elu(maps)), written over the maps, which must be stored channels last."""

    @staticmethod
    def forward(context: Any, maps: Tensor, norm: Any) -> Tensor:
        mean, variance = _batch_statistics(maps, norm) if norm.training else (norm.running_mean, norm.running_var)
        deviation = (variance + norm.eps).sqrt()
        context.statistics, context.training = torch.stack([mean, 1 / deviation, deviation]).numpy(), norm.training
        by_scene(_normalise, [as_table(maps)], context.statistics)
        context.mark_dirty(maps)
        context.save_for_backward(maps)
        return maps

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (outputs,) = context.saved_tensors
        tables, result = [as_table(gradient), as_table(outputs)], empty_maps(outputs)
        moments = _means(_add_gradient_moments, tables) if context.training else torch.zeros(2, outputs.shape[1])
        by_scene(_input_gradients, [as_table(result), *tables], context.statistics, moments.float().numpy())
        return result, None
