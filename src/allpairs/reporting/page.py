"""The report: one self-contained HTML page, and its figures and tables as files."""

import base64
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from allpairs.files import safe_name
from allpairs.reporting import figures
from allpairs.reporting.diagnosis import Diagnosis, advice, error_rate, explanation, true_scenes, type_names
from allpairs.reporting.ladder import ladder_rows, ladder_table
from allpairs.reporting.paper import paper_table
from allpairs.reporting.pictures import png, scene_picture, symbol_icon
from allpairs.reporting.runs import Entry, Run
from allpairs.reporting.scores import COLUMNS, results_table
from allpairs.reporting.suite import entry_suite
from allpairs.reporting.tables import Table, one_line
from allpairs.runs.config import Config
from allpairs.runs.folder import TYPE_MAPS
from allpairs.tasks.pairs.alphabets import PAPER
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES

RECORDS = Path(__file__).with_name("records.json")
_MISTAKES_SHOWN = 8
_OUTCOMES = ("task", "track", "model", "recipe", "parameters", "samples", "solved", "test accuracy", "errors by seed")
_UNITS = ("samples", "seconds")


def _data_url(content: bytes, kind: str = "png") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def _by_task(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    tasks = dict.fromkeys(entry.task for entry in entries if any(run.points for run in entry.runs))
    return {task: [entry for entry in entries if entry.task == task] for task in tasks}


def _diagnosed(entry: Entry) -> list[tuple[Run, Diagnosis]]:
    """The entry's runs with their latest errors, the worst first."""
    found = [(run, diagnosis) for run in entry.runs if (diagnosis := run.folder.diagnosis())]
    return sorted(found, key=lambda each: -each[1]["errors"] / each[1]["count"])


def _mistakes(run: Run, config: Config, diagnosis: Diagnosis) -> list[dict[str, Any]]:
    mistakes = diagnosis["mistakes"][:_MISTAKES_SHOWN]
    if not mistakes or "data" in config.request.code:
        return []
    task = config.task()
    if config.keeps_mistakes:
        batch = run.folder.mistakes()
    else:  # natural images would need their files
        batch = task.take([each["index"] for each in mistakes], split=diagnosis["split"]) if task.objects else None
    return [
        each | {"picture": _data_url(png(scene_picture(task, batch, row))), "said": task.class_names[each["answer"]]}
        for row, each in enumerate(mistakes)
        if batch is not None and row < len(batch)
    ]


def _has_icons(config: Config) -> bool:
    return config.builtin_task and config.alphabet == PAPER


def _section(entry: Entry) -> dict[str, Any]:
    diagnosed = _diagnosed(entry)
    notes = [(run, explanation(each, advice(run))) for run, each in diagnosed if each["pairs"]]
    notes += [(run, f"Failed: {run.failure}") for run in entry.runs if run.failure]
    section = {"entry": entry, "notes": [(run.folder.path.name, note) for run, note in notes]}
    section["suite"] = entry_suite(entry)
    if not diagnosed or (config := diagnosed[0][0].config) is None:
        return section
    run, diagnosis = diagnosed[0]
    true = true_scenes(diagnosis)
    return section | {
        "seed": config.request.seed,
        "diagnosis": diagnosis,
        "types": type_names(diagnosis),
        "icons": _has_icons(config),
        "pairs": {tuple(pair["types"]): pair | {"rate": error_rate(pair)} for pair in diagnosis["pairs"]},
        "true_scenes": true | {"rate": error_rate(true)},
        "mistakes": _mistakes(run, config, diagnosis),
        "type_maps": run.folder.has(TYPE_MAPS) and _data_url((run.folder.path / TYPE_MAPS).read_bytes()),
    }


def _tables(entries: Sequence[Entry]) -> dict[str, Table]:
    tasks, records = {entry.task for entry in entries if entry.is_standard}, json.loads(RECORDS.read_bytes())
    rows = [row for row in records["rows"] if row[records["header"].index("task")] in tasks]
    ours = Table(records["header"], rows, "All on the standard task.")
    tables = {"results": results_table(entries), "paper": paper_table(tasks), "records": ours}
    return tables | ({"ladder": ladder_table(rungs)} if (rungs := ladder_rows(entries)) else {})


def _share(rate: float) -> str:
    """Never 0% with an error."""
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.{1 if 0 < rate < 0.1 else 0}%}"


def _folded(cell: str) -> str:
    """Breaks a wide cell before an interval, and between items other than numbers."""
    return re.sub(r" (?=\()|(?<=,) (?!\d+(,|$))", "\n", one_line(cell))


def page(entries: Sequence[Entry]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("allpairs.reporting", ""), autoescape=True)
    environment.filters.update(share=_share, folded=_folded)
    curves = {
        task: {
            unit: _data_url(figures.rendered(figures.curves(alike, unit, task), "svg"), "svg+xml") for unit in _UNITS
        }
        for task, alike in _by_task(entries).items()
    }
    icons = {name: _data_url(png(symbol_icon(name))) for name in SYMBOL_NAMES}
    sections = [_section(entry) for entry in entries]
    halves = {  # the whole table is too wide for a screen
        "outcomes": results_table(entries, ("entry", *_OUTCOMES), ""),
        "costs": results_table(entries, [column for column in COLUMNS if column not in _OUTCOMES]),
    }
    return environment.get_template("page.html").render(
        tables=_tables(entries) | halves, curves=curves, sections=sections, icons=icons
    )


def export(entries: Sequence[Entry], folder: Path) -> None:
    for name, table in _tables(entries).items():
        table.save(folder, name)
    for number, (task, alike) in enumerate(_by_task(entries).items(), 1):
        name = task if alike[0].is_standard else safe_name(f"task-{number}-{task[:60]}")
        for unit in _UNITS:
            figures.save(figures.curves(alike, unit, task), folder, f"{name}-by-{unit}")
    for number, entry in enumerate(entries, 1):
        if suite := entry_suite(entry):
            suite.save(folder, re.sub(r"[^\w-]", "-", f"suite-{number}-{entry.name[:60]}"))
        for run, diagnosis in _diagnosed(entry)[:1]:
            if diagnosis["pairs"] and run.config:
                name = re.sub(r"[^\w-]", "-", f"errors-{number}-{entry.name[:60]}")
                figures.save(figures.heat_map(diagnosis, type_names(diagnosis), _has_icons(run.config)), folder, name)
