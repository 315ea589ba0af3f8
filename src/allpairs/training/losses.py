"""The losses that a trainer is handed: ours, and the user's."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.data.labels import UNLABELLED
from allpairs.data.loader import TrainBatch
from allpairs.errors import AllPairsError
from allpairs.models.agreement import AgreementLoss, distant_agreement
from allpairs.models.output import Output
from allpairs.models.periodicity import drift, periodicity
from allpairs.models.torch_state import without_autocast
from allpairs.training.distributed import Distributed

LossFunction = Callable[[nn.Module, Tensor, Tensor, Tensor], Tensor]  # (model, images, labels, logits)


class Loss(nn.Module):
    """A term of the training loss. Its parameters are trained, and checkpointed, with the model's.

    `batch` has `images` and `labels`, which are -100 for scenes without one. `output` has `logits`, `features` (the
    input of the model's `head`, or else of its last linear layer) and `returned` (all that the model gave).
    """

    uses_features = True

    def active(self, progress: float) -> bool:
        """Whether the term is on, when this share of the phase is done."""
        return True

    def forward(self, model: nn.Module, batch: TrainBatch, output: Output) -> Tensor:
        """A scalar, or a value for each scene, of which the mean is taken."""
        raise AllPairsError(f"{type(self).__name__} must define forward(self, model, batch, output)")


class CrossEntropy(Loss):
    uses_features = False

    def __init__(self, label_smoothing: float = 0.0) -> None:
        super().__init__()
        self.smoothing = label_smoothing

    def forward(self, model: nn.Module, batch: TrainBatch, output: Output) -> Tensor:
        return functional.cross_entropy(
            output.logits.float(),
            batch.labels,
            ignore_index=UNLABELLED,
            reduction="none",
            label_smoothing=self.smoothing,
        )


class Agreement(Loss):
    """`AgreementLoss` on the scenes of all ranks, for the first part of a phase."""

    def __init__(self, width: int, gap: int, until: float, distributed: Distributed) -> None:
        super().__init__()
        self.loss, self.until, self.distributed = AgreementLoss(width, gap), until, distributed

    def active(self, progress: float) -> bool:
        return progress < self.until

    def forward(self, model: nn.Module, batch: TrainBatch, output: Output) -> Tensor:
        return self.loss(model, batch.images, output.features, partial(self.distributed.all_gather, rows=batch.rows))


class DistantAgreement(Loss):
    """Trains the trunk and the head's linear map so that distant cells of a scene agree."""

    uses_features = False

    def __init__(self, distributed: Distributed) -> None:
        super().__init__()
        self.distributed = distributed

    def forward(self, model: Any, batch: TrainBatch, output: Output) -> Tensor:
        cells = self.distributed.all_gather(model.head.unmixed(output.returned[1]), batch.rows)
        with without_autocast(cells):
            return _own_rows(distant_agreement(cells).expand(batch.rows), self.distributed)


class Periodicity(Loss):
    """`anchored` holds the counts' means, which only a batch without replayed scenes can tell."""

    def __init__(self, anchored: bool, distributed: Distributed) -> None:
        super().__init__()
        self.anchored, self.distributed = anchored, distributed

    def forward(self, model: Any, batch: TrainBatch, output: Output) -> Tensor:
        counts = self.distributed.all_gather(model.head.unmixed(output.features), batch.rows)
        losses = periodicity(model.head, counts) + (drift(model.head, counts) if self.anchored else 0)
        return _own_rows(losses, self.distributed)


def _own_rows(losses: Tensor, distributed: Distributed) -> Tensor:
    """This rank's share of the losses of all ranks' scenes, with the gradient of the whole: each depends on all."""
    own = losses[distributed.rank :: distributed.world_size]
    return own.detach() + (losses.sum() - losses.sum().detach()) / (len(own) * distributed.world_size)


class L1Penalty(Loss):
    """On the weights that are being trained, and not the biases."""

    uses_features = False

    def __init__(self, strength: float) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, model: nn.Module, batch: TrainBatch, output: Output) -> Tensor:
        weights = (each for each in model.parameters() if each.requires_grad and each.ndim > 1)
        return self.strength * sum((each.abs().sum() for each in weights), output.logits.new_zeros(()))


class Hints(Loss):
    """Supervises the second output of the two-stage model with the type in each of Pentomino's blocks."""

    uses_features = False

    def forward(self, model: nn.Module, batch: TrainBatch, output: Output) -> Tensor:
        return functional.cross_entropy(output.returned[1].flatten(0, 1), batch.hints.flatten())


class FunctionLoss(Loss):
    uses_features = False

    def __init__(self, function: LossFunction) -> None:
        super().__init__()
        self.function = partial(function)  # so that a module is called, and not adopted

    def forward(self, model: nn.Module, batch: TrainBatch, output: Output) -> Tensor:
        return self.function(model, batch.images, batch.labels, output.logits)


def as_scalar(value: object, batch: TrainBatch) -> Tensor:
    if isinstance(value, Real):
        return torch.tensor(float(value), device=batch.labels.device)
    if not isinstance(value, Tensor) or (value.numel() != 1 and value.shape != batch.labels.shape):
        found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else repr(value)[:40]
        raise AllPairsError(f"an extra loss must return a scalar, or a value for each scene, not {found}")
    return value.float().mean()
