"""Training with few labels: only the first L training scenes have one.

A run's positions from 0 up go through all training scenes. Those from -1 down go round the labelled ones.
"""

from typing import NamedTuple

import numpy as np

from allpairs.kernels.shuffle import shuffled

UNLABELLED = -100  # torch's cross-entropy skips this, and as an index it fails where -1 would pass for a class


def labelled_positions(share: float, samples: int, rows: int) -> np.ndarray:
    """For a batch of `rows` that follows `samples` others."""
    return -1 - np.arange(int(share * samples), int(share * (samples + rows)))


class TrainingSet(NamedTuple):
    seed: int
    length: int | None  # None if it is endless
    labels: int | None = None  # None if all scenes have one

    def indices(self, positions: np.ndarray) -> np.ndarray:
        if self.labels is None:
            return shuffled(positions, self.length, self.seed)
        indices = np.empty(len(positions), np.uint64)
        for rows, length in ((positions >= 0, self.length), (positions < 0, self.labels)):
            own = np.where(positions < 0, -1 - positions, positions)[rows]
            # The first pass is in order, so that the labelled scenes are among the first of all.
            indices[rows] = np.where(own < (length or np.inf), own.astype(np.uint64), shuffled(own, length, self.seed))
        return indices

    def hide_labels(self, labels: np.ndarray, indices: np.ndarray) -> None:
        if self.labels is not None:
            labels[indices >= self.labels] = UNLABELLED

    def distinct(self, drawn: "Drawn") -> int:
        scenes = max(drawn.fresh, min(drawn.labelled, self.labels or 0))
        return min(scenes, self.length or scenes)


class Drawn(NamedTuple):
    """How many positions of each kind a run has been through."""

    fresh: int = 0
    labelled: int = 0

    def after(self, positions: np.ndarray, candidates: int = 1) -> "Drawn":
        fresh = self.fresh + candidates * int((positions >= 0).sum())
        return Drawn(fresh, max(self.labelled, -int(positions.min(initial=0))))
