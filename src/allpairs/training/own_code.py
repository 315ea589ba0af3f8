"""What a configuration cannot hold: the user's model, optimiser and losses."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from allpairs.errors import AllPairsError
from allpairs.models import Architecture, Factory, architecture, known_architecture
from allpairs.runs.config import Config
from allpairs.tasks import Task
from allpairs.training.losses import FunctionLoss, Loss, LossFunction
from allpairs.training.optimizers import OptimizerFactory
from allpairs.user_code import imported_if_named, latest_source_digest, named_in_file

ExtraLoss = str | Loss | type[Loss] | LossFunction


@dataclass(frozen=True)
class OwnCode:
    model: Architecture | None
    optimizer: OptimizerFactory | None
    losses: tuple[Any, ...]
    named_by: dict[str, str]  # those that were given as file.py:name
    sources: str  # a digest of their files

    @classmethod
    def given(
        cls,
        model: str | Factory | None,
        optimizer: str | OptimizerFactory | None,
        extra_loss: ExtraLoss | Sequence[ExtraLoss] | None,
    ) -> "OwnCode":
        parts = {"model": model, "optimizer": optimizer, "extra_loss": extra_loss}
        listed = extra_loss if isinstance(extra_loss, list | tuple) else [] if extra_loss is None else [extra_loss]
        sources: list[str] = []

        def imported(value: Any, resolve: Callable[[Any], Any] = imported_if_named) -> Any:
            found = resolve(value)
            sources.extend([latest_source_digest()] if named_in_file(value) else [])
            return found

        chosen = None if model is None else imported(model, architecture)
        factory, losses = imported(optimizer), tuple(map(imported, listed))
        if wrong := [each for each in losses if not callable(each)]:
            raise AllPairsError(f"an extra loss must be a function, an allpairs.Loss or file.py:name, not {wrong[0]!r}")
        if isinstance(factory, torch.optim.Optimizer):
            raise AllPairsError("optimizer must be a function from parameters to an optimizer, not one already built")
        return cls(
            chosen,
            factory if callable(factory) else None,
            losses,
            {part: str(value) for part, value in parts.items() if named_in_file(value)},
            " ".join(sources),
        )

    @property
    def parts(self) -> list[str]:
        own = {"model": self.model and self.model.is_users, "optimizer": self.optimizer, "extra_loss": self.losses}
        return [part for part, value in own.items() if value]

    def build_model(self, config: Config, task: Task) -> nn.Module:
        return (self.model or known_architecture(config.request.model)).build(task, config.model_options)

    def build_losses(self) -> dict[str, Loss]:
        """Each run trains its own copy of a `Loss`, so the user's object stays as it was."""

        def built(given: Any) -> Loss:
            if isinstance(given, type) and issubclass(given, Loss):
                return given()
            return deepcopy(given) if isinstance(given, Loss) else FunctionLoss(given)

        return {f"extra_{n}": built(each) for n, each in enumerate(self.losses)}
