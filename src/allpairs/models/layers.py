"""Building blocks in the paper's style."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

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


def adaptive_average(maps: Tensor, rows: int, columns: int, dtype: torch.dtype | None = None) -> Tensor:
    """`adaptive_avg_pool2d`, which Apple's GPUs refuse unless one size divides the other."""
    for axis, cells in ((2, rows), (3, columns)):
        side = maps.shape[axis]
        spans = [(n * side // cells, ((n + 1) * side + cells - 1) // cells) for n in range(cells)]
        strips = [maps.narrow(axis, start, stop - start) for start, stop in spans]
        maps = torch.stack([each.mean(axis, dtype=dtype) for each in strips], axis)
    return maps
