"""The named recipes, and what each picks for a task on small (CPU) and large (GPU) hardware."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from allpairs.data.sampler import Stage
from allpairs.runs import ladder
from allpairs.runs.recipe import Phase, Recipe
from allpairs.tasks import AllPairs, Histogram, NaturalImages, Pentomino, Task, alphabet_of, is_builtin


@dataclass(frozen=True)
class Preset:
    recipe: Recipe
    model: str
    model_options: dict[str, Any] = field(default_factory=dict)  # for that model, if it is the one trained
    variants: tuple[str, ...] = ()  # other models that get those options too


def plain(task: Task, large: bool) -> Preset:
    """No surprises: the task itself, one canvas, AdamW."""
    phase = Phase(10_240_000 if large else 512_000, 256, weight_decay=0.01, warmup_steps=100, decay=0.3)
    return Preset(Recipe.of(phase), "compact")


def paper(task: Task, large: bool) -> Preset:
    natural = isinstance(task, NaturalImages)
    phase = Phase(10_000_000 if natural else 100_000_000, 600, optimizer="adam")
    model = "typenet-natural" if natural else "typenet"
    return Preset(Recipe.of(phase), model, {"fused": False}, ("typenet", "typenet-natural"))  # torch's own arithmetic


_MUON = Phase(2, 500, "muon", lr=0.007, vector_lr=7e-4, weight_decay=0.05, warmup_steps=50, decay=0.7)
_CLASSIFIER = replace(
    _MUON, samples=200_000, batch_size=200, lr=0.06, vector_lr=0.02, momentum=0.7, decay=1.0, label_smoothing=0.2
)
_SMALL_MODEL = {"sparse": True}
_WIDE_MODEL = {"widths": [32, 96, 192], "depths": [1, 2], "types": 192}
_PAPERS_LARGEST = 8
_SIZED_LIKE = AllPairs(4, 4, 76)

# Rungs of the curriculum: the numbers of pairs that are mixed, their canvas, and where the rung ends. Odd and even
# numbers are mixed, or else half a count for every symbol would pass as none. Small canvases are cheap.
_GATED_RUNGS = (((1,), 32, 0.35), ((1, 2), 40, 0.45))
_CPU_RUNGS = (((2,), 40, 0.65), ((2, 3), 48, 0.85), ((3, 4), 64, 0.92))
_GPU_RUNGS = (((3, 4), 64, 0.65), ((6, 7), 88, 0.92))


def _sparse_model(task: AllPairs) -> dict[str, Any]:
    if task.alphabet <= 4:
        return _SMALL_MODEL
    return _SMALL_MODEL | {"widths": [32, 64, 96], "types": 64 if task.alphabet <= _PAPERS_LARGEST else 192}


def _curriculum(task: AllPairs, large: bool) -> tuple[Stage, ...]:
    def stage(pairs: tuple[int, ...], side: int, until: float = 1.0, gate: float | None = None) -> Stage:
        return Stage(tuple(f"{n}-{task.alphabet}" for n in pairs if n), min(side, task.size), until, gate)

    gate = 0.95 if task.alphabet <= _PAPERS_LARGEST else 0.98
    rungs = [(*rung, gate) for rung in _GATED_RUNGS] + [(*rung, None) for rung in (_GPU_RUNGS if large else _CPU_RUNGS)]
    last = stage((task.pairs, task.pairs - 1), task.size)
    if task.pairs > _PAPERS_LARGEST:  # fewer types give large counts, so that the cosines keep their period
        fewer = (f"{task.pairs}-{alphabet}" for alphabet in (2, 4, 9) if alphabet < task.alphabet)
        last = replace(last, tasks=(*2 * last.tasks, *fewer))
    return (*(stage(*rung) for rung in rungs if max(rung[0]) < task.pairs), last)


def fast(task: Task, large: bool) -> Preset:
    """The curriculum track: one pair, then more, with replay of hard scenes."""
    if not isinstance(task, AllPairs):
        return strict(task, large)
    phase = replace(_MUON, stages=_curriculum(task, large), replay_from=0.03, replay_share=0.4)
    effort = min(task.pairs, 18) * task.alphabet
    if not large:
        phase = replace(phase, samples=100_000 * (effort + 1), batch_size=200, lr=0.015, weight_decay=0.1, decay=0.6)
        if effort <= 16 and task.alphabet <= 4:
            phase = replace(phase, samples=200_000 + 50_000 * effort, batch_size=400, lr=0.022)
            return Preset(Recipe.of(phase), "fast", _SMALL_MODEL | {"sampled": True})
        return Preset(Recipe.of(phase), "fast", _sparse_model(task))
    if max(task.pairs, task.alphabet) <= _PAPERS_LARGEST:
        return Preset(Recipe.of(replace(phase, samples=1_000_000 * max(effort // 16, 2))), "fast")
    phase = replace(phase, samples=1_000_000 * (6 + effort // 20), batch_size=1000)
    return Preset(Recipe.of(phase), "fast", _WIDE_MODEL)


def strict(task: Task, large: bool) -> Preset:
    """The strict track: the task itself, first with the agreement loss and then with replay."""
    if isinstance(task, Pentomino):
        return Preset(Recipe.of(replace(_MUON, samples=500_000, batch_size=100)), "fast", _SMALL_MODEL)
    if isinstance(task, Histogram):
        return Preset(Recipe.of(Phase(1_000_000, 256, "adam", lr=0.02, decay=0.5)), "dense", {"widths": [128, 64]})
    if not isinstance(task, AllPairs) and (is_builtin(task) or not task.is_drawing):
        phase = replace(_CLASSIFIER, samples=3_000_000, batch_size=500) if large else _CLASSIFIER
        return Preset(Recipe.of(phase), "compact", {"mirrored": isinstance(task, NaturalImages) and task.mirrors})
    like = task if isinstance(task, AllPairs) else _SIZED_LIKE  # a user's drawings do not tell their types
    effort = like.pairs * like.alphabet
    samples, agreement = (3_000_000, 0.3) if effort <= 16 else (12_000_000, 0.15) if effort <= 64 else (24_000_000, 0.3)
    gap = 16 if task.size > 80 else 12
    phase = replace(
        _MUON, samples=samples, agreement_until=agreement, agreement_gap=gap, replay_from=agreement, replay_share=0.4
    )
    if not large:
        phase = replace(phase, batch_size=250, lr=0.008, vector_lr=1.5e-3, decay=0.6)
        if effort <= 16:  # replay waits for the head, which the end of the agreement loss unsettles
            phase = replace(phase, samples=1_200_000, agreement_until=0.55, replay_from=0.65)
        elif effort <= 64:
            phase = replace(phase, samples=4_000_000, agreement_until=0.3, replay_from=0.36)
        return Preset(Recipe.of(phase), "fast", _sparse_model(like))
    return Preset(Recipe.of(phase), "fast", {"types": 64 if like.alphabet <= _PAPERS_LARGEST else 192})


def quick(task: Task, large: bool) -> Preset:
    """The quick ladder's, which is the same for every model and device."""
    phase = replace(
        _MUON,
        samples=ladder.SAMPLES,
        batch_size=128,
        lr=0.01,
        vector_lr=0.0025,
        momentum=0.9,
        warmup_steps=30,
        decay=0.5,
        bfloat16=True,
    )
    return Preset(Recipe.of(phase), "fast", _SMALL_MODEL)


def quick_curriculum(task: Task, large: bool) -> Preset:
    """One pair for half of the budget, and then each further number of pairs for an equal share of the rest."""
    preset = quick(task, large)
    if not isinstance(task, AllPairs) or task.pairs == 1:
        return preset
    sides = [*list(ladder.RUNGS.values())[: task.pairs - 1], *[task.size] * task.pairs]
    stages = tuple(
        Stage((f"{n + 1}-{task.alphabet}",), min(sides[n], task.size), round(0.5 + 0.5 * n / (task.pairs - 1), 3))
        for n in range(task.pairs)
    )
    return replace(preset, recipe=preset.recipe.each_phase(stages=stages))


_TYPES = replace(
    _MUON, batch_size=100, lr=0.06, vector_lr=0.015, momentum=0.9, weight_decay=0.04, decay=0.8, bfloat16=True
)
_HEAD = replace(_MUON, lr=0.02, vector_lr=0.003, weight_decay=0.1, bfloat16=True, trains=("head",), reset=True)
_FINE_TUNING = replace(_TYPES, lr=0.002, vector_lr=0.001, weight_decay=0.01, decay=1.0, replay_share=0.4)
_MOST_PAIRS_AT_ONCE = 6  # with more, a fresh head lumps types together unless it also sees scenes of fewer pairs


def typenet(task: Task, large: bool) -> Preset:
    """Ours: the types on small scenes, the head on cached histograms, then both, then the head again."""
    if not isinstance(task, AllPairs):
        return Preset(Recipe.of(replace(_TYPES, samples=300_000, lr=0.03)), "typenet-small")
    one, two = (Stage((f"{n}-{task.alphabet}",), min(side, task.size)) for n, side in ((1, 30), (2, 40)))
    stages = (replace(one, until=0.1), two) if task.pairs > 1 else (one,)
    effort = min(task.pairs, _PAPERS_LARGEST) * task.alphabet
    types = replace(_TYPES, samples=200_000 * task.alphabet, stages=stages, replay_from=0.03, replay_share=0.4)
    head = replace(_HEAD, samples=100_000 * effort, cache=3000 * effort)
    tuning = replace(_FINE_TUNING, samples=15_000 * task.alphabet)
    last_head = replace(head, samples=250_000 * effort, cache=10_000 * effort, lr=0.01, reset=False)
    if task.pairs > _MOST_PAIRS_AT_ONCE:
        mixed = Stage(tuple(f"{n}-{task.alphabet}" for n in (2, (task.pairs + 1) // 2, *3 * [task.pairs])), task.size)
        head = replace(head, stages=(mixed,), cache=2000 * effort)
        tuning = replace(tuning, stages=(mixed,), samples=8000 * task.alphabet)
        last_head = replace(last_head, cache=6000 * effort)
    return Preset(Recipe.of(types, head, tuning, last_head), "typenet-small")


def typenet_short(task: Task, large: bool) -> Preset:
    """For the published size on a CPU: fewer samples, no fine-tuning, and a second head only if the first saw a mix."""
    types, *later = typenet(task, large).recipe.phases
    if not later:
        return Preset(Recipe.of(types), "typenet")
    stages = (replace(types.stages[0], until=0.17), types.stages[1]) if len(types.stages) > 1 else types.stages
    types = replace(types, samples=types.samples * 3 // 10, batch_size=64, lr=0.035, stages=stages)
    head, _, last_head = later
    return Preset(Recipe.of(types, head, last_head) if head.stages else Recipe.of(types, head), "typenet")


_AGREEMENT = replace(
    _MUON, samples=300_000, batch_size=250, lr=0.015, vector_lr=1.5e-3, weight_decay=0.02, decay=0.5, augment=True
)
_LOCKING = replace(
    _AGREEMENT, samples=200_000, lr=0.01, weight_decay=0.05, loss="periodicity", unmix=20_000, trains=("trunk",)
)
_SHARPENING = replace(_LOCKING, samples=1_100_000, lr=0.012, decay=0.8, replay_from=0.02, replay_share=0.4)
_RULE = Phase(300_000, 200, "adam", lr=0.05, decay=0.7, l1=0.002, trains=("head.rule",), cache=10_000)


def count(task: Task, large: bool) -> Preset:
    """Find the types and their counts without labels, and then learn the rule on those counts."""
    like = task if isinstance(task, AllPairs) else _SIZED_LIKE
    unlabelled = replace(_AGREEMENT, loss="distant-agreement"), _LOCKING, _SHARPENING
    phases = (replace(each, samples=each.samples * max(round(like.alphabet / 4), 1)) for each in unlabelled)
    options = _sparse_model(like) | {"sparse": not large, "most_types": 12 if like.alphabet <= _PAPERS_LARGEST else 24}
    return Preset(Recipe.of(*phases, _RULE), "counter", options)


_COMPARING = replace(
    _MUON,
    samples=400_000,
    batch_size=100,
    lr=0.02,
    vector_lr=0.01,
    momentum=0.9,
    weight_decay=0.03,
    replay_from=0.05,
    replay_share=0.3,
)
_COMPARING_RUNGS = ((1, 40, 0.1), (2, 48, 0.7))
_CLUSTERING = Phase(4000, 100, "adam", lr=0.001, unmix=1000, trains=("head",))


def compare_strict(task: Task, large: bool) -> Preset:
    """Fixed types stand upright, and get a last phase that clusters them into counts."""
    if not (isinstance(task, AllPairs) and alphabet_of(task).fixed):
        return Preset(Recipe.of(_COMPARING), "comparer")
    phase = replace(_COMPARING, samples=50_000 * min(task.alphabet, 20))
    return Preset(Recipe.of(phase, _CLUSTERING), "comparer", {"upright": True, "even": True})


def compare(task: Task, large: bool) -> Preset:
    """Learn what is alike from one pair, and where the objects are from two pairs on a crowded canvas."""
    preset = compare_strict(task, large)
    if not isinstance(task, AllPairs):
        return preset
    easier = [Stage((f"{n}-{task.alphabet}",), min(side, task.size), until) for n, side, until in _COMPARING_RUNGS]
    first, *rest = preset.recipe.phases
    stages = (*easier[: task.pairs - 1], Stage((task.name,), task.size))
    return replace(preset, recipe=Recipe.of(replace(first, stages=stages), *rest))


RECIPES: dict[str, Callable[[Task, bool], Preset]] = {
    "fast": fast,
    "strict": strict,
    "count": count,
    "compare": compare,
    "compare-strict": compare_strict,
    "typenet": typenet,
    "typenet-short": typenet_short,
    "paper": paper,
    "plain": plain,
    "quick": quick,
    "quick-curriculum": quick_curriculum,
}
# The recipe that a model gets when none is named. Any other model gets `plain`.
DEFAULT_RECIPES = {"fast": "fast", "counter": "count", "comparer": "compare", "typenet-small": "typenet"}
