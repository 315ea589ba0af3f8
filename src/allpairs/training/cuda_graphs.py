"""One optimisation step, run eagerly or replayed from a CUDA graph."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from allpairs.data.tensors import moved
from allpairs.training.losses import Objective, Shown
from allpairs.training.optimizers import Optimizers

_STEPS_BEFORE_CAPTURE = 2


class Stepper:
    def __init__(self, objective: Objective, optimizers: Optimizers) -> None:
        self.objective, self.optimizers, self.device = objective, optimizers, objective.team.device
        self._loss: Callable[..., tuple[Tensor, Tensor]] = objective
        if objective.team.ranks > 1:
            if self.device.type == "cuda":
                torch.nn.SyncBatchNorm.convert_sync_batchnorm(objective)
            self._loss = DistributedDataParallel(objective, find_unused_parameters=True)
        if objective.recipe.compile:
            self._loss = torch.compile(self._loss, dynamic=False)
        self._steps_of_kind: Counter[Hashable] = Counter()

    def is_warm(self, shown: Shown, agreement: bool) -> bool:
        """False while a step of this kind may still tune, compile or capture kernels."""
        prepares = self.device.type == "cuda" or self.objective.recipe.compile
        return not prepares or self._steps_of_kind[shown.images.shape, agreement] > _STEPS_BEFORE_CAPTURE

    def step(self, shown: Shown, rows: int, agreement: bool) -> Tensor:
        """Returns the objective's report on each scene, without waiting for the device."""
        self._steps_of_kind[shown.images.shape, agreement] += 1
        return self._run(shown, rows, agreement)

    def _run(self, shown: Shown, rows: int, agreement: bool) -> Tensor:
        return self._eager(Shown(*(moved(part, self.device) for part in shown)), rows, agreement)

    def _eager(self, shown: Shown, rows: int, agreement: bool) -> Tensor:
        self.objective.zero_grad()
        loss, report = self._loss(shown, rows, agreement)
        loss.backward()
        self.optimizers.step()
        return report


class GraphStepper(Stepper):
    """For our own code on one GPU. A graph freezes Python's control flow, so it is never put around a user's."""

    def __init__(self, objective: Objective, optimizers: Optimizers) -> None:
        super().__init__(objective, optimizers)
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Shown, Tensor]] = {}
        self._copying, self._capturing = torch.cuda.Stream(self.device), torch.cuda.Stream(self.device)

    def _run(self, shown: Shown, rows: int, agreement: bool) -> Tensor:
        kind, main = (shown.images.shape, agreement), torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._copying):  # overlaps with the steps before
            shown = Shown(*(moved(part, self.device) for part in shown))
        main.wait_stream(self._copying)
        for part in shown:
            part.record_stream(main)
        if self._steps_of_kind[kind] <= _STEPS_BEFORE_CAPTURE:
            return self._aside(lambda: self._eager(shown, rows, agreement))
        if kind not in self._graphs:
            graph, inputs = torch.cuda.CUDAGraph(), Shown(*(part.clone() for part in shown))
            self.objective.zero_grad()
            # The feed's threads go on pinning memory meanwhile, hence the mode.
            with torch.cuda.graph(graph, stream=self._capturing, capture_error_mode="thread_local"):
                self._graphs[kind] = graph, inputs, self._eager(inputs, rows, agreement)
        graph, inputs, report = self._graphs[kind]
        for target, part in zip(inputs, shown, strict=True):
            target.copy_(part)
        graph.replay()
        return report.clone()

    def _aside(self, work: Callable[[], Any]) -> Any:
        """Warm up on the stream that will capture, as torch requires."""
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self._capturing):
            result = work()
        torch.cuda.synchronize(self.device)
        return result
