"""A model's score on a task or on a user's files, with how often it is unsure."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from allpairs import tasks
from allpairs.errors import AllPairsError
from allpairs.evaluation.concepts import concept_scores
from allpairs.evaluation.reader import NotedTask, Scene, in_batches
from allpairs.evaluation.suite import run_suite
from allpairs.evaluation.trained import TrainedModel
from allpairs.io.folders import labelled_paths, refuse_label_options
from allpairs.limits import MAX_SCENES
from allpairs.models import Factory
from allpairs.quantities import parse_count
from allpairs.runs.folder import RunFolder
from allpairs.runs.metrics import held_out, score_logits
from allpairs.runs.resolve import task_to_score
from allpairs.tasks import AllPairs, Batch, Task, Variant, alphabet_of
from allpairs.tasks.described import DescribedTask
from allpairs.tasks.pairs.alphabets import ALPHABETS
from allpairs.tasks.registry import pairs_and_types

Labelled = Iterable[tuple[list[Scene], Batch]]  # the batch gives the labels and types


def evaluate(
    run: str | Path,
    task: str | Path | Task | None = None,
    *,
    size: int | None = None,
    symbols: str | Path | None = None,
    corruption: str | None = None,
    suite: bool = False,
    samples: int | str | None = None,
    start: int | str | None = None,
    split: str | None = None,
    data: str | Path | None = None,
    csv: str | Path | None = None,
    label_column: str | int | None = None,
    model: str | Factory | None = None,
    device: str | torch.device = "auto",
    data_dir: str | Path | None = None,
) -> dict[str, Any]:
    """Score a run's model, or "pretrained": on its own test set, on another task's, or on files.

    A task that is named keeps the run's symbols and corruption unless others are given. With `suite`, the result has
    a row under that key for each test of how the model generalises.

    Unsure scenes are scored like any other. `outside_training` is None if files do not say what task they are of.
    """
    if data is not None:
        unused = {"task": task, "size": size, "eval-samples": samples, "start": start, "split": split}
        unused |= {"data-dir": data_dir, "symbols": symbols, "corruption": corruption}
        if given := [flag for flag, value in unused.items() if value is not None] + ["suite"] * suite:
            raise AllPairsError(f"--data brings its own scenes, so it cannot go with --{given[0]}")
        trained, path = TrainedModel(run, model, device), Path(data).expanduser()
        return {"data": str(data), **_on_files(trained, path, Path(csv).expanduser() if csv else None, label_column)}
    if task is None and (csv, label_column) != (None, None):
        raise AllPairsError(f"--{'label-column' if csv is None else 'csv'} needs --data, the folder of images")
    count = None if samples is None else parse_count(samples, "the number of evaluation samples", high=MAX_SCENES)
    if suite and (start, split) != (None, None):
        raise AllPairsError(f"--suite has its own scenes, so it cannot go with --{'split' if split else 'start'}")
    first, split = parse_count(start or 0, "the first index", low=0), "test" if split is None else split
    chosen = task_to_score(RunFolder.named(run).config(), task, size, data_dir, symbols, corruption, csv, label_column)
    trained = TrainedModel(run, model, device)
    outside = _outside_training(trained, chosen)
    if suite:
        return {"suite": run_suite(trained, chosen, count, partial(_outside_training, trained))}
    scored = _on_task(trained, chosen, split, count, first, outside)
    return {"task": chosen.name, "size": chosen.size, **Variant.of(chosen).notes(), "split": split, **scored}


def _outside_training(trained: TrainedModel, task: Task) -> str:
    own, scope = trained.task, trained.scope
    if (task.channels, task.classes) != (own.channels, own.classes):
        raise AllPairsError(
            f"the model was trained for {own.name}, so it cannot score {task.name}, "
            f"which has other {'channels' if task.classes == own.classes else 'classes'}"
        )
    if trained.config.builtin_task and tasks.is_builtin(task):
        return trained.outside_training(task)
    if isinstance(task, DescribedTask):  # the run's own, perhaps with another corruption
        return scope.other_task(task.name, scope.variant._replace(corruption=Variant.of(task).corruption))
    if Variant.of(task) != scope.variant:
        return scope.other_symbols(task.name, Variant.of(task))
    try:
        trained.config.task(given=task)
    except AllPairsError as error:
        return str(error)
    return scope.other_size(task.image_shape)


def _on_task(
    trained: TrainedModel, task: Task, split: str, count: int | None, start: int, outside: str
) -> dict[str, Any]:
    task.batch(0, split=split)  # checks the split's name
    length = task.length(split)
    if length is not None and start + (count or 1) > length:
        raise AllPairsError(f"the {split} split of {task.name} has only {length:,} scenes")
    if count is None:
        count = trained.config.held_out_length(task, split)
        count = count if length is None else min(count, length - start)
    note = NotedTask(task.name, Variant.of(task)) if tasks.is_builtin(task) and not trained.reader.from_files else None
    batches = (
        ([Scene(image, image.shape, note) for image in batch.images], batch)
        for batch in held_out(task, split, count, start)
    )
    return _figures(trained, batches, task) | {
        "outside_training": bool(outside),
        "outside_reason": outside or None,
        "concepts": concept_scores(trained.count, task, split, count, start),
    }


def _on_files(trained: TrainedModel, path: Path, csv: Path | None, column: str | int | None) -> dict[str, Any]:
    if not path.exists():
        raise AllPairsError(f"{path} does not exist")
    scope, types, typed_task, names = trained.scope, None, None, set()
    reasons: list[str] = []
    if path.is_dir():
        paths, labels = labelled_paths(path, csv, trained.task.classes, column)
        scenes: Iterable[Scene] = map(trained.reader.file, paths)
    else:
        refuse_label_options(csv, column)
        scenes, (_, labels, types, origin) = trained.reader.archive(path)
        noted = _noted_task(trained.task, NotedTask.of(origin))
        if types is not None and noted and types.max(initial=0) < len(alphabet_of(noted).type_names):
            typed_task = noted.with_changes(alphabet=max(noted.alphabet, int(types.max(initial=0)) + 1))
            if origin is None and scope.other_symbols(*(guess := NotedTask(typed_task.name, scope.variant))):
                scenes = (scene._replace(noted_task=guess) for scene in scenes)

    def batches() -> Iterator[tuple[list[Scene], Batch]]:
        done = 0
        for batch in in_batches(scenes):
            rows, done = slice(done, done + len(batch)), done + len(batch)
            for name, shape in dict.fromkeys((scene.noted_task, scene.shape) for scene in batch):
                names.add(name)
                reasons.append((name and scope.other_task(*name)) or scope.other_size(shape))
            nothing = np.empty((len(batch), 0))
            yield batch, Batch(nothing, labels[rows], nothing if types is None else types[rows], nothing)

    figures = _figures(trained, batches(), typed_task)
    outside = next(filter(None, reasons), None)
    return figures | {
        "outside_training": True if outside else None if None in names else False,
        "outside_reason": outside,
    }


def _noted_task(own: Task, note: NotedTask | None) -> AllPairs | None:
    """The N-K task that names the types of an archive, if its symbols are known."""
    if note is None:
        return own if isinstance(own, AllPairs) else None
    known = ALPHABETS | {alphabet_of(own).name: alphabet_of(own)}
    if pairs_and_types(note.name) and note.variant.symbols in known:
        with suppress(AllPairsError):
            return cast(AllPairs, tasks.builtin(note.name, symbols=known[note.variant.symbols]))
    return None


def _figures(trained: TrainedModel, batches: Labelled, task: Task | None) -> dict[str, Any]:
    doubts, sure_errors = Counter[str](), []

    def assessed() -> Iterator[tuple[np.ndarray, Batch]]:
        for scenes, batch in batches:
            logits, reasons = trained.assess(scenes)
            doubts.update(filter(None, reasons))
            sure_errors.append(np.count_nonzero((logits.argmax(1) != batch.labels) & (np.array(reasons) == "")))
            yield logits, batch

    scored = score_logits(assessed(), task)
    return {
        **scored.figures(),
        "unsure": doubts.total() / scored.count,
        "unsure_reasons": dict(doubts.most_common()),
        "sure_errors": int(sum(sure_errors)),
    }
