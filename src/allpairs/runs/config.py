"""What a run was asked to be, and what that came to. This is `config.json`."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from allpairs import tasks
from allpairs.data.sampler import Stage
from allpairs.files import safe_name
from allpairs.quantities import exact_count
from allpairs.runs.recipe import Recipe


@dataclass(frozen=True)
class Request:
    """A run's identity. None leaves a choice to the recipe, which makes it once, when the run first starts."""

    task: str
    size: int
    model: str
    recipe: str
    seed: int
    samples: int | None = None
    minutes: float | None = None
    train_set: int | None = None
    eval_samples: int | None = None
    preset: str | None = None
    model_options: dict[str, Any] = field(default_factory=dict)
    recipe_options: dict[str, Any] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)  # hashes of the user's model, optimizer and extra loss

    def folder_name(self) -> str:
        budget = [
            *([exact_count(self.samples)] if self.samples else []),
            *([f"{self.minutes:g}min"] if self.minutes else []),
        ]
        usual = Request(
            self.task, tasks.task(self.task).size, self.model, self.recipe, self.seed, self.samples, self.minutes
        )
        digest = (
            [] if self == usual else [hashlib.sha256(json.dumps(asdict(self), sort_keys=True).encode()).hexdigest()[:8]]
        )
        names = dict.fromkeys([self.task, self.model[:60], self.recipe])
        return safe_name("_".join([*names, *budget, *digest, f"seed-{self.seed}"]))


@dataclass(frozen=True)
class Config:
    request: Request
    task_version: int
    preset: str
    recipe: Recipe
    model_options: dict[str, Any]
    self_reported: bool = False

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Config":
        parts = {"request": Request(**values["request"]), "recipe": Recipe.from_dict(values["recipe"])}
        return cls(**{**values, **parts})

    def task(self, data_dir: str | Path | None = None) -> tasks.Task:
        return tasks.task(self.request.task, self.request.size, data_dir)

    @property
    def sample_budget(self) -> int | None:
        """None if only minutes limit the run."""
        return None if self.request.minutes and not self.request.samples else self.recipe.samples

    @property
    def stages(self) -> tuple[Stage, ...]:
        return self.recipe.stages or (Stage((self.request.task,), self.request.size),)

    def stage_tasks(self, data_dir: str | Path | None = None) -> list[list[tasks.Task]]:
        return [
            [tasks.task(name, stage.size or self.request.size, data_dir) for name in stage.tasks]
            for stage in self.stages
        ]

    def held_out_length(self, task: tasks.Task, split: str) -> int:
        wanted = self.request.eval_samples or task.official_length(split)
        return min(wanted, task.length(split) or wanted)

    def track(self, stages_reached: int | None = None) -> str:
        """Follows from what the run was fed."""
        fed = {task for stage in self.stage_tasks()[:stages_reached] for task in stage}
        chosen_by_types = any(
            each.candidates > 1 and each.easiest_by == "types" for each in self.stages[:stages_reached]
        )
        if self.recipe.hints or chosen_by_types or any(task.assisted for task in fed):
            return "assisted"
        return "strict" if fed <= {self.task()} else "curriculum"

    def command(self) -> str | None:
        """The command that repeats the run, unless it was started with Python objects."""
        request = self.request
        if self.self_reported or request.code.keys() - {"model"} or (request.code and ".py:" not in request.model):
            return None
        words = ["allpairs", "train", request.task, "--recipe", request.recipe, "--model", request.model]
        flags = {
            "size": None if request.size == tasks.task(request.task).size else request.size,
            "samples": request.samples and exact_count(request.samples),
            "minutes": request.minutes,
            "train-set": request.train_set and exact_count(request.train_set),
            "eval-samples": request.eval_samples,
            "preset": self.preset,
            "seed": request.seed,
        }
        words += [word for flag, value in flags.items() if value is not None for word in (f"--{flag}", str(value))]
        for flag, options in (("--model-option", request.model_options), ("--recipe-option", request.recipe_options)):
            for name, value in options.items():
                words += [flag, f"{name}={json.dumps(value, separators=(',', ':'))}"]
        return shlex.join(words)
