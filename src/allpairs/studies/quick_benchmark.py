"""`allpairs benchmark --quick`: pick a learning rate on validation, then climb the quick ladder."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from allpairs import tasks
from allpairs.errors import AllPairsError
from allpairs.reporting.ladder import ladder_rows, ladder_table, median_test_accuracy
from allpairs.reporting.runs import Entry
from allpairs.reporting.scores import results_table
from allpairs.reporting.tables import Table
from allpairs.runs import ladder
from allpairs.studies.benchmark import Benchmark
from allpairs.studies.launcher import Job, Launcher
from allpairs.tasks.pairs.task import smallest_side


@dataclass(frozen=True)
class QuickBenchmark(Benchmark):
    kind = "quick-benchmark"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.strict_recipe is not None:
            raise AllPairsError("--quick has one recipe for every model, so it cannot go with --recipe")

    def run(
        self, out: Path | None, launcher: Launcher, tell: Callable[[str], None]
    ) -> tuple[Path, dict[str, Table], list[Entry]]:
        tasks.task(next(iter(ladder.RUNGS)), **self._files)  # refuses too few types before any run
        out, entries = self._claim(out, tell), dict[str, Entry]()
        options: dict[str, Any] = self.options | {
            "model": self.model,
            "eval_samples": self.options.get("eval_samples") or ladder.TEST_SCENES,
        }
        if "lr" not in options.get("recipe_options", {}) and ":" not in (options.get("optimizer") or ""):
            options = _with_rate(options, self._best_rate(options, out, launcher))
        for track in self.tracks:
            for number, task in enumerate(list(ladder.RUNGS)[: self.up_to]):
                ran_as = track if number else "strict"  # one pair has no easier task
                name, rung = f"{ran_as}-{task}", self._on_rung(options, task, ran_as)
                if name not in entries:
                    jobs = [Job(out / name / f"seed-{seed}", rung | {"seed": seed}) for seed in range(self.seeds)]
                    entries[name] = Entry(name, launcher.run(jobs, out / "logs"))
                if median_test_accuracy(entries[name]) < ladder.PASS_MARK:
                    break
        rungs = list(entries.values())
        table = ladder_table([row for row in ladder_rows(rungs) if row[1] in self.tracks])
        if not table.rows:
            columns = "task", "track", "parameters", "samples", "test accuracy"
            table = results_table(rungs, columns, "Not the quick ladder's protocol, so the references are left out.")
        table.save(out, "ladder")
        return out, {"ladder": table}, rungs

    def _best_rate(self, options: dict[str, Any], out: Path, launcher: Launcher) -> float:
        """By validation accuracy after a shorter run on the first rung."""
        samples = min(options.get("samples") or ladder.TUNING_SAMPLES, ladder.TUNING_SAMPLES)
        short = self._on_rung(options, next(iter(ladder.RUNGS)), "strict") | {
            "samples": samples,
            "seed": ladder.TUNING_SEED,
        }
        jobs = [
            Job(out / f"tuning-{lr:g}" / f"seed-{ladder.TUNING_SEED}", _with_rate(short, lr))
            for lr in ladder.LEARNING_RATES
        ]
        runs = launcher.run(jobs, out / "logs")
        scores = {
            lr: run.points[-1]["accuracy"] for lr, run in zip(ladder.LEARNING_RATES, runs, strict=True) if run.result
        }
        if not scores:
            raise AllPairsError(f"the model failed at every learning rate: {runs[0].failure}")
        return max(scores, key=scores.__getitem__)

    def _on_rung(self, options: dict[str, Any], task: str, track: str) -> dict[str, Any]:
        least = smallest_side(int(task.partition("-")[0]), tasks.alphabet_of(self._first_task))
        return options | {"task": task, "size": max(ladder.RUNGS[task], least), "recipe": ladder.RECIPE_OF_TRACK[track]}


def _with_rate(options: dict[str, Any], lr: float) -> dict[str, Any]:
    return options | {"recipe_options": options.get("recipe_options", {}) | {"lr": lr}}
