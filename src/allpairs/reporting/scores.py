"""An entry's figures, in words."""

import json
import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from allpairs.quantities import rough_count, rough_duration
from allpairs.reporting.runs import Entry, Run, quartiles
from allpairs.reporting.tables import Table
from allpairs.runs.metrics import exact_interval


def percent(share: float) -> str:
    """Never 100% with an error left."""
    return "100%" if share == 1 else f"{min(100 * share, 99.999):.{3 if share > 0.999 else 2}f}%"


def with_interval(errors: int, count: int) -> str:
    low, high = exact_interval(errors, count)
    return f"{percent(1 - errors / count)} ({percent(low)[:-1]}–{percent(high)[:-1]})"


def score_in_words(scored: dict[str, Any]) -> str:
    errors, count = scored["errors"], scored["count"]
    return f"accuracy {with_interval(errors, count)}, {errors:,} errors in {count:,}"


def concepts_in_words(concepts: dict[str, Any]) -> str:
    return (
        f"counts: all right in {concepts['exact_histograms']:.1%} of {concepts['scenes']:,} scenes, "
        f"and for {concepts['symbol_accuracy']:.1%} of the symbols; "
        f"{concepts['channels']} channels for {concepts['types']} types"
    )


def _concept(key: str) -> Callable[[Entry], str]:
    def median(entry: Entry) -> str:
        shares = [result["concepts"][key] for result in entry.results if result.get("concepts")]
        return f"{statistics.median_low(shares):.1%}" if shares else ""

    return median


def median_accuracy(entry: Entry) -> str:
    """Of the middle run (the worse of two), with its exact 95% interval."""
    results = sorted(entry.results, key=lambda result: result["test_accuracy"])
    if results:
        middle = results[(len(results) - 1) // 2]
        return with_interval(middle["test_errors"], middle["test_count"])
    latest = [run.points[-1] for run in entry.runs if run.points and not run.failure]
    return f"{percent(latest[0]['accuracy'])} on validation so far" if latest else ""


def mean_accuracy(entry: Entry) -> str:
    """Over the seeds that have finished, with their standard deviation, as in the paper."""
    accuracies = [result["test_accuracy"] for result in entry.results]
    if not accuracies:
        return "under way" if any(run.under_way for run in entry.runs) else "failed"
    spread = f" ± {statistics.stdev(accuracies):.4f}" if len(accuracies) > 1 else ""
    return f"{math.floor(statistics.mean(accuracies) * 1e4 + 1e-6) / 1e4:.4f}{spread}"  # 1.0000 only without errors


def errors_by_seed(entry: Entry) -> str:
    def state(run: Run) -> str:
        return str(run.result["test_errors"]) if run.result else "failed" if run.failure else "under way"

    return ", ".join(map(state, entry.runs))


def solved_count(entry: Entry) -> str:
    ended, under_way = len(entry.ended), sum(run.under_way for run in entry.runs)
    parts = [f"{sum(run.solved for run in entry.runs)} of {ended}"] * bool(ended)
    return ", ".join(parts + [f"{under_way} under way"] * bool(under_way))


def _with_options(name: str, options: dict[str, Any]) -> str:
    values = {key: json.dumps(value, separators=(",", ":"), ensure_ascii=False) for key, value in options.items()}
    return ", ".join([name, *(f"{key}={text if len(text) < 20 else '…'}" for key, text in values.items())])


def _model(entry: Entry) -> str:
    return _with_options(entry.config.request.model, entry.config.request.model_options) if entry.config else ""


def _recipe(entry: Entry) -> str:
    if entry.config is None:
        return ""
    own = [
        f"user's {part.replace('_', ' ')}" for part in ("optimizer", "extra_loss") if part in entry.config.request.code
    ]
    return _with_options(", ".join([entry.config.recipe_name, *own]), entry.config.request.recipe_options)


def cost(key: str, form: Callable[[float], str] = rough_count) -> Callable[[Entry], str]:
    def cell(entry: Entry) -> str:
        if not entry.ended:
            return ""
        costs = quartiles(run.cost(key) for run in entry.ended)
        low, median, high = ("∞" if math.isinf(each) else form(each) for each in costs)
        return median if low == high else f"{median} ({low}–{high})"

    return cell


def typical(
    key: str, choose: Callable[[list[float]], float] = statistics.median, form: Callable[[float], str] = rough_count
) -> Callable[[Entry], str]:
    def cell(entry: Entry) -> str:
        values = [result[key] for result in entry.results if result.get(key) is not None]
        return form(choose(values)) if values else ""

    return cell


COLUMNS: dict[str, Callable[[Entry], str]] = {
    "entry": lambda entry: entry.name,
    "task": lambda entry: entry.task,
    "track": lambda entry: entry.track,
    "model": _model,
    "recipe": _recipe,
    "parameters": typical("parameters"),
    "samples": typical("samples"),
    "seconds": typical("train_seconds"),
    "start-up": typical("startup_seconds", max),
    "solved": solved_count,
    "test accuracy": median_accuracy,
    "errors by seed": errors_by_seed,
    "right counts": _concept("exact_histograms"),
    "right symbols": _concept("symbol_accuracy"),
    "scenes": typical("scenes"),
    "labels": typical("labels"),
    "samples to 99%": cost("samples_to_99"),
    "seconds to 99%": cost("seconds_to_99"),
    "samples to solved": cost("samples_to_solved"),
    "seconds to solved": cost("seconds_to_solved"),
    "hardware": lambda entry: "; ".join(sorted({result.get("device", "") for result in entry.results})),
}
# For the docs, which give durations with their unit.
DURATIONS = {
    "time": typical("train_seconds", form=rough_duration),
    "time to 99%": cost("seconds_to_99", rough_duration),
    "time to solved": cost("seconds_to_solved", rough_duration),
    "start-up time": typical("startup_seconds", max, rough_duration),
}
# For the report alone.
FURTHER: dict[str, Callable[[Entry], str]] = {
    "mean accuracy": mean_accuracy,
    "test scenes": typical("test_count", form="{:,.0f}".format),
    "missing": typical("missing", form="{:,.0f}".format),
    "unreadable": typical("unreadable", form="{:,.0f}".format),
    "seconds a scene": typical("seconds_per_scene", form="{:.1f}".format),
}
NOTE = (
    "Accuracy is the middle seed's, with its exact 95% interval. Costs are medians with quartiles, over the seeds that "
    "have ended; ∞ is a miss. Solved is at most one error in 2,000 test scenes."
)


def results_table(entries: Sequence[Entry], columns: Sequence[str] = tuple(COLUMNS), note: str = NOTE) -> Table:
    cells = COLUMNS | DURATIONS | FURTHER
    return Table(columns, [[cells[column](entry) for column in columns] for entry in entries], note)
