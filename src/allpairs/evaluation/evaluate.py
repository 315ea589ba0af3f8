"""A finished model at work: scores on tasks and on users' files, predictions, and checks of a result."""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

from allpairs import tasks
from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError
from allpairs.evaluation.inference import predictor
from allpairs.evaluation.load import load
from allpairs.evaluation.reader import Reader
from allpairs.io.images import LABELS_FILE, image_paths
from allpairs.io.labels import read_labels
from allpairs.limits import MAX_SCENES
from allpairs.models import Factory, count_parameters
from allpairs.quantities import parse_count
from allpairs.runs.folder import RunFolder
from allpairs.runs.metrics import Score, chunk_length, exact_interval, held_out, probabilities, score
from allpairs.runs.recorder import outcome
from allpairs.tasks import Batch, Task
from allpairs.user_code import describe_failure


class TrainedModel:
    def __init__(
        self,
        run: str | Path,
        model: str | Factory | None = None,
        device: str | torch.device = "auto",
        data_dir: str | Path | None = None,
    ) -> None:
        self.folder, self.data_dir, device = RunFolder.named(run), data_dir, pick_device(device)
        self.config = self.folder.config()
        self.task = self.config.task(data_dir)
        self.module = load(run, model).to(device)
        if "model" not in self.config.request.code:
            self.module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._predict = predictor(self.module, device)
        known_types = max(len(task.type_names) for stage in self.config.stage_tasks() for task in stage)
        self.reader = Reader(self.task, known_types)

    def logits(self, images: np.ndarray) -> np.ndarray:
        try:
            return self._predict(images)
        except (RuntimeError, AssertionError, ValueError) as error:
            if images.shape[1:] == self.task.image_shape:
                raise
            shape = f"{images.shape[-1]}×{images.shape[-2]}"
            raise AllPairsError(
                f"the model was built for {self.task.size} pixels and cannot take {shape} ({describe_failure(error)})"
            ) from error

    def score_task(self, task: Task, count: int | None = None, split: str = "test", start: int = 0) -> Score:
        self.reader.check_task(task, task.name)
        count = count or self.config.held_out_length(task, split)
        return score(self.logits, held_out(task, split, count, start), task)

    def score_files(self, data: Path, csv: Path | None) -> Score:
        if not data.exists():
            raise AllPairsError(f"{data} does not exist")
        if not data.is_dir():
            if csv is not None:
                raise AllPairsError("--csv goes with a folder of images; an .npz holds its own labels")
            batch, task = self.reader.archive(data)
            step = chunk_length(batch.images[0].size)
            return score(self.logits, (batch.rows(slice(n, n + step)) for n in range(0, len(batch), step)), task)
        if not (paths := image_paths(data)):
            raise AllPairsError(f"{data} holds no images")
        if csv is None and not (data / LABELS_FILE).exists():
            raise AllPairsError(f"{data} has no {LABELS_FILE}; name the file of labels with --csv")
        labels = iter(read_labels(csv or data / LABELS_FILE, paths, self.task.classes))
        batches = (
            Batch(images, np.fromiter(labels, np.int64, len(images)), *np.empty((2, len(images), 0)))
            for images in self._decoded(paths)
        )
        return score(self.logits, batches, None)

    def classify(self, paths: list[Path]) -> Iterator[np.ndarray]:
        """The probability of each class, image by image."""
        for images in self._decoded(paths):
            yield from probabilities(self.logits(images))

    def _decoded(self, paths: Iterable[Path]) -> Iterator[np.ndarray]:
        for shape, alike in itertools.groupby(map(self.reader.image, paths), key=np.shape):
            while chunk := list(itertools.islice(alike, chunk_length(int(np.prod(shape))))):
                yield np.stack(chunk)


def evaluate(
    run: str | Path,
    task: str | Task | None = None,
    *,
    size: int | None = None,
    samples: int | str | None = None,
    start: int | str = 0,
    split: str = "test",
    data: str | Path | None = None,
    csv: str | Path | None = None,
    model: str | Factory | None = None,
    device: str | torch.device = "auto",
    data_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Score a run's model, or "pretrained": on its own test set, on another task's, or on files."""
    if data is not None and not (task is size is samples is None):
        raise AllPairsError("--data brings its own scenes, so it cannot go with --task, --size or --eval-samples")
    if csv is not None and data is None:
        raise AllPairsError("--csv needs --data, the folder of images")
    count = None if samples is None else parse_count(samples, "the number of evaluation samples", high=MAX_SCENES)
    trained = TrainedModel(run, model, device, data_dir)
    if data is not None:
        scored, source = trained.score_files(Path(data), None if csv is None else Path(csv)), {"data": str(data)}
    else:
        chosen = tasks.task(trained.task if task is None else task, size, data_dir)
        scored = trained.score_task(chosen, count, split, parse_count(start, "the first index", low=0))
        source = {"task": chosen.name, "size": chosen.size, "split": split}  # type: ignore[dict-item]
    figures = {"accuracy": scored.accuracy, "errors": scored.errors, "count": scored.count}
    return {**source, **figures, "interval": exact_interval(scored.errors, scored.count), "pairs": scored.pairs}


def verify(
    run: str | Path, model: str | Factory | None = None, device: str = "auto", data_dir: Path | None = None
) -> dict[str, tuple[Any, Any]]:
    """For each figure of result.json that follows from the weights, the curve and the recipe: (stated, recomputed)."""
    trained = TrainedModel(run, model, device, data_dir)
    if (stated := trained.folder.result()) is None or not (points := trained.folder.metrics()):
        raise AllPairsError(f"{run} holds no finished result to verify")
    recomputed = outcome(trained.config, trained.task, points, trained.score_task(trained.task))
    recomputed["parameters"] = count_parameters(trained.module)
    return {key: (stated.get(key), value) for key, value in recomputed.items()}
