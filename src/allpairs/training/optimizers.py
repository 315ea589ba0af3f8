"""A phase's optimisers, or the user's, behind one step and one learning-rate schedule."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from allpairs.errors import AllPairsError
from allpairs.runs.recipe import Phase
from allpairs.training.muon import Muon

OptimizerFactory = Callable[[Iterable[nn.Parameter]], Optimizer]
_LEAST_MUON_SIDE = 11  # thinner matrices are output layers, which Adam trains better


def _from_recipe(phase: Phase, parameters: list[nn.Parameter]) -> list[Optimizer]:
    device = parameters[0].device
    cuda = device.type == "cuda"
    fused = device.type != "meta" and not any(each.is_complex() for each in parameters)

    def rate(value: float) -> Any:
        return torch.tensor(float(value), device=device) if cuda else value  # a graph reads it anew

    def groups(decayed: list[nn.Parameter]) -> list[dict[str, Any]]:
        if phase.decay_first_only:
            return [{"params": decayed[:1]}, {"params": decayed[1:], "weight_decay": 0.0}]
        return [{"params": decayed}]

    lr, decay = rate(phase.lr), phase.weight_decay
    if phase.optimizer == "adadelta":
        return [torch.optim.Adadelta(groups(parameters), lr, weight_decay=decay, capturable=cuda)]
    if phase.optimizer != "muon":
        kind = torch.optim.Adam if phase.optimizer == "adam" else torch.optim.AdamW
        return [kind(groups(parameters), lr, weight_decay=decay, fused=fused, capturable=cuda)]
    matrices = [
        each for each in parameters if each.ndim > 1 and len(each) >= _LEAST_MUON_SIDE and not each.is_complex()
    ]
    vectors = [each for each in parameters if all(each is not matrix for matrix in matrices)]
    return [
        Muon(groups(matrices), lr, decay, phase.momentum),
        torch.optim.Adam([{"params": vectors}], rate(phase.vector_lr), (0.9, 0.99), fused=fused, capturable=cuda),
    ]


def _from_factory(factory: OptimizerFactory, parameters: list[nn.Parameter]) -> list[Optimizer]:
    if not isinstance(optimizer := factory(parameters), Optimizer):
        raise AllPairsError(f"the optimizer's factory returned {type(optimizer).__name__}, not a torch Optimizer")
    for group in optimizer.param_groups:  # a checkpoint with NumPy's scalars would not load
        group.update({key: _without_numpy(value) for key, value in group.items()})
    return [optimizer]


def _without_numpy(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_without_numpy, value))
    return value.tolist() if isinstance(value, np.generic | np.ndarray) else value


class Optimizers:
    def __init__(self, phase: Phase, parameters: Iterable[nn.Parameter], own: OptimizerFactory | None = None) -> None:
        self.phase, self.parameters = phase, [each for each in parameters if each.requires_grad]
        if not self.parameters:
            raise AllPairsError("the model has no parameters to train")
        self.each = _from_factory(own, self.parameters) if own else _from_recipe(phase, self.parameters)
        closure = inspect.signature(self.each[0].step).parameters.get("closure")
        self.needs_closure = closure is not None and closure.default is closure.empty  # as LBFGS does
        self._full_rates = [float(group["lr"]) for group in self._scheduled_groups()]
        self._multiplier = 1.0

    def _scheduled_groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.each for group in optimizer.param_groups if group.get("lr") is not None]

    def schedule(self, step: int, progress: float) -> None:
        if (multiplier := self.phase.lr_multiplier(step, progress)) != self._multiplier:
            self._multiplier = multiplier
            for group, rate in zip(self._scheduled_groups(), self._full_rates, strict=True):
                lr = group["lr"]
                group["lr"] = lr.fill_(rate * multiplier) if isinstance(lr, Tensor) else rate * multiplier

    def zero_grad(self) -> None:
        for each in self.parameters:
            each.grad = None

    def step(self, backward: Callable[[], Any]) -> None:
        """`backward` computes the gradients, and returns the loss."""
        if self.needs_closure:
            self.each[0].step(backward)
            return
        backward()
        for optimizer in self.each:
            optimizer.step()

    def state(self) -> list[Any]:
        return [optimizer.state_dict() for optimizer in self.each]

    def restore(self, states: list[Any]) -> None:
        for optimizer, state in zip(self.each, states, strict=True):
            # The rate, and how the step is computed, belong to this process and its device.
            groups = [
                {**saved, **{key: own[key] for key in ("lr", "capturable", "fused", "foreach") if key in own}}
                for saved, own in zip(state["param_groups"], optimizer.param_groups, strict=True)
            ]
            optimizer.load_state_dict({**state, "param_groups": groups})
