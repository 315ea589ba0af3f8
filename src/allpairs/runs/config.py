"""What a run was asked to be, and what that came to. This is `config.json`."""

import hashlib
import json
import shlex
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from allpairs import tasks
from allpairs.data.labels import TrainingSet
from allpairs.data.sampler import Stage
from allpairs.errors import AllPairsError
from allpairs.files import safe_name
from allpairs.quantities import exact_count
from allpairs.runs.fingerprint import CODE_PARTS, Fingerprint
from allpairs.runs.recipe import Phase, Recipe
from allpairs.tasks.described import DescribedTask, digest
from allpairs.tasks.pairs.alphabets import ALPHABETS, PAPER, Alphabet, Digits, stored_alphabet
from allpairs.tasks.pairs.task import standard_side
from allpairs.tasks.registry import needless_data_dir, pairs_and_types, stage_task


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
    code: dict[str, str] = field(default_factory=dict)  # digests of the user's task, data, model, optimizer, extra_loss
    symbols: str = PAPER.name  # for a folder, with a hash of its symbols
    corruption: str | None = None
    labels: int | None = None  # how many training scenes have one, if not all

    @property
    def variant(self) -> tasks.Variant:
        return tasks.Variant(self.symbols, self.corruption)

    @property
    def standard_size(self) -> int | None:
        """None for a user's task."""
        if not self.builtin_task:
            return None
        if numbers := pairs_and_types(self.task):  # all other symbols have the same canvases, so no folder is read
            return standard_side(numbers[0], PAPER if self.symbols == PAPER.name else Digits())
        return tasks.builtin(self.task).size

    @property
    def builtin_task(self) -> bool:
        return not self.code.keys() & {"task", "data"}

    def ignoring_code_digests(self) -> "Request":
        """Those digests only name folders. `Fingerprint` tells whether code is the same."""
        return replace(self, code={part: "" if part in CODE_PARTS else value for part, value in self.code.items()})

    def folder_name(self, attempt: int = 0) -> str:
        """Each further `attempt` gives another name, for a run whose code differs in a way that its digests miss."""
        budget = [
            *([f"{exact_count(self.labels)}-labels"] if self.labels else []),
            *([exact_count(self.samples)] if self.samples else []),
            *([f"{self.minutes:g}min"] if self.minutes else []),
        ]
        size, variant = self.standard_size or self.size, self.variant.notes()
        usual = Request(self.task, size, self.model, self.recipe, self.seed, self.samples, self.minutes)
        usual = replace(usual, symbols=self.symbols, corruption=self.corruption, labels=self.labels)
        # Unused settings are left out, so that runs from before they existed keep their names.
        unused = (*tasks.Variant._fields, *["labels"] * (self.labels is None))
        values = {key: value for key, value in asdict(self).items() if key not in unused} | variant
        text = json.dumps(values, sort_keys=True) + "+" * attempt
        rest = [] if self == usual else [hashlib.sha256(text.encode()).hexdigest()[:8]]
        names = dict.fromkeys([self.task[:60], *(each[:15] for each in variant.values()), self.model[:60], self.recipe])
        return safe_name("_".join([*names, *budget, *rest, f"seed-{self.seed}"]))


@dataclass(frozen=True)
class Config:
    request: Request
    task_version: int
    preset: str
    recipe: Recipe
    model_options: dict[str, Any]
    self_reported: bool = False
    recipe_name: str = ""  # the request's, unless a part of that recipe did not run
    task_description: dict[str, Any] | None = None  # of a user's task or data
    named_by: dict[str, Any] = field(default_factory=dict)  # the user's files, as they were typed
    fingerprint: Fingerprint | None = None  # of the user's code
    symbols_description: dict[str, Any] | None = None  # of a folder of symbols

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Config":
        parts = {
            "request": Request(**values["request"]),
            "recipe": Recipe.from_dict(values["recipe"]),
            "fingerprint": values["fingerprint"] and Fingerprint(**values["fingerprint"]),
        }
        return cls(**{**values, **parts})

    @property
    def builtin_task(self) -> bool:
        return self.request.builtin_task

    @property
    def alphabet(self) -> Alphabet:
        return stored_alphabet(self.request.symbols, self.symbols_description)

    @property
    def keeps_mistakes(self) -> bool:
        """Whether the run stores its mistaken scenes, since a report could not draw them again."""
        return not self.builtin_task or self.alphabet.needs_files

    def task(self, data_dir: str | Path | None = None, given: str | Path | tasks.Task | None = None) -> tasks.Task:
        """This runs no code, unless the user names the task again as `given`, which must be the same one."""
        request, description = self.request, self.task_description
        if description is None:
            own = tasks.builtin(request.task, request.size, data_dir, self.alphabet)
        elif data_dir is not None and not isinstance(self.alphabet, Digits):
            raise needless_data_dir(request.task)
        else:
            own = DescribedTask(request.task, request.size, description)
        if given is None:
            return own.corrupted(request.corruption)
        found = tasks.task(given)
        lacks_symbols = isinstance(found, tasks.AllPairs) and tasks.alphabet_of(found) == PAPER
        found = tasks.task(found, None, data_dir, symbols=self.alphabet if lacks_symbols else None, corruption="none")
        found = found.with_changes(size=request.size) if isinstance(found, tasks.AllPairs) else found
        if (found != own) if description is None else (digest(found) != description["digest"]):
            named, wanted = (
                tasks.Variant.of(found).title(found.name),
                tasks.Variant(request.symbols).title(request.task),
            )
            raise AllPairsError(f"{named} does not give the scenes of {wanted}, which the run was trained on")
        return found.corrupted(request.corruption)

    @property
    def sample_budget(self) -> int | None:
        """None if only minutes limit the run."""
        request = self.request
        counted = request.samples or any(key.rpartition(".")[2] == "samples" for key in request.recipe_options)
        return None if request.minutes and not counted else self.recipe.samples

    def stages_of(self, phase: Phase) -> tuple[Stage, ...]:
        return phase.stages or (Stage((self.request.task,), self.request.size),)

    @property
    def stages(self) -> tuple[Stage, ...]:
        """Of all phases, in order."""
        return tuple(stage for phase in self.recipe.phases for stage in self.stages_of(phase))

    def stage_tasks(self, task: tasks.Task | None = None, phase: Phase | None = None) -> list[list[tasks.Task]]:
        """For each stage, of one phase or of all. `task` is the run's own, as an object."""
        own, stages = self.task() if task is None else task, self.stages if phase is None else self.stages_of(phase)
        symbols = self.alphabet
        return [[stage_task(own, name, stage.size or own.size, symbols) for name in stage.tasks] for stage in stages]

    def training_set(self, task: tasks.Task) -> TrainingSet:
        return TrainingSet(self.request.seed, self.request.train_set or task.length("train"), self.request.labels)

    def held_out_length(self, task: tasks.Task, split: str) -> int:
        wanted = self.request.eval_samples or task.official_length(split)
        return min(wanted, task.length(split) or wanted)

    def track(self, stages_reached: int | None = None) -> str:
        """Follows from what the run was fed."""
        fed = [task for stage in self.stage_tasks()[:stages_reached] for task in stage]
        chosen_by_types = any(
            each.candidates > 1 and each.easiest_by == "types" for each in self.stages[:stages_reached]
        )
        if chosen_by_types or any(phase.hints for phase in self.recipe.phases) or any(task.assisted for task in fed):
            return "assisted"
        own = self.request.task, self.request.size
        return "strict" if all((task.name, task.size) == own for task in fed) else "curriculum"

    def same_setting(self, other: "Config") -> bool:
        """Whether the two runs differ in their seeds alone."""

        def setting(config: Config) -> Config:
            request = replace(config.request, seed=0)
            request = request.ignoring_code_digests() if config.fingerprint else request
            description = config.task_description and config.task_description | {"files": None}
            config = replace(config, symbols_description=None)
            return replace(config, request=request, task_description=description, named_by={}, fingerprint=None)

        if setting(self) != setting(other):
            return False
        return not (self.fingerprint and other.fingerprint) or self.fingerprint.matches(other.fingerprint)

    def command(self) -> str | None:
        """The command that repeats the run, unless it was started with Python objects."""
        request = self.request
        named = {"task": request.task, "model": request.model} | self.named_by
        if self.self_reported or {"task" if part == "data" else part for part in request.code} - self.named_by.keys():
            return None
        if request.symbols not in ALPHABETS and "symbols" not in named:
            return None
        words = ["allpairs", "train", named.pop("task"), "--recipe", request.recipe]
        flags = (
            request.variant.notes()
            | named
            | {
                "size": None if request.size == request.standard_size else request.size,
                "samples": request.samples and exact_count(request.samples),
                "minutes": request.minutes,
                "train_set": request.train_set and exact_count(request.train_set),
                "labels": request.labels and exact_count(request.labels),
                "eval_samples": request.eval_samples,
                "preset": self.preset,
                "seed": request.seed,
            }
        )
        for flag, value in flags.items():
            words += [] if value is None else [f"--{flag.replace('_', '-')}", str(value)]
        for flag, options in (("--model-option", request.model_options), ("--recipe-option", request.recipe_options)):
            for name, value in options.items():
                words += [flag, f"{name}={json.dumps(value, separators=(',', ':'))}"]
        return shlex.join(words)
