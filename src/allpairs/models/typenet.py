"""The paper's TypeNet. Its defaults are the published configuration; its variants and future work are options."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.errors import AllPairsError
from allpairs.models.layers import dense_stack, paper_norm_2d, start_xavier

_Operator = Callable[[Tensor], Tensor]

ACTIVATIONS: dict[str, _Operator] = {
    "softmax": lambda x: x.softmax(1, dtype=x.dtype),
    "softmax-rows": lambda x: x.softmax(2, dtype=x.dtype),  # what the authors' code does
    "identity": lambda x: x,
    "sigmoid": torch.sigmoid,
    "relu": torch.relu,
    "tanh": torch.tanh,
    "softplus": functional.softplus,
    "softsign": functional.softsign,
    "selu": functional.selu,
    "elu": functional.elu,
    "zero": lambda x: 0 * x,
}
_max3 = partial(functional.max_pool2d, kernel_size=3, stride=1, padding=1)
SPATIAL: dict[str, _Operator] = {
    "identity": lambda x: x,
    "max5": lambda x: _max3(_max3(x)),  # the same as one 5×5 window, and quicker
    "max3": _max3,
    "max3-strided": partial(_max3, stride=2),
    "average3-strided": partial(functional.avg_pool2d, kernel_size=3, stride=2, padding=1),
}
NATURAL_SPATIAL = tuple(SPATIAL)


def _chosen(what: str, names: str | Sequence[str], table: Mapping[str, _Operator]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not names or not set(names) <= set(table):
        raise AllPairsError(f"TypeNet's {what} must be among {', '.join(table)}, not {names}")
    return names


def _feature_layer(inputs: int, width: int, kernel: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.ELU(), paper_norm_2d(width))


class TypeNet(nn.Module):
    """
    types: n, the channels of the type map.
    activations: one for each of the k type branches.
    spatial: the operator of each spatial branch.
    regions: sum over each cell of a g×g grid, for each g here. (2,) restricts the sums; (1, 2, 4) is multi-scale.
    attention: weight the sums by a learned mask.
    anneal: the branches' temperature starts here, and falls geometrically to 1 over the run.
    residual: add a first type map back into the features, before the last convolution.
    width: the channels of the four convolutions.
    """

    any_size = True
    progress: Tensor  # of the run, from 0 to 1

    def __init__(
        self,
        channels: int,
        size: int,
        classes: int,
        types: int = 64,
        activations: Sequence[str] = ("softmax", "softmax"),
        spatial: Sequence[str] = ("identity", "max5", "max3"),
        regions: int | Sequence[int] = 1,
        attention: bool = False,
        anneal: float = 1.0,
        residual: bool = False,
        width: int = 128,
    ) -> None:
        super().__init__()
        self.activations = _chosen("activations", activations, ACTIVATIONS)
        self.spatial = _chosen("spatial operators", spatial, SPATIAL)
        self.regions = [regions] if isinstance(regions, int) else list(regions)
        self.anneal = anneal
        self.register_buffer("progress", torch.ones(()))
        self.early = nn.Sequential(
            _feature_layer(channels, width, 3), _feature_layer(width, width, 5, 2), _feature_layer(width, width, 5)
        )
        self.last = _feature_layer(width, width, 3)
        self.branches = nn.ModuleList(nn.Conv2d(width, types, 1, bias=False) for _ in self.activations)
        self.feedback = nn.Conv2d(types, width, 1, bias=False) if residual else None
        self.mask = nn.Conv2d(width, 1, 1) if attention else None
        bins = types * len(self.spatial)
        inputs = bins * sum(grid**2 for grid in self.regions)
        self.head = dense_stack([inputs, bins, bins // 2, bins // 4], classes, nn.ELU, norm=True)
        start_xavier(self)

    def set_progress(self, progress: float) -> None:
        self.progress.fill_(progress)

    def _types(self, features: Tensor) -> Tensor:
        if self.anneal != 1:
            features = features * self.anneal ** (self.progress - 1)
        first, *rest = (
            ACTIVATIONS[name](conv(features)) for name, conv in zip(self.activations, self.branches, strict=True)
        )
        return sum(rest, first)

    def _features(self, images: Tensor) -> Tensor:
        features = self.early(images - 0.5)
        if self.feedback is not None:
            features = features + self.feedback(self._types(features))
        return self.last(features)

    def type_maps(self, images: Tensor) -> Tensor:
        features = self._features(images)
        types = self._types(features)
        return types if self.mask is None else types * self.mask(features).sigmoid()

    def forward(self, images: Tensor) -> Tensor:
        types = self.type_maps(images)
        maps = [SPATIAL[name](types) for name in self.spatial]
        return self.head(torch.cat([_averages(each, grid) for each in maps for grid in self.regions], 1))


def _averages(maps: Tensor, grid: int) -> Tensor:
    """In float32: one symbol more or less changes an average by less than bfloat16 can show."""
    if grid == 1:
        return maps.mean((2, 3), dtype=torch.float32)
    return functional.adaptive_avg_pool2d(maps.float(), grid).flatten(1)
