"""The tasks N-K, and the canvases that they fit on."""

import math
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_PAIRS, MAX_SIDE
from allpairs.tasks.base import Batch, Task
from allpairs.tasks.pairs.placing import MARGIN, fill_scenes
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES

_STANDARD_SIDES = {5: 76, 8: 96, 10: 112, 13: 128, 16: 144}  # by the most pairs that each holds


def standard_side(pairs: int) -> int:
    return next((side for most, side in _STANDARD_SIDES.items() if pairs <= most), 16 * ((pairs + 3) // 2))


def smallest_side(pairs: int) -> int:
    """A fit to the side at which the most crowded alphabet needs up to a few hundred attempts for a scene."""
    return 14 + (42 * pairs + math.isqrt(125**2 * pairs)) // 10


@dataclass(frozen=True)
class AllPairs(Task):
    pairs: int
    alphabet: int  # K: the scene's types come from the first K symbols
    size: int
    pairs_up = True

    def __post_init__(self) -> None:
        for field, what, low, high in (
            ("pairs", "the number of pairs", 1, MAX_PAIRS),
            ("alphabet", "the number of types", 2, len(SYMBOL_NAMES)),
            ("size", "the canvas side", 1, MAX_SIDE),
        ):
            object.__setattr__(self, field, whole_number(what, getattr(self, field), low, high))
        if self.size < (smallest := smallest_side(self.pairs)):
            raise AllPairsError(
                f"a canvas of {self.size} pixels is too small for {self.name}: "
                f"the least is {smallest}, and the standard is {standard_side(self.pairs)}"
            )

    @property
    def name(self) -> str:
        return f"{self.pairs}-{self.alphabet}"

    @property
    def objects(self) -> int:
        return 2 * self.pairs

    @property
    def type_names(self) -> tuple[str, ...]:
        return SYMBOL_NAMES[: self.alphabet]

    def with_changes(self, **fields: int | None) -> Self:
        """Unlike `dataclasses.replace`, this keeps what a subclass's own `__init__` has set."""
        changed = copy(self)
        vars(changed).update(fields)
        changed.__post_init__()
        return changed

    def augment(self, images: np.ndarray, choice: int) -> None:
        """Mirrors and shifts."""
        shifts = 2 * MARGIN + 1
        top, left, down, across = np.unravel_index(choice % (4 * shifts**2), (shifts, shifts, 2, 2))
        inner = slice(MARGIN, -MARGIN)
        ink = images[:, inner, inner][:, :: 1 - 2 * down, :: 1 - 2 * across].copy()
        images[:] = 0
        images[:, top : top + ink.shape[1], left : left + ink.shape[2]] = ink

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        fill_scenes(key, indices, batch.images, batch.labels, batch.types, batch.boxes, self.alphabet)
