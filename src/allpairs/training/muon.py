"""Muon (Jordan et al., 2024): momentum whose matrices are orthogonalised before each step.

torch's takes no convolutions, and timm's launches some twenty kernels for each matrix. Here all small matrices are
padded into one stack on a GPU, since zeros pass through the iteration unchanged.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

_A, _B, _C = 3.4445, -4.7750, 2.0315
_ITERATIONS = 5
_MOST_ROWS_TO_PAD = 256
_WIDE = 2  # from this many columns to a row, it pays to iterate on the Gram matrix


def _next_factor(gram: Tensor) -> Tensor:
    """A Newton–Schulz step multiplies by this, plus `_A` times the identity."""
    return torch.baddbmm(gram, gram, gram, beta=_B, alpha=_C)


def orthogonalised(stack: Tensor) -> Tensor:
    """Push the singular values of each wide matrix towards 1 with Newton–Schulz steps."""
    stack = stack / torch.linalg.vector_norm(stack, dim=(1, 2), keepdim=True).clamp(min=1e-12)
    if stack.is_cpu and stack.shape[2] >= _WIDE * stack.shape[1]:
        return _all_factors(stack @ stack.mT) @ stack
    stack = stack.bfloat16() if stack.is_cuda else stack
    for _ in range(_ITERATIONS):
        stack = torch.baddbmm(stack, _next_factor(stack @ stack.mT), stack, beta=_A)
    return stack


def _all_factors(gram: Tensor) -> Tensor:
    """The product of the steps, from the small Gram matrix alone. It squares rounding errors, so needs float32."""
    factors: list[Tensor] = []
    for _ in range(_ITERATIONS):
        gram = factors[-1] @ gram @ factors[-1] if factors else gram
        factors.append(_next_factor(gram))
        factors[-1].diagonal(dim1=1, dim2=2).add_(_A)
    return reduce(torch.bmm, factors)


def _memory_order(tensor: Tensor) -> Tensor:
    return tensor.movedim(1, -1)  # channels last, in which a convolution's weights flatten without a copy


def _wide_matrix(tensor: Tensor) -> Tensor:
    matrix = _memory_order(tensor).flatten(1)
    return matrix.T if len(matrix) > matrix.shape[1] else matrix


class Muon(torch.optim.Optimizer):
    """For matrices and convolution kernels. Train biases, gains and thin output layers with Adam.

    The arguments are those of `torch.optim.SGD`, with Nesterov momentum and decoupled weight decay.
    """

    def __init__(
        self, parameters: Iterable[Any], lr: float | Tensor = 0.01, weight_decay: float = 0.0, momentum: float = 0.95
    ) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        super().add_param_group(param_group)
        if shapes := [tuple(each.shape) for each in param_group["params"] if each.ndim < 2 or each.is_complex()]:
            raise ValueError(f"Muon takes real matrices and kernels; give the parameter of shape {shapes[0]} to Adam")

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = None if closure is None else closure()
        for group in self.param_groups:
            stacks: dict[tuple[int, ...], list[Tensor]] = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    shape = _wide_matrix(parameter).shape
                    stacks[shape if parameter.is_cpu or shape[0] > _MOST_ROWS_TO_PAD else ()].append(parameter)
            for parameters in stacks.values():
                self._update(parameters, group)
        return loss

    def _update(self, parameters: list[Any], group: dict[str, Any]) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                self.state[parameter]["velocity"] = torch.zeros_like(parameter)
        gradients = [parameter.grad for parameter in parameters]
        velocities = [self.state[parameter]["velocity"] for parameter in parameters]
        torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
        directions = torch._foreach_lerp(gradients, velocities, group["momentum"])

        matrices = [_wide_matrix(direction) for direction in directions]
        stack = matrices[0].new_zeros(len(matrices), *(max(each.shape[axis] for each in matrices) for axis in (0, 1)))
        for slot, matrix in zip(stack, matrices, strict=True):
            slot[: len(matrix), : matrix.shape[1]] = matrix
        steps = orthogonalised(stack).float() * group["lr"]

        if group["weight_decay"]:
            torch._foreach_mul_(parameters, 1 - group["lr"] * group["weight_decay"])
        for parameter, matrix, step in zip(parameters, matrices, steps, strict=True):
            step = step[: len(matrix), : matrix.shape[1]]
            target = _memory_order(parameter)
            target -= (step if len(step) == len(parameter) else step.T).reshape(target.shape)
