"""From what a user asks for to a run's identity and configuration, with every check that needs no training."""

import json
import math
from dataclasses import asdict, replace
from typing import Any

from allpairs.data.sampler import STEPS_AHEAD
from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_BATCH_BYTES, MAX_COUNT, MAX_SCENES, MAX_SEED
from allpairs.quantities import parse_count
from allpairs.tasks import AllPairs, Task
from allpairs.runs.config import Config, Request
from allpairs.runs.presets import RECIPES
from allpairs.runs.recipe import Recipe

PRESETS = ("cpu", "gpu")
Count = int | str | None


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
    code: dict[str, str] | None = None,
) -> Request:
    if recipe is None:
        ours = model is None or (model == "fast" and "model" not in (code or {}))
        recipe = "plain" if not ours else "fast" if train_set is None else "strict"
    if recipe not in RECIPES:
        raise AllPairsError(f"the recipe must be one of {', '.join(RECIPES)}, not {recipe!r}")
    if preset not in (None, *PRESETS):
        raise AllPairsError(f"the preset must be cpu or gpu, not {preset!r}")
    if minutes is not None and not (isinstance(minutes, int | float) and 0 < minutes < math.inf):
        raise AllPairsError(f"the minutes must be a number above 0, not {minutes!r}")
    if eval_samples is not None:
        eval_samples = parse_count(eval_samples, "the number of evaluation samples", high=MAX_SCENES)
    if train_set is not None:
        train_set = parse_count(train_set, "the size of the training set", 2, task.length("train") or MAX_COUNT)
    return Request(
        task.name,
        task.size,
        model or RECIPES[recipe](task, False).model,
        recipe,
        whole_number("the seed", seed, 0, MAX_SEED),
        None if samples is None else parse_count(samples, "the number of samples", low=2),
        minutes,
        train_set,
        None if eval_samples == task.official_length("test") else eval_samples,
        preset,
        _as_stored(model_options or {}),
        _as_stored(recipe_options or {}),
        code or {},
    )


def _as_stored(options: dict[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(options, allow_nan=False)))
    except (TypeError, ValueError) as error:
        raise AllPairsError(f"options must be finite numbers, text, or lists of those: {error}") from None


def configure(request: Request, task: Task, default_preset: str) -> Config:
    preset_name = request.preset or default_preset
    preset = RECIPES[request.recipe](task, preset_name == "gpu")
    own_model = request.model == preset.model and "model" not in request.code
    recipe = replace(preset.recipe, samples=request.samples or preset.recipe.samples)
    if not own_model:
        recipe = replace(recipe, agreement_until=0.0)
    recipe = Recipe.from_dict(asdict(recipe) | request.recipe_options)
    model_options = (_as_stored(preset.model_options) if own_model else {}) | request.model_options
    config = Config(request, task.version, preset_name, recipe, model_options)
    _check_stages(config, task)
    return config


def on_one_canvas(config: Config) -> Config:
    """For a model that does not declare `any_size = True`."""
    stages = tuple(replace(stage, size=config.request.size) for stage in config.recipe.stages)
    return replace(config, recipe=replace(config.recipe, stages=stages))


def _check_stages(config: Config, task: Task) -> None:
    fed = {each for stage in config.stage_tasks() for each in stage}
    if not isinstance(task, AllPairs) and fed != {task}:
        raise AllPairsError(f"easier tasks are for N-K tasks, not for {task.name}")
    if isinstance(task, AllPairs) and not all(isinstance(each, AllPairs) for each in fed):
        raise AllPairsError(f"the stages of {task.name} must be N-K tasks")
    if config.request.train_set and len(fed) > 1:
        raise AllPairsError(
            "a fixed training set is of one task, so it cannot follow a curriculum; use --recipe strict"
        )
    if config.stages[-1].gate is not None:
        raise AllPairsError("the last stage cannot have a gate")
    most_candidates = max(stage.candidates for stage in config.stages)
    if config.recipe.samples < 2 * most_candidates:
        raise AllPairsError(f"keeping one scene in {most_candidates} needs at least {2 * most_candidates} samples")
    if config.recipe.batch_size * most_candidates * max(each.size for each in fed) ** 2 * STEPS_AHEAD > MAX_BATCH_BYTES:
        raise AllPairsError(f"a batch of {config.recipe.batch_size:,} is too large for this canvas; lower --batch-size")


def preset_for(device_type: str) -> str:
    return "cpu" if device_type == "cpu" else "gpu"
