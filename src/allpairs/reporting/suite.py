"""The table of `evaluate --suite`."""

from collections.abc import Sequence
from typing import Any

from allpairs.reporting.runs import Entry
from allpairs.reporting.scores import with_interval
from allpairs.reporting.tables import Table
from allpairs.tasks import Variant

HEADER = ("test", "task", "canvas", "trained on it", "scenes", "accuracy")
Row = dict[str, Any]


def _cells(of_seeds: Sequence[Row]) -> list[str]:
    row = sorted(of_seeds, key=lambda row: row.get("accuracy", 0))[(len(of_seeds) - 1) // 2]
    start = [row["test"], Variant.noted(row).title(row.get("task", "")), str(row.get("size", ""))]
    if "not_scored" in row:
        return [*start, "", "", f"not scored: {row['not_scored']}"]
    within = "no" if row["outside_training"] else "yes"
    return [*start, within, f"{row['count']:,}", with_interval(row["errors"], row["count"])]


def suite_table(suites: Sequence[Sequence[Row]]) -> Table:
    """From the suites of one or more seeds."""
    whose = f" is that of the middle of {len(suites)} seeds, and" * (len(suites) > 1)
    note = f"Each accuracy{whose} has its exact 95% interval."
    return Table(HEADER, [_cells(rows) for rows in zip(*suites, strict=True)], note)


def entry_suite(entry: Entry) -> Table | None:
    suites = [suite for run in entry.runs if run.result and (suite := run.folder.suite())]
    return suite_table(suites) if suites else None
