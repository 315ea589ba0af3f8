"""Scoring any predictor on held-out scenes, and finding out where it goes wrong. NumPy only."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_TYPES_BY_PAIR
from allpairs.tasks import Batch, Task, alphabet_of

Predictor = Callable[[np.ndarray], np.ndarray]  # images as in a Batch -> logits (count, classes)

# A level is met with at most one error in so many scenes.
LEVELS = {"99": 100, "solved": 2000}
_CHUNK_SCENES, _CHUNK_BYTES = 500, 2**24
MISTAKES_KEPT = 12


def meets(level: str, errors: int, count: int) -> bool:
    return errors * LEVELS[level] <= count


def probabilities(logits: np.ndarray) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Score:
    count: int
    errors: int
    pairs: list[dict[str, Any]]  # for each pair of odd types: its false scenes, and the errors among them
    mistakes: list[dict[str, Any]]  # the most confident ones
    classes: list[dict[str, int]]  # for each label: its scenes, and the errors among them

    @property
    def accuracy(self) -> float:
        return 1 - self.errors / self.count

    def figures(self) -> dict[str, Any]:
        """As `evaluate` and `score` state them."""
        totals = {"accuracy": self.accuracy, "errors": self.errors, "count": self.count}
        interval = exact_interval(self.errors, self.count)
        return totals | {"interval": interval, "pairs": self.pairs, "classes": self.classes}


def exact_interval(errors: int, count: int) -> tuple[float, float]:
    """Clopper and Pearson's 95% interval for an accuracy."""
    from scipy.special import betaincinv  # slow to import

    right = count - errors
    low = float(betaincinv(right, errors + 1, 0.025)) if right else 0.0
    return low, float(betaincinv(right + 1, errors, 0.975)) if errors else 1.0


def chunk_length(image_bytes: int) -> int:
    return min(_CHUNK_SCENES, max(_CHUNK_BYTES // image_bytes, 1))


def held_out(task: Task, split: str, count: int, start: int = 0) -> Iterator[Batch]:
    step = chunk_length(task.size**2)
    for first in range(0, count, step):
        yield task.batch(min(step, count - first), start + first, split=split)


def score(predict: Predictor, batches: Iterable[Batch], task: Task | None, enough_errors: int | None = None) -> Score:
    """`task` names the types of the batches, if they have any. Past `enough_errors`, the rest is not scored."""
    return score_logits(((predict(batch.images), batch) for batch in batches), task, enough_errors)


def score_logits(
    batches: Iterable[tuple[np.ndarray, Batch]], task: Task | None, enough_errors: int | None = None
) -> Score:
    names = task.type_names if task is not None and task.pairs_up and alphabet_of(task).fixed else ()
    names = names if len(names) <= MAX_TYPES_BY_PAIR else ()
    scenes_by_pair, errors_by_pair = np.zeros((2, len(names), len(names)), np.int64)
    mistakes: list[dict[str, Any]] = []
    scenes_by_label, errors_by_label = Counter[int](), Counter[int]()
    count = errors = 0
    for logits, batch in batches:
        if not np.isfinite(logits).all():
            raise AllPairsError("the model's output is not finite")
        wrong = logits.argmax(axis=1) != batch.labels
        scenes_by_label.update(batch.labels.tolist())
        errors_by_label.update(batch.labels[wrong].tolist())
        if task is not None and names:
            odd = task.type_counts(batch.types) % 2
            scenes_by_pair += odd.T @ odd
            errors_by_pair += odd[wrong].T @ odd[wrong]
        mistakes += _most_confident(logits, np.flatnonzero(wrong), count)
        mistakes = sorted(mistakes, key=lambda mistake: -mistake["margin"])[:MISTAKES_KEPT]
        count, errors = count + len(batch), errors + int(wrong.sum())
        if enough_errors is not None and errors > enough_errors:
            break
    pairs = [
        {"types": [names[a], names[b]], "scenes": int(scenes_by_pair[a, b]), "errors": int(errors_by_pair[a, b])}
        for a, b in itertools.combinations(range(len(names)), 2)
    ]
    labels = range(max([1, *scenes_by_label]) + 1)
    classes = [{"scenes": scenes_by_label[label], "errors": errors_by_label[label]} for label in labels]
    return Score(count, errors, pairs, mistakes, classes)


def _most_confident(logits: np.ndarray, rows: np.ndarray, first_index: int) -> list[dict[str, Any]]:
    margins = np.diff(np.sort(logits[rows], axis=1)[:, -2:], axis=1)[:, 0]
    return [
        {
            "index": first_index + int(rows[n]),
            "answer": int(logits[rows[n]].argmax()),
            "probability": round(float(probabilities(logits[rows[n], None]).max()), 4),
            "margin": round(float(margins[n]), 3),
        }
        for n in np.argsort(-margins)[:MISTAKES_KEPT]
    ]
