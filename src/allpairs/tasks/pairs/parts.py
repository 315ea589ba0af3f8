"""The two halves of All-Pairs as tasks of their own. Both give types away, so runs on them are assisted."""

from dataclasses import dataclass

import numpy as np

from allpairs.tasks.base import Batch, BuiltinTask, Task
from allpairs.tasks.pairs.placing import fill_symbols
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES
from allpairs.tasks.pairs.task import AllPairs


@dataclass(frozen=True)
class Symbols(BuiltinTask):
    """Name the type of one symbol, whose patch lies in the top-left corner."""

    size = 20
    classes = len(SYMBOL_NAMES)
    assisted = True

    @property
    def name(self) -> str:
        return "symbols"

    @property
    def objects(self) -> int:
        return 1

    @property
    def type_names(self) -> tuple[str, ...]:
        return SYMBOL_NAMES

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        fill_symbols(key, indices, batch.images, batch.types, batch.boxes, self.classes)
        batch.labels[:] = batch.types[:, 0]


@dataclass(frozen=True)
class Histogram(Task):
    """All-Pairs from the true count of each type: one pixel, with a channel for each type."""

    scenes: AllPairs
    size = 1
    assisted = True

    @property
    def name(self) -> str:
        return f"histogram-{self.scenes.name}"

    @property
    def channels(self) -> int:  # type: ignore[override]
        return self.scenes.alphabet

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        scenes = self.scenes.empty_batch(len(indices))
        self.scenes._fill(scenes, indices, key, split)
        brightness = max(255 // self.scenes.objects, 1)
        batch.images[:, :, 0, 0] = np.minimum(self.scenes.type_counts(scenes.types) * brightness, 255)
        batch.labels[:] = scenes.labels
