"""Rewrites every table that comes from `records/`: python -m allpairs.reporting.publish CHECKOUT."""

import json
import re
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from allpairs.files import number_order
from allpairs.reporting.finding import find_entries
from allpairs.reporting.ladder import REFERENCES, ladder_rows, ladder_table
from allpairs.reporting.page import RECORDS
from allpairs.reporting.paper import PUBLISHED
from allpairs.reporting.runs import Entry
from allpairs.reporting.scores import COLUMNS, results_table, with_interval
from allpairs.reporting.tables import Table

_HEADLINES = {  # with the arguments that repeat them
    "4-4-cpu": "4-4",
    "few-labels-100": "4-4 --labels 100",
    "few-labels-7-7": "7-7 --labels 100",
    "symbols-novel": "7-7 --symbols novel",
    "7-7-strict": "7-7 --recipe strict",
    "18-18": "18-18",
}
_UNLISTED = ("studies", "ladder")
_BRIEF = ("entry", "task", "track", "solved", "errors by seed", "samples", "time")
_COSTS = (
    "entry",
    "parameters",
    "start-up time",
    "samples to 99%",
    "time to 99%",
    "samples to solved",
    "time to solved",
)
_PLAIN = ("entry", "task", "track", "parameters", "samples", "test accuracy", "errors by seed", "time")
_COUNTED = ("task", "scenes", "samples", "test accuracy", "errors by seed", "right counts", "time")
_OTHER_SYMBOLS = ("task", "track", "parameters", "samples", "test accuracy", "errors by seed", "right symbols", "time")
# Entries whose names begin so get a table of their own, with these columns, and stay off the leaderboard.
_EXPERIMENTS = {
    **dict.fromkeys(("ablation", "fixed-set", "equal-budget", "typenet", "novel-small"), _PLAIN),
    "few-labels": _COUNTED,
    "symbols": _OTHER_SYMBOLS,
}
_BETWEEN_MARKS = re.compile(r"(<!-- records: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _hardware(entries: Sequence[Entry]) -> str:
    users: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        if entry.results:
            users[COLUMNS["hardware"](entry)].append(entry.name)
    if not users:
        return ""
    usual, *others = sorted(users, key=lambda device: -len(users[device]))
    exceptions = "".join(f"{device} for {', '.join(users[device])}; " for device in others)
    return f"Hardware: {exceptions}{usual}{' for the others' * bool(others)}."


def _table(entries: Sequence[Entry], columns: Sequence[str]) -> Table:
    return results_table(entries, columns, _hardware(entries))


def _study(entries: Sequence[Entry]) -> Table:
    ordered = sorted(entries, key=lambda entry: number_order(entry.name))
    return _table(ordered, ("entry", "task", "parameters", "samples", "test accuracy", "time"))


def _in_the_paper(entry: Entry) -> str:
    best = next((row for row in PUBLISHED if row.task == entry.task), None)
    return f"{best.accuracy.split(' ±')[0]} after {best.samples}" if best else "not tried"


def _headlines(entries: Sequence[Entry]) -> Table:
    ours = results_table(entries, ("track", "errors by seed", "samples", "time", "hardware"))
    rows = [[_HEADLINES[entry.name], *row, _in_the_paper(entry)] for row, entry in zip(ours.rows, entries, strict=True)]
    return Table(["allpairs train", *ours.header, "the paper (strict)"], rows)


def _evaluations(scores: list[dict[str, Any]], run: str, first: str = "run") -> Table:
    rows = [
        [each[first], each["task"], f"{count:,}", f"{errors:,}", with_interval(errors, count)]
        for each in scores
        if run in (each["run"], each["run"].rpartition("/")[0])
        for errors, count in [(each["errors"], each["count"])]
    ]
    return Table(["weights" if first == "run" else first, "task", "test scenes", "errors", "accuracy"], rows)


def _elsewhere(scores: list[dict[str, Any]], *entries: str) -> Table:
    errors = defaultdict(list)
    for each in scores:
        if (entry := Path(each["run"]).parent.name) in entries:
            errors[entry, each["task"], str(each["size"]), f"{each['count']:,}"].append(str(each["errors"]))
    header = ["entry", "task", "canvas", "test scenes", "errors by seed"]
    return Table(header, [[*key, ", ".join(each)] for key, each in errors.items()])


def generated_files(checkout: Path) -> dict[Path, str]:
    folders = {path.parent for path in checkout.glob("records/*/seed-*") if path.parent.name not in _UNLISTED}
    entries = find_entries(sorted(folders, key=lambda folder: number_order(folder.name)))
    main = [entry for entry in entries if not entry.name.startswith(tuple(_EXPERIMENTS))]
    ranked = [entry for entry in main if entry.task[0].isdigit()]
    ranked.sort(key=lambda entry: (entry.track != "strict", -int(entry.task.split("-")[0]), entry.name))
    others = [entry for entry in main if not entry.task[0].isdigit()]
    studies = {f"study-{path.name}": find_entries([path]) for path in checkout.glob("records/studies/*")}
    ladder = ladder_rows([each for path in sorted(checkout.glob("records/ladder/*")) for each in find_entries([path])])
    scores = json.loads((checkout / "records" / "evaluations.json").read_bytes())
    tables = {
        "headlines": _headlines([entry for name in _HEADLINES for entry in entries if entry.name == name]),
        "leaderboard": _table(ranked, (*_BRIEF, "test accuracy")),
        "costs": results_table(ranked, _COSTS, ""),
        **{
            name: _table([each for each in entries if each.name.startswith(name)], columns)
            for name, columns in _EXPERIMENTS.items()
        },
        **{name: _study(rows) for name, rows in studies.items()},
        "ladder": ladder_table(ladder, references=False),
        "other-tasks": _table(others, _PLAIN),
        "pretrained": _evaluations(scores, "pretrained"),
        "pretrained-novel": _evaluations(scores, "pretrained-novel", "symbols"),
        "few-labels-elsewhere": _elsewhere(scores, "few-labels-100", "few-labels-7-7"),
        "fast-elsewhere": _elsewhere(scores, "4-4-cpu", "7-7-cpu"),
        "further-scenes": _evaluations(scores, "records/7-7-strict"),
    }
    files = {
        page: _BETWEEN_MARKS.sub(lambda mark: mark[1] + tables[mark[2]].markdown() + mark[3], page.read_text("utf-8"))
        for page in (checkout / "README.md", *sorted(checkout.glob("docs/*.md")))
    }
    finished = [entry for entry in ranked + others if entry.results and entry.is_standard]
    ours = results_table(finished, (*_BRIEF, "samples to solved", "hardware"))
    summary = json.dumps({"header": ours.header, "rows": ours.rows}, indent=1) + "\n"
    package = checkout / "src" / "allpairs" / "reporting"
    return files | {package / RECORDS.name: summary, package / REFERENCES.name: json.dumps(ladder, indent=1) + "\n"}


if __name__ == "__main__":
    for path, text in generated_files(Path(sys.argv[1])).items():
        path.write_text(text, "utf-8")
