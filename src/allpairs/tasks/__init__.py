"""Tasks, by name. This package needs NumPy and Numba, and never imports torch."""

import re
from collections.abc import Callable
from pathlib import Path

from allpairs.errors import AllPairsError
from allpairs.tasks.base import Batch, Task
from allpairs.tasks.natural import NaturalImages
from allpairs.tasks.pairs.parts import Histogram, Symbols
from allpairs.tasks.pairs.task import AllPairs, standard_side
from allpairs.tasks.pentomino import Pentomino

__all__ = ["AllPairs", "Batch", "Histogram", "NaturalImages", "Pentomino", "Symbols", "Task", "task"]

# Each takes the folder of local data, which generated tasks have no use for.
NAMED_TASKS: dict[str, Callable[[Path | None], Task]] = {
    "pentomino": lambda _: Pentomino(),
    "symbols": lambda _: Symbols(),
    "mnist": lambda folder: NaturalImages("mnist", folder),
    "fashion-mnist": lambda folder: NaturalImages("fashion-mnist", folder),
    "cifar10": lambda folder: NaturalImages("cifar10", folder),
}
_SEPARATORS = re.compile(r"\s*[-_‐‑‒–—−]\s*|(?<=\d)\s*[x×]\s*(?=\d)")
_PAIRS_AND_TYPES = re.compile(r"(histogram-)?(\d{1,9})-(\d{1,9})")


def task(name: str | Task, size: int | None = None, data_dir: str | Path | None = None) -> Task:
    """The task called `name`, such as "7-7" or "pentomino". `size` overrides the canvas of an N-K task."""
    if isinstance(name, Task):
        return name if size in (None, name.size) else task(name.name, size)
    text = _SEPARATORS.sub("-", str(name).strip().lower())
    found: Task
    if match := _PAIRS_AND_TYPES.fullmatch(text):
        pairs, alphabet = int(match[2]), int(match[3])
        found = AllPairs(pairs, alphabet, standard_side(pairs) if size is None or match[1] else size)
        found = Histogram(found) if match[1] else found
    elif make := {key.replace("-", ""): make for key, make in NAMED_TASKS.items()}.get(text.replace("-", "")):
        found = make(None if data_dir is None else Path(data_dir).expanduser().resolve())
    else:
        raise AllPairsError(f"unknown task {name!r}: give N-K (such as 7-7), histogram-N-K, {', '.join(NAMED_TASKS)}")
    if size not in (None, found.size):
        raise AllPairsError(f"the canvas of {found.name} is always {found.size} pixels, not {size}")
    return found
