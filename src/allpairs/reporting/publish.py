"""Rewrites every table that comes from `records/`: python -m allpairs.reporting.publish CHECKOUT."""

import json
import re
import sys
from pathlib import Path

from allpairs.files import number_order
from allpairs.reporting.page import RECORDS
from allpairs.reporting.paper import PUBLISHED
from allpairs.reporting.runs import Entry, find_entries
from allpairs.reporting.scores import COLUMNS, NOTE, results_table, with_interval
from allpairs.reporting.tables import Table

_HEADLINES = ("7-7-strict", "4-4-strict", "8-8-strict-cpu", "7-7", "18-18", "4-4-cpu", "7-7-cpu")
_BRIEF = ("task", "track", "solved", "errors by seed", "samples", "seconds", "hardware")
_EXPERIMENTS = (
    "ablation",
    "fixed-set",
    "equal-budget",
)  # entries that begin so get a table, and stay off the leaderboard
_PLAIN = ("entry", "track", "parameters", "samples", "test accuracy", "errors by seed", "seconds", "hardware")
_BETWEEN_MARKS = re.compile(r"(<!-- records: ([\w-]+) -->\n).*?(<!-- end -->)", re.DOTALL)


def _in_the_paper(entry: Entry) -> str:
    best = next((row for row in PUBLISHED if row.task == entry.task), None)
    return f"{best.accuracy.split(' ±')[0]} after {best.samples}" if best else "not tried"


def _evaluations(scores: list[dict[str, str | int]], run: str) -> Table:
    rows = [
        [
            str(each["run"]),
            str(each["task"]),
            f"{each['count']:,}",
            f"{each['errors']:,}",
            with_interval(int(each["errors"]), int(each["count"])),
        ]
        for each in scores
        if str(each["run"]).startswith(run)
    ]
    return Table(["weights", "task", "test scenes", "errors", "accuracy"], rows)


def generated_files(checkout: Path) -> dict[Path, str]:
    entries = {entry.name: entry for entry in find_entries([checkout / "records"])}
    experiments = {
        prefix: [entries[name] for name in sorted(entries, key=number_order) if name.startswith(prefix)]
        for prefix in _EXPERIMENTS
    }
    ranked = [each for name, each in entries.items() if each.task[0].isdigit() and not name.startswith(_EXPERIMENTS)]
    ranked.sort(key=lambda entry: (entry.track != "strict", -int(entry.task.split("-")[0]), entry.name))
    others = [entry for entry in entries.values() if not entry.task[0].isdigit()]
    headlines = [
        [*(COLUMNS[column](entries[name]) for column in _BRIEF), _in_the_paper(entries[name])] for name in _HEADLINES
    ]
    scores = json.loads((checkout / "records" / "evaluations.json").read_bytes())
    tables = {
        "headlines": Table([*_BRIEF, "the paper (strict)"], headlines),
        "leaderboard": results_table(ranked, [column for column in COLUMNS if column != "model"], NOTE),
        **{prefix: results_table(group, _PLAIN, "") for prefix, group in experiments.items()},
        "other-tasks": results_table(others, _PLAIN, ""),
        "pretrained": _evaluations(scores, "pretrained"),
        "further-scenes": _evaluations(scores, "records/7-7-strict"),
    }
    files = {
        page: _BETWEEN_MARKS.sub(lambda mark: mark[1] + tables[mark[2]].markdown() + mark[3], page.read_text("utf-8"))
        for page in (checkout / "README.md", *sorted(checkout.glob("docs/*.md")))
    }
    finished = [entry for entry in ranked + others if entry.results]
    ours = results_table(finished, ("entry", *_BRIEF, "samples to solved"))
    summary = json.dumps({"header": ours.header, "rows": ours.rows}, indent=1) + "\n"
    return files | {checkout / "src" / "allpairs" / "reporting" / RECORDS.name: summary}


if __name__ == "__main__":
    for path, text in generated_files(Path(sys.argv[1])).items():
        path.write_text(text, "utf-8")
