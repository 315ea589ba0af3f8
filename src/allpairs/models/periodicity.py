"""A self-supervised loss that sharpens counts, by pulling those of regular scenes to multiples of their period.

If many scenes have only multiples of some period, that holds for the true types and not for other ways to group the
symbols. So the loss moves the borders between types to where they belong. Rounding to whole numbers would fix them
wherever they happen to lie.
"""

import math

import torch
from torch import Tensor

from allpairs.models.rule import RuleHead

_CUT_OFF = 2.5  # one symbol of a wrong type adds 4 to the irregularity at period 2, and 3 at period 3
_STEEPNESS = 2
_FREE_DRIFT = 0.1  # of a count's mean and log deviation, in deviations
_DRIFT_WEIGHT = 10


def periodicity(head: RuleHead, counts: Tensor) -> Tensor:
    """A loss for each scene, from a batch of counts (batch, most_types). Irregular scenes get little weight."""
    irregularity = (1 - torch.cos(2 * math.pi / head.period.clamp(min=1) * counts)).sum(1)
    usual = irregularity.detach().sort().values[len(counts) // 4]
    weights = torch.sigmoid(_STEEPNESS * (usual + _CUT_OFF - irregularity.detach()))
    return weights * irregularity


def drift(head: RuleHead, counts: Tensor) -> Tensor:
    """Holds each count's mean and deviation: zero for all, or a shift by a period, would be just as periodic."""
    deviation = head.deviation.clamp(min=1e-3)
    changes = torch.stack([(counts.mean(0) - head.mean) / deviation, ((counts.var(0) + 1e-6).sqrt() / deviation).log()])
    return _DRIFT_WEIGHT * ((changes.abs() - _FREE_DRIFT).relu().square() * (head.deviation > 0)).sum()
