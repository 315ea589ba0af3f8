"""The symbols of an N-K task: the paper's, handwritten digits, figures that are new in each scene, or a folder's."""

import hashlib
import threading
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.io.images import image_paths
from allpairs.io.symbols import read_symbols, type_folders
from allpairs.tasks.base import SPLITS
from allpairs.tasks.natural import NaturalImages
from allpairs.tasks.pairs.examples import Examples, as_example, share_of_split
from allpairs.tasks.pairs.figures import HELD_OUT_FIGURES, figure_examples
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES

_loading = threading.Lock()  # or each thread of a first batch would load its own copy


class Alphabet:
    name: str  # as a run's identity states it
    type_names: tuple[str, ...]  # a task takes the first K
    fixed = True  # whether a type is the same symbol in every scene
    mirrors = False  # whether a mirrored scene is sure to keep its label
    needs_files = False

    def examples(self, split: str) -> Examples | None:
        """None for symbols that are drawn from strokes."""
        with _loading:
            return self._examples(split)

    def _examples(self, split: str) -> Examples | None:
        return None


@dataclass(frozen=True)
class Paper(Alphabet):
    name, type_names, mirrors = "paper", SYMBOL_NAMES, True


@dataclass(frozen=True)
class Novel(Alphabet):
    name, type_names, fixed = "novel", tuple(f"figure {n + 1}" for n in range(HELD_OUT_FIGURES)), False
    mirrors = True  # no figure is another's mirror image

    def _examples(self, split: str) -> Examples:
        return figure_examples(split)


@dataclass(frozen=True)
class Digits(Alphabet):
    data_dir: Path | None = field(default=None, compare=False)  # None downloads to the user's cache
    name, type_names, needs_files = "digits", tuple("0123456789"), True

    def _examples(self, split: str) -> Examples:
        return _digit_examples(self.data_dir, split)


@cache
def _digit_examples(data_dir: Path | None, split: str) -> Examples:
    mnist = NaturalImages("mnist", data_dir)
    batch = mnist.batch(mnist.length(split), split=split)
    images, inked = np.pad(batch.images, ((0, 0), (1, 1), (1, 1))), batch.images.any((1, 2))
    types = [np.array([*map(as_example, images[inked & (batch.labels == digit)])]) for digit in range(mnist.classes)]
    if missing := [digit for digit, examples in enumerate(types) if not len(examples)]:
        raise AllPairsError(f"the {split} split of the mnist in {data_dir} has no digit {missing[0]}")
    return Examples.upright(types)


@dataclass(frozen=True)
class Folder(Alphabet):
    """Its name holds a hash of what was read. One that a run describes reads its files only to draw a scene."""

    name: str
    type_names: tuple[str, ...] = field(compare=False, repr=False)
    path: Path = field(compare=False)
    _splits: dict[str, Examples] = field(default_factory=dict, compare=False, repr=False)
    needs_files = True

    @classmethod
    def read(cls, path: Path) -> Self:
        types = _distinct(read_symbols(path, as_example))
        content = repr([len(each) for each in types.values()]).encode() + b"".join(map(bytes, types.values()))
        splits = {split: Examples.upright([_share(each, split) for each in types.values()]) for split in SPLITS}
        return cls(f"folder {hashlib.sha256(content).hexdigest()[:16]}", tuple(types), path.resolve(), splits)

    def describe(self) -> dict[str, Any]:
        return {"path": str(self.path), "type_names": list(self.type_names)}

    def _examples(self, split: str) -> Examples:
        if not self._splits:
            if not self.path.is_dir():
                raise AllPairsError(f"the run's symbols are no longer at {self.path}; name their folder with --symbols")
            if (found := Folder.read(self.path)) != self:
                raise AllPairsError(
                    f"the symbols in {self.path} have changed since the run was trained; "
                    "name the folder with --symbols to use it as it is now"
                )
            self._splits.update(found._splits)
        return self._splits[split]


def _distinct(types: dict[Path, dict[Path, np.ndarray]]) -> dict[str, np.ndarray]:
    """Each type's examples in the order of their hashes, so that neither copies nor the files' names matter."""
    owners, found = dict[bytes, Path](), {}
    for folder, files in types.items():
        examples = {}
        for path, example in files.items():
            key = hashlib.sha256(example.data).digest()
            if (owner := owners.setdefault(key, path)).parent != folder:
                raise AllPairsError(f"{owner} and {path} are of two types, but the same once cropped and scaled")
            examples[key] = example
        found[folder.name] = np.array([examples[key] for key in sorted(examples)])
    return found


def _share(examples: np.ndarray, split: str) -> np.ndarray:
    """Validation and test each get a tenth of a type's examples. With fewer than ten, every split has them all."""
    return share_of_split(examples, split, len(examples) // 10) if len(examples) >= 10 else examples


PAPER = Paper()
ALPHABETS: dict[str, Alphabet] = {each.name: each for each in (PAPER, Digits(), Novel())}


def alphabet(symbols: str | Path | Alphabet) -> Alphabet:
    """From what a user names. A `Path` is always a folder."""
    if isinstance(symbols, Alphabet):
        return symbols
    if not (isinstance(symbols, str | Path) and symbols):
        raise _unknown(symbols)
    path = Path(symbols).expanduser()
    if isinstance(symbols, str) and (found := ALPHABETS.get(symbols.strip().lower())):
        if path.is_dir() and sum(bool(image_paths(each)) for each in type_folders(path)) > 1:
            raise AllPairsError(
                f"{symbols} names both built-in symbols and a folder here; write ./{symbols} for the folder, "
                "or rename it"
            )
        return found
    if not path.is_dir():
        raise _unknown(str(symbols))
    return Folder.read(path)


def stored_alphabet(name: str, description: dict[str, Any] | None) -> Alphabet:
    """From what a run's folder states. This opens no file."""
    if description is not None:
        return Folder(name, tuple(description["type_names"]), Path(description["path"]))
    if name not in ALPHABETS:
        raise _unknown(name)
    return ALPHABETS[name]


def _unknown(symbols: object) -> AllPairsError:
    return AllPairsError(
        f"unknown symbols {symbols!r}: give {', '.join(ALPHABETS)}, or a folder with a subfolder for each type"
    )
