"""Each study's question at a laptop's scale: narrow models, smaller tasks, Muon, and one seed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from allpairs.models.typenet import NARROW
from allpairs.runs import ladder
from allpairs.studies import catalogue
from allpairs.studies.catalogue import Row

_TYPENET_RATES = {"lr": 0.03, "vector_lr": 0.01, "weight_decay": 0.03}
_MINING = {"replay_share": 0.4, "replay_from": 0.05}


def _small(row: Row, task: str, size: int | None, samples: int, recipe: str, **options: Any) -> Row:
    """The row with its model made narrow, and with `options` as those of the recipe."""
    typenet = row.model.startswith("typenet")
    return replace(
        row,
        task=task,
        size=size,
        samples=samples,
        recipe=recipe,
        model_options=(NARROW if typenet else {}) | row.model_options,
        recipe_options=(_TYPENET_RATES if typenet else {"lr": 0.03} if row.model == "fast" else {}) | options,
        eval_samples=ladder.TEST_SCENES,
    )


def _two_pairs(row: Row, **options: Any) -> Row:
    return _small(row, "2-4", 40, 120_000, "quick-curriculum", **_MINING, **options)


def pentomino() -> list[Row]:
    rows = {row.name: row for row in catalogue.pentomino().rows}
    tuned = rows["generic-486k-tuned"].recipe_options
    return [
        *(replace(rows[name], samples=15_000_000, recipe_options=tuned) for name in ("generic-486k", "generic-80k")),
        _small(rows["earlier-dense"], "pentomino", None, 100_000, "plain"),
        _small(rows["two-stage"], "pentomino", None, 60_000, "quick", lr=0.03),
        _small(rows["two-stage-hints"], "pentomino", None, 60_000, "quick", lr=0.03, hints=True),
        _small(rows["typenet"], "pentomino", None, 100_000, "quick"),
        rows["fast"],
    ]


def baselines() -> list[Row]:
    """The quick ladder's first rung, at the rate that its references chose. Deeper baselines take too long."""
    rows = {row.name: row for row in catalogue.baselines().rows}
    return [
        replace(
            _small(rows[name], "1-4", 32, ladder.SAMPLES, "quick"),
            model="typenet-small" if name == "typenet" else name,
            model_options={},
            recipe_options={"lr": 0.03},
        )
        for name in ("typenet", "relational", "convnet", "resnet18", "fast")
    ]


def difficulty() -> list[Row]:
    return [
        _small(
            Row(f"{model}-{n}-{n}", "", model, 0, "not in the paper"),
            f"{n}-{n}",
            24 + 8 * n,
            150_000,
            "quick-curriculum",
            **_MINING,
        )
        for model in ("typenet", "fast")
        for n in (2, 3, 4)
    ]


def training_set_size() -> list[Row]:
    return [
        _small(Row(f"{model}-{scenes}", "", model, 0, "not in the paper", train_set=scenes), "1-4", 32, 80_000, "quick")
        for model in ("typenet", "fast")
        for scenes in (300, 1000, 3000, 10_000, 30_000)
    ]


def ablations() -> list[Row]:
    """n is scaled with the model: 24 and 48 stand for 48 and 96."""
    rows = [row for row in catalogue.ablations().rows if "types" not in row.model_options]
    rows += [
        replace(row, name=f"n-{types // 2}", model_options={"types": types // 2})
        for row in catalogue.ablations().rows
        if (types := row.model_options.get("types"))
    ]
    return [_two_pairs(row) for row in rows]


def natural_images() -> list[Row]:
    def small(row: Row) -> Row:
        if row.model == "compact":
            return replace(row, samples=45_000)
        return replace(_small(row, row.task, None, 45_000, "quick"), eval_samples=None)

    return [small(row) for row in catalogue.natural_images().rows]


def extensions() -> list[Row]:
    def small(row: Row) -> Row:
        if not (stages := row.recipe_options.get("stages")):
            return _two_pairs(row)
        filtered = {"tasks": ["2-4"], "until": 0.7, "candidates": 2, "easiest_by": stages[0]["easiest_by"]}
        return _two_pairs(row, stages=[{"tasks": ["1-4"], "size": 32, "until": 0.5}, filtered, {"tasks": ["2-4"]}])

    return [small(row) for row in catalogue.extensions().rows]


# The full protocols of `separability`, `histogram` and `labels` already take minutes, so they only drop to one seed.
QUICK_STUDIES: dict[str, Callable[[], list[Row]]] = {
    rows.__name__.replace("_", "-"): rows
    for rows in (pentomino, baselines, difficulty, training_set_size, ablations, natural_images, extensions)
}
