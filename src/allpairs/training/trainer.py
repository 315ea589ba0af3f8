"""The one training loop, for every model, task and loss."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from allpairs.data.loader import StepStats, TrainBatch, TrainLoader
from allpairs.kernels.rng import stream_key
from allpairs.models.output import with_features
from allpairs.training.cuda_graphs import CudaGraphs
from allpairs.training.distributed import Distributed
from allpairs.training.losses import Loss, as_scalar
from allpairs.training.optimizers import Optimizers

if TYPE_CHECKING:
    from allpairs.training.monitor import Monitor


class Trainer:
    """Trains `model` on the sum of `losses` for one phase. The first loss has a value for each scene."""

    def __init__(
        self,
        model: nn.Module,
        losses: Sequence[Loss],
        loader: TrainLoader,
        optimizers: Optimizers,
        distributed: Distributed,
        bfloat16: bool = False,
        compiled: bool = False,
        cuda_graphs: bool = False,
    ) -> None:
        self.model, self.losses, self.loader, self.optimizers = model, losses, loader, optimizers
        self.distributed, self.device, self.bfloat16 = distributed, distributed.device, bfloat16
        self._seeded = False
        self._forward = torch.compile(self.forward, dynamic=False) if compiled else self.forward
        self._optimize = CudaGraphs(self.optimize, self.device) if cuda_graphs else self.optimize

    def fit(self, monitor: "Monitor") -> None:
        """`monitor` keeps the time, validates and checkpoints."""
        wanted = any(loss.uses_features for loss in self.losses)
        with closing(self.loader), with_features(self.model, wanted) as self._run_model:
            while monitor.before_step():
                self.step(monitor)
        if isinstance(self._optimize, CudaGraphs):
            self._optimize.close()

    def step(self, monitor: "Monitor") -> None:
        batch = self.loader.next(monitor.time_spent)
        active = tuple(loss for loss in self.losses if loss.active(monitor.progress))
        self.optimizers.schedule(self.loader.plan.step, monitor.progress)
        self._seed(self.loader.plan.step)
        with monitor.timing((batch.images.shape, active)):
            self.loader.update(self._optimize(batch, active))

    def optimize(self, batch: TrainBatch, losses: Sequence[Loss]) -> StepStats:
        """All the work of a step on the device. It never waits for the device, so a CUDA graph can hold it."""
        batch, stats = batch.to(self.device), []
        batch = batch._replace(images=self.loader.source.to_input(batch.images))

        def backward() -> Tensor:  # some optimisers call this several times
            self.optimizers.zero_grad()
            loss, step_stats = self._forward(batch, losses)
            loss.backward()
            self.distributed.average_gradients(self.optimizers.parameters)
            stats.append(step_stats)
            return loss.detach()

        self.optimizers.step(backward)
        self.optimizers.zero_grad()  # or the gradients would keep a graph's memory in use
        return stats[0]

    def forward(self, batch: TrainBatch, losses: Sequence[Loss]) -> tuple[Tensor, StepStats]:
        with torch.autocast("cuda" if self.device.type == "cuda" else "cpu", torch.bfloat16, self.bfloat16, False):
            output = self._run_model(batch.images)
            first, *others = (loss(self.model, batch, output) for loss in losses)
        scene_losses = self.distributed.all_gather(first, batch.rows)
        hits = (output.logits.argmax(1) == batch.labels).float().masked_fill(batch.labels < 0, torch.nan)
        correct = self.distributed.all_gather(hits, batch.rows)
        total = sum((as_scalar(each, batch) for each in others), scene_losses.mean())
        return total, StepStats(scene_losses.detach(), correct, total.detach().float().expand(batch.rows))

    def _seed(self, step: int) -> None:
        """On a CPU, dropout and augmentation depend on the step alone, so a checkpoint needs no generator's state."""
        key = int(stream_key("torch", self.loader.sampler.seed, self.distributed.rank, step))
        if self.device.type == "cpu":
            torch.default_generator.manual_seed(key)
        elif not self._seeded:
            torch.manual_seed(key)
            self._seeded = True
