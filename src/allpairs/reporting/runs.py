"""Runs as read from their folders, and entries: the runs that differ only in their seed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from allpairs.quantities import exact_count
from allpairs.runs.config import Config, Request
from allpairs.runs.folder import CONFIG, RunFolder
from allpairs.tasks import Variant
from allpairs.tasks.registry import pairs_and_types


@dataclass(frozen=True)
class Run:
    folder: RunFolder
    config: Config | None = None  # None if it failed before it began
    result: dict[str, Any] | None = None
    points: tuple[dict[str, Any], ...] = ()
    failure: str | None = None

    @classmethod
    def read(cls, path: Path) -> "Run":
        folder = RunFolder(path)
        if not folder.has(CONFIG):
            return cls(folder, failure=folder.failure())
        result = folder.result()
        return cls(folder, folder.config(), result, tuple(folder.metrics()), None if result else folder.failure())

    def diagnosis(self) -> dict[str, Any] | None:
        return self.folder.diagnosis() if self.config else self.result

    @property
    def seed(self) -> float:
        return self.config.request.seed if self.config else math.inf

    @property
    def under_way(self) -> bool:
        return self.result is None and self.failure is None

    @property
    def solved(self) -> bool:
        return bool(self.result and self.result["solved"])

    def cost(self, key: str) -> float:
        """Such as samples_to_99. A miss is infinite, and so is a level that validation met but test did not."""
        missed = self.result is None or self.result[key] is None or (key.endswith("solved") and not self.solved)
        return math.inf if self.result is None or missed else float(self.result[key])


@dataclass(frozen=True)
class Entry:
    name: str
    runs: list[Run]

    @property
    def config(self) -> Config | None:
        return next((run.config for run in self.runs if run.config), None)

    @property
    def results(self) -> list[dict[str, Any]]:
        return [run.result for run in self.runs if run.result]

    @property
    def ended(self) -> list[Run]:
        """Finished or failed. A run under way is neither a hit nor a miss."""
        return [run for run in self.runs if not run.under_way]

    @property
    def task(self) -> str:
        """With whatever departs from the standard task, so that it equals a task's name only if nothing does."""
        return ", ".join([self.config.request.task, *departures(self.config.request)]) if self.config else ""

    @property
    def is_standard(self) -> bool:
        return self.config is not None and not departures(self.config.request)

    @property
    def track(self) -> str:
        if self.config is None:
            return ""
        tracks = sorted({result["track"] for result in self.results}) or [self.config.track()]
        unofficial = any(not run.result["official"] for run in self.runs if run.result) or (
            not self.results and self.config.request.eval_samples is not None
        )
        return ", ".join(tracks + ["self-reported"] * self.config.self_reported + ["unofficial"] * unofficial)

    @property
    def is_solved(self) -> bool:
        """By more than half of the seeds, so that the median cost is finite."""
        return 2 * sum(run.solved for run in self.runs) > len(self.runs)


class AnsweredEntry(Entry):
    """A scored sheet of answers. It has a test score, but no training."""

    @classmethod
    def read(cls, path: Path) -> "AnsweredEntry":
        score = (folder := RunFolder(path)).score()
        tested = {f"test_{key}": score[key] for key in ("accuracy", "errors", "count")}
        return cls(score["name"], [Run(folder, result=score | tested | {"solved": False})])

    @property
    def ended(self) -> list[Run]:
        return []

    @property
    def task(self) -> str:
        return answered_task(self.results[0])

    @property
    def is_standard(self) -> bool:
        return self.task == self.results[0].get("task")

    @property
    def track(self) -> str:
        return "answer sheet"


def answered_task(score: dict[str, Any]) -> str:
    """As `Entry.task`, for a sheet of answers."""
    if "task" not in score:
        return f"user's data {score['data']}"
    task, (symbols, corruption) = str(score["task"]), Variant.noted(score)
    found = Variant.noted(score).departures()
    if pairs_and_types(task) and "size" in score:
        found = departures(Request(task, score["size"], "", "", 0, symbols=symbols, corruption=corruption))
    split = score.get("split", "test")
    return ", ".join([task, *found, *[f"{split} split"] * (split != "test")])


def departures(request: Request) -> list[str]:
    """How a run's task differs from the standard task of its name."""
    found = [f"user's {kind} {request.code[kind][:6]}" for kind in ("task", "data") if kind in request.code]
    found += request.variant.departures()
    if request.standard_size not in (None, request.size):
        found.append(f"{request.size} pixels")
    if request.train_set is not None:
        found.append(f"fixed set of {exact_count(request.train_set)}")
    if request.labels is not None:
        found.append(f"{exact_count(request.labels)} labels")
    return found


def quartiles(values: Iterable[float]) -> list[float]:
    """The lower quartile, median and upper quartile. One that touches an infinite value is infinite."""
    ordered = sorted(values)
    return [_quantile(ordered, share) for share in (0.25, 0.5, 0.75)]


def _quantile(ordered: list[float], share: float) -> float:
    place = (len(ordered) - 1) * share
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return above if math.isinf(above) else below + (above - below) * (place % 1)
