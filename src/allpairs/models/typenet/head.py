"""TypeNet's dense layers, from the histograms to the logits."""

from typing import Any

import torch
from torch import Tensor, nn

from allpairs.models.torch_state import without_autocast

_LEAST_DEVIATION = 0.01  # as a share of the typical bin's, so that a dead bin's rounding errors are not blown up


class HistogramHead(nn.Sequential):
    """Once `fit_inputs` has been called, it standardises the histograms first.

    That is a fixed shift and scale for each bin, which the first layer could absorb: it changes how quickly the layers
    learn, and not what they can compute. Until then it has no state beyond that of its layers.
    """

    input_mean: Tensor | None
    input_deviation: Tensor | None

    def __init__(self, *layers: Any) -> None:
        super().__init__(*layers)
        self.register_buffer("input_mean", None)
        self.register_buffer("input_deviation", None)

    def fit_inputs(self, histograms: Tensor) -> None:
        deviation, self.input_mean = torch.std_mean(histograms.detach(), 0)
        self.input_deviation = deviation.clamp(min=max(_LEAST_DEVIATION * float(deviation.mean()), 1e-8))

    def forward(self, histograms: Tensor) -> Tensor:
        """Never in bfloat16, which would round away one symbol's part in a histogram."""
        if self.input_mean is not None and self.input_deviation is not None:
            histograms = (histograms - self.input_mean) / self.input_deviation
        with without_autocast(histograms):
            return super().forward(histograms)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """The loaded weights say whether there is a standardisation."""
        weight = self.get_parameter("0.weight")
        if f"{prefix}0.weight" in state:
            fitted = f"{prefix}input_mean" in state
            self.input_mean = weight.new_zeros(weight.shape[1]) if fitted else None
            self.input_deviation = weight.new_ones(weight.shape[1]) if fitted else None
        super()._load_from_state_dict(state, prefix, *arguments)
