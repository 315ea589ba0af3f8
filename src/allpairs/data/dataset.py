"""A task as a map-style torch Dataset."""

import operator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from allpairs import tasks
from allpairs.kernels.floats import as_floats
from allpairs.limits import MAX_COUNT
from allpairs.quantities import parse_count

_DEFAULT_TRAINING_LENGTH = 1_000_000


class SceneDataset(Dataset[tuple[Tensor, int]]):
    def __init__(self, task: tasks.Task, seed: int, length: int, split: str) -> None:
        task.batch(0, seed=seed, split=split)  # a bad seed or split shows here, not in a worker
        self.task, self.seed, self.length, self.split = task, seed, length, split

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: list[int]) -> list[tuple[Tensor, int]]:
        """DataLoader asks for a whole batch through this, so the kernel is called once for it."""
        wanted = [operator.index(index) for index in indices]
        if wanted and not -self.length <= min(wanted) <= max(wanted) < self.length:
            raise IndexError(f"an index is out of range for a dataset of {self.length:,} scenes")
        batch = self.task.take(np.array(wanted, np.int64) % self.length, self.seed, self.split, threads=1)
        # One tensor each: views of one tensor would be saved together, and spoil each other's backward pass.
        return list(zip(map(torch.from_numpy, as_floats(batch.images)), batch.labels.tolist(), strict=True))


def dataset(
    task: str | tasks.Task,
    seed: int = 0,
    length: int | str | None = None,
    split: str = "train",
    size: int | None = None,
    data_dir: str | Path | None = None,
    *,
    symbols: str | Path | None = None,
    corruption: str | None = None,
) -> SceneDataset:
    """The first `length` scenes of a split, as (float image (channels, size, size) in [0, 1], label).

    By default a million for training, and the official set for validation and test.
    """
    task = tasks.task(task, size, data_dir, symbols=symbols, corruption=corruption)
    if length is None:
        length = task.length(split) or _DEFAULT_TRAINING_LENGTH if split == "train" else task.official_length(split)
    return SceneDataset(task, seed, parse_count(length, "the length", high=task.length(split) or MAX_COUNT), split)
