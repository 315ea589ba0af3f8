"""What tells apart tasks of one name and canvas: their symbols and their corruption."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from allpairs.tasks.base import Task
from allpairs.tasks.pairs.alphabets import PAPER, Alphabet
from allpairs.tasks.pairs.task import AllPairs


def alphabet_of(task: Task) -> Alphabet:
    """The default for a task that has no choice of symbols."""
    return task._symbols if isinstance(task, AllPairs) else PAPER


class Variant(NamedTuple):
    symbols: str = PAPER.name
    corruption: str | None = None

    @classmethod
    def of(cls, task: Task) -> Self:
        return cls(**task._notes())

    @classmethod
    def noted(cls, note: Mapping[str, Any] | None) -> Self:
        """The reverse of `notes`."""
        return cls(**{key: str(note[key]) for key in cls._fields if note and note.get(key)})

    def notes(self) -> dict[str, str]:
        """For a result or an export: only what is not standard."""
        return {key: value for key, value in self._asdict().items() if value != self._field_defaults[key]}

    def departures(self) -> list[str]:
        """In words. A folder goes by the start of its hash."""
        kind, _, digest = self.symbols.partition(" ")
        symbols = f"user's symbols {digest[:6]}" if digest else "digits" if kind == "digits" else f"{kind} symbols"
        return [symbols] * (self.symbols != PAPER.name) + ([self.corruption] if self.corruption else [])

    def title(self, task: str) -> str:
        return ", ".join([task, *self.departures()])


STANDARD = Variant()
