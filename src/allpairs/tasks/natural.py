"""MNIST, Fashion-MNIST and CIFAR-10 as tasks. Validation is the last 5,000 images of the official training set."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from allpairs.tasks.base import Batch, Task
from allpairs.tasks.natural_files import SOURCES, read_images

_VALIDATION_IMAGES = 5000


@dataclass(frozen=True)
class NaturalImages(Task):
    source: str
    data_dir: Path | None = field(default=None, compare=False)  # None downloads to the user's cache
    classes = 10

    @property
    def name(self) -> str:
        return self.source

    @property
    def size(self) -> int:  # type: ignore[override]
        return SOURCES[self.source].side

    @property
    def channels(self) -> int:  # type: ignore[override]
        return SOURCES[self.source].channels

    @property
    def mirrors(self) -> bool:
        """Whether a mirrored image keeps its class."""
        return self.source != "mnist"

    def length(self, split: str) -> int:
        return len(self._split(split)[1])

    def _split(self, split: str) -> tuple[np.ndarray, np.ndarray]:
        images, labels = read_images(self.source, self.data_dir, test=split == "test")
        first_held_out = len(labels) - min(_VALIDATION_IMAGES, len(labels) // 10)
        rows = {"train": slice(first_held_out), "validation": slice(first_held_out, None), "test": slice(None)}[split]
        return images[rows], labels[rows]

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        images, labels = self._split(split)
        batch.images[:], batch.labels[:] = images[indices], labels[indices]
