"""From what a user asks for to a run's identity and configuration, with every check that needs no training."""

import hashlib
import json
import math
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from allpairs import tasks
from allpairs.data.sampler import STEPS_AHEAD, Stage
from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_BATCH_BYTES, MAX_COUNT, MAX_SCENES, MAX_SEED
from allpairs.quantities import parse_count
from allpairs.runs.config import Config, Request
from allpairs.runs.migrations import WITHOUT_AGREEMENT
from allpairs.runs.presets import DEFAULT_RECIPES, RECIPES
from allpairs.runs.recipe import Phase, Recipe
from allpairs.tasks import AllPairs, Task, Variant, alphabet_of, is_builtin
from allpairs.tasks.described import describe, digest
from allpairs.tasks.files import FileTask
from allpairs.tasks.pairs.alphabets import PAPER, Folder
from allpairs.tasks.pairs.task import smallest_side
from allpairs.tasks.registry import pairs_and_types

PRESETS = ("cpu", "gpu")
Count = int | str | None
_WITHOUT_CURRICULUM = {"fast": "strict", "typenet": "strict", "compare": "compare-strict"}
_OPTIMIZER_OPTIONS = {"optimizer", "lr", "vector_lr", "momentum", "weight_decay", "decay_first_only"}


def make_request(
    task: Task,
    model: str | None = None,
    recipe: str | None = None,
    seed: int = 0,
    samples: Count = None,
    minutes: float | None = None,
    train_set: Count = None,
    eval_samples: Count = None,
    preset: str | None = None,
    model_options: dict[str, Any] | None = None,
    recipe_options: dict[str, Any] | None = None,
    code: Iterable[str] = (),
    labels: Count = None,
) -> Request:
    """`code` lists the parts that the user brings. Their digests are left blank."""
    digests, recipe_options = dict.fromkeys(code, ""), _as_stored(recipe_options or {})
    if recipe is None:
        recipe = "plain" if "model" in digests else _default_recipe(task, model, train_set, labels)
    if recipe not in RECIPES:
        raise AllPairsError(f"the recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
    if preset not in (None, *PRESETS):
        raise AllPairsError(f"the preset must be cpu or gpu, not {preset!r}")
    if minutes is not None and not (isinstance(minutes, Real) and 0 < float(minutes) < math.inf):
        raise AllPairsError(f"the minutes must be a number above 0, not {minutes!r}")
    if eval_samples is not None:
        eval_samples = parse_count(eval_samples, "the number of evaluation samples", high=MAX_SCENES)
    if train_set is not None:
        train_set = parse_count(train_set, "the size of the training set", 2, task.length("train") or MAX_COUNT)
    if labels is not None:
        labels = parse_count(labels, "the number of labels", 2, train_set or task.length("train") or MAX_COUNT)
    if not is_builtin(task):
        digests |= {"data": task.digest} if type(task) is FileTask else {"task": _task_digest(task)}
    return Request(
        task.name,
        int(task.size),
        model or RECIPES[recipe](task, False).model,
        recipe,
        whole_number("the seed", seed, 0, MAX_SEED),
        None if samples is None else parse_count(samples, "the number of samples", low=2),
        _as_stored({"minutes": minutes})["minutes"],
        train_set,
        None if eval_samples == task.official_length("test") else eval_samples,
        preset,
        _as_stored(model_options or {}),
        recipe_options,
        digests,
        labels=labels,
        **Variant.of(task).notes(),
    )


def _default_recipe(task: Task, model: str | None, train_set: Count, labels: Count) -> str:
    if model is None and labels is not None and task.is_drawing and alphabet_of(task).fixed:
        return "count"
    recipe = DEFAULT_RECIPES.get(model or ("fast" if alphabet_of(task) == PAPER else "comparer"), "plain")
    return _WITHOUT_CURRICULUM.get(recipe, recipe) if (train_set, labels) != (None, None) else recipe


def merged_options(options: dict[str, Any] | None, **named: Any) -> dict[str, Any]:
    """The recipe's options, with those that have a keyword of their own."""
    named = {name: value for name, value in named.items() if value is not None}
    if twice := named.keys() & (options or {}).keys():
        raise AllPairsError(f"{min(twice)} is given twice, by itself and as a recipe option")
    return (options or {}) | named


def _task_digest(task: Task) -> str:
    """A sample of scenes could miss a setting that matters rarely, so the task's plain attributes count too."""
    values = {name: getattr(task, name, None) for name in dir(task) if not name.startswith("_") and name != "named_by"}
    plain = {name: str(each) for name, each in values.items() if isinstance(each, str | Real | np.generic)}
    return hashlib.sha256(json.dumps([digest(task), plain]).encode()).hexdigest()[:16]


def _plain_value(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(str(value))  # so that float32 0.01 is 0.01
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"{type(value).__name__} is neither")


def _as_stored(options: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(options, allow_nan=False, default=_plain_value)))
    except (TypeError, ValueError) as error:
        raise AllPairsError(f"options must be finite numbers, text, or lists of those: {error}") from None


def configure(request: Request, task: Task, default_preset: str) -> Config:
    """For a model of the user's, `fitted_to_model` finishes this once the model is built."""
    if request.samples and "samples" in request.recipe_options:
        raise AllPairsError("samples is given twice, by itself and as a recipe option")
    if "optimizer" in request.code and (idle := _OPTIMIZER_OPTIONS & request.recipe_options.keys()):
        raise AllPairsError(f"an optimizer of your own has its own settings; leave out {min(idle)}")
    if not request.labels and any(key.endswith("labelled_share") for key in request.recipe_options):
        raise AllPairsError("labelled_share has no effect without --labels")
    preset_name = request.preset or default_preset
    preset = RECIPES[request.recipe](task, preset_name == "gpu")
    recipe = _with_room(preset.recipe, task).with_options(
        request.recipe_options | ({"samples": request.samples} if request.samples else {})
    )
    presets_model = request.model in (preset.model, *preset.variants) and "model" not in request.code
    model_options = (_as_stored(preset.model_options) if presets_model else {}) | request.model_options
    config = Config(request, task.version, preset_name, recipe, model_options, recipe_name=request.recipe)
    config = with_task_described(config, task)
    if _has_agreement(preset.recipe) and not _has_agreement(recipe):
        config = _without_agreement(config)
    for phase in recipe.phases:
        _check_stages(config, phase, task)
    return config if "model" in request.code else fitted_to_model(config, counts=request.model in ("fast", "counter"))


def _with_room(recipe: Recipe, task: Task) -> Recipe:
    """A preset's small canvases are for the paper's symbols, and others need more room."""

    def widened(stage: Stage) -> Stage:
        sides = [smallest_side(each[0], alphabet_of(task)) for each in map(pairs_and_types, stage.tasks) if each]
        return replace(stage, size=max([stage.size, *sides])) if stage.size else stage

    return Recipe.of(*(replace(phase, stages=tuple(map(widened, phase.stages))) for phase in recipe.phases))


def with_task_described(config: Config, task: Task) -> Config:
    description, symbols = None if is_builtin(task) else describe(task), alphabet_of(task)
    config = replace(config, symbols_description=symbols.describe() if isinstance(symbols, Folder) else None)
    return replace(config, task_description=description, named_by=config.named_by | task.named_by)


def fitted_to_model(config: Config, counts: bool, any_size: bool = True) -> Config:
    """Only a counting model can take the agreement loss, and only one of `any_size` a curriculum's small canvases."""
    if _has_agreement(config.recipe) and not counts:
        if "agreement_" in json.dumps(config.request.recipe_options):
            raise AllPairsError("the agreement loss is for a CountingNet, whose counts it compares")
        config = _without_agreement(config)
    if any_size:
        return config
    size = config.request.size
    phases = [
        replace(each, stages=tuple(replace(stage, size=size) for stage in each.stages)) for each in config.recipe.phases
    ]
    return replace(config, recipe=Recipe.of(*phases))


def _has_agreement(recipe: Recipe) -> bool:
    return any(phase.agreement_until for phase in recipe.phases)


def _without_agreement(config: Config) -> Config:
    name = WITHOUT_AGREEMENT.format(config.request.recipe)
    return replace(config, recipe=config.recipe.each_phase(agreement_until=0.0), recipe_name=name)


def _check_stages(config: Config, phase: Phase, task: Task) -> None:
    stages = config.stages_of(phase)
    fed = [each for stage in config.stage_tasks(task, phase) for each in stage]
    if not isinstance(task, AllPairs) and any(each is not task for each in fed):
        raise AllPairsError(f"easier tasks are for N-K tasks, not for {task.name}")
    if isinstance(task, AllPairs) and not all(isinstance(each, AllPairs) for each in fed):
        raise AllPairsError(f"the stages of {task.name} must be N-K tasks")
    if config.request.train_set and len({(each.name, each.size) for each in fed}) > 1:
        raise AllPairsError(
            "a fixed training set is of one task, so it cannot follow a curriculum; use --recipe strict"
        )
    if config.request.labels and (any(each is not task for each in fed) or any(s.candidates > 1 for s in stages)):
        raise AllPairsError("few labels are those of the task's first scenes, so they cannot follow a curriculum")
    if config.request.labels and (phase.hints or (phase.cache and phase.share_of_labelled(False) < 1)):
        raise AllPairsError("with few labels a phase cannot have hints, and a cache holds labelled scenes only")
    if stages[-1].gate is not None:
        raise AllPairsError("the last stage cannot have a gate")
    most_candidates = max(stage.candidates for stage in stages)
    if phase.samples < 2 * most_candidates:
        raise AllPairsError(f"keeping one scene in {most_candidates} needs at least {2 * most_candidates} samples")
    if phase.batch_size * most_candidates * max(each.size for each in fed) ** 2 * STEPS_AHEAD > MAX_BATCH_BYTES:
        raise AllPairsError(f"a batch of {phase.batch_size:,} is too large for this canvas; lower --batch-size")


def task_to_score(
    config: Config,
    task: str | Path | Task | None,
    size: int | None = None,
    data_dir: str | Path | None = None,
    symbols: str | Path | None = None,
    corruption: str | None = None,
    csv: str | Path | None = None,
    label_column: str | int | None = None,
) -> Task:
    """The run's own task, or one that is named. That keeps the run's symbols and corruption unless others are given."""
    labels: dict[str, Any] = {"csv": csv, "label_column": label_column}
    if task is None or isinstance(task, Task):
        return tasks.task(task or config.task(), size, data_dir, symbols=symbols, corruption=corruption, **labels)
    corruption = config.request.corruption if corruption is None else corruption
    if not pairs_and_types(task):
        task, labels = tasks.task(task, **labels), {}
    inherits = symbols is None and (pairs_and_types(task) or isinstance(task, AllPairs))
    chosen = config.alphabet if inherits and config.alphabet != PAPER else symbols
    return tasks.task(task, size, data_dir, symbols=chosen, corruption=corruption, **labels)


def preset_for(device_type: str) -> str:
    return "cpu" if device_type == "cpu" else "gpu"
