"""From what a user names to a task."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_COUNT, MAX_SIDE
from allpairs.tasks.base import Task
from allpairs.tasks.files import FileTask
from allpairs.tasks.natural import NaturalImages
from allpairs.tasks.pairs.alphabets import ALPHABETS, PAPER, Alphabet, Digits, Folder, alphabet
from allpairs.tasks.pairs.parts import Histogram, Symbols
from allpairs.tasks.pairs.task import AllPairs, standard_side
from allpairs.tasks.pentomino import Pentomino
from allpairs.tasks.variant import alphabet_of
from allpairs.user_code import describe_failure, import_factory, named_in_file

NAMED_TASKS: dict[str, Callable[[], Task]] = {
    "pentomino": Pentomino,
    "symbols": Symbols,
    "mnist": lambda: NaturalImages("mnist"),
    "fashion-mnist": lambda: NaturalImages("fashion-mnist"),
    "cifar10": lambda: NaturalImages("cifar10"),
}
_SEPARATORS = re.compile(r"\s*[-_‐‑‒–—−]\s*|(?<=\d)\s*[x×]\s*(?=\d)")
_PAIRS_AND_TYPES = re.compile(r"(histogram-)?(\d{1,9})-(\d{1,9})")


def task(
    name: str | Path | Task,
    size: int | None = None,
    data_dir: str | Path | None = None,
    *,
    symbols: str | Path | Alphabet | None = None,
    corruption: str | None = None,
    csv: str | Path | None = None,
    label_column: str | int | None = None,
) -> Task:
    """A built-in task such as "7-7" or "pentomino", "file.py:factory", or data: an .npz, or a folder of images.

    `size` overrides the canvas of an N-K task, and `symbols` its symbols: "paper", "digits", "novel" or a folder.
    `corruption` goes with any task. `csv` and `label_column` say where a folder's labels are.
    """
    chosen = None if symbols is None else alphabet(symbols)
    found = name if isinstance(name, Task) else _by_name(name, chosen or PAPER) if isinstance(name, str) else None
    if found is None and (place := named_in_file(name)):
        found = _from_factory(*place)
        vars(found)["named_by"] = {"task": str(name)}
    if found is None:
        found = _from_files(name, csv, label_column)
    elif (csv, label_column) != (None, None):
        raise AllPairsError(f"--csv and --label-column are for a folder of images, not for {found.name}")
    found = _adjusted(found if is_builtin(found) else _checked(found), size, data_dir, chosen)
    if isinstance(chosen, Folder):
        typed = str(chosen.path if isinstance(symbols, Alphabet) else symbols)
        is_plain = typed.lower() not in ALPHABETS and not typed.startswith("-")
        vars(found)["named_by"] = found.named_by | {"symbols": typed if is_plain else f"./{typed}"}
    return found if corruption is None else found.corrupted(corruption)


def builtin(name: str, size: int | None = None, data_dir: str | Path | None = None, symbols: Alphabet = PAPER) -> Task:
    """For a name that was read from a file: unlike `task`, this opens no path and runs no code."""
    if (found := _by_name(name, symbols)) is None:
        raise _unknown(name)
    return _adjusted(found, size, data_dir, symbols)


def pairs_and_types(name: object) -> tuple[int, int] | None:
    """N and K, if this is the name of an N-K task."""
    match = _PAIRS_AND_TYPES.fullmatch(_normalised(name)) if isinstance(name, str) else None
    return (int(match[2]), int(match[3])) if match and not match[1] else None


def is_builtin(task: Task) -> bool:
    if type(task) is Histogram:
        return is_builtin(task.scenes)
    return type(task) in (AllPairs, NaturalImages, Pentomino, Symbols)


def stage_task(own: Task, name: str, size: int, symbols: Alphabet = PAPER) -> Task:
    """The task that a stage of a curriculum for `own` names. It keeps a subclass, the symbols and the corruption."""
    if (name, size) == (own.name, own.size):
        return own
    other = builtin(name, size, symbols=symbols).corrupted(own._corruption)
    if isinstance(own, AllPairs) and isinstance(other, AllPairs):
        return own.with_changes(pairs=other.pairs, alphabet=other.alphabet, size=size)
    return own if other == own else other


def needless_data_dir(name: str) -> AllPairsError:
    return AllPairsError(f"--data-dir is for mnist, fashion-mnist and cifar10, or --symbols digits, not for {name}")


def _unknown(name: object) -> AllPairsError:
    return AllPairsError(
        f"unknown task {name!r}: give N-K (such as 7-7), histogram-N-K, {', '.join(NAMED_TASKS)}, "
        "file.py:factory, FILE.npz or a folder of images"
    )


def _normalised(name: str) -> str:
    return _SEPARATORS.sub("-", name.strip().lower())


def _by_name(name: str, symbols: Alphabet = PAPER) -> Task | None:
    text = _normalised(name)
    if match := _PAIRS_AND_TYPES.fullmatch(text):
        scenes = AllPairs(int(match[2]), int(match[3]), standard_side(int(match[2]), symbols), _symbols=symbols)
        return Histogram(scenes) if match[1] else scenes
    make = {key.replace("-", ""): make for key, make in NAMED_TASKS.items()}.get(text.replace("-", ""))
    return make() if make else None


def _from_factory(path: Path, name: str) -> Task:
    factory = import_factory(path, name)
    try:
        found = factory()
    except Exception as error:
        raise AllPairsError(f"{path}:{name} failed: {describe_failure(error, path.resolve())}") from error
    if not isinstance(found, Task):
        raise AllPairsError(f"{path}:{name} returned {type(found).__name__}, not an allpairs.Task")
    return found


def _from_files(name: object, csv: str | Path | None, label_column: str | int | None) -> Task:
    if not isinstance(name, str | Path) or not name:
        raise AllPairsError(f"the task must be a name, a path or an instance of allpairs.Task, not {name!r}")
    if not (path := Path(name).expanduser()).exists():
        raise AllPairsError(f"{path} does not exist") if path.suffix or isinstance(name, Path) else _unknown(name)
    found = FileTask(path, None if csv is None else Path(csv).expanduser(), label_column)
    typed = str(name) if _by_name(str(name)) is None else f"./{name}"
    vars(found)["named_by"] = {"task": typed, "csv": csv and str(csv), "label_column": label_column}
    return found


def _checked(task: Task) -> Task:
    if not (isinstance(task.name, str) and task.name):
        raise AllPairsError(f"a task's name must be text, not {task.name!r}")
    for attribute, low, high in (("size", 1, MAX_SIDE), ("channels", 1, MAX_SIDE), ("classes", 2, MAX_COUNT)):
        whole_number(f"`{attribute}` of {task.name}", getattr(task, attribute, None), low, high)
    return task


def _adjusted(task: Task, size: int | None, data_dir: str | Path | None, symbols: Alphabet | None) -> Task:
    if symbols is not None and (symbols != PAPER or alphabet_of(task) != PAPER):
        if not isinstance(task, AllPairs):
            raise AllPairsError(f"--symbols is for N-K tasks, not for {task.name}")
        task = task.with_symbols(symbols, size)
        vars(task)["named_by"] = {key: each for key, each in task.named_by.items() if key == "task"}
    if data_dir is not None:
        folder, named_by = Path(data_dir).expanduser().resolve(), task.named_by | {"data_dir": str(data_dir)}
        if type(task) is NaturalImages:
            task = replace(task, data_dir=folder)
        elif isinstance(task, AllPairs) and isinstance(alphabet_of(task), Digits):
            task = task.with_changes(_symbols=Digits(folder))
        else:
            raise needless_data_dir(task.name)
        vars(task)["named_by"] = named_by
    if size in (None, task.size):
        return task
    if not isinstance(task, AllPairs):
        raise AllPairsError(f"the canvas of {task.name} is always {task.size} pixels, not {size}")
    return task.with_changes(size=size)
