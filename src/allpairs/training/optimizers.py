"""A recipe's optimisers, or the user's, behind one step and one rate."""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from allpairs.errors import AllPairsError
from allpairs.runs.recipe import Recipe
from allpairs.training.muon import Muon

OptimizerFactory = Callable[[Iterable[nn.Parameter]], torch.optim.Optimizer]
_LEAST_MUON_SIDE = 11  # thinner matrices are output layers, which Adam trains better


def _from_recipe(recipe: Recipe, parameters: list[nn.Parameter], cuda: bool) -> list[torch.optim.Optimizer]:
    def rate(value: float) -> Any:
        return torch.tensor(float(value), device=parameters[0].device) if cuda else value  # a graph reads it anew

    def groups(decayed: list[nn.Parameter]) -> list[dict[str, Any]]:
        if recipe.decay_first_only:
            return [{"params": decayed[:1]}, {"params": decayed[1:], "weight_decay": 0.0}]
        return [{"params": decayed}]

    lr, decay = rate(recipe.lr), recipe.weight_decay
    if recipe.optimizer == "adadelta":
        return [torch.optim.Adadelta(groups(parameters), lr, weight_decay=decay, capturable=cuda)]
    if recipe.optimizer != "muon":
        kind = torch.optim.Adam if recipe.optimizer == "adam" else torch.optim.AdamW
        return [kind(groups(parameters), lr, weight_decay=decay, fused=True, capturable=cuda)]
    matrices = [each for each in parameters if each.ndim > 1 and len(each) >= _LEAST_MUON_SIDE]
    vectors = [each for each in parameters if all(each is not matrix for matrix in matrices)]
    return [
        Muon(groups(matrices), lr, decay, recipe.momentum),
        torch.optim.Adam([{"params": vectors}], rate(recipe.vector_lr), (0.9, 0.99), fused=True, capturable=cuda),
    ]


class Optimizers:
    def __init__(self, recipe: Recipe, module: nn.Module, own: OptimizerFactory | None) -> None:
        parameters = [each for each in module.parameters() if each.requires_grad]
        if not parameters:
            raise AllPairsError("the model has no parameters to train")
        self.each = [own(parameters)] if own else _from_recipe(recipe, parameters, parameters[0].is_cuda)
        self._full_rates = [float(group["lr"]) for group in self._groups()]
        self._factor = 1.0

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self.each for group in optimizer.param_groups]

    def scale_rates(self, factor: float) -> None:
        if factor != self._factor:
            self._factor = factor
            for group, rate in zip(self._groups(), self._full_rates, strict=True):
                group["lr"] = group["lr"].fill_(rate * factor) if isinstance(group["lr"], Tensor) else rate * factor

    def step(self) -> None:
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
