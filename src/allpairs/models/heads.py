"""A head for the counting model that reads parity."""

import math

import torch
from torch import Tensor, nn

_VOTE_GAIN = 3  # lets the votes grow faster than the other parameters that Adam trains


class CosineHead(nn.Module):
    """Counts (batch, types) -> logits (batch, classes): each count c votes with cos(πsc), for a learned scale s.

    The cosine is the same for every even number, so the head reads parity at any count.

    unmixed: if above 0, a learned matrix first turns the counts into this many.
    """

    def __init__(self, types: int = 64, classes: int = 2, unmixed: int = 0) -> None:
        super().__init__()
        self.unmixing = nn.Parameter(torch.eye(unmixed, types)) if unmixed else None
        self.log_scale = nn.Parameter(torch.zeros(unmixed or types))
        self.votes = nn.Parameter(torch.zeros(classes, unmixed or types))
        self.prior = nn.Parameter(torch.zeros(classes))

    def _unmixed(self, counts: Tensor) -> Tensor:
        # Not a matrix product, which mixed precision would round.
        return counts if self.unmixing is None else (counts[..., None, :] * self.unmixing).sum(-1)

    def counts(self, sums: Tensor) -> Tensor:
        """The counts as the cosines read them: near whole numbers in a trained model."""
        return self._unmixed(sums) * self.log_scale.exp()

    def forward(self, counts: Tensor) -> Tensor:
        waves = torch.cos(math.pi * self._unmixed(counts) * self.log_scale.exp())
        return _VOTE_GAIN * (waves[:, None] * self.votes).sum(-1) + self.prior
