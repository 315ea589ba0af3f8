"""The score of a sheet of answers, from a person or any system, against an export. No torch."""

import hashlib
import json
import statistics
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.files import is_occupied, refuse_to_overwrite, safe_name, write_json
from allpairs.io.answers import read_answers
from allpairs.io.archives import read_archive_labels
from allpairs.io.export import file_names
from allpairs.io.folders import labelled_paths, refuse_label_options
from allpairs.io.images import read_image
from allpairs.io.metadata import read_types
from allpairs.io.origin import Origin, scenes_in_words
from allpairs.runs.folder import FORMAT_VERSION, SCORE
from allpairs.runs.metrics import Score, score_logits
from allpairs.tasks import Batch, Task, Variant
from allpairs.tasks.pairs.alphabets import ALPHABETS
from allpairs.tasks.registry import pairs_and_types

_CHUNK, _LISTED = 1000, 20
_NOTED = ("task", "size", "symbols", "corruption", "split", "seed", "start")


class _Truth(NamedTuple):
    files: list[str]
    labels: np.ndarray
    types: np.ndarray | None
    origin: Origin | None


class _NamedTypes(Task):
    """All that scoring needs of an N-K task, whose symbols may not be at hand."""

    pairs_up = True

    def __init__(self, names: tuple[str, ...]) -> None:
        self.type_names = names  # type: ignore[misc]


def score_answers(
    sheet: Path,
    data: Path,
    csv: Path | None = None,
    label_column: str | None = None,
    answer_column: str | None = None,
) -> dict[str, Any]:
    """A missing or unreadable answer is an error."""
    truth = _truth(data, csv, label_column)
    classes, origin = max(int(truth.labels.max()) + 1, 2), truth.origin or {}
    answers = read_answers(sheet, truth.files, classes, answer_column)
    if origin and (others := answers.scenes - {scenes_in_words(origin)}):
        raise AllPairsError(f"{sheet} answers the scenes {min(others)!r}, but {data} holds {scenes_in_words(origin)!r}")
    replies = [answers.replies.get(n) for n in range(len(truth.files))]
    meant = [None if reply is None else answers.meanings[reply] for reply in replies]
    missing = [file for file, reply in zip(truth.files, replies, strict=True) if reply is None]
    unreadable = [n for n, reply in enumerate(replies) if reply is not None and meant[n] is None]
    scored = _score(np.array([-1 if each is None else each for each in meant]) != truth.labels, truth)
    return {
        "data": str(data),
        **{key: origin[key] for key in _NOTED if key in origin},
        **scored.figures(),
        "missing": len(missing),
        "unreadable": len(unreadable),
        "first_missing": missing[:_LISTED],
        "first_unreadable": {truth.files[n]: answers.replies[n][:200] for n in unreadable[:_LISTED]},
        "seconds_per_scene": statistics.median(answers.seconds) if answers.seconds else None,
    }


def _truth(data: Path, csv: Path | None, column: str | None) -> _Truth:
    if not data.exists():
        raise AllPairsError(f"{data} does not exist")
    if not data.is_dir():
        refuse_label_options(csv, column)
        labels, types, origin = read_archive_labels(data)
        return _Truth(file_names(len(labels)), labels, types, origin)
    paths, labels = labelled_paths(data, csv, column=column)
    files, (first, last) = [path.name for path in paths], (read_image(paths[n])[1] for n in (0, -1))
    origin = first if first == last else None
    return _Truth(files, labels, read_types(data, files, labels) if origin else None, origin)


def _type_names(origin: Origin | None) -> tuple[str, ...]:
    """Empty unless a type is the same symbol in every scene."""
    if origin is None or not (numbers := pairs_and_types(origin["task"])):
        return ()
    if (symbols := ALPHABETS.get(Variant.noted(origin).symbols)) is None:
        return tuple(map(str, origin.get("type_names", ())))
    return symbols.type_names[: numbers[1]] if symbols.fixed else ()


def _score(wrong: np.ndarray, truth: _Truth) -> Score:
    labels, nothing = truth.labels, np.empty((len(wrong), 0))
    scenes = Batch(nothing, labels, nothing if truth.types is None else truth.types, nothing)
    classes = np.arange(max(labels.max() + 1, 2))
    said = np.where(wrong, (labels + 1) % len(classes), labels)  # any other class stands for a wrong answer
    chunks = (slice(first, first + _CHUNK) for first in range(0, len(labels), _CHUNK))
    batches = (((said[rows, None] == classes).astype(np.float32), scenes.rows(rows)) for rows in chunks)
    return score_logits(batches, None if truth.types is None else _NamedTypes(_type_names(truth.origin)))


def save_score(scored: dict[str, Any], out: Path | None, overwrite: bool) -> Path:
    """Where a report finds it. The same score may be saved again."""
    stored = json.loads(text := json.dumps({"format_version": FORMAT_VERSION, **scored}))
    digest = hashlib.sha256(text.encode()).hexdigest()[:8]
    folder = out or Path("runs", safe_name(f"answers_{scored['name'][:40]}_{digest}"))
    if is_occupied(folder, ignoring=SCORE):
        raise AllPairsError(f"{folder} holds something other than a score; choose another folder with --out")
    with suppress(OSError, ValueError):
        overwrite = overwrite or json.loads((folder / SCORE).read_bytes()) == stored
    refuse_to_overwrite(folder / SCORE, overwrite=overwrite)
    write_json(folder / SCORE, stored)
    return folder
