"""What a counting model sees in one image: each type's count, and where it found that type."""

from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.evaluation.concepts import Matching, has_types, matching
from allpairs.evaluation.inference import predictor
from allpairs.evaluation.predict import Prediction, predict
from allpairs.evaluation.trained import TrainedModel
from allpairs.models.optional import optional_method
from allpairs.tasks import alphabet_of
from allpairs.tasks.pairs.alphabets import Digits

_LEAST_EXACT = 0.5  # of validation scenes, for the channels to go by the types' names
_MIXTURES_SHOWN = 8


class Seen(NamedTuple):
    name: str
    value: float  # a count, or a channel's sum
    where: np.ndarray  # (rows, columns)


class Explanation(NamedTuple):
    image: np.ndarray
    prediction: Prediction
    seen: list[Seen]
    are_counts: bool  # of one type each. Otherwise these are the model's strongest channels
    named: bool

    def captions(self) -> list[str]:
        """Such as "3 lines"."""
        if not self.are_counts:
            return [each.name for each in self.seen]
        counts = [(round(each.value), each.name) for each in self.seen]
        return [f"{n} {name if n == 1 else _plural(name)}" if self.named else f"{n} × {name}" for n, name in counts]

    def as_dict(self) -> dict[str, Any]:
        counts = {each.name: round(each.value) for each in self.seen} if self.are_counts else None
        return {
            **self.prediction._asdict(),
            "counts": counts,
            "odd": None if counts is None else [name for name, count in counts.items() if count % 2],
            "values": {each.name: round(each.value, 3) for each in self.seen},
        }


def _plural(name: str) -> str:
    return f"{name}'s" if len(name) == 1 else name + ("es" if name.endswith(("s", "x")) else "s")


def explain(trained: TrainedModel, path: Path) -> Explanation:
    model, task = trained.module, trained.task
    count_maps = optional_method(model, "count_maps")
    if (draw := count_maps or optional_method(model, "type_maps")) is None:
        raise AllPairsError(f"{trained.config.request.model} has no count_maps or type_maps, so it shows no types")
    prediction, image = next(predict(trained, [path])), trained.reader.file(path).image
    maps = trained.run(predictor(model, trained.device, draw), image[None])[0]
    values, names = maps.sum((1, 2)), {n: f"channel {n + 1}" for n in range(len(maps))}
    are_counts = bool(count_maps and np.abs(values - values.round()).mean() < 0.15 and values.min() > -0.5)
    if count_maps and (chosen := _matching(trained)) and (are_counts := chosen.exact >= _LEAST_EXACT):
        names = {chosen.channels[n]: task.type_names[chosen.types[n]] for n in np.argsort(chosen.types)}
    if are_counts:
        shown = [n for n in names if round(values[n]) > 0]
    else:
        maps = maps - np.median(maps, (1, 2), keepdims=True)
        shown = np.argsort(-maps.std((1, 2)))[:_MIXTURES_SHOWN].tolist()
    seen = [Seen(names[n], float(values[n]), maps[n]) for n in shown]
    named = has_types(task) and not alphabet_of(task).needs_files and set(names.values()) <= set(task.type_names)
    return Explanation(image, prediction, seen, are_counts, named)


def _matching(trained: TrainedModel) -> Matching | None:
    """None unless the run's validation scenes have types, and can be drawn without a download."""
    task = trained.task
    if trained.count and trained.config.builtin_task and has_types(task) and not isinstance(alphabet_of(task), Digits):
        with suppress(AllPairsError):  # a folder of symbols may have moved or changed
            return matching(trained.count, task)
    return None
