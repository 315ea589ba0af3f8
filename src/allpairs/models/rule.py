"""A head that turns the trunk's sums into one whole number for each type, and learns a rule on those."""

import math

import torch
from torch import Tensor, nn

from allpairs.models.torch_state import without_autocast

PERIODS = (2, 3, 4, 5)


class Rule(nn.Module):
    """Counts (batch, types) -> logits (batch, classes), linear in features that are zero for an absent type.

    The features are each count, and for each of `PERIODS` a wave of each count and the sum of those waves. So it can
    learn "more circles than lines" or "all in threes", and an L1 penalty picks the rule with the fewest terms.
    """

    centre: Tensor

    def __init__(self, types: int, classes: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(classes, types + (types + 1) * len(PERIODS)))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.register_buffer("centre", torch.zeros(self.weights.shape[1]))

    def fit_inputs(self, counts: Tensor) -> None:
        """Centres the features. Otherwise a fixed number of objects would stand in for the bias, and fail at others."""
        self.centre.copy_(_features(counts).mean(0))

    def forward(self, counts: Tensor) -> Tensor:
        return ((_features(counts) - self.centre)[:, None] * self.weights).sum(-1) + self.bias


def _features(counts: Tensor) -> Tensor:
    counts = counts - torch.sin(2 * math.pi * counts) / (2 * math.pi)  # rounding, but for what lies halfway
    waves = torch.stack([1 - torch.cos(2 * math.pi / period * counts) for period in PERIODS], 1)
    return torch.cat([counts, waves.flatten(1), waves.sum(2)], 1)


class RuleHead(nn.Module):
    """The trunk's sums (batch, width) -> a linear map to counts -> `Rule` -> logits (batch, classes).

    `allpairs.training.unmixing` sets the map and the buffers. Rows beyond the types that it found are zero.
    """

    mean: Tensor  # of each count, on the scenes that were unmixed
    deviation: Tensor  # likewise; zero for an unused row
    period: Tensor  # of the counts' distribution: 2 if most are even. Zero until they have been unmixed

    def __init__(self, width: int = 64, classes: int = 2, most_types: int = 12) -> None:
        super().__init__()
        self.unmixing = nn.Parameter(torch.randn(most_types, width) / math.sqrt(width))
        self.rule = Rule(most_types, classes)
        self.register_buffer("mean", torch.zeros(most_types))
        self.register_buffer("deviation", torch.ones(most_types))
        self.register_buffer("period", torch.zeros(()))

    def unmixed(self, sums: Tensor) -> Tensor:
        """(…, most_types), never in mixed precision."""
        with without_autocast(sums):
            return sums.to(self.unmixing.dtype) @ self.unmixing.T

    def counts(self, sums: Tensor) -> Tensor:
        return self.unmixed(sums)[..., self.deviation > 0]

    def forward(self, sums: Tensor) -> Tensor:
        return self.rule(self.unmixed(sums))
