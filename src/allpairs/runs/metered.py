"""The benchmark for someone who keeps their own training loop, in any framework. NumPy only."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from allpairs import tasks
from allpairs.errors import AllPairsError
from allpairs.hardware import processor_name
from allpairs.quantities import parse_count
from allpairs.kernels.floats import as_floats
from allpairs.kernels.shuffle import shuffled
from allpairs.runs.config import Config
from allpairs.runs.folder import RunFolder
from allpairs.runs.recorder import Clock, RunRecorder, Result, next_point
from allpairs.runs.resolve import Count, make_request
from allpairs.runs.recipe import Recipe


class MeteredRun:
    """Yields (float32 images (batch, channels, size, size) in [0, 1], int64 labels) until the budget is drawn.

    `predict` maps such images to scores (batch, classes), whose largest is the answer. It is called between batches,
    off the clock. `finish` scores the test set, and writes a run folder that is marked self-reported.
    """

    def __init__(
        self,
        task: str | tasks.Task,
        predict: Callable[[np.ndarray], Any],
        *,
        name: str,
        samples: int | str,
        batch_size: int = 256,
        seed: int = 0,
        out: str | Path | None = None,
        size: int | None = None,
        eval_samples: Count = None,
        parameters: int | None = None,
        device: str | None = None,
        data_dir: str | Path | None = None,
    ) -> None:
        self.task, self._predict, self.drawn = tasks.task(task, size, data_dir), predict, 0
        request = replace(
            make_request(self.task, name, "plain", seed, samples, eval_samples=eval_samples), recipe="own"
        )
        self._recipe = Recipe(parse_count(samples), parse_count(batch_size, "the batch size"))
        self._config = Config(request, self.task.version, "own", self._recipe, {}, self_reported=True)
        folder = RunFolder.of(request, out)
        if folder.stored_config(request) and folder.result():
            raise AllPairsError(f"{folder.path} already holds this run's result; choose another folder with out=")
        self._notes = {"parameters": parameters, "device": device or processor_name()}
        self._journal, self._clock, self._held = RunRecorder(folder, self._config, self.task), Clock(), ExitStack()
        self._held.enter_context(folder.claimed(self._config))

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        seed, length = self._config.request.seed, self.task.length("train")
        self._clock.start()
        while self.drawn < self._recipe.samples:
            if self.drawn >= next_point(self._journal.validated_at):
                with self._clock.paused():
                    self._journal.validate(self._logits, self.drawn, self._clock.seconds, stage=0)
            positions = np.arange(self.drawn, min(self.drawn + self._recipe.batch_size, self._recipe.samples))
            batch = self.task.take(shuffled(positions, length, seed), seed)
            self.drawn += len(batch)
            yield as_floats(batch.images), batch.labels

    def _logits(self, images: np.ndarray) -> np.ndarray:
        scores, wanted = np.asarray(self._predict(as_floats(images)), np.float64), (len(images), self.task.classes)
        if scores.shape != wanted:
            raise AllPairsError(f"predict must return scores of shape {wanted}, not {scores.shape}")
        return scores

    def finish(self) -> Result:
        journal = self._journal
        if journal.folder.result() is None:
            self._clock.stop()
            with self._held:
                journal.validate(self._logits, self.drawn, self._clock.seconds, last=True, stage=0)
                journal.conclude(self._logits, **self._notes)
        return Result(journal.folder.result() or {}, folder=journal.folder.path)
