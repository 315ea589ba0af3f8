"""The losses that a trainer is handed: ours, and the user's."""

from collections.abc import Callable
from functools import partial
from numbers import Real

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.data.loader import TrainBatch
from allpairs.errors import AllPairsError
from allpairs.models.agreement import AgreementLoss
from allpairs.models.output import Output
from allpairs.training.distributed import Distributed

LossFunction = Callable[[nn.Module, Tensor, Tensor, Tensor], Tensor]  # (model, images, labels, logits)


class Loss(nn.Module):
    """A term of the training loss. Its parameters are trained, and checkpointed, with the model's.

    `batch` has `images` and `labels`. `output` has `logits`, `features` (the input of the model's `head`, or else of
    its last linear layer) and `returned` (all that the model gave).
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
            output.logits.float(), batch.labels, reduction="none", label_smoothing=self.smoothing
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
