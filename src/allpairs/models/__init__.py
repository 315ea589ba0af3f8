"""Models, by name. A model is a factory (channels, size, classes) -> Module from images in [0, 1] to logits."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import nn

from allpairs.errors import AllPairsError
from allpairs.models.baselines import RelationalNetwork, convnet
from allpairs.models.compact import CompactNet
from allpairs.models.comparing import comparer
from allpairs.models.counting import counter, fast
from allpairs.models.dense import TwoStage, dense, earlier_dense
from allpairs.models.timm_models import small_vit, timm_model
from allpairs.models.typenet import NARROW, NATURAL_SPATIAL, TypeNet
from allpairs.models.wrappers import without_data_parallel
from allpairs.tasks import Task
from allpairs.user_code import callable_name, describe_failure, import_factory, named_in_file

Factory = Callable[..., nn.Module]


MODELS: dict[str, Factory] = {
    "fast": fast,
    "counter": counter,
    "comparer": comparer,
    "compact": CompactNet,
    "typenet": TypeNet,
    "typenet-small": partial(TypeNet, **NARROW),
    "typenet-natural": partial(TypeNet, spatial=NATURAL_SPATIAL),
    "relational": RelationalNetwork,
    "convnet": convnet,
    "resnet18": partial(timm_model, "resnet18"),
    "resnet34": partial(timm_model, "resnet34"),
    "vgg16": partial(timm_model, "vgg16_bn"),
    "vgg19": partial(timm_model, "vgg19_bn"),
    "inception": partial(timm_model, "inception_v3"),
    "vit": small_vit,
    "dense": dense,
    "earlier-dense": earlier_dense,
    "two-stage": TwoStage,
}


@dataclass(frozen=True)
class Architecture:
    name: str
    factory: Factory
    is_users: bool = False  # so we cannot build it from its name

    def build(self, task: Task, options: Mapping[str, Any]) -> nn.Module:
        """The model for a task, tried on two blank images so that a misfit shows before any training."""
        try:
            model = self.factory(task.channels, task.size, task.classes, **options)
            if not isinstance(model, nn.Module):
                raise AllPairsError(f"{self.name} returned {type(model).__name__}, not a torch.nn.Module")
            model = without_data_parallel(model)
            with torch.no_grad():
                logits = model.eval()(torch.zeros(2, task.channels, task.size, task.size))
        except AllPairsError:
            raise
        except Exception as error:
            raise AllPairsError(f"{self.name} fails on {task.name}: {describe_failure(error)}") from error
        shape = tuple(logits.shape) if isinstance(logits, torch.Tensor) else type(logits).__name__
        if shape != (2, task.classes):
            raise AllPairsError(
                f"{self.name} must return logits of shape (2, {task.classes}) for 2 images, not {shape}"
            )
        return model


def known_architecture(name: str) -> Architecture:
    """One of ours or timm's. This never imports a user's code."""
    if name.startswith("timm:"):
        return Architecture(name, partial(timm_model, name.removeprefix("timm:")))
    if name not in MODELS:
        raise AllPairsError(f"unknown model {name!r}: give file.py:factory, timm:NAME, {', '.join(MODELS)}")
    return Architecture(name, MODELS[name])


def architecture(model: str | Factory) -> Architecture:
    if isinstance(model, nn.Module):
        raise AllPairsError("model must be a factory (channels, size, classes) -> Module, not a module already built")
    if not (callable(model) or isinstance(model, str)):
        raise AllPairsError(f"model must be a name, file.py:factory or a factory, not {model!r}")
    if not isinstance(model, str):
        return Architecture(callable_name(model), model, is_users=True)
    if (place := named_in_file(model)) is None:
        return known_architecture(model)
    path, factory = place
    return Architecture(f"{path.name}:{factory}", import_factory(path, factory), is_users=True)


def count_parameters(model: nn.Module) -> int:
    return sum(parameter.numel() for parameter in model.parameters())
