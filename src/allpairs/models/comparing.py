"""A model that compares the objects of a scene with each other, and so needs no fixed set of types."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.errors import AllPairsError
from allpairs.models.glimpses import STRIDE, Glimpses, Objects
from allpairs.models.torch_state import without_autocast

_SURE = 1 - 1e-4  # the most that one object can say against a scene
_MOST_CLUSTERED, _LEAST_CLUSTER = 2000, 0.1  # objects; and a cluster's size, as a share of the largest's


class PartnerHead(nn.Module):
    """`Objects` -> logits (batch, 2): a scene is true unless some object has an even number of matches."""

    def __init__(self, even: bool = False) -> None:
        super().__init__()
        self.even = even
        self.log_sharpness, self.threshold = nn.Parameter(torch.tensor(math.log(8))), nn.Parameter(torch.tensor(0.7))
        self.log_gain, self.bias = nn.Parameter(torch.tensor(0.0)), nn.Parameter(torch.tensor(2.0))

    def matches(self, objects: Objects) -> Tensor:
        """(batch, most, most): the probability that the second is another object of the first one's type."""
        with without_autocast(objects.embeddings):
            cosines = objects.embeddings @ objects.embeddings.mT
        others = 1 - torch.eye(cosines.shape[1], device=cosines.device)
        return (self.log_sharpness.exp() * (cosines - self.threshold)).sigmoid() * objects.present[:, None] * others

    def odd(self, objects: Objects) -> Tensor:
        """(batch, most): the probability that an object's type has an odd count, if its matches are independent."""
        return objects.present * (1 + (1 - 2 * self.matches(objects)).prod(2)) / 2

    def forward(self, objects: Objects) -> Tensor:
        odd = _SURE * self.odd(objects)
        log_chance = torch.log1p(-odd).sum(1)  # that no object is odd
        if self.even:  # or just one
            log_chance = log_chance + torch.log1p((odd / (1 - odd)).sum(1))
        logit = self.bias + self.log_gain.exp() * log_chance
        return torch.stack([torch.zeros_like(logit), logit], 1)


class ComparingNet(nn.Module):
    """Images (batch, channels, height, width) in [0, 1], bright on black -> logits (batch, 2) for All-Pairs' rule.

    even: every scene has an even number of objects, so a false one has at least two odd objects. Without this, a
        model with few types may ignore one of them, whose parity the others imply.
    The other options are those of `Glimpses`.
    """

    any_size = True
    dynamic_shapes = True
    prototypes: Tensor  # (types, dimensions); it has no rows until `fit_types` has been called

    def __init__(self, channels: int = 1, even: bool = False, **options: Any) -> None:
        super().__init__()
        self.glimpses, self.head = Glimpses(channels, **options), PartnerHead(even)
        self.register_buffer("prototypes", torch.zeros(0, self.glimpses.dimensions))

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.glimpses(images))

    @torch.no_grad()
    def fit_types(self, batches: Iterable[Tensor]) -> None:
        """Clusters the objects of these scenes. The clusters serve `counts`, and change no answer."""
        found = [each.embeddings[each.present > 0.5] for each in map(self.glimpses, batches)]
        embeddings, clusters = torch.cat(found)[:_MOST_CLUSTERED], list[Tensor]()
        alike = embeddings @ embeddings.T > self.head.threshold.clamp(max=_SURE)
        # An object between two types has many neighbours too, but only half of their pairs are alike.
        links = (alike.float() @ alike.float() * alike).sum(1)
        scores, left = links * (links / alike.sum(1) ** 2) ** 2, torch.ones_like(links, dtype=torch.bool)
        for centre in scores.argsort(descending=True, stable=True):
            members = alike[centre] & left
            is_new = 2 * members.sum() > alike[centre].sum()
            if is_new and members.sum() >= _LEAST_CLUSTER * max(map(len, clusters), default=0):
                clusters.append(embeddings[members])
                left &= ~members
        if clusters:
            self.prototypes = functional.normalize(torch.stack([each.mean(0) for each in clusters]))

    def _members(self, objects: Objects) -> Tensor:
        """(batch, most, types). Without prototypes, each scene numbers its own types."""
        if len(self.prototypes):
            types, width = (objects.embeddings @ self.prototypes.T).argmax(2), len(self.prototypes)
        else:
            width = objects.present.shape[1]
            itself = torch.eye(width, device=objects.present.device)
            types = (self.head.matches(objects) + itself > 0.5).int().argmax(2)
        return functional.one_hot(types, width) * objects.present[..., None]

    @property
    def counts(self) -> Callable[[Tensor], Tensor] | None:
        """Images -> (batch, types). None unless the model has fixed types."""
        return (lambda images: self._members(self.glimpses(images)).sum(1)) if len(self.prototypes) else None

    def count_maps(self, images: Tensor) -> Tensor:
        """(batch, types, rows, columns): each object's count, spread around its place."""
        objects = self.glimpses(images)
        centres = (torch.arange(0, side, STRIDE, device=images.device) + STRIDE / 2 for side in images.shape[:1:-1])
        across, down = (
            (-((objects.places[..., axis, None] - each) / STRIDE).square() / 2).softmax(2)
            for axis, each in enumerate(centres)
        )
        return torch.einsum("bot,bor,boc->btrc", self._members(objects), down, across)

    def _load_from_state_dict(self, weights: dict[str, Any], prefix: str, *rest: Any) -> None:  # type: ignore[override]
        """The loaded weights say how many types there are."""
        if (stored := weights.get(f"{prefix}prototypes")) is not None:
            self.prototypes = self.prototypes.new_zeros(len(stored), self.glimpses.dimensions)
        super()._load_from_state_dict(weights, prefix, *rest)


def comparer(channels: int, size: int, classes: int, **options: Any) -> ComparingNet:
    if classes != 2:
        raise AllPairsError(
            f"the model comparer says whether all objects pair up, so it cannot learn {classes} classes"
        )
    return ComparingNet(channels, **options)
