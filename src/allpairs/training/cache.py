"""Training one part of a model on its cached inputs, which the frozen rest computes once."""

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
