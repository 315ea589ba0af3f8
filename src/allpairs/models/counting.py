"""The counting model: a trunk counts learned types, and a head reads the counts."""

import re
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from allpairs.models.heads import CosineHead
from allpairs.models.optional import optional_method, threads_lent_to
from allpairs.models.rule import RuleHead
from allpairs.models.sparse import SparseTrunk
from allpairs.models.trunks import DenseTrunk

_CONTEXT_GAIN = 0.05
# The names of the weights in format version 1, and today's.
_RENAMED = {
    r"(unmixing|log_scale|votes|prior)$": r"head.\1",
    r"(first|first_bias|layers\.\d+|types\.\w+)$": r"trunk.\1",
    r"trunk\.(\d.*)": r"trunk.layers.\1",
}


class CountingNet(nn.Module):
    """Images (batch, channels, height, width) in [0, 1], bright on black -> logits (batch, classes).

    trunk: images -> (features (batch, trunk.width), counts (batch, types)). By default `SparseTrunk()`.
    head: counts -> logits. By default `CosineHead()`, for 64 types and two classes.
    """

    any_size = True
    returns_cells = False  # in training: it runs without its context layers, and returns the cells after the logits

    def __init__(self, trunk: nn.Module | None = None, head: nn.Module | None = None) -> None:
        super().__init__()
        self.head = CosineHead() if head is None else head  # first, as stored optimiser states list it
        self.trunk: Any = SparseTrunk() if trunk is None else trunk

    def counts(self, images: Tensor) -> Tensor:
        """(batch, types), as the head reads them: near whole numbers in a trained model."""
        return self._as_read(self.trunk(images)[1])

    def count_maps(self, images: Tensor) -> Tensor:
        """(batch, types, rows, columns): what each cell adds to `counts`."""
        return self._as_read(self.trunk.cells(images)).movedim(-1, 1)

    def _as_read(self, sums: Tensor) -> Tensor:
        read = optional_method(self.head, "counts")
        return read(sums) if read else sums

    def forward(self, images: Tensor) -> Any:
        if self.training and self.returns_cells:
            cells = self.trunk.cells(images, local=True)
            return self.head(cells.sum((1, 2))), cells
        return self.head(self.trunk(images)[1])

    @property
    def type_maps(self) -> Any:
        """The trunk's method, if it has one: images -> (batch, types, rows, columns)."""
        return getattr(self.trunk, "type_maps", None)

    def borrow_threads(self, device: torch.device) -> AbstractContextManager[None]:
        return threads_lent_to(self.trunk, device)

    def _load_from_state_dict(self, weights: dict[str, Any], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        if f"{prefix}votes" in weights:
            for key in list(weights):
                for old, new in _RENAMED.items():
                    if key.startswith(prefix) and (match := re.match(old, key.removeprefix(prefix))):
                        weights[prefix + match.expand(new)] = weights.pop(key)
        super()._load_from_state_dict(weights, prefix, *rest)


def _trunk(channels: int, sparse: bool, sampled: bool = False, **layout: Any) -> SparseTrunk | DenseTrunk:
    return SparseTrunk(channels, sampled=sampled, **layout) if sparse else DenseTrunk(channels, **layout)


def fast(
    channels: int, size: int, classes: int, sparse: bool = False, types: int = 64, unmixed: int = 0, **layout: Any
) -> CountingNet:
    return CountingNet(_trunk(channels, sparse, types=types, **layout), CosineHead(types, classes, unmixed))


def counter(
    channels: int, size: int, classes: int, sparse: bool = True, types: int = 64, most_types: int = 12, **layout: Any
) -> CountingNet:
    trunk = _trunk(channels, sparse, types=types, **layout)
    for weight in trunk.context_weights():  # they join after the first phase, and should not upset it
        weight.data *= _CONTEXT_GAIN
    return CountingNet(trunk, RuleHead(types, classes, most_types))
