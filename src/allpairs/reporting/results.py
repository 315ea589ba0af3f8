"""The report's table of results: a main one of a few columns, the rest behind a fold, and their files."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from allpairs.errors import AllPairsError
from allpairs.reporting.runs import Entry
from allpairs.reporting.scores import COLUMNS, FURTHER, results_table
from allpairs.reporting.tables import Table

MOST_COLUMNS = 8
_ALL = (*COLUMNS, *FURTHER)
_MAIN = ("entry", "task", "track", "parameters", "samples", "seconds", "solved", "test accuracy")
_MEAN_NOTE = "Accuracy is the mean ± standard deviation over the seeds that have finished."


def chosen_columns(text: str) -> list[str]:
    """From a list with commas, in which - and _ may stand for spaces."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_%-]", "", name.lower())

    known = {plain(column): column for column in _ALL} | {"accuracy": "test accuracy", "name": "entry"}
    if unknown := [name.strip() for name in text.split(",") if plain(name) not in known]:
        raise AllPairsError(f"there is no column {unknown[0]!r}; choose from {', '.join(_ALL)}")
    if len(columns := list(dict.fromkeys(known[plain(name)] for name in text.split(",")))) > MOST_COLUMNS:
        raise AllPairsError(
            f"--columns takes at most {MOST_COLUMNS}; without it, the exported results.csv has them all"
        )
    return columns


def _filled(entries: Sequence[Entry], columns: Sequence[str]) -> list[str]:
    cells = zip(*results_table(entries, columns).rows, strict=True)
    return [column for column, its in zip(columns, cells, strict=True) if any(its)]


def main_table(entries: Sequence[Entry], columns: Sequence[str] | None) -> Table:
    return results_table(entries, columns or _filled(entries, _MAIN))


def folded_tables(entries: Sequence[Entry], shown: Sequence[str]) -> list[Table]:
    rest, step = _filled(entries, [each for each in _ALL if each not in ("entry", *shown)]), MOST_COLUMNS - 1
    return [results_table(entries, ["entry", *rest[first : first + step]], "") for first in range(0, len(rest), step)]


def save_results(entries: Sequence[Entry], columns: Sequence[str] | None, folder: Path) -> None:
    """The CSV file is for programs, so by default it has every column. The LaTeX one has the paper's statistic."""
    main = main_table(entries, columns)
    main.save(folder, "results", [".md"])
    results_table(entries, columns or _ALL).save(folder, "results", [".csv"])
    if "test accuracy" in main.header and "mean accuracy" not in main.header:
        means = results_table(entries, ["mean accuracy" if each == "test accuracy" else each for each in main.header])
        main = replace(means, header=main.header, note=f"{_MEAN_NOTE} {main.note.partition('. ')[2]}")
    main.save(folder, "results", [".tex"])
