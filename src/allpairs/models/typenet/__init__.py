"""The paper's TypeNet. Its defaults are the published configuration; its variants and future work are options."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.errors import AllPairsError
from allpairs.kernels.vectors import LANES
from allpairs.models.layers import dense_stack, paper_norm_2d, start_xavier
from allpairs.models.tables import fits_kernels
from allpairs.models.typenet.elu_norm import EluNorm
from allpairs.models.typenet.head import HistogramHead
from allpairs.models.typenet.histograms import SPATIAL, histograms
from allpairs.models.typenet.softmax import SummedSoftmax
from allpairs.models.winograd import with_winograd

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
NARROW: dict[str, Any] = {"width": 16, "types": 32}
NATURAL_SPATIAL = tuple(SPATIAL)


def _chosen(what: str, names: str | Sequence[str], table: Mapping[str, object]) -> list[str]:
    names = [names] if isinstance(names, str) else list(names)
    if not names or not set(names) <= set(table):
        raise AllPairsError(f"TypeNet's {what} must be among {', '.join(table)}, not {names}")
    return names


class _FeatureLayer(nn.Sequential):
    def __init__(self, inputs: int, width: int, kernel: int, stride: int, fused: bool) -> None:
        convolution = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, bias=False)
        super().__init__(with_winograd(convolution) if fused else convolution, nn.ELU(), paper_norm_2d(width))
        self.fused = fused

    def forward(self, inputs: Tensor) -> Tensor:
        convolution, elu, norm = self
        maps = convolution(inputs)
        if self.fused and type(norm) is nn.BatchNorm2d and fits_kernels(maps):
            return EluNorm.apply(maps.contiguous(memory_format=torch.channels_last), norm)
        return norm(elu(maps))


class TypeNet(nn.Module):
    """
    types: n, the channels of the type map.
    activations: one for each of the k type branches.
    spatial: the operator of each spatial branch.
    regions: sum over each cell of a g×g grid, for each g here. (2,) restricts the sums; (1, 2, 4) is multi-scale.
    attention: weight the sums by a learned mask.
    anneal: the branches' temperature starts here, and falls geometrically to 1 over the run's first phase.
    residual: add a first type map back into the features, before the last convolution.
    width: the channels of the four convolutions.
    fused: on a CPU, use our kernels where width and types are multiples of 16, and Winograd's convolutions where
        width is a multiple of 64. The function is the same, up to rounding.
    """

    any_size = True
    progress: Tensor  # of the run's first phase, from 0 to 1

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
        fused: bool = True,
    ) -> None:
        super().__init__()
        self.activations = _chosen("activations", activations, ACTIVATIONS)
        self.spatial = _chosen("spatial operators", spatial, SPATIAL)
        self.regions = [regions] if isinstance(regions, int) else list(regions)
        self.types, self.anneal, self.fused = types, anneal, fused
        self.register_buffer("progress", torch.ones(()))
        shapes = (channels, width, 3, 1), (width, width, 5, 2), (width, width, 5, 1), (width, width, 3, 1)
        *early, last = (_FeatureLayer(*shape, fused) for shape in shapes)
        self.early, self.last = nn.Sequential(*early), last
        self.branches = nn.ModuleList(nn.Conv2d(width, types, 1, bias=False) for _ in self.activations)
        self.feedback = nn.Conv2d(types, width, 1, bias=False) if residual else None
        self.mask = nn.Conv2d(width, 1, 1) if attention else None
        bins = types * len(self.spatial)
        inputs = bins * sum(grid**2 for grid in self.regions)
        self.head = HistogramHead(*dense_stack([inputs, bins, bins // 2, bins // 4], classes, nn.ELU, norm=True))
        start_xavier(self)

    def set_progress(self, progress: float) -> None:
        self.progress.fill_(progress)

    def _types(self, features: Tensor) -> Tensor:
        if self.anneal != 1:
            features = features * self.anneal ** (self.progress - 1)
        if self.fused and set(self.activations) == {"softmax"} and fits_kernels(features) and not self.types % LANES:
            weights = torch.cat(list(self.branches.parameters()))
            return SummedSoftmax.apply(functional.conv2d(features, weights), self.types)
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
        return self.head(histograms(self.type_maps(images), self.spatial, self.regions, self.fused))
