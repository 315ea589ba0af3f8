"""Building blocks in the paper's style."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

from torch import nn

paper_norm_1d = partial(nn.BatchNorm1d, eps=1e-3, momentum=0.01, affine=False)
paper_norm_2d = partial(nn.BatchNorm2d, eps=1e-3, momentum=0.01, affine=False)


def dense_stack(
    widths: Sequence[int],
    outputs: int,
    activation: Callable[[], nn.Module] = nn.ReLU,
    norm: bool = False,
    first: type[nn.Linear] = nn.Linear,
) -> nn.Sequential:
    """Dense layers from widths[0] through the others, each with its activation, then a linear one to `outputs`."""
    layers: list[nn.Module] = []
    for inputs, width in pairwise(widths):
        linear = nn.Linear if layers else first
        layers += [linear(inputs, width), activation(), *([paper_norm_1d(width)] if norm else [])]
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))


def start_xavier(model: nn.Module) -> None:
    for layer in model.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d):
            nn.init.xavier_uniform_(layer.weight)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
