"""MNIST, Fashion-MNIST and CIFAR-10 as tasks. Validation is the last 5,000 images of the official training set."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from allpairs.tasks.base import Batch, BuiltinTask
from allpairs.tasks.natural_files import SOURCES, TEST_IMAGES, read_images

_VALIDATION_IMAGES = 5000


@dataclass(frozen=True)
class NaturalImages(BuiltinTask):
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
        """Of the published set unless there are local files, so that asking never starts a download."""
        test = split == "test"
        if self.data_dir is None:
            count = TEST_IMAGES if test else SOURCES[self.source].training_images
        else:
            count = len(read_images(self.source, self.data_dir, test)[1])
        return len(range(count)[_rows(count, split)])

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        images, labels = read_images(self.source, self.data_dir, split == "test")
        rows = _rows(len(labels), split)
        batch.images[:], batch.labels[:] = images[rows][indices], labels[rows][indices]


def _rows(count: int, split: str) -> slice:
    first_held_out = count - min(_VALIDATION_IMAGES, count // 10)
    return {"train": slice(first_held_out), "validation": slice(first_held_out, None), "test": slice(None)}[split]
