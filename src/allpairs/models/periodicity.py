"""A self-supervised loss that sharpens counts, by the likelihood of their remainders.

If most counts are multiples of some period, that holds for the true types and not for other ways to group the symbols.
So the loss moves the borders between types to where they belong, which mere rounding would not.
"""

import math

import torch
from torch import Tensor, nn

from allpairs.models.rule import RuleHead

LONGEST_PERIOD = 5
_GAIN = 15  # lets these parameters move faster than the others that Adam trains
_FREE_DRIFT = 0.1  # of a count's mean and log deviation, in deviations
_DRIFT_WEIGHT = 10


class PeriodicityLoss(nn.Module):
    """A mixture over classes of scenes. In each, a count's remainder has a mixture of von Mises distributions.

    A labelled scene belongs to its label's class, and for the others the class is latent.

    concentration: the most that a von Mises distribution may have. A low one sees the period, and not single units.
    """

    def __init__(self, types: int, classes: int, concentration: float) -> None:
        super().__init__()
        self.most = concentration
        regular = torch.linspace(0, 1, classes)[:, None]  # the classes must differ from the start, or never will
        self.classes = nn.Parameter(torch.zeros(classes))
        self.concentrations = nn.Parameter((2 * regular - 2).repeat(1, types).flatten() / _GAIN)
        self.remainders = nn.Parameter((-3 * regular * (torch.arange(LONGEST_PERIOD) > 0)).flatten() / _GAIN)

    def forward(self, head: RuleHead, counts: Tensor, labels: Tensor) -> Tensor:
        """A value for each scene. `counts` is (batch, most_types), and a negative label is a missing one."""
        classes, period = len(self.classes), head.period.clamp(min=1)
        remainders = torch.arange(LONGEST_PERIOD, device=counts.device)
        shares = (_GAIN * self.remainders).view(classes, 1, -1).masked_fill(remainders >= period, -1e4).log_softmax(2)
        concentrations = self.most * (_GAIN * self.concentrations).sigmoid().view(classes, -1)
        cosines = torch.cos(2 * math.pi / period * (counts[:, None, :, None] - remainders))
        by_type = (concentrations[..., None] * (cosines - 1) + shares).logsumexp(3)
        by_type = by_type - torch.special.i0e(concentrations).log()
        by_class = (by_type * (head.deviation > 0)).sum(2) + (_GAIN * self.classes).log_softmax(0)
        own = by_class.gather(1, labels.clamp(min=0)[:, None])[:, 0]
        return -torch.where(labels < 0, by_class.logsumexp(1), own)


def drift(head: RuleHead, counts: Tensor) -> Tensor:
    """Holds each count's mean and deviation: zero for all, or a shift by a period, would be just as periodic."""
    deviation = head.deviation.clamp(min=1e-3)
    changes = torch.stack([(counts.mean(0) - head.mean) / deviation, ((counts.var(0) + 1e-6).sqrt() / deviation).log()])
    return _DRIFT_WEIGHT * ((changes.abs() - _FREE_DRIFT).relu().square() * (head.deviation > 0)).sum()
