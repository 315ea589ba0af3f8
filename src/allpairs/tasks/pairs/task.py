"""The tasks N-K, and the canvases that they fit on."""

import math
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_PAIRS, MAX_SIDE
from allpairs.tasks.base import Batch, BuiltinTask
from allpairs.tasks.pairs.alphabets import PAPER, Alphabet
from allpairs.tasks.pairs.placing import MARGIN, fill_scenes

_STANDARD_SIDES = {5: 76, 8: 96, 10: 112, 13: 128, 16: 144}  # by the most pairs that each holds
_PAPERS_MOST_PAIRS = 8


def standard_side(pairs: int, symbols: Alphabet = PAPER) -> int:
    """Other symbols keep the paper's own two canvases, but would crowd the larger ones."""
    side = next((side for most, side in _STANDARD_SIDES.items() if pairs <= most), 16 * ((pairs + 3) // 2))
    return side if symbols == PAPER or pairs <= _PAPERS_MOST_PAIRS else side + 16


def smallest_side(pairs: int, symbols: Alphabet = PAPER) -> int:
    """A fit to the side at which the most crowded alphabet needs up to a few hundred attempts for a scene.

    Symbols other than the paper's may be solid, and then need more room.
    """
    side = 14 + (42 * pairs + math.isqrt(125**2 * pairs)) // 10
    return side if symbols == PAPER else min(6 * side // 5, standard_side(pairs, symbols))


@dataclass(frozen=True)
class AllPairs(BuiltinTask):
    pairs: int
    alphabet: int  # K: the scene's types come from the first K symbols
    size: int
    _symbols: Alphabet = field(default=PAPER, kw_only=True)
    pairs_up = True

    def __post_init__(self) -> None:
        types = "the number of types" + ("" if self._symbols == PAPER else " for these symbols")
        for name, what, low, high in (
            ("pairs", "the number of pairs", 1, MAX_PAIRS),
            ("alphabet", types, 2, len(self._symbols.type_names)),
            ("size", "the canvas side", 1, MAX_SIDE),
        ):
            object.__setattr__(self, name, whole_number(what, getattr(self, name), low, high))
        if self.size < (smallest := smallest_side(self.pairs, self._symbols)):
            raise AllPairsError(
                f"a canvas of {self.size} pixels is too small for {self.name}: "
                f"the least is {smallest}, and the standard is {standard_side(self.pairs, self._symbols)}"
            )

    @property
    def name(self) -> str:
        return f"{self.pairs}-{self.alphabet}"

    @property
    def objects(self) -> int:
        return 2 * self.pairs

    @property
    def type_names(self) -> tuple[str, ...]:
        return self._symbols.type_names[: self.alphabet]

    def with_changes(self, **fields: Any) -> Self:
        """Unlike `dataclasses.replace`, this keeps what a subclass's own `__init__` has set."""
        changed = copy(self)
        vars(changed).update(fields)
        changed.__post_init__()
        return changed

    def with_symbols(self, symbols: Alphabet, size: int | None = None) -> Self:
        """By default on the same canvas, or on the standard one if they need more room."""
        fits = self.size >= smallest_side(self.pairs, symbols)
        default = self.size if fits else standard_side(self.pairs, symbols)
        return self.with_changes(_symbols=symbols, size=default if size is None else size)

    def augment(self, images: np.ndarray, choice: int) -> None:
        """Shifts within the margin, and mirrors unless that could turn a b into a d."""
        shifts = 2 * MARGIN + 1
        top, left, down, across = np.unravel_index(choice % (4 * shifts**2), (shifts, shifts, 2, 2))
        mirrored = images[:, :: 1 - 2 * down, :: 1 - 2 * across] if self._symbols.mirrors else images
        images[:] = np.roll(mirrored, (top - MARGIN, left - MARGIN), (1, 2))

    def _notes(self) -> dict[str, str]:
        return ({} if self._symbols == PAPER else {"symbols": self._symbols.name}) | super()._notes()

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        examples = self._symbols.examples(split)
        fill_scenes(key, indices, batch.images, batch.labels, batch.types, batch.boxes, self.alphabet, examples)
