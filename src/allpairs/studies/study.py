"""Running one of the paper's studies, at full scale or shortened, into a table and a figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from allpairs import tasks
from allpairs.errors import AllPairsError, whole_number
from allpairs.files import claim_output_folder
from allpairs.limits import MAX_RUN_SEEDS
from allpairs.models import known_architecture
from allpairs.quantities import counted
from allpairs.reporting import figures
from allpairs.reporting.runs import Entry
from allpairs.reporting.scores import COLUMNS, mean_accuracy
from allpairs.reporting.tables import Table
from allpairs.runs.resolve import configure, make_request, preset_for
from allpairs.studies.catalogue import STUDIES, Row
from allpairs.studies.launcher import Job, Launcher
from allpairs.studies.quick import QUICK_STUDIES
from allpairs.tasks.natural_files import SOURCES
from allpairs.training.estimate import estimated_seconds

_LEAST = {"samples": 12, "eval_samples": 2}
_SHOWN = ("task", "track", "samples", "errors by seed", "samples to solved")


@dataclass(frozen=True)
class StudyRun:
    name: str
    scale: float = 1.0
    seeds: int | None = None
    only: Sequence[str] = ()
    data_dir: Path | None = None
    quick: bool = False

    def __post_init__(self) -> None:
        if self.name not in STUDIES:
            raise AllPairsError(f"unknown study {self.name!r}: choose from {', '.join(STUDIES)}")
        if not 0 < self.scale <= 1:
            raise AllPairsError(f"the scale must be above 0 and at most 1, not {self.scale}")
        if self.seeds is not None:
            whole_number("the number of seeds", self.seeds, 1, MAX_RUN_SEEDS)
        names = [row.name for row in self._all_rows()]
        if unknown := set(self.only) - set(names):
            raise AllPairsError(f"{self.name} has no row {min(unknown)!r}; it has {', '.join(names)}")
        if self.data_dir is not None and not any(row.task in SOURCES for row in self.rows):
            raise AllPairsError(f"--data-dir is for the natural images, which {self.name} does not use")

    def _all_rows(self) -> list[Row]:
        return QUICK_STUDIES[self.name]() if self.quick and self.name in QUICK_STUDIES else STUDIES[self.name]().rows

    @property
    def rows(self) -> list[Row]:
        return [row for row in self._all_rows() if row.name in self.only or not self.only]

    @property
    def protocol(self) -> str:
        shortcuts = ["the quick rows"] * (self.quick and self.name in QUICK_STUDIES)
        shortcuts += [f"{self.scale:g} of the training and evaluation budgets"] * (self.scale < 1)
        if fewer := next((self._seeds(row) for row in self.rows if self._seeds(row) < row.seeds), None):
            shortcuts += [counted(fewer, "seed")]
        return f"Shortened, not the paper's protocol: {', '.join(shortcuts)}." if shortcuts else "The full protocol."

    def _seeds(self, row: Row) -> int:
        return self.seeds or (1 if self.quick else row.seeds)

    def _options(self, row: Row) -> dict[str, Any]:
        """The training set keeps its size at any scale, since that is what some rows compare."""
        task = tasks.builtin(row.task, row.size, self.data_dir if row.task in SOURCES else None)
        budgets = {"samples": row.samples, "eval_samples": row.eval_samples or task.official_length("test")}
        keys = "model", "recipe", "train_set", "labels", "model_options", "recipe_options"
        same = {key: getattr(row, key) for key in keys}
        return {
            "task": task,
            **same,
            **{key: max(round(full * self.scale), _LEAST[key]) for key, full in budgets.items()},
        }

    def estimated_seconds(self, device: torch.device) -> float:
        """Of all the runs, one after another."""
        seconds = 0.0
        for row in self.rows:
            options = self._options(row)
            config = configure(make_request(**options), options["task"], preset_for(device.type))
            model = known_architecture(row.model).build(options["task"], config.model_options)
            seconds += self._seeds(row) * estimated_seconds(config, model, options["task"], device)
        return seconds

    def run(self, out: Path, launcher: Launcher) -> tuple[Table, list[Entry]]:
        claim_output_folder(out, f"{'quick ' * self.quick}study {self.name} at scale {self.scale:g}")
        jobs = [
            Job(out / row.name / f"seed-{seed}", self._options(row) | {"seed": seed})
            for row in self.rows
            for seed in range(self._seeds(row))
        ]
        runs = launcher.run(jobs, out / "logs")
        entries = [
            Entry(row.name, [run for run in runs if run.folder.path.parent.name == row.name]) for row in self.rows
        ]
        rows = [
            [row.name, row.paper, mean_accuracy(entry), *(COLUMNS[column](entry) for column in _SHOWN)]
            for row, entry in zip(self.rows, entries, strict=True)
        ]
        hardware = "; ".join(sorted({result["device"] for entry in entries for result in entry.results}))
        table = Table(["row", "paper", "ours: test accuracy", *_SHOWN], rows, f"{self.protocol} Hardware: {hardware}.")
        table.save(out, "table")
        title = f"{self.name}\n{self.protocol.replace(': ', ':' + chr(10))}"
        if STUDIES[self.name]().by_set_size:
            models = {row.model: [entry for entry in entries if entry.name.startswith(row.model)] for row in self.rows}
            figures.save(figures.by_set_size(models, title), out, "figure")
        else:
            captioned = [
                Entry(f"{row.name}; paper: {row.paper}", each.runs)
                for row, each in zip(self.rows, entries, strict=True)
            ]
            figures.save(figures.curves(captioned, "samples", title), out, "figure")
        return table, entries
