"""A user's task as a run's folder describes it, so that opening the folder runs no code and reads no data."""

import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.tasks.base import SPLITS, Batch, Task
from allpairs.tasks.files import FileTask

_SCENES_HASHED, _BYTES_HASHED = 256, 2**24  # of each split
_NUMBERS, _FLAGS, _NAMES = (
    ("version", "channels", "classes", "objects"),
    ("assisted", "pairs_up"),
    ("type_names", "class_names"),
)


def describe(task: Task) -> dict[str, Any]:
    """All that a report needs to know of the task, as JSON."""
    if isinstance(task, DescribedTask):
        return task.description
    files = None
    if type(task) is FileTask:
        files = [str(task.path.resolve()), task.csv and str(task.csv.resolve()), task.label_column]
    return {
        **{name: int(getattr(task, name)) for name in _NUMBERS},
        **{name: bool(getattr(task, name)) for name in _FLAGS},
        **{name: list(map(str, getattr(task, name))) for name in _NAMES},
        "lengths": {split: (length := task.length(split)) and int(length) for split in SPLITS},
        "is_drawing": task.is_drawing,
        "digest": digest(task),
        "files": files,
    }


def digest(task: Task) -> str:
    """Of all the data in a user's files, or of a sample of the clean scenes that a user's task draws."""
    if type(task) is FileTask:
        return task.digest
    total, task = hashlib.sha256(), task.corrupted(None)
    for split in SPLITS:
        count = max(min(_SCENES_HASHED, _BYTES_HASHED // (task.channels * task.size**2)), 1)
        length = task.length(split) or count
        indices = np.unique(np.linspace(0, length - 1, count).astype(np.int64))
        batch, again = task.take(indices, split=split), task.take(indices[:8], split=split)
        if not (np.array_equal(batch.images[:8], again.images) and np.array_equal(batch.labels[:8], again.labels)):
            raise AllPairsError(f"{task.name} draws one scene in two ways; it must take all its randomness from `rng`")
        total.update(
            f"{task.length(split)} {batch.images.shape}".encode() + batch.images.tobytes() + batch.labels.tobytes()
        )
    return total.hexdigest()[:16]


class DescribedTask(Task):
    """Has the attributes of the task. It can draw scenes only if they are in files."""

    def __init__(self, name: str, size: int, description: dict[str, Any]) -> None:
        self.description = description
        vars(self).update({key: description[key] for key in (*_NUMBERS, *_FLAGS, "is_drawing")}, name=name, size=size)
        vars(self).update({key: tuple(description[key]) for key in _NAMES})

    def length(self, split: str) -> int | None:
        return self.description["lengths"][split]

    @cached_property
    def _files(self) -> Task:
        if self.description["files"] is None:
            raise AllPairsError(f"the run was trained on the user's task {self.name}; name it with --task")
        path, csv, column = self.description["files"]
        if not Path(path).exists():
            raise AllPairsError(f"the run's data is no longer at {path}; name it with --task")
        return FileTask(path, csv, column, self.description["digest"])

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        self._files._fill(batch, indices, key, split)
