"""The named recipes, and what each picks for a task on small (CPU) and large (GPU) hardware."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from allpairs.data.curriculum import Stage
from allpairs.tasks import AllPairs, NaturalImages, Task
from allpairs.tasks.all_pairs import smallest_side
from allpairs.training.recipe import Recipe


@dataclass(frozen=True)
class Preset:
    recipe: Recipe
    model: str
    model_options: dict[str, Any] = field(default_factory=dict)  # for that model, if it is the one trained


def plain(task: Task, large: bool) -> Preset:
    """No surprises: the task itself, one canvas, AdamW."""
    recipe = Recipe(10_240_000 if large else 512_000, 256, weight_decay=0.01, warmup_steps=100, decay=0.3)
    return Preset(recipe, "compact")


def paper(task: Task, large: bool) -> Preset:
    natural = isinstance(task, NaturalImages)
    recipe = Recipe(10_000_000 if natural else 100_000_000, 600, optimizer="adam")
    return Preset(recipe, "typenet-natural" if natural else "typenet")


def _roomy_side(pairs: int) -> int:
    """A small canvas on which a scene rarely needs many attempts."""
    return 8 * ((smallest_side(pairs) + pairs + 6) // 8)


def _ladder(task: AllPairs, until: float, gate: float) -> tuple[Stage, ...]:
    """One pair, then more and more on small canvases, then the task itself."""
    rungs = [pairs for pairs in (1, 2, 4, 7, 12) if pairs < task.pairs]
    easier = tuple(
        Stage((f"{pairs}-{task.alphabet}",), _roomy_side(pairs), until * (n + 2) / (len(rungs) + 1), gate)
        for n, pairs in enumerate(rungs)
    )
    return (*easier, Stage((task.name,), task.size))


def fast(task: Task, large: bool) -> Preset:
    if not isinstance(task, AllPairs):
        return strict(task, large)
    recipe = Recipe(
        3_000_000 if large else 600_000,
        500 if large else 100,
        optimizer="muon",
        lr=0.005,
        warmup_steps=50,
        decay=0.6,
        stages=_ladder(task, 0.5, 0.95),
        replay_share=0.4,
    )
    options = {"types": 128} if large else {"widths": [16, 24, 48], "depths": [0, 1], "types": 128}
    return Preset(recipe, "fast", options)


def strict(task: Task, large: bool) -> Preset:
    if not isinstance(task, AllPairs):
        return Preset(Recipe(2_000_000, 500, "muon", 0.02, 2e-3, 0.1, 50, 0.8, label_smoothing=0.1), "compact")
    preset = fast(task, large)
    recipe = replace(preset.recipe, stages=(), agreement_until=0.3, replay_from=0.3)
    return Preset(recipe, "fast", preset.model_options | {"activation": "relu"})


RECIPES: dict[str, Callable[[Task, bool], Preset]] = {"fast": fast, "strict": strict, "paper": paper, "plain": plain}
