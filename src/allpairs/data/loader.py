"""Turns a step's plan into one rank's share of its scenes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from allpairs.data.sampler import Plan, Stage
from allpairs.kernels.rng import stream_key
from allpairs.kernels.shuffle import shuffled
from allpairs.tasks import Batch, Task
from allpairs.tasks.pentomino import block_hints


class Scenes(NamedTuple):
    """All that a learner is shown."""

    images: np.ndarray
    labels: np.ndarray
    hints: np.ndarray  # without columns, unless the run is assisted by them


@dataclass(frozen=True)
class Feed:
    stages: tuple[Stage, ...]
    tasks: list[list[Task]]  # of each stage
    seed: int
    length: int | None  # of a fixed training set
    hints: bool
    rank: int = 0
    ranks: int = 1

    def render(self, plan: Plan) -> Scenes:
        stage, positions = self.stages[plan.stage], plan.positions[self.rank :: self.ranks]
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
        if plan.fresh < len(plan.positions):
            replays = images[len(range(self.rank, plan.fresh, self.ranks)) :]
            tasks[0].vary(replays, int(stream_key("vary", self.seed, plan.step)))
        return Scenes(images, labels, block_hints(batch) if self.hints else np.empty((len(labels), 0), np.int64))

    def _easiest(self, task: Task, stage: Stage, positions: np.ndarray) -> Batch:
        positions = (positions[:, None] + np.arange(stage.candidates)).ravel()
        batch = task.take(shuffled(positions, self.length, self.seed), self.seed, threads=1)
        if stage.candidates == 1:
            return batch
        if stage.easiest_by == "types":
            difficulty = np.count_nonzero(task.type_counts(batch.types), axis=1)
        else:
            difficulty = batch.images.sum(axis=(1, 2))
        easiest = difficulty.reshape(-1, stage.candidates).argmin(axis=1)
        return batch.rows(np.arange(0, len(batch), stage.candidates) + easiest)
