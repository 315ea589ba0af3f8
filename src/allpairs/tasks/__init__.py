"""Tasks, by name. This package needs NumPy and Numba, and never imports torch."""

import re

from allpairs.errors import AllPairsError
from allpairs.tasks.all_pairs import AllPairs, standard_side
from allpairs.tasks.base import Batch, Task

__all__ = ["AllPairs", "Batch", "Task", "task"]

_PAIRS_AND_TYPES = re.compile(r"(\d{1,9})\s*[-x×_‐‑‒–—−]\s*(\d{1,9})")


def task(name: "str | Task", size: int | None = None) -> Task:
    """The task called `name`, such as "7-7". `size` overrides the side of its canvas."""
    if isinstance(name, Task):
        return name if size in (None, name.size) else task(name.name, size)
    if match := _PAIRS_AND_TYPES.fullmatch(str(name).strip().lower()):
        pairs, alphabet = map(int, match.groups())
        return AllPairs(pairs, alphabet, standard_side(pairs) if size is None else size)
    raise AllPairsError(f"unknown task {name!r}: give N-K, such as 7-7")
