"""Finding the runs under some folders, and grouping them into the rows of a table."""

import os
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from allpairs.errors import AllPairsError
from allpairs.reporting.runs import AnsweredEntry, Entry, Run
from allpairs.runs.folder import CONFIG, FAILURE, PRETRAINED, RESULT, SCORE

_SEED_FOLDER = re.compile(r"seed-\d+")
_BYTES_SNIFFED = 2**16


def _mentions(file: Path, *keys: str) -> bool:
    if not (file.is_file() and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as opened:
        start = opened.read(_BYTES_SNIFFED)
    return all(f'"{key}"'.encode() in start for key in keys)


def _is_run(folder: Path) -> bool:
    """Other programs write a config.json too. Ours is told by its keys, so a damaged one is reported, not skipped."""
    if not (folder / CONFIG).is_file():
        return (folder / FAILURE).is_file() and _is_seed(folder)
    if PRETRAINED.parts[-2:] in (folder.parts[-2:], folder.parts[-3:-1]):  # an installed copy of this package
        return False
    return _mentions(folder / CONFIG, "format_version", "request") or _mentions(folder / RESULT, "test_errors", "track")


def _is_score(folder: Path) -> bool:
    return _mentions(folder / SCORE, "format_version", "accuracy", "interval")


def _folders(roots: Iterable[Path]) -> Iterator[Path]:
    """Each folder once. Links are followed last, so that a folder goes by its real name where it has both."""
    seen, waiting = set(), deque(Path(os.path.normpath(root.absolute())) for root in roots)
    while waiting:
        for folder, names, _ in os.walk(waiting.popleft()):
            if (real := os.path.realpath(folder)) in seen or not os.access(folder, os.X_OK):
                names.clear()
                continue
            seen.add(real)
            names.sort()
            waiting += [path for name in names if os.path.islink(path := Path(folder, name))]  # noqa: PTH114 (never raises)
            yield Path(folder)


def find_runs(*roots: Path) -> list[Run]:
    for root in roots:
        if not root.is_dir():
            raise AllPairsError(f"{root} is not a folder")
        if not any(_is_run(folder) or _is_score(folder) for folder in _folders([root])):
            raise AllPairsError(f"there is no run in {root}")
    return [Run.read(folder) for folder in _folders(roots) if _is_run(folder)]


def find_entries(roots: Sequence[Path]) -> list[Entry]:
    """Those of runs, and then those of sheets of answers."""
    trained, answered = _trained(roots), [AnsweredEntry.read(each) for each in _folders(roots) if _is_score(each)]
    uses = Counter((each.name, each.task) for each in (*trained, *answered))
    return trained + [
        each
        if uses[each.name, each.task] == 1
        else replace(each, name=f"{each.name} ({each.runs[0].folder.path.name})")
        for each in answered
    ]


def _trained(roots: Sequence[Path]) -> list[Entry]:
    siblings: dict[Path, list[Run]] = defaultdict(list)
    for run in find_runs(*roots):
        siblings[run.folder.path.parent].append(run)
    rows = [row for runs in siblings.values() for row in _rows(runs)]
    names = [_name(row) for row in rows]
    uses = Counter(names)
    start = Path(os.path.commonpath(list(siblings))) if len(uses) < len(names) else Path()
    return [
        Entry(name if uses[name] == 1 else _long_name(row, start), row) for name, row in zip(names, rows, strict=True)
    ]


def _rows(siblings: list[Run]) -> list[list[Run]]:
    """Runs share a row if they differ in their seed, and in nothing else."""
    rows: list[list[Run]] = []
    for run in sorted(siblings, key=lambda run: (not _is_seed(run.folder.path), run.result is None)):
        if run.config is None:
            continue
        for row in rows:
            if row[0].config and run.config.same_setting(row[0].config) and all(run.seed != each.seed for each in row):
                row.append(run)
                break
        else:
            rows.append([run])
    if never_began := [run for run in siblings if run.config is None]:
        rows = [rows[0] + never_began] if len(rows) == 1 else [*rows, never_began]
    return [sorted(row, key=lambda run: run.seed) for row in rows]


def _is_seed(folder: Path) -> bool:
    return bool(_SEED_FOLDER.fullmatch(folder.name))


def _name(row: list[Run]) -> str:
    paths = [run.folder.path for run in row]
    if all(map(_is_seed, paths)):
        return paths[0].parent.name
    shared = os.path.commonprefix([path.name for path in paths])  # noqa: RUF071 (of names, not paths)
    return paths[0].name if len(paths) == 1 else shared.removesuffix("seed-").rstrip("_-") or paths[0].parent.name


def _long_name(row: list[Run], start: Path) -> str:
    first = row[0].folder.path.relative_to(start.parent).as_posix()
    return first if len(row) == 1 else f"{first} and {len(row) - 1} more"
