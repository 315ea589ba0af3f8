"""The comparing model's evidence for `unsure`: how undecided it is, and what its reader saw in the mean object."""

import torch
from torch import Tensor, nn

from allpairs.models.comparing import ComparingNet


class ComparerEvidence(nn.Module):
    """Returns the fields of `calibration.Evidence` side by side."""

    def __init__(self, model: ComparingNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        objects, head = self.model.glimpses(images), self.model.head
        present, matches = objects.present, head.matches(objects)
        undecided = (present * (1 - present + (matches * (1 - matches)).sum(2))).sum(1)
        # Every scene has an even number of objects, so an odd one means that one was missed or seen twice.
        total = present.sum(1, keepdim=True)
        uneven = (total - 2 * (total / 2).round().clamp(min=1)).square()
        mean = (present[..., None] * objects.embeddings).sum(1) / total.clamp(min=1)
        return torch.cat([head(objects), mean, (undecided[:, None] + uneven).sqrt()], 1)
