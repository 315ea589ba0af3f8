"""A model's answers for image files."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from allpairs.evaluation.reader import Scene, in_batches
from allpairs.evaluation.trained import TrainedModel, WrongSizeError
from allpairs.runs.metrics import probabilities


class Prediction(NamedTuple):
    answer: str  # the name of a class, or "unsure"
    probability: float  # of that answer; if unsure, that of a guess
    reason: str = ""  # for being unsure


def predict(trained: TrainedModel, paths: Iterable[Path]) -> Iterator[Prediction]:
    def read(path: Path) -> Scene:
        scene = trained.reader.file(path)
        trained.reader.refuse_blank_or_inverted(scene.image, path)
        return scene

    names = trained.task.class_names
    for scenes in in_batches(map(read, paths)):
        try:
            logits, reasons = trained.assess(scenes)
        except WrongSizeError as error:
            yield from [Prediction("unsure", 1 / len(names), str(error))] * len(scenes)
            continue
        for odds, reason in zip(probabilities(logits), reasons, strict=True):
            if reason:
                yield Prediction("unsure", 1 / len(names), reason)
            else:
                yield Prediction(names[odds.argmax()], float(odds.max()))
