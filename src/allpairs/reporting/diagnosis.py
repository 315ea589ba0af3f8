"""What a model's errors, on true scenes and by pair of odd types, say about it."""

from collections.abc import Mapping, Sequence
from typing import Any

from allpairs.reporting.runs import Run
from allpairs.reporting.scores import percent
from allpairs.reporting.tables import Table
from allpairs.tasks import AllPairs

Diagnosis = Mapping[str, Any]  # the fields of a Score, as in diagnosis.json
_LEAST_SCENES, _PAIRS_LISTED = 3, 21
_NEAR_CHANCE, _NEARLY_ALL = 0.4, 0.95


def error_rate(scenes: Mapping[str, Any]) -> float:
    return scenes["errors"] / scenes["scenes"] if scenes["scenes"] else 0.0


def type_names(diagnosis: Diagnosis) -> list[str]:
    return list(dict.fromkeys(name for pair in diagnosis["pairs"] for name in pair["types"]))


def true_scenes(diagnosis: Diagnosis) -> dict[str, int]:
    if "classes" in diagnosis:
        return dict(diagnosis["classes"][1])
    # Format version 1 has only built-in tasks, whose false scenes each belong to one pair.
    return {
        "scenes": diagnosis["count"] - sum(pair["scenes"] for pair in diagnosis["pairs"]),
        "errors": diagnosis["errors"] - sum(pair["errors"] for pair in diagnosis["pairs"]),
    }


def pairs_table(diagnosis: Diagnosis, note: str = "") -> Table:
    pairs = diagnosis["pairs"]
    worst = sorted(pairs, key=error_rate, reverse=True)[:_PAIRS_LISTED]
    groups = [*((" and ".join(pair["types"]), pair) for pair in worst), ("true scenes", true_scenes(diagnosis))]
    rows = [[name, f"{group['errors']:,}", f"{group['scenes']:,}"] for name, group in groups]
    header = "odd types" if len(worst) == len(pairs) else f"odd types (the worst {len(worst)} of {len(pairs)})"
    return Table([header, "errors", "scenes"], rows, note)


def advice(run: Run) -> str:
    """What to try, if the run is near chance."""
    if run.config is None or run.failure:
        return ""
    config = run.config
    if run.under_way:
        return "The run has not finished."
    if config.request.train_set and run.points and (run.points[-1].get("train_accuracy") or 0) > _NEARLY_ALL:
        return "It has learned its fixed training set by heart; try a larger --train-set, or on N-K --recipe count."
    task = config.task() if config.builtin_task else None
    if config.self_reported or not isinstance(task, AllPairs) or task.pairs == 1:
        return "Try more samples."
    if config.request.labels and config.request.recipe != "count":
        return "Try more labels, or --recipe count, which learns from scenes without them."
    if config.request.train_set or config.request.recipe == "fast" or len(config.stages) > 1:
        return "Try more samples, or a task with fewer pairs."
    return "Try more samples, a task with fewer pairs, or the curriculum of --recipe fast."


def _names(pairs: Sequence[Mapping[str, Any]]) -> str:
    return ", ".join(" with ".join(pair["types"]) for pair in pairs[:8]) + (", …" if len(pairs) > 8 else "")


def explanation(diagnosis: Diagnosis, advice: str = "") -> str:
    """`advice` is added if the model is no better than chance."""
    errors, count, true = diagnosis["errors"], diagnosis["count"], true_scenes(diagnosis)
    false = {"scenes": count - true["scenes"], "errors": errors - true["errors"]}
    if not errors:
        return "There are no errors."
    for wrong, right, answer in ((true, false, "false"), (false, true, "true")):
        if error_rate(wrong) > _NEARLY_ALL and right["scenes"] and error_rate(right) < 1 - _NEARLY_ALL:
            return (
                f"The model calls all or nearly all scenes {answer}, which is no better than chance. {advice}".strip()
            )
    if errors / count > _NEAR_CHANCE:
        level = "near chance" if errors / count < 1 - _NEAR_CHANCE else "worse than chance"
        return f"The model is {level}, so its errors say nothing about which types it confuses. {advice}".strip()
    on_true = f"It calls {true['errors']:,} of {true['scenes']:,} true scenes false." if true["errors"] else ""
    return f"{_on_false_scenes(diagnosis['pairs'], 1 - errors / count)} {on_true}".strip()


def _on_false_scenes(pairs: Sequence[Mapping[str, Any]], accuracy: float) -> str:
    """A model that has merged two types calls a scene true when just those two are odd."""
    judged = [pair for pair in pairs if pair["scenes"] >= _LEAST_SCENES]
    if merged := [pair for pair in judged if error_rate(pair) > 0.5]:
        return (
            f"Merged types: {_names(merged)}. That is {len(merged)} of {len(pairs)} pairs, which holds accuracy at "
            f"{percent(1 - len(merged) / (2 * len(pairs)))}; the model scores {percent(accuracy)}."
        )
    unjudged = len(pairs) - len(judged)
    verdict = f"{unjudged} of {len(pairs)} pairs have too few scenes to judge." if unjudged else "No types are merged."
    worst = max(pairs, key=lambda pair: pair["errors"])
    if not worst["errors"]:
        return verdict
    return f"{verdict} Most missed: {_names([worst])}, in {worst['errors']:,} of {worst['scenes']:,} scenes."
