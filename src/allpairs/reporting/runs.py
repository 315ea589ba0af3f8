"""Runs as read from their folders, and entries: the runs that differ only in their seed."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from allpairs.errors import AllPairsError
from allpairs.runs.config import Config
from allpairs.runs.folder import CONFIG, FAILURE, RunFolder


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
    def task(self) -> str:
        return self.config.request.task if self.config else ""

    @property
    def track(self) -> str:
        if self.config is None:
            return ""
        tracks = sorted({result["track"] for result in self.results}) or [self.config.track()]
        unofficial = any(not result["official"] for result in self.results)
        return ", ".join(tracks + ["self-reported"] * self.config.self_reported + ["unofficial"] * unofficial)

    @property
    def is_solved(self) -> bool:
        """By more than half of the seeds, so that the median cost is finite."""
        return 2 * sum(run.solved for run in self.runs) > len(self.runs)


def quartiles(values: Iterable[float]) -> list[float]:
    """The lower quartile, median and upper quartile. One that touches an infinite value is infinite."""
    ordered = sorted(values)
    return [_quantile(ordered, share) for share in (0.25, 0.5, 0.75)]


def _quantile(ordered: list[float], share: float) -> float:
    place = (len(ordered) - 1) * share
    below, above = ordered[math.floor(place)], ordered[math.ceil(place)]
    return above if math.isinf(above) else below + (above - below) * (place % 1)


def find_runs(root: Path) -> list[Run]:
    if not root.is_dir():
        raise AllPairsError(f"{root} is not a folder")
    paths = sorted(Path(folder) for folder, _, files in os.walk(root) if CONFIG in files or FAILURE in files)
    if not paths:
        raise AllPairsError(f"there is no run in {root}")
    return [Run.read(path) for path in paths]


def find_entries(roots: Iterable[Path]) -> list[Entry]:
    runs = {run.folder.path.resolve(): run for root in roots for run in find_runs(root)}
    groups: dict[tuple[Path, str | None], list[Run]] = defaultdict(list)
    for path, run in runs.items():
        setting = (
            None
            if run.config is None
            else json.dumps(asdict(replace(run.config, request=replace(run.config.request, seed=0))))
        )
        groups[path.parent, setting].append(run)
    for parent, setting in list(groups):  # a seed that never began belongs with its siblings
        siblings = [key for key in groups if key[0] == parent and key[1]]
        if setting is None and len(siblings) == 1 and all(_is_seed(run) for run in groups[parent, None]):
            groups[siblings[0]] += groups.pop((parent, None))
    return [Entry(_name(group), sorted(group, key=_seed)) for group in groups.values()]


def _is_seed(run: Run) -> bool:
    return run.folder.path.resolve().name.startswith("seed-")


def _seed(run: Run) -> float:
    return run.config.request.seed if run.config else math.inf


def _name(runs: list[Run]) -> str:
    paths = [run.folder.path.resolve() for run in runs]
    if all(map(_is_seed, runs)):
        return paths[0].parent.name
    shared = os.path.commonprefix([path.name for path in paths])  # noqa: RUF071 (of names, not paths)
    return paths[0].name if len(paths) == 1 else shared.removesuffix("seed-").rstrip("_-") or paths[0].parent.name
