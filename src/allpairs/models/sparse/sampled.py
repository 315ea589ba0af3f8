"""Importance sampling of the backward pass. Once most scenes are easy, a few of them hold nearly all the gradient."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable


def sampled_rows(sizes: Tensor) -> tuple[Tensor, Tensor]:
    """The rows to keep, and their weights. Each is kept with probability min(1, size / the mean size).

    The sampling is systematic: a batch is in random order already, so it needs no random numbers.
    """
    chances = (sizes.double() / sizes.double().mean()).nan_to_num(1).clamp(max=1)
    totals = torch.cat([chances.new_zeros(1), chances.cumsum(0)])
    rows = (totals + 0.5).floor().diff().nonzero()[:, 0]
    return rows, (1 / chances[rows]).to(sizes.dtype)


class SampledBackward(torch.autograd.Function):
    """(function, images, *weights) -> function(images, *weights), which has a row for each image.

    The backward pass runs the function again on a sample of the images, and so estimates the gradient without bias.
    """

    @staticmethod
    def forward(
        context: Any, function: Callable[..., tuple[Tensor, ...]], images: Tensor, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        context.function = function
        context.save_for_backward(images, *weights)
        return function(images, *weights)

    @staticmethod
    @once_differentiable
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        images, *weights = (each.detach() for each in context.saved_tensors)
        rows, gains = sampled_rows(torch.cat([each.flatten(1) for each in gradients], 1).norm(dim=1))
        with torch.enable_grad():
            outputs = context.function(images[rows], *(each.requires_grad_() for each in weights))
        weighted = [(each[rows].movedim(0, -1) * gains).movedim(-1, 0) for each in gradients]
        return None, None, *torch.autograd.grad(outputs, weights, weighted)
