"""The loss of one step: the model, and whatever the recipe adds around it."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.data.augment import training_input
from allpairs.errors import AllPairsError
from allpairs.models.counting import Counter
from allpairs.models.dense import TwoStage
from allpairs.runs.recipe import Recipe
from allpairs.tasks import Pentomino, Task
from allpairs.training.agreement import PROJECTED, agreement_loss, two_views
from allpairs.training.distributed import Team

# (model, images, labels, logits) -> a scalar that is added to the cross-entropy
ExtraLoss = Callable[[nn.Module, Tensor, Tensor, Tensor], Tensor]


class Shown(NamedTuple):
    """One rank's share of a step's scenes, as `data.feed.Scenes` on a device."""

    images: Tensor
    labels: Tensor
    hints: Tensor


class Objective(nn.Module):
    def __init__(self, model: nn.Module, task: Task, recipe: Recipe, team: Team, extra_loss: ExtraLoss | None) -> None:
        super().__init__()
        self.model, self.task, self.recipe, self.team, self.extra_loss = model, task, recipe, team, extra_loss
        if recipe.hints and not (isinstance(model, TwoStage) and isinstance(task, Pentomino)):
            raise AllPairsError("hints are for the two-stage model on Pentomino")
        if recipe.agreement_until:
            if not isinstance(model, Counter):
                raise AllPairsError("agreement_until is for the fast model, whose counts it compares")
            self.projection = nn.Linear(model.width, PROJECTED, bias=False)
        self.mixed_precision = team.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)

    def forward(self, shown: Shown, rows: int, agreement: bool) -> tuple[Tensor, Tensor]:
        """The loss, and for each of the `rows` scenes of all ranks: its cross-entropy, a hit, and that loss again."""
        images = training_input(self.task, shown.images)
        logits, extra = self._with_agreement(images, rows) if agreement else self._plain(images, shown)
        if self.extra_loss is not None:
            with self._autocast():
                extra = extra + self.extra_loss(self.model, images, shown.labels, logits)
        logits, labels = self.team.whole_batch(logits.float(), rows), self.team.whole_batch(shown.labels, rows)
        losses = functional.cross_entropy(logits, labels, reduction="none", label_smoothing=self.recipe.label_smoothing)
        loss = losses.mean() + extra
        return loss, torch.stack([losses, logits.argmax(1) == labels, loss.expand(rows)]).detach()

    def _autocast(self) -> AbstractContextManager[object]:
        return torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if self.mixed_precision else nullcontext()

    def _plain(self, images: Tensor, shown: Shown) -> tuple[Tensor, Tensor | float]:
        extra: Tensor | float = 0.0
        with self._autocast():
            if isinstance(self.model, TwoStage) and self.recipe.hints:
                logits, block_logits = self.model.with_block_logits(images)
                extra = functional.cross_entropy(block_logits.flatten(0, 1), shown.hints.flatten())
            else:
                logits = self.model(images)
        return logits, extra

    def _with_agreement(self, images: Tensor, rows: int) -> tuple[Tensor, Tensor | float]:
        model = self.model
        assert isinstance(model, Counter)
        with self._autocast():
            counts = model.counts(images)
            features, view_counts = model.pooled(two_views(images, self.recipe.agreement_gap))
        parts = self.projection(features).unflatten(0, (-1, 2)), view_counts.unflatten(0, (-1, 2)), counts
        return model.decide(counts), agreement_loss(*(self.team.whole_batch(part, rows) for part in parts))
