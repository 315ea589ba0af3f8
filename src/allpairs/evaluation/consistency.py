"""Checks of a finished run's stored files against one another. Each yields what contradicts, in words."""

import math
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from itertools import pairwise
from pathlib import PurePath
from typing import Any

from allpairs.errors import AllPairsError
from allpairs.runs.config import Config
from allpairs.runs.metrics import LEVELS, MISTAKES_KEPT, chunk_length
from allpairs.runs.presets import RECIPES
from allpairs.runs.recipe import Phase
from allpairs.runs.recorder import next_point
from allpairs.runs.resolve import PRESETS, configure, fitted_to_model
from allpairs.tasks import Task

Points = list[dict[str, Any]]
# A preset may be tuned after a run was made, but whether these are on at all is what its name promises.
_INGREDIENTS = ("stages", "agreement_until", "replay_share", "hints", "trains", "cache", "unmix")


def differences(stated: Mapping[str, Any], found: Mapping[str, Any], source: str = "") -> Iterator[str]:
    for key, value in found.items():
        if key not in stated or stated[key] != value:
            said, is_ = (text if len(text := repr(each)) < 200 else "…" for each in (stated.get(key), value))
            yield f"{source}{key} is stated as {said} but is {'otherwise' if said == is_ else is_}"


def recipe_against_request(config: Config, task: Task) -> tuple[list[str], list[str]]:
    """Contradictions, and the settings that are not those of today's preset, which may have been tuned since."""
    request = config.request
    if config.self_reported or request.recipe not in RECIPES or config.preset not in PRESETS:
        stated = {"self_reported": config.self_reported, "recipe": request.recipe, "preset": config.preset}
        own = {"self_reported": True, "recipe": "own", "preset": "own", "recipe_name": "own"}
        stated |= {"recipe_name": config.recipe_name, "samples": config.recipe.samples}
        return list(differences(stated, own | {"samples": request.samples}, "the configuration's ")), []
    try:
        today = configure(replace(request, task=task.name), task, config.preset)  # a file may have been renamed
    except AllPairsError as error:
        return [f"the request cannot be run: {error}"], []
    # Only the model's code could tell whether it counts, and whether it takes any canvas.
    counts = config.recipe_name == today.recipe_name or "model" not in request.code
    variants = (_compared(config, fitted_to_model(today, counts, any_size)) for any_size in (True, False))
    return min(variants, key=lambda found: (len(found[0]), len(found[1])))


def _compared(config: Config, today: Config) -> tuple[list[str], list[str]]:
    request, stored, wanted = config.request, *map(_settings, (config, today))
    named = {key if "." in key else f"1.{key}" for key in request.recipe_options} - {"1.samples"}
    named |= {f"{n}.{key}" for n, each in enumerate(request.recipe_options.get("phases", ()), 1) for key in each}
    named |= {"preset", "recipe", "phases", *(f"model option {key}" for key in request.model_options)}
    if request.samples or "samples" in request.recipe_options:
        named = {key for key in named if not key.endswith(".samples")} | {"budget"}
    wrong, tuned = [], []
    for key in stored | wanted:
        if (has := stored.get(key)) != (asked := wanted.get(key)):
            name = key.rpartition(".")[2]
            label = key.removeprefix("1.")
            if key in named or name in ("optimizer", "loss") or (name in _INGREDIENTS and bool(has) != bool(asked)):
                values = "" if name == "stages" else f" ({has!r}, not {asked!r})"
                wrong.append(f"the recipe's {label} is not what the request for {request.recipe} gives{values}")
            else:
                tuned.append(label)
    if config.stages[-1].tasks != today.stages[-1].tasks and request.task not in config.stages[-1].tasks:
        wrong.append(f"the last stage does not train on {request.task}")
    return wrong, tuned


def _settings(config: Config) -> dict[str, Any]:
    phases = config.recipe.phases
    return {
        **{
            "preset": config.preset,
            "recipe": config.recipe_name,
            "phases": len(phases),
            "budget": config.recipe.samples,
        },
        **{f"{n}.{key}": value for n, phase in enumerate(phases, 1) for key, value in asdict(phase).items()},
        **{f"model option {key}": value for key, value in config.model_options.items()},
    }


def _step(phase: Phase) -> int:
    return phase.batch_size * max((stage.candidates for stage in phase.stages), default=1)


def _largest_step(phase: Phase) -> int:
    """The last step takes the rest of the budget, so that no batch is tiny."""
    return _step(phase) + max(_step(phase) // 2, 2 * _step(phase) // phase.batch_size)


def curve_against_itself(config: Config, task: Task, points: Points) -> Iterator[str]:
    length, chunk = config.held_out_length(task, "validation"), chunk_length(task.size**2)
    for point in points:
        errors, count, where = point["errors"], point["count"], f"at {point['samples']:,} samples the curve's"
        if not (0 <= errors <= count and count > 0 and point["accuracy"] == round(1 - errors / count, 6)):
            yield f"{where} accuracy does not follow from its errors and count"
        elif count != length and not (count < length and count % chunk == 0 and errors > length // LEVELS["99"]):
            yield f"{where} count is {count:,}, where validation has {length:,} scenes"
        if not (0 <= point["seconds"] < math.inf and 0 <= (point.get("train_accuracy") or 0) <= 1):
            yield f"{where} seconds or training accuracy are impossible"
    for before, after in pairwise(points):
        for key in ("samples", "seconds", "stage"):
            if after[key] < before[key]:
                yield f"at {after['samples']:,} samples the curve's {key} fell"


def curve_against_grid(config: Config, points: Points) -> Iterator[str]:
    """A point is taken at the first step that reaches the grid, and at the end."""
    late = max(_largest_step(phase) + phase.preparing_samples for phase in config.recipe.phases)
    late *= len(config.recipe.phases)
    for before, point in zip([0, *(each["samples"] for each in points)], points, strict=False):
        due = next_point(before)
        if point["samples"] >= due + late:
            yield f"the curve has no point at {due:,} samples"
        elif point["samples"] < due and point is not points[-1]:
            yield f"the curve's point at {point['samples']:,} samples is not on the grid"


def curve_against_budget(config: Config, points: Points) -> Iterator[str]:
    budget, minutes, end = config.sample_budget, config.request.minutes, points[-1]
    may_stop_early = minutes or config.self_reported
    if budget is not None and (end["samples"] > budget or (end["samples"] < budget and not may_stop_early)):
        yield f"the curve ends at {end['samples']:,} samples, but the budget is {budget:,}"
    if minutes and len(config.recipe.phases) == 1:
        early = end["samples"] != budget and end["seconds"] < 60 * minutes - 0.01
        if early or any(point["seconds"] > 60 * minutes + 1 for point in points[:-1]):
            yield f"the curve ends after {end['seconds']:g} seconds, but the budget is {minutes:g} minutes"


def curve_against_stages(config: Config, points: Points) -> Iterator[str]:
    """A stage ends at its share of the budget, and sooner only through a gate or a budget in minutes."""
    places, start = [], 0
    for phase in config.recipe.phases:
        stages = config.stages_of(phase)
        earliest = 0.0
        for stage in stages:
            latest = 1.0 if stage is stages[-1] or phase.cache else stage.until
            places.append((start + earliest * phase.samples, start + latest * phase.samples + _largest_step(phase)))
            earliest = earliest if stage.gate is not None else max(earliest, stage.until)
        start += phase.samples
    for point in points:
        stage, samples = point["stage"], point["samples"]
        if stage not in range(len(places)):
            yield f"the curve has stage {stage}, but the recipe's last is {len(places) - 1}"
            return
        early = samples < places[stage][0] and not config.request.minutes
        if early or (config.sample_budget and samples > places[stage][1]):
            yield f"the curve is in stage {stage} at {samples:,} samples, which the recipe does not allow"
            return


def command_against_request(config: Config, command: str | None) -> Iterator[str]:
    def words(text: str | None) -> list[str]:
        """Format version 1 kept only the name of a model's file."""
        return [PurePath(word).name if ".py:" in word else word for word in shlex.split(text or "")]

    if words(command) != words(config.command()):
        yield f"command is stated as {command!r} but is {config.command()!r}"


def diagnosis_against_result(diagnosis: Mapping[str, Any], result: Mapping[str, Any]) -> Iterator[str]:
    errors, count, mistakes = result["test_errors"], result["test_count"], diagnosis["mistakes"]
    yield from differences(diagnosis, {"split": "test", "count": count, "errors": errors}, "the diagnosis's ")
    indices = {each["index"] for each in mistakes if 0 <= each["index"] < count}
    if not len(indices) == len(mistakes) == min(errors, MISTAKES_KEPT):
        yield f"the diagnosis lists {len(indices)} distinct mistakes for {errors:,} errors"
    groups = [*diagnosis["pairs"], *diagnosis.get("classes", ())]
    if any(not 0 <= group["errors"] <= min(group["scenes"], errors) for group in groups):
        yield "the diagnosis has a pair or class with impossible errors"
    if "classes" in diagnosis:
        totals = [sum(group[key] for group in diagnosis["classes"]) for key in ("scenes", "errors")]
        if totals != [count, errors]:
            yield "the diagnosis's classes do not add up to the result"


def checkpoint_against_curve(config: Config, state: Mapping[str, Any], points: Points) -> Iterator[str]:
    end, phase = points[-1], config.recipe.phases[-1]
    stated = dict(zip(("samples", "stage", "train_loss", "train_accuracy"), state["counters"], strict=True))
    found = {key: end.get(key) for key in stated} | {"points": points[:-1], "phase": len(config.recipe.phases) - 1}
    yield from differences({**state, **stated}, found, "the checkpoint's ")
    if state["seconds"] > end["seconds"] + 0.001 or (
        state["seconds"] < points[-2:][0]["seconds"] - 0.001 and points[1:]
    ):
        yield f"the checkpoint's seconds are {state['seconds']:g}, but the curve ends at {end['seconds']:g}"
    steps, _, _, planned = state["loader"]["sampler"]["counters"]
    fed = state["loader"]["counters"][0]
    if (
        fed + state["phase_start"][0] != end["samples"]
        or planned < fed
        or (planned > fed and not config.request.minutes)
    ):
        yield "the checkpoint's sampler has not drawn the curve's samples"
    elif not (steps - 1) * phase.batch_size < planned <= (steps - 1) * _step(phase) + _largest_step(phase):
        yield f"the checkpoint's {steps:,} steps do not fit a batch of {phase.batch_size:,}"
    if "optimizer" not in config.request.code:
        group = state["optimizers"][0]["param_groups"][0]
        settings = {"weight_decay": phase.weight_decay} | ({"momentum": phase.momentum} if "momentum" in group else {})
        yield from differences(group, settings, "the checkpoint's ")
