"""The report: one self-contained HTML page, and its figures and tables as files."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from allpairs.files import safe_name
from allpairs.reporting import figures
from allpairs.reporting.diagnosis import Diagnosis, advice, error_rate, explanation, true_scenes, type_names
from allpairs.reporting.ladder import ladder_rows, ladder_table
from allpairs.reporting.paper import paper_table
from allpairs.reporting.pictures import data_url, png, scene_picture, symbol_icon
from allpairs.reporting.results import folded_tables, main_table, save_results
from allpairs.reporting.runs import Entry, Run
from allpairs.reporting.suite import entry_suite
from allpairs.reporting.tables import Table, one_line
from allpairs.runs.config import Config
from allpairs.runs.folder import TYPE_MAPS
from allpairs.tasks import Variant
from allpairs.tasks.pairs.alphabets import PAPER
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES

RECORDS = Path(__file__).with_name("records.json")
_MISTAKES_SHOWN = 8
_UNITS = ("samples", "seconds")


def _by_task(entries: Sequence[Entry]) -> dict[str, list[Entry]]:
    tasks = dict.fromkeys(entry.task for entry in entries if any(run.points for run in entry.runs))
    return {task: [entry for entry in entries if entry.task == task] for task in tasks}


def _diagnosed(entry: Entry) -> list[tuple[Run, Diagnosis]]:
    """The entry's runs with their latest errors, the worst first."""
    found = [(run, diagnosis) for run in entry.runs if (diagnosis := run.diagnosis())]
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
        each | {"picture": data_url(png(scene_picture(task, batch, row))), "said": task.class_names[each["answer"]]}
        for row, each in enumerate(mistakes)
        if batch is not None and row < len(batch)
    ]


def _has_icons(run: Run) -> bool:
    if run.config is None:
        return Variant.noted(run.result).symbols == PAPER.name
    return run.config.builtin_task and run.config.alphabet == PAPER


def _svg(figure: Figure | None) -> str | None:
    return None if figure is None else data_url(figures.rendered(figure, "svg"), "svg+xml")


def _section(entry: Entry) -> dict[str, Any]:
    diagnosed = _diagnosed(entry)
    notes = [(run, explanation(each, advice(run))) for run, each in diagnosed if each["pairs"] and run.config]
    notes += [(run, f"Failed: {run.failure}") for run in entry.runs if run.failure]
    section = {"entry": entry, "notes": [(run.folder.path.name, note) for run, note in notes]}
    section |= {"suite": entry_suite(entry), "training": _svg(figures.training_curves(entry))}
    if not diagnosed:
        return section
    run, diagnosis = diagnosed[0]
    true = true_scenes(diagnosis)
    return section | {
        "seed": run.config and run.config.request.seed,
        "diagnosis": diagnosis,
        "types": type_names(diagnosis),
        "icons": _has_icons(run),
        "pairs": {tuple(pair["types"]): pair | {"rate": error_rate(pair)} for pair in diagnosis["pairs"]},
        "true_scenes": true | {"rate": error_rate(true)},
        "mistakes": run.config and _mistakes(run, run.config, diagnosis),
        "type_maps": run.folder.has(TYPE_MAPS) and data_url((run.folder.path / TYPE_MAPS).read_bytes()),
    }


def _tables(entries: Sequence[Entry]) -> dict[str, Table]:
    tasks, records = {entry.task for entry in entries if entry.is_standard}, json.loads(RECORDS.read_bytes())
    rows = [row for row in records["rows"] if row[records["header"].index("task")] in tasks]
    ours = Table(records["header"], rows, "All on the standard task.")
    return {"paper": paper_table(tasks), "records": ours, "ladder": ladder_table(ladder_rows(entries))}


def _share(rate: float) -> str:
    """Never 0% with an error."""
    return "<0.1%" if 0 < rate < 0.001 else f"{rate:.{1 if 0 < rate < 0.1 else 0}%}"


def _folded(cell: str) -> str:
    """Breaks a wide cell before an interval, and between items other than numbers."""
    return re.sub(r" (?=\()|(?<=,) (?!\d+(,|$))", "\n", one_line(cell))


def page(entries: Sequence[Entry], columns: Sequence[str] | None = None) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader("allpairs.reporting", ""), autoescape=True)
    environment.filters.update(share=_share, folded=_folded)
    curves = {
        task: {unit: _svg(figures.curves(alike, unit, task)) for unit in _UNITS}
        for task, alike in _by_task(entries).items()
    }
    icons = {name: data_url(png(symbol_icon(name))) for name in SYMBOL_NAMES}
    sections = [_section(entry) for entry in entries]
    main = main_table(entries, columns)
    tables = _tables(entries) | {"main": main, "folded": folded_tables(entries, main.header)}
    return environment.get_template("page.html").render(tables=tables, curves=curves, sections=sections, icons=icons)


def export(entries: Sequence[Entry], folder: Path, columns: Sequence[str] | None = None) -> None:
    save_results(entries, columns, folder)
    for name, table in _tables(entries).items():
        table.save(folder, name)
    for number, (task, alike) in enumerate(_by_task(entries).items(), 1):
        name = task if alike[0].is_standard else safe_name(f"task-{number}-{task[:60]}")
        for unit in _UNITS:
            figures.save(figures.curves(alike, unit, task), folder, f"{name}-by-{unit}")
    for number, entry in enumerate(entries, 1):
        name = re.sub(r"[^\w-]", "-", f"{number}-{entry.name[:60]}")
        if suite := entry_suite(entry):
            suite.save(folder, f"suite-{name}")
        if training := figures.training_curves(entry):
            figures.save(training, folder, f"training-{name}")
        for run, diagnosis in _diagnosed(entry)[:1]:
            if diagnosis["pairs"]:
                figures.save(
                    figures.heat_map(diagnosis, type_names(diagnosis), _has_icons(run)), folder, f"errors-{name}"
                )
            if run.folder.has(TYPE_MAPS):
                figures.save(figures.type_maps(run.folder.path / TYPE_MAPS), folder, f"type-maps-{name}")
