"""How well a model's counts match the true histogram of types. A right label can hide wrong concepts."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from allpairs.evaluation.inference import predictor
from allpairs.models.optional import optional_method
from allpairs.runs.metrics import held_out
from allpairs.tasks import Batch, Task, alphabet_of
from allpairs.user_code import describe_failure

MOST_SCENES = 1000  # counting takes a pass of its own, which should add little time
_SYMBOLS_OF_A_TYPE = 50  # the matching is chosen on about this many

Counter = Callable[[np.ndarray], np.ndarray]


class Matching(NamedTuple):
    channels: np.ndarray  # that stand for the types below; there are fewer if the model has fewer channels
    types: np.ndarray
    exact: float  # the share of the scenes on which it was chosen whose rounded counts are all right


def counter(model: nn.Module, device: torch.device) -> Counter | None:
    """Images as in a Batch -> (count, channels), for a model that has `counts`."""
    counts = optional_method(model, "counts")
    return counts and predictor(model, device, counts)


def has_types(task: Task) -> bool:
    return task.pairs_up and task.objects > 0 and alphabet_of(task).fixed


def _both(count: Counter, task: Task, batches: Iterable[Batch]) -> tuple[np.ndarray, np.ndarray]:
    found, true = zip(*((count(each.images), task.type_counts(each.types)) for each in batches), strict=True)
    return np.nan_to_num(np.concatenate(found)).reshape(sum(map(len, true)), -1), np.concatenate(true)


def _matched(found: np.ndarray, true: np.ndarray, channels: np.ndarray, types: np.ndarray) -> np.ndarray:
    counts = np.zeros(true.shape)
    counts[:, types] = found[:, channels]
    return counts


def matching(count: Counter, task: Task) -> Matching:
    """The one-to-one matching of channels to types with the least squared error, on validation scenes."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    scenes = min(_SYMBOLS_OF_A_TYPE * len(task.type_names) // task.objects + 1, MOST_SCENES)
    found, true = _both(count, task, held_out(task, "validation", scenes))
    # A type without a channel counts zero, so its own squares are the same in every matching.
    channels, types = linear_sum_assignment(np.square(found).sum(0)[:, None] - 2 * found.T @ true)
    return Matching(channels, types, float((_matched(found, true, channels, types).round() == true).all(1).mean()))


def concept_scores(count: Counter | None, task: Task, split: str, scenes: int, start: int = 0) -> dict[str, Any] | None:
    """None unless the model has counts and the task has types."""
    if count is None or not has_types(task):
        return None
    try:
        chosen = matching(count, task)
        found, true = _both(count, task, held_out(task, split, min(scenes, MOST_SCENES), start))
    except Exception as error:  # a user's method of this name may mean something else, and must not cost a result
        warnings.warn(f"the model's counts are not scored: {describe_failure(error)}", stacklevel=2)
        return None
    counts = _matched(found, true, chosen.channels, chosen.types)
    wholes = counts.round().clip(0)
    symbols = np.maximum(wholes.sum(1), true.sum(1)).sum()
    return {
        "scenes": len(true),
        "channels": found.shape[1],
        "types": true.shape[1],
        "exact_histograms": round(float((counts.round() == true).all(1).mean()), 5),
        "symbol_accuracy": round(float(np.minimum(wholes, true).sum() / symbols), 5),
        "rms_error": round(float(np.sqrt(np.square(counts - true).mean())), 4),
    }
