"""A run's model at work: its logits, and for each scene any reason to be unsure."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch

from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError
from allpairs.evaluation.calibration import Calibration, calibrate, is_calibrated, observer, stored_calibration
from allpairs.evaluation.concepts import counter
from allpairs.evaluation.inference import predictor
from allpairs.evaluation.load import load
from allpairs.evaluation.reader import Reader, Scene
from allpairs.evaluation.scope import Scope
from allpairs.models import Factory
from allpairs.runs.folder import RunFolder
from allpairs.runs.metrics import Score, held_out, score
from allpairs.tasks import Task, Variant
from allpairs.user_code import describe_failure

Found = TypeVar("Found")


class WrongSizeError(AllPairsError):
    """The model cannot take images of this size."""


class TrainedModel:
    def __init__(
        self, run: str | Path, model: str | Factory | None = None, device: str | torch.device = "auto"
    ) -> None:
        self.folder, device = RunFolder.named(run), pick_device(device)
        self.config = self.folder.config()
        self.task, self.reader = self.config.task(), Reader.of(self.config)
        self.module = load(run, model).to(device)
        if "model" not in self.config.request.code:
            self.module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._predict, self._observe = predictor(self.module, device), observer(self.module, self.task, device)
        self.device, self.count = device, counter(self.module, device)
        self.scope = Scope.of(self.folder, self.config)
        self._recent_scope = Scope.of(self.folder, self.config, last_stage_only=True)  # earlier stages are forgotten

    def logits(self, images: np.ndarray) -> np.ndarray:
        return self.run(self._predict, images)

    def score_task(self, task: Task, count: int | None = None) -> Score:
        return score(self.logits, held_out(task, "test", count or self.config.held_out_length(task, "test")), task)

    def outside_training(self, task: Task) -> str:
        """How a task of the run's own kind departs from those that it was trained on, or ""."""
        return self.scope.other_task(task.name, Variant.of(task)) or self.scope.other_size(task.image_shape)

    def assess(self, scenes: Sequence[Scene]) -> tuple[np.ndarray, list[str]]:
        """The logits for scenes of one shape, and for each scene the reason to be unsure, or ""."""
        images, notes = np.stack([scene.image for scene in scenes]), {scene.noted_task for scene in scenes}
        if self._observe is None:
            scope = self._recent_scope
            by_note = {note: scope.other_task(*note) if note else "" for note in notes}
            doubts = [scope.other_size(scene.shape) or self.reader.flaw(scene.image) for scene in scenes]
            logits = self.logits(images)
        else:
            by_note = {note: self.scope.other_symbols(*note) if note else "" for note in notes}
            evidence, calibration = self.run(self._observe, images), self._calibration
            logits = evidence.logits
            if isinstance(calibration, str):
                doubts = [calibration] * len(scenes)
            else:
                lossy = np.array([scene.lossy for scene in scenes])
                doubts = calibration.doubts(images, evidence, lossy, self.reader.may_be_cut(images))
        if not np.isfinite(logits).all():
            raise AllPairsError("the model's output is not finite")
        return logits, [by_note[scene.noted_task] or doubt for scene, doubt in zip(scenes, doubts, strict=True)]

    @cached_property
    def _calibration(self) -> Calibration | str:
        """Or why there is none. A folder without one is left as it is."""
        assert self._observe is not None
        if is_calibrated(self.folder):
            found = stored_calibration(self.folder)
        elif "task" in self.config.request.code:
            return "a run on a user's task is calibrated when it finishes, and these weights are not"
        elif self.config.alphabet.needs_files:
            return "a run on symbols from files is calibrated when it finishes, and these weights are not"
        else:
            found = calibrate(self._observe, [self.task])
        return found or "the model is too often wrong on its own validation scenes"

    def run(self, function: Callable[[np.ndarray], Found], images: np.ndarray) -> Found:
        try:
            return function(images)
        except (RuntimeError, AssertionError, ValueError) as error:
            if images.shape[1:] == self.task.image_shape:
                raise
            shape = f"{images.shape[-1]}×{images.shape[-2]}"
            raise WrongSizeError(
                f"the model was built for {self.task.size} pixels and cannot take {shape} ({describe_failure(error)})"
            ) from error
