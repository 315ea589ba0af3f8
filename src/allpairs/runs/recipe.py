"""A recipe: everything about how a model is trained, as data."""

import math
from dataclasses import dataclass, fields
from typing import Any

from allpairs.data.sampler import Replay, Stage
from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_BATCH_SIZE, MAX_COUNT

OPTIMIZERS = ("adam", "adamw", "adadelta", "muon")


@dataclass(frozen=True)
class Recipe:
    """Points in a run are shares of its budget, from 0 to 1."""

    samples: int
    batch_size: int
    optimizer: str = "adamw"
    lr: float = 1e-3  # with Muon, the rate of its matrices
    vector_lr: float = 1e-3  # with Muon, Adam's rate for the other parameters
    momentum: float = 0.95  # Muon's
    weight_decay: float = 0.0
    decay_first_only: bool = False  # the weight decay spares all but the first layer's weights
    warmup_steps: int = 0
    decay: float = 0.0  # the rates fall linearly to zero over this last share
    stages: tuple[Stage, ...] = ()  # none: the task itself throughout
    replay_from: float = 0.0
    replay_share: float = 0.0  # of each batch, once replay has begun
    replay_hardest: float = 0.05  # the share of fresh scenes that is kept for replay
    agreement_until: float = 0.0  # the self-supervised loss of `agreement.py` is on until here
    agreement_gap: int = 16  # pixels left out between its two views
    label_smoothing: float = 0.0
    hints: bool = False  # supervise Pentomino's blocks with their types
    compile: bool = False

    def __post_init__(self) -> None:
        whole_number("the number of samples", self.samples, 2, MAX_COUNT)
        whole_number("the batch size", self.batch_size, 2, MAX_BATCH_SIZE)
        whole_number("warmup_steps", self.warmup_steps, 0, MAX_COUNT)
        whole_number("agreement_gap", self.agreement_gap, 0, 1000)
        if self.optimizer not in OPTIMIZERS:
            raise AllPairsError(f"the optimizer must be one of {', '.join(OPTIMIZERS)}, not {self.optimizer!r}")
        for field in fields(self):
            value, most = getattr(self, field.name), math.inf if field.name.endswith(("lr", "weight_decay")) else 1
            if field.type is float and not (isinstance(value, int | float) and 0 <= value <= most and value < math.inf):
                raise AllPairsError(f"{field.name} must be a number from 0 to {most}, not {value!r}")
            if field.type is bool and not isinstance(value, bool):
                raise AllPairsError(f"{field.name} must be true or false, not {value!r}")
        if self.momentum == 1:
            raise AllPairsError("momentum must be below 1, or no gradient would ever reach the weights")
        if self.replay_share > 0.9:
            raise AllPairsError(f"replay_share must leave room for fresh scenes: at most 0.9, not {self.replay_share}")
        if self.replay_share and self.hints:
            raise AllPairsError("replay moves sprites to other blocks, so it cannot go with hints")

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Recipe":
        names = [field.name for field in fields(cls)]
        if unknown := values.keys() - names:
            raise AllPairsError(f"a recipe has no option {min(unknown)!r}; it has {', '.join(names)}")
        try:
            stages = tuple(Stage(**{**stage, "tasks": tuple(stage["tasks"])}) for stage in values.get("stages", ()))
        except (TypeError, KeyError):
            raise AllPairsError('stages must be a list such as [{"tasks": ["1-4"], "until": 0.5}, …]') from None
        return cls(**{**values, "stages": stages})

    @property
    def replay(self) -> Replay | None:
        return Replay(self.replay_from, self.replay_share, self.replay_hardest) if self.replay_share else None

    def rate(self, step: int, progress: float) -> float:
        """The factor on the learning rates."""
        return min(1, step / max(self.warmup_steps, 1), max(1 - progress, 0) / self.decay if self.decay else 1)
