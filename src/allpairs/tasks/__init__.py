"""Tasks: scenes as pure functions. This package needs NumPy and Numba, and never imports torch."""

from allpairs.tasks.base import Batch, Task
from allpairs.tasks.natural import NaturalImages
from allpairs.tasks.pairs.parts import Histogram, Symbols
from allpairs.tasks.pairs.task import AllPairs
from allpairs.tasks.pentomino import Pentomino
from allpairs.tasks.registry import builtin, is_builtin, task
from allpairs.tasks.variant import Variant, alphabet_of

__all__ = [
    "AllPairs",
    "Batch",
    "Histogram",
    "NaturalImages",
    "Pentomino",
    "Symbols",
    "Task",
    "Variant",
    "alphabet_of",
    "builtin",
    "is_builtin",
    "task",
]
