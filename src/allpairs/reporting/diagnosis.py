"""What the errors by pair of odd types say about a model."""

from collections.abc import Sequence
from typing import Any

from allpairs.reporting.scores import percent

Pairs = Sequence[dict[str, Any]]
_LEAST_SCENES = 3


def error_rate(pair: dict[str, Any]) -> float:
    return pair["errors"] / pair["scenes"] if pair["scenes"] else 0.0


def _names(pairs: Pairs) -> str:
    return ", ".join(" with ".join(pair["types"]) for pair in pairs[:8]) + (", …" if len(pairs) > 8 else "")


def explanation(pairs: Pairs, errors: int, count: int) -> str:
    """A model that has merged two types calls a scene true when just those two are odd."""
    merged = [pair for pair in pairs if pair["scenes"] >= _LEAST_SCENES and error_rate(pair) > 0.5]
    if errors / count > 0.4:
        return (
            "The model is near chance, so its errors say nothing yet about which types it confuses. "
            "Fewer pairs, or the curriculum of --recipe fast, give it an easier start."
        )
    if merged:
        plateau = 1 - len(merged) / (2 * len(pairs))
        return (
            f"Merged types: {_names(merged)}. That is {len(merged)} of {len(pairs)} pairs, which holds accuracy at "
            f"{percent(plateau)}; the model scores {percent(1 - errors / count)}."
        )
    worst = max(pairs, key=lambda pair: pair["errors"])
    if not worst["errors"]:
        return "No types are merged. " + (
            "Every error is a true scene that was called false." if errors else "There are no errors."
        )
    return f"No types are merged. Most missed: {_names([worst])}, in {worst['errors']} of {worst['scenes']:,} scenes."
