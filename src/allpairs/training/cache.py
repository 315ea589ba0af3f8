"""Training one part of a model on its cached inputs, which the frozen rest computes once."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from allpairs.data.sampler import Plan
from allpairs.data.scenes import SceneSource
from allpairs.errors import AllPairsError
from allpairs.evaluation.inference import scenes_at_once
from allpairs.kernels.shuffle import shuffled
from allpairs.limits import MAX_BATCH_BYTES
from allpairs.models.output import logits_in
from allpairs.models.wrappers import uncompiled

_MOST_MEMOISED_BYTES = 2**28


@dataclass(frozen=True)
class CachedSource:
    inputs: np.ndarray
    labels: np.ndarray
    seed: int
    rank: int = 0
    world_size: int = 1

    def render(self, plan: Plan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = shuffled(plan.positions[self.rank :: self.world_size], len(self.labels), self.seed).view(np.int64)
        return self.inputs[rows], self.labels[rows], np.empty((len(rows), 0), np.int64)

    def to_input(self, images: Tensor) -> Tensor:
        return images


def inputs_of(
    part: nn.Module, model: nn.Module, scenes: SceneSource, positions: range, device: torch.device
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The inputs of `part` and the labels, a few scenes at a time. Leaves the model in evaluation mode."""
    model = uncompiled(model).eval()
    calls: list[tuple[tuple[Tensor, ...], Tensor]] = []
    step = scenes_at_once(scenes.tasks[0][0].channels * scenes.tasks[0][0].size ** 2, device)
    with part.register_forward_hook(lambda _, inputs, output: calls.append((inputs, output))):
        for first in range(0, len(positions), step):
            chunk = np.array(positions[first : first + step])
            images, labels, _ = scenes.render(Plan(0, 0, chunk, len(chunk), 0))
            with torch.no_grad():
                logits = logits_in(model(scenes.to_input(torch.from_numpy(images).to(device))))
            if len(calls) != 1 or len(calls[0][0]) != 1 or calls[0][1] is not logits:
                raise AllPairsError(
                    "a phase with a cache must train the submodule that turns one tensor into the logits"
                )
            inputs = calls.pop()[0][0].float().cpu().numpy()
            if inputs[0].nbytes * len(positions) > MAX_BATCH_BYTES:
                raise AllPairsError(
                    f"a cache of {len(positions):,} scenes is past the limit of {MAX_BATCH_BYTES >> 30} GiB"
                )
            yield inputs, labels


class Memoised(nn.Module):
    """The model on a CPU, while only `part` trains. The frozen rest sees a batch of validation scenes only once."""

    def __init__(self, model: nn.Module, part: nn.Module) -> None:
        super().__init__()
        self.model, self.part = uncompiled(model), part
        self._inputs: dict[bytes, Tensor] = {}
        self._bytes = 0

    def forward(self, images: Tensor) -> Tensor:
        key = hashlib.sha256(images.contiguous().numpy().data).digest()
        if key in self._inputs:
            return self.part(self._inputs[key].clone())
        if self._bytes > _MOST_MEMOISED_BYTES:
            return self.model(images)

        def remember(_: nn.Module, inputs: tuple[Tensor]) -> None:
            self._inputs[key] = inputs[0].clone()  # the part may write over its input
            self._bytes += inputs[0].nbytes

        with self.part.register_forward_pre_hook(remember):
            return self.model(images)
