"""The batches of a phase of training: planned by a sampler, drawn by a source, and prefetched."""

import math
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from allpairs.cores import usable_cores
from allpairs.data.prefetch import Prefetcher
from allpairs.data.sampler import STEPS_AHEAD, CurriculumSampler, Plan, plan_from_list, plan_to_list
from allpairs.data.tensors import staged
from allpairs.errors import AllPairsError

_MOST_THREADS = 6


class TrainBatch(NamedTuple):
    """One process's share of a step's scenes."""

    images: Tensor  # for a loss, float (batch, channels, size, size); in a phase with a cache, the cached inputs
    labels: Tensor  # int64 (batch,); UNLABELLED for a scene whose label the run may not see
    hints: Tensor  # without columns, unless the run is assisted by them
    rows: int  # of all processes together

    @property
    def tensors(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.images, self.labels, self.hints

    def to(self, device: torch.device) -> "TrainBatch":
        images, labels, hints = (each.to(device, non_blocking=device.type == "cuda") for each in self.tensors)
        return TrainBatch(images, labels, hints, self.rows)


class StepStats(NamedTuple):
    """Each has a number for every scene of the step."""

    losses: Tensor  # the first loss, by which hard scenes are chosen
    correct: Tensor  # NaN without a label
    total_loss: Tensor  # the same for all scenes


class Source(Protocol):
    def render(self, plan: Plan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The tensors of a `TrainBatch`, with images in any form. Runs in several threads at once."""

    def to_input(self, images: Tensor) -> Tensor:
        """Those images as the model takes them, made on their device."""


class TrainLoader:
    def __init__(self, sampler: CurriculumSampler, source: Source, device: torch.device) -> None:
        self.sampler, self.source, self.device = sampler, source, device
        # On a CPU the model has every core, so a thread that drew ahead would only hold it up.
        threads = 0 if device.type == "cpu" else min(max(usable_cores() - 1, 1), _MOST_THREADS)
        self._batches: Prefetcher[TrainBatch] = Prefetcher(threads)
        self._unreported: list[tuple[Plan, StepStats]] = []
        self.samples = self.stage = 0
        self.loss: float | None = None  # of the latest steps' fresh scenes
        self.accuracy: float | None = None

    def next(self, time_spent: float) -> TrainBatch:
        """`time_spent` is the share of a budget in minutes, if there is one."""
        self.sampler.plan_ahead(time_spent)
        for n in range(len(self._batches), len(self.sampler.pending)):
            self._batches.submit(partial(self._render, self.sampler.pending[n]))
        self.plan = self.sampler.pending.popleft()
        return self._batches.pop()

    def _render(self, plan: Plan) -> TrainBatch:
        images, labels, hints = (staged(array, self.device) for array in self.source.render(plan))
        return TrainBatch(images, labels, hints, len(plan.positions))

    def update(self, stats: StepStats) -> None:
        """Reading the statistics waits for the device, so the sampler gets those of several steps at once."""
        self._unreported.append((self.plan, stats))
        self.samples, self.stage = self.plan.samples, self.plan.stage
        if self.plan.step % STEPS_AHEAD == 0:
            self.sampler.update(*self.read_stats())
            self._unreported.clear()

    def read_stats(self) -> tuple[list[Plan], list[np.ndarray], list[np.ndarray]]:
        """Renews `loss` and `accuracy`. Returns the plans, losses and hits that the sampler has not had."""
        if not self._unreported:
            return [], [], []
        plans, stats = zip(*self._unreported, strict=True)
        losses, correct, total = torch.stack([torch.cat(field) for field in zip(*stats, strict=True)]).cpu().numpy()
        if not math.isfinite(total.sum()):
            raise AllPairsError(f"the loss is not finite after {self.samples:,} samples; a lower --lr may help")
        fresh = np.concatenate([np.arange(len(plan.positions)) < plan.fresh for plan in plans])
        hits = correct[fresh & ~np.isnan(correct)]
        self.loss = round(float(losses[fresh].mean()), 5)
        self.accuracy = round(float(hits.mean()), 5) if len(hits) else None
        ends = np.cumsum([len(plan.positions) for plan in plans])[:-1]
        return list(plans), np.split(losses, ends), np.split(correct, ends)

    def close(self) -> None:
        self._batches.close()

    def state(self) -> dict[str, Any]:
        self.read_stats()
        return {
            "sampler": self.sampler.state(),
            "unreported": [(plan_to_list(plan), torch.stack(stats)) for plan, stats in self._unreported],
            "counters": [self.samples, self.stage, self.loss, self.accuracy],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.sampler.restore(state["sampler"])
        self._unreported = [
            (plan_from_list(plan), StepStats(*each.to(self.device))) for plan, each in state["unreported"]
        ]
        self.samples, self.stage, self.loss, self.accuracy = state["counters"]
