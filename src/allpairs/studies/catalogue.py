"""The paper's experiments, as data. Budgets that the paper leaves open are ours; docs/paper.md says which."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from allpairs import tasks
from allpairs.models.typenet import ACTIVATIONS
from allpairs.reporting.paper import PUBLISHED
from allpairs.runs.presets import count

_M = 1_000_000


@dataclass(frozen=True)
class Row:
    name: str
    task: str
    model: str
    samples: int
    paper: str = ""  # what the paper found
    seeds: int = 10
    recipe: str = "paper"
    size: int | None = None
    train_set: int | None = None
    labels: int | None = None
    eval_samples: int | None = None
    model_options: dict[str, Any] = field(default_factory=dict)
    recipe_options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    question: str
    rows: list[Row]
    by_set_size: bool = False  # the figure: accuracy against distinct labelled scenes, not against samples


def _fast(task: str, samples: int, name: str = "fast", model: str = "fast", **options: Any) -> Row:
    return Row(name, task, model, samples, "not in the paper", recipe="strict", **options)


def _typenet(name: str, paper: str, **model_options: Any) -> Row:
    return Row(name, "4-4", "typenet", 100 * _M, paper, model_options=model_options)


def pentomino() -> Study:
    def row(name: str, model: str, samples: int, paper: str, train_set: int, **recipe_options: Any) -> Row:
        options = {"batch_size": 256, **recipe_options}
        return Row(
            name, "pentomino", model, samples, paper, train_set=train_set, eval_samples=54_000, recipe_options=options
        )

    earlier = {"optimizer": "adadelta", "lr": 1.0, "weight_decay": 1e-5}
    tuned = {"optimizer": "adamw", "batch_size": 1024, "lr": 3e-3, "decay": 0.7, "label_smoothing": 0.1}
    tuned |= {"warmup_steps": 50, "weight_decay": 0.12, "decay_first_only": True}
    shifted = tuned | {"weight_decay": 0.05, "replay_share": 0.9, "replay_hardest": 1.0}
    return Study(
        "Does a generic network solve Pentomino without hints?",
        [
            row("generic-486k", "dense", 100 * _M, "100%", 486_000, decay=0.5),
            row("generic-80k", "dense", 100 * _M, "1% error", 80_000, decay=0.5),
            row("generic-486k-tuned", "dense", 200 * _M, "not in the paper", 486_000, **tuned),
            row("generic-80k-shifted", "dense", 40 * _M, "not in the paper", 80_000, **shifted),
            row("earlier-dense", "earlier-dense", 500 * _M, "begins to learn after 1,000 passes", 486_000, **earlier),
            row("two-stage", "two-stage", 20 * _M, "6.7% error", 80_000, **earlier),
            row("two-stage-hints", "two-stage", 20 * _M, "no figure", 80_000, **earlier, hints=True),
            row("typenet", "typenet", 10 * _M, "solves it", 486_000),
            _fast("pentomino", 500_000, train_set=486_000, eval_samples=54_000),
        ],
    )


def baselines() -> Study:
    rows = [
        Row(row.model, "4-4", row.model, 100 * _M, row.accuracy, row.runs) for row in PUBLISHED if row.task == "4-4"
    ]
    return Study("Which models solve 4-4 in 100M samples?", [*rows, _fast("4-4", 3 * _M)])


def difficulty() -> Study:
    published = [row for row in PUBLISHED if row.model == "typenet"]
    rows = [Row(f"typenet-{row.task}", row.task, "typenet", 200 * _M, row.accuracy) for row in published]
    rows += [_fast(row.task, 6 * _M, f"fast-{row.task}") for row in published]
    return Study("How do the samples needed grow from 4-4 to 7-7?", rows)


def training_set_size() -> Study:
    found = {10: "below 90%", 30: "varies most", 100: "the fewest for 90%", 500: "the fewest for 100%"}
    rows = [Row(f"typenet-{k}k", "4-4", "typenet", 100 * _M, paper, train_set=1000 * k) for k, paper in found.items()]
    rows += [_fast("4-4", 3 * _M, f"fast-{k}k", train_set=1000 * k) for k in found]
    return Study("How many distinct scenes does 4-4 need?", rows, by_set_size=True)


def ablations() -> Study:
    notes = {"softmax": "100%, least variance", "softmax-rows": "the authors' code", "identity": "100%, most versatile"}
    kinds = [name for name in ACTIVATIONS if name != "zero"]
    rows = [_typenet(name, notes.get(name, "no figure"), activations=[name, name]) for name in kinds]
    rows += [_typenet("k-1", "100%, about 10M samples later", activations=["softmax"])]
    rows += [_typenet("k-3", "100%", activations=["softmax"] * 3)]
    rows += [_typenet("n-48", "100%", types=48), _typenet("n-96", "100%, slightly sooner", types=96)]
    return Study("What do TypeNet's activation, k, n and softmax axis change on 4-4?", rows)


def natural_images() -> Study:
    published = [row for row in PUBLISHED if not row.task[0].isdigit()]
    rows = [Row(f"{row.task}-{row.model}", row.task, row.model, 10 * _M, row.accuracy, row.runs) for row in published]
    tasks = dict.fromkeys(row.task for row in published)
    rows += [_fast(task, 3 * _M, f"{task}-compact", "compact", seeds=4) for task in tasks]
    return Study("Does TypeNet also classify natural images?", rows)


def separability() -> Study:
    options = {"widths": [16, 32, 64]}
    row = Row("convolutional", "symbols", "compact", 350_000, "100%", recipe="strict", model_options=options)
    return Study("Can a simple convolutional network tell the 18 symbols apart?", [row])


def histogram() -> Study:
    row = Row("dense", "histogram-4-4", "dense", _M, "solves it easily", recipe="strict")
    return Study("Is 4-4 easy given the true count of each type?", [row])


def extensions() -> Study:
    def filtered(name: str, easiest_by: str) -> Row:
        stages = [
            {"tasks": ["4-4"], "until": until, "candidates": candidates, "easiest_by": easiest_by}
            for until, candidates in ((0.1, 4), (0.2, 2), (1.0, 1))
        ]
        return Row(name, "4-4", "typenet", 100 * _M, "future work", recipe_options={"stages": stages})

    return Study(
        "Do the variants that the paper names, and its future work, help on 4-4?",
        [
            _typenet("published", "1.000 ± 0.000"),
            Row("natural-variant", "4-4", "typenet-natural", 100 * _M, "solves it"),
            _typenet("restricted-sums", "not studied", regions=[2]),
            _typenet("attention", "not studied", attention=True),
            filtered("supervised-curriculum", "types"),
            filtered("unsupervised-curriculum", "ink"),
            _typenet("multi-scale", "future work", regions=[1, 2, 4]),
            _typenet("annealing", "future work", anneal=4.0),
            _typenet("residual", "future work", residual=True),
        ],
    )


def labels() -> Study:
    budget = count(tasks.builtin("4-4"), large=False).recipe.samples
    rows = [
        Row(f"counter-{n}", "4-4", "counter", budget, "needs 100k for 90%", seeds=3, recipe="count", labels=n)
        for n in (10, 30, 100, 1000, 10_000)
    ]
    return Study("How few labels does 4-4 need, if scenes without them are free?", rows, by_set_size=True)


STUDIES: dict[str, Callable[[], Study]] = {
    study.__name__.replace("_", "-"): study
    for study in (
        pentomino,
        baselines,
        difficulty,
        training_set_size,
        ablations,
        natural_images,
        separability,
        histogram,
        extensions,
        labels,
    )
}
