"""Drawing one process's share of the scenes that a step's plan names."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from allpairs.data.augment import training_input
from allpairs.data.labels import TrainingSet
from allpairs.data.sampler import Plan, Stage
from allpairs.kernels.rng import stream_key
from allpairs.tasks import Batch, Task
from allpairs.tasks.pentomino import block_hints

_SHIFTS = 8  # enough to move a symbol through a whole cell of a strided trunk


@dataclass(frozen=True)
class SceneSource:
    stages: tuple[Stage, ...]
    tasks: list[list[Task]]  # of each stage
    training_set: TrainingSet
    hints: bool
    augment: bool = False  # all scenes, and not only those that are replayed
    rank: int = 0
    world_size: int = 1

    def render(self, plan: Plan) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Images, labels and hints: all that a learner is shown."""
        stage, positions = self.stages[plan.stage], plan.positions[self.rank :: self.world_size]
        tasks = self.tasks[plan.stage]
        if len(tasks) == 1:
            batch = self._easiest(tasks[0], stage, positions)
            images, labels = batch.images, batch.labels
        else:
            images, labels = (batch := tasks[0].empty_batch(len(positions))).images, batch.labels
            for turn, task in enumerate(tasks):
                rows = np.flatnonzero(positions // stage.candidates % len(tasks) == turn)
                part = self._easiest(task, stage, positions[rows])
                images[rows], labels[rows] = part.images, part.labels
        first, choice = 0 if self.augment else plan.fresh, int(stream_key("vary", self.training_set.seed, plan.step))
        if first < len(plan.positions):
            tasks[0].augment(images[len(range(self.rank, first, self.world_size)) :], choice)
        if self.augment:
            top, left = (choice >> 40) % _SHIFTS, (choice >> 48) % _SHIFTS
            images = np.pad(images, (*[(0, 0)] * (images.ndim - 2), (top, _SHIFTS - top), (left, _SHIFTS - left)))
        return images, labels, block_hints(batch) if self.hints else np.empty((len(labels), 0), np.int64)

    def to_input(self, images: Tensor) -> Tensor:
        return training_input(self.tasks[0][0], images)

    def _easiest(self, task: Task, stage: Stage, positions: np.ndarray) -> Batch:
        positions = (positions[:, None] + np.arange(stage.candidates)).ravel()
        indices = self.training_set.indices(positions)
        batch = task.take(indices, self.training_set.seed, threads=1)
        self.training_set.hide_labels(batch.labels, indices)
        if stage.candidates == 1:
            return batch
        if stage.easiest_by == "types":
            difficulty = np.count_nonzero(task.type_counts(batch.types), axis=1)
        else:
            difficulty = batch.images.sum(axis=(1, 2))
        easiest = difficulty.reshape(-1, stage.candidates).argmin(axis=1)
        return batch.rows(np.arange(0, len(batch), stage.candidates) + easiest)
