"""Replaying a training step from a CUDA graph. A graph freezes Python's control flow, so only our own code gets one."""

from collections.abc import Callable, Hashable
from typing import Any

import torch

from allpairs.data.loader import StepStats, TrainBatch

STEPS_BEFORE_CAPTURE = 2


class CudaGraphs:
    """Stands in for `optimize`. It holds one graph, for the present batch shape and losses: a run never goes back."""

    def __init__(self, optimize: Callable[[TrainBatch, Any], StepStats], device: torch.device) -> None:
        self._optimize, self.device = optimize, device
        self._copying, self._capturing = torch.cuda.Stream(device), torch.cuda.Stream(device)
        self._kind: Hashable = None
        self._steps = 0
        self._captured: tuple[torch.cuda.CUDAGraph, TrainBatch, torch.Tensor] | None = None

    def __call__(self, batch: TrainBatch, losses: Hashable) -> StepStats:
        if (batch.images.shape, losses) != self._kind:
            self.close()
            self._kind = batch.images.shape, losses
        batch, self._steps = self._on_device(batch), self._steps + 1
        if self._steps <= STEPS_BEFORE_CAPTURE:
            return self._warm_up(batch, losses)
        if self._captured is None:
            self._captured = self._capture(batch, losses)
        graph, inputs, stats = self._captured
        for target, tensor in zip(inputs.tensors, batch.tensors, strict=True):
            target.copy_(tensor)
        graph.replay()
        return StepStats(*stats.clone())

    def close(self) -> None:
        """A graph keeps its own pool of memory, which other steps cannot use until it is freed."""
        torch.cuda.synchronize(self.device)
        self._captured, self._steps = None, 0
        torch.cuda.empty_cache()

    def _on_device(self, batch: TrainBatch) -> TrainBatch:
        main = torch.cuda.current_stream(self.device)
        with torch.cuda.stream(self._copying):  # overlaps with the steps before
            batch = batch.to(self.device)
        main.wait_stream(self._copying)
        for tensor in batch.tensors:
            tensor.record_stream(main)
        return batch

    def _warm_up(self, batch: TrainBatch, losses: Hashable) -> StepStats:
        """On the stream that will capture, as torch requires."""
        torch.cuda.synchronize(self.device)
        with torch.cuda.stream(self._capturing):
            stats = self._optimize(batch, losses)
        torch.cuda.synchronize(self.device)
        return stats

    def _capture(self, batch: TrainBatch, losses: Hashable) -> tuple[torch.cuda.CUDAGraph, TrainBatch, torch.Tensor]:
        graph, (images, labels, hints) = torch.cuda.CUDAGraph(), (tensor.clone() for tensor in batch.tensors)
        inputs = TrainBatch(images, labels, hints, batch.rows)
        # The loader's threads go on pinning memory meanwhile, hence the mode.
        with torch.cuda.graph(graph, stream=self._capturing, capture_error_mode="thread_local"):
            return graph, inputs, torch.stack(self._optimize(inputs, losses))
