"""A run's validation curve and result, kept by the same rules for our loop and for the user's own."""

from dataclasses import asdict
from typing import Any

import numpy as np

from allpairs import __version__
from allpairs.files import replacing, write_json
from allpairs.runs.config import Config
from allpairs.runs.folder import DIAGNOSIS, FORMAT_VERSION, MISTAKES, RESULT, RunFolder
from allpairs.runs.metrics import LEVELS, Predictor, Score, held_out, meets, score
from allpairs.tasks import Task

_FIRST_POINT = 10_000
_POINTS_PER_DECADE = 8


def next_point(samples: int) -> int:
    """The first point of the validation grid after `samples`."""
    grid = (round(_FIRST_POINT * 10 ** (n / _POINTS_PER_DECADE)) for n in range(1000))
    return next(point for point in grid if point > samples)


def first_lasting(points: list[dict[str, Any]], level: str) -> dict[str, Any] | None:
    """The first point from which the curve stays at the level."""
    found = None
    for point in reversed(points):
        if not meets(level, point["errors"], point["count"]):
            break
        found = point
    return found


class Result(dict[str, Any]):
    """The contents of `result.json` and the run's `folder`, by key or as attributes."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(name)
        return self[name]


class RunRecorder:
    def __init__(self, folder: RunFolder, config: Config, task: Task) -> None:
        self.folder, self.config, self.task = folder, config, task
        self.points: list[dict[str, Any]] = []

    @property
    def validated_at(self) -> int:
        return self.points[-1]["samples"] if self.points else 0

    def validate(self, predict: Predictor, samples: int, seconds: float, last: bool = False, **notes: Any) -> None:
        """Once the errors rule out 99% on the whole set, the rest could change no level, and is left out."""
        length = self.config.held_out_length(self.task, "validation")
        enough_errors = None if last and not self.task.pairs_up else max(length // LEVELS["99"], 50)
        scored = score(predict, held_out(self.task, "validation", length), self.task, enough_errors)
        figures = {"accuracy": round(scored.accuracy, 6), "errors": scored.errors, "count": scored.count}
        self.points.append({"samples": samples, "seconds": round(seconds, 3), **figures, **notes})
        self.folder.write_metrics(self.points)
        self._diagnose(scored, "validation")

    def _diagnose(self, scored: Score, split: str) -> None:
        if self.config.keeps_mistakes:
            scenes = self.task.take([each["index"] for each in scored.mistakes], split=split)
            with replacing(self.folder.path / MISTAKES) as file:
                np.savez_compressed(file, **asdict(scenes))
        write_json(self.folder.path / DIAGNOSIS, {"split": split, **asdict(scored)})

    def conclude(self, predict: Predictor, **notes: Any) -> dict[str, Any]:
        """Score the test set, once, and write the result. The last validation point is the run's end."""
        length = self.config.held_out_length(self.task, "test")
        tested = score(predict, held_out(self.task, "test", length), self.task)
        self._diagnose(tested, "test")
        versions = {"format_version": FORMAT_VERSION, "task_version": self.task.version, "package_version": __version__}
        result = (
            outcome(self.config, self.task, self.points, tested) | notes | {"command": self.config.command()} | versions
        )
        write_json(self.folder.path / RESULT, result)
        return result


def outcome(config: Config, task: Task, points: list[dict[str, Any]], tested: Score) -> dict[str, Any]:
    """The part of a result that anyone can recompute from the run's folder."""
    request, end = config.request, points[-1]
    stages_fed = config.stages[: end["stage"] + 1]
    is_ours = config.builtin_task and config.symbols_description is None
    result = {
        "task": request.task,
        "size": request.size,
        **request.variant.notes(),
        "track": config.track(len(stages_fed)),
        "model": request.model,
        "recipe": config.recipe_name,
        "seed": request.seed,
        "samples": end["samples"],
        "train_seconds": end["seconds"],
        "test_accuracy": tested.accuracy,
        "test_errors": tested.errors,
        "test_count": tested.count,
        "solved": meets("solved", tested.errors, tested.count),
        "official": is_ours and tested.count == task.official_length("test"),
        "self_reported": config.self_reported,
        "trained_on": list(dict.fromkeys(name for stage in stages_fed for name in stage.tasks)),
    }
    if "scenes" in end:  # format version 1 did not count them
        result |= {"scenes": end["scenes"], "labels": min(end["scenes"], request.labels or end["scenes"])}
    for level in LEVELS:
        point = first_lasting(points, level)
        result |= {f"{unit}_to_{level}": point and point[unit] for unit in ("samples", "seconds")}
    return result
