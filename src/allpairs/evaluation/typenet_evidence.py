"""TypeNet's evidence for `unsure`: its histograms, which are nearly linear in the counts of the types."""

import torch
from torch import Tensor, nn

from allpairs.models.typenet import TypeNet


class TypeNetEvidence(nn.Module):
    """Returns the fields of `calibration.Evidence` side by side. The head has no counts, so their fractions are 0."""

    def __init__(self, model: TypeNet) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        histograms: list[Tensor] = []
        with self.model.head.register_forward_pre_hook(lambda head, inputs: histograms.extend(inputs)):
            logits = self.model(images)
        return torch.cat([logits, *histograms, torch.zeros_like(logits[:, :1])], 1)
