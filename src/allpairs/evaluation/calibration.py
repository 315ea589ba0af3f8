"""When a counting model is unsure: how far its evidence on an image lies from its evidence on validation scenes.

The trunk sums over the image, so its features and counts are, up to noise, a linear function of how many symbols of
each type there are. That function and the noise are fitted on validation scenes. An image is then judged by four
distances, listed in REASONS. Nothing here changes a weight or a score. docs/evaluation.md has the equations.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from allpairs.evaluation.comparer_evidence import ComparerEvidence
from allpairs.evaluation.inference import predictor
from allpairs.evaluation.pixel_evidence import PATTERNS, STATISTICS, learn_patterns, pixel_evidence, with_mirror_images
from allpairs.evaluation.typenet_evidence import TypeNetEvidence
from allpairs.files import replacing
from allpairs.models.comparing import ComparingNet
from allpairs.models.counting import CountingNet
from allpairs.models.heads import CosineHead
from allpairs.models.output import with_features
from allpairs.models.rule import RuleHead
from allpairs.models.typenet import TypeNet
from allpairs.models.wrappers import uncompiled
from allpairs.runs.folder import WEIGHTS, RunFolder
from allpairs.runs.metrics import Predictor, held_out
from allpairs.tasks import Batch, NaturalImages, Task, alphabet_of

CALIBRATION = "calibration.npz"
REASONS = (
    "the model's counts are not whole numbers that fit its answer",
    "the model's features are unlike those of its validation scenes",
    "the brightness or width of the strokes is unlike that in the validation scenes",
    "the strokes have shapes that the validation scenes do not have",
)
_VERSION = b"1"  # of the method; a stored calibration of another is computed again
_SURE_SHARE, _MOST_WRONG = 0.998, 0.03  # of validation scenes, and of those among them that are sure
_LEAST_SURE = 20
_SHARE_IF_CUT = 0.25  # of the threshold, since part of a symbol can look much like a whole one
_LEAST_SPREADS = np.array([1e-9, 1e-9, 1e-9, 0.6])  # most clean scenes have no unknown pattern at all
_FIRST_LOOK, _NEAR_CHANCE = 64, 0.3


class Evidence(NamedTuple):
    logits: np.ndarray  # (count, classes)
    sums: np.ndarray  # (count, width): the trunk's features and counts
    fractions: np.ndarray  # (count,): the mean squared distance of the head's counts from whole numbers, by vote


@dataclass(frozen=True)
class Observer:
    predict: Predictor  # the fields of `Evidence` side by side
    classes: int
    by_type: bool  # whether the sums are linear in the counts of the task's types

    def __call__(self, images: np.ndarray) -> Evidence:
        found = self.predict(images)
        return Evidence(found[:, : self.classes], found[:, self.classes : -1], found[:, -1])

    def types(self, task: Task) -> int:
        return len(task.type_names) if self.by_type else 0


class _WithEvidence(nn.Module):
    """Returns the fields of `Evidence` side by side, from one forward pass."""

    def __init__(self, model: CountingNet) -> None:
        super().__init__()
        self.model = model

    def borrow_threads(self, device: torch.device) -> AbstractContextManager[None]:
        return self.model.borrow_threads(device)

    def forward(self, images: Tensor) -> Tensor:
        outputs: list[Any] = []
        hook = self.model.trunk.register_forward_hook(lambda trunk, inputs, output: outputs.extend(output))
        with hook, with_features(self.model) as run:
            logits, counts, _ = run(images)
        # A subclass may use its trunk in its own way, so only what has a row for each image is taken.
        sums = [each for each in outputs if isinstance(each, Tensor) and each.shape[:-1] == (len(images),)]
        head, fractions = self.model.head, torch.zeros_like(logits[:, 0])
        if isinstance(head, CosineHead) and counts is not None and counts.shape[:-1] == (len(images),):
            scaled = head.counts(counts)
            fractions = (scaled - scaled.round()).square() @ head.votes.std(0)
        elif isinstance(head, RuleHead) and counts is not None:
            fractions = (head.unmixed(counts) - head.unmixed(counts).round()).square().sum(1)
        return torch.cat([logits, *sums, fractions[:, None]], 1)


_EVIDENCE: dict[type, Any] = {CountingNet: _WithEvidence, TypeNet: TypeNetEvidence, ComparingNet: ComparerEvidence}


def observer(model: nn.Module, task: Task, device: torch.device) -> Observer | None:
    """None for a model that gives no evidence, and for natural images, whose files may not be at hand."""
    model = uncompiled(model)
    evidence = next((each for kind, each in _EVIDENCE.items() if isinstance(model, kind)), None)
    if evidence is None or isinstance(task, NaturalImages):
        return None
    by_type = task.pairs_up and alphabet_of(task).fixed and not isinstance(model, ComparingNet)
    return Observer(predictor(evidence(model), device), task.classes, by_type)


@dataclass(frozen=True)
class Calibration:
    per_type: np.ndarray  # (types, width): what one symbol adds to the sums. For a task without types, their mean
    whitening: np.ndarray  # (width, width), of the noise for one symbol
    pixel_whitening: np.ndarray  # the same for the pixel statistics alone, which are the last columns
    patterns: np.ndarray
    medians: np.ndarray  # of the four distances on validation scenes
    spreads: np.ndarray  # from the median to the 95th percentile
    thresholds: np.ndarray  # by the last type that a scene holds, since later types are harder to tell apart

    def distances(self, images: np.ndarray, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """(count, 4), in the order of REASONS; and the last type that is counted in each image."""
        statistics, unknown_patterns = pixel_evidence(images, self.patterns)
        sums = np.hstack([evidence.sums, statistics]) @ self.whitening
        basis = self.per_type.astype(np.float64) @ self.whitening
        if len(basis) == 1:
            counts = wholes = np.ones((len(images), 1))
            off_lattice = evidence.fractions
        else:
            counts = sums @ np.linalg.pinv(basis)
            wholes = _nearest_counts(counts, evidence.logits.argmax(1))
            off_lattice = _squared((counts - wholes) @ basis)
        off_plane = _squared(sums - counts @ basis)
        off_pixels = _squared((statistics - wholes @ self.per_type[:, -STATISTICS:]) @ self.pixel_whitening)
        symbols = wholes.sum(1).clip(1e-9)  # no scene is empty
        distances = np.column_stack(
            [off_lattice / symbols, off_plane / symbols, off_pixels / symbols, unknown_patterns]
        )
        return distances, (np.arange(len(basis)) * (wholes > 0)).max(1)

    def excesses(self, distances: np.ndarray) -> np.ndarray:
        return ((distances - self.medians) / self.spreads).clip(0)

    def doubts(self, images: np.ndarray, evidence: Evidence, lossy: np.ndarray, cut: np.ndarray) -> list[str]:
        """For each image, the main reason to be unsure, or "".

        `lossy` marks images whose patterns were changed by compression, and `cut` those that may show part of a symbol.
        """
        distances, last_types = self.distances(images, evidence)
        excesses = self.excesses(distances)
        excesses[lossy, -1] = 0
        scores, thresholds = excesses.sum(1), self.thresholds[last_types]
        reasons = np.where(cut & (scores > _SHARE_IF_CUT * thresholds), "a symbol may be cut off at the edge", "")
        return np.where(scores <= thresholds, reasons, np.take(REASONS, excesses.argmax(1))).tolist()


def _squared(rows: np.ndarray) -> np.ndarray:
    return np.square(rows).sum(1)


def _nearest_counts(counts: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """The nearest whole numbers that give the answer: all even for true, and all but two for false."""
    even, odd = 2 * (counts / 2).round().clip(0), 2 * ((counts - 1) / 2).round().clip(0) + 1
    rank = (np.abs(counts - odd) - np.abs(counts - even)).argsort(1).argsort(1)
    return np.where((rank < 2) & (answers == 0)[:, None], odd, even)


def _whitening(noise: np.ndarray) -> np.ndarray:
    """The covariance is shrunk towards its diagonal, the more so the fewer scenes there are for its size."""
    covariance = noise.T @ noise / len(noise)
    variances, shrinkage = covariance.diagonal(), np.clip((noise.shape[1] / len(noise)) ** 4, 1e-3, 1)
    ridge = shrinkage * variances + 1e-4 * np.median(variances) + 1e-8 * variances.mean() + 1e-12
    return np.linalg.inv(np.linalg.cholesky(covariance + np.diag(ridge))).T.astype(np.float32)


def _scenes_to_fit(task: Task, count: int, after: int) -> Iterator[Batch]:
    """Validation scenes past those that set the threshold. A finite task has none to spare, so its training scenes."""
    if task.length("validation") is None:
        return held_out(task, "validation", count, after)
    return held_out(task, "train", min(count, task.length("train") or count))


def _fitted(observe: Observer, tasks: Sequence[Task], count: int, scanned: int, after: int) -> Calibration:
    patterns, widest, sums, counts = np.zeros(PATTERNS, bool), max(tasks, key=lambda task: len(task.type_names)), [], []
    for task in tasks:
        for batch in _scenes_to_fit(task, scanned, after):
            learn_patterns(batch.images, patterns)
        for batch in _scenes_to_fit(task, count, after):
            sums.append(np.hstack([observe(batch.images).sums, pixel_evidence(batch.images, patterns)[0]]))
            counts.append(widest.type_counts(batch.types) if observe.by_type else np.ones((len(batch), 1)))
    scale = np.sqrt(np.vstack(counts).sum(1, keepdims=True).clip(1))  # the noise adds up over the symbols
    inputs, outputs = np.vstack(counts) / scale, np.vstack(sums) / scale
    per_type = np.linalg.lstsq(inputs, outputs, rcond=None)[0].astype(np.float32)
    noise = outputs - inputs @ per_type
    whitenings = _whitening(noise), _whitening(noise[:, -STATISTICS:])
    return Calibration(per_type, *whitenings, with_mirror_images(patterns), np.zeros(4), np.ones(4), np.zeros(0))


def _judged(calibration: Calibration, observe: Observer, batches: Iterable[Batch]) -> tuple[np.ndarray, np.ndarray]:
    """The distances of the scenes, and which of them the model gets wrong."""
    distances, wrong = [], []
    for batch in batches:
        evidence = observe(batch.images)
        distances.append(calibration.distances(batch.images, evidence)[0])
        wrong.append(evidence.logits.argmax(1) != batch.labels)
    return np.vstack(distances), np.concatenate(wrong)


def _threshold(scores: np.ndarray, wrong: np.ndarray) -> float:
    """The highest at which the sure scenes are nearly all right, and no more than _SURE_SHARE of all."""
    order, sure = np.argsort(scores, kind="stable"), np.arange(1, len(scores) + 1)
    enough = sure >= max(min(_LEAST_SURE, len(scores)), len(scores) // 10)
    fitting = enough & (sure <= np.ceil(_SURE_SHARE * len(scores))) & (wrong[order].cumsum() <= _MOST_WRONG * sure)
    return scores[order][fitting].max(initial=-np.inf)


def calibrate(
    observe: Observer, tasks: Sequence[Task], fitted: int = 1000, scanned: int = 30_000, judged: int = 2000
) -> Calibration | None:
    """None if the model is too often wrong to be sure of anything.

    Of each task, so many scenes are `fitted`, `scanned` for their patterns, and `judged` to set the threshold.
    """
    lengths = [min(judged, task.length("validation") or judged) for task in tasks]
    first = next(held_out(tasks[0], "validation", min(_FIRST_LOOK, lengths[0])))
    evidence = observe(first.images)
    if (evidence.logits.argmax(1) != first.labels).mean() > _NEAR_CHANCE or not np.isfinite(evidence.sums).all():
        return None
    calibration = _fitted(observe, tasks, fitted, scanned, judged)
    found = [
        _judged(calibration, observe, held_out(task, "validation", length))
        for task, length in zip(tasks, lengths, strict=True)
    ]
    medians, highs = np.quantile(np.vstack([distances for distances, _ in found]), (0.5, 0.95), axis=0)
    calibration = replace(calibration, medians=medians, spreads=np.maximum(highs - medians, _LEAST_SPREADS))
    thresholds = np.full(len(calibration.per_type), -np.inf)
    for task, (distances, wrong) in zip(tasks, found, strict=True):
        smaller = max((each for each in map(observe.types, tasks) if each < observe.types(task)), default=0)
        own = thresholds[smaller : observe.types(task) or None]
        own[:] = own.clip(_threshold(calibration.excesses(distances).sum(1), wrong))
    return replace(calibration, thresholds=thresholds) if np.isfinite(thresholds).all() else None


def _weights_digest(folder: RunFolder) -> str:
    return hashlib.sha256(_VERSION + (folder.path / WEIGHTS).read_bytes()).hexdigest()


def save_calibration(folder: RunFolder, calibration: Calibration | None) -> None:
    arrays = {} if calibration is None else asdict(calibration)
    with replacing(folder.path / CALIBRATION) as file:
        np.savez_compressed(file, weights=_weights_digest(folder), **arrays)


def calibrate_run(folder: RunFolder, model: nn.Module, task: Task, device: torch.device) -> None:
    """Stores a counting model's calibration beside its weights, which must have been saved."""
    if observe := observer(model, task, device):
        save_calibration(folder, calibrate(observe, [task]))


def is_calibrated(folder: RunFolder) -> bool:
    """Whether a calibration is stored, and is that of the present weights."""
    if not folder.has(CALIBRATION):
        return False
    with folder.reading(CALIBRATION) as path, path.open("rb") as file:
        return str(np.load(file)["weights"]) == _weights_digest(folder)


def stored_calibration(folder: RunFolder) -> Calibration | None:
    with folder.reading(CALIBRATION) as path, path.open("rb") as file:
        arrays = {name: array for name, array in np.load(file).items() if name != "weights"}
        if arrays and arrays["patterns"].shape != (PATTERNS,):  # the kernel checks no bounds
            raise ValueError("its table of patterns has the wrong size")
        return Calibration(**arrays) if arrays else None
