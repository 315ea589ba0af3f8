"""The benchmark for someone who keeps their own training loop, in any framework. NumPy only."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary, finalize

import numpy as np

from allpairs import tasks
from allpairs.data.labels import Drawn, labelled_positions
from allpairs.errors import AllPairsError
from allpairs.hardware import processor_name
from allpairs.kernels.floats import as_floats
from allpairs.quantities import parse_count
from allpairs.runs.clock import Clock
from allpairs.runs.config import Config
from allpairs.runs.folder import RunFolder
from allpairs.runs.recipe import Phase, Recipe
from allpairs.runs.recorder import Result, RunRecorder, next_point
from allpairs.runs.resolve import Count, make_request, with_task_described

_open_runs: "WeakValueDictionary[Path, MeteredRun]" = WeakValueDictionary()


class MeteredRun:
    """Yields (float32 images (batch, channels, size, size) in [0, 1], int64 labels) until the budget is drawn.

    `predict` maps such images to scores (batch, classes), whose largest is the answer. It is called between batches,
    off the clock. `finish` scores the test set, and writes a run folder that is marked self-reported.

    With `labels`, only that many scenes have a label, and the others have -100. Each batch starts with labelled scenes:
    half of it, or its `labelled_share`.
    """

    def __init__(
        self,
        task: str | Path | tasks.Task,
        predict: Callable[[np.ndarray], Any],
        *,
        name: str,
        samples: int | str,
        batch_size: int = 256,
        seed: int = 0,
        out: str | Path | None = None,
        size: int | None = None,
        eval_samples: Count = None,
        labels: Count = None,
        labelled_share: float | None = None,
        parameters: int | None = None,
        device: str | None = None,
        data_dir: str | Path | None = None,
        symbols: str | Path | None = None,
        corruption: str | None = None,
    ) -> None:
        self.task = tasks.task(task, size, data_dir, symbols=symbols, corruption=corruption)
        self._predict, self.drawn = predict, 0
        request = replace(
            make_request(self.task, name, "plain", seed, samples, eval_samples=eval_samples, labels=labels),
            recipe="own",
        )
        self._phase = Phase(
            parse_count(samples), parse_count(batch_size, "the batch size"), labelled_share=labelled_share
        )
        if labelled_share is not None and labels is None:
            raise AllPairsError("labelled_share has no effect without labels")
        self._share, self._seen = self._phase.share_of_labelled(extra_loss=True) if labels else 0.0, Drawn()
        config = Config(request, self.task.version, "own", Recipe.of(self._phase), {}, True, recipe_name="own")
        self._config, folder = with_task_described(config, self.task), RunFolder.of(request, out)
        if (stored := folder.stored_config(request)) and folder.result():
            raise AllPairsError(f"{folder.path} already holds this run's result; choose another folder with out=")
        count = None if parameters is None else parse_count(parameters, "the number of parameters", low=0)
        self._notes = {"parameters": count, "device": str(device or processor_name())}
        self._recorder, self._clock = RunRecorder(folder, self._config, self.task), Clock()
        self._result: Result | None = None
        # A notebook cell that is run again finds its folder held by the run that it left unfinished.
        if earlier := _open_runs.get(folder.path.resolve()):
            earlier._release()
        held = ExitStack()
        held.enter_context(folder.claimed(self._config, stored))
        self._release: finalize[[], MeteredRun] = finalize(self, held.close)
        _open_runs[folder.path.resolve()] = self
        folder.start_over(self._config)

    def __iter__(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        scenes = self._config.training_set(self.task)
        self._clock.start()
        while self.drawn < self._phase.samples:
            self._check_open()
            if self.drawn >= next_point(self._recorder.validated_at):
                with self._clock.paused():
                    self._validate(last=False)
            rows = min(self._phase.batch_size, self._phase.samples - self.drawn)
            labelled = labelled_positions(self._share, self.drawn, rows)
            positions = np.concatenate([labelled, self._seen.fresh + np.arange(rows - len(labelled))])
            indices, self._seen = scenes.indices(positions), self._seen.after(positions)
            batch = self.task.take(indices, scenes.seed)
            scenes.hide_labels(batch.labels, indices)
            self.drawn += len(batch)
            yield as_floats(batch.images), batch.labels

    def _validate(self, last: bool) -> None:
        scenes = self._config.training_set(self.task).distinct(self._seen)
        self._recorder.validate(self._logits, self.drawn, self._clock.seconds, last, stage=0, scenes=scenes)

    def _logits(self, images: np.ndarray) -> np.ndarray:
        scores, wanted = np.asarray(self._predict(as_floats(images)), np.float64), (len(images), self.task.classes)
        if scores.shape != wanted:
            raise AllPairsError(f"predict must return scores of shape {wanted}, not {scores.shape}")
        return scores

    def _check_open(self) -> None:
        if not self._release.alive:
            raise AllPairsError(f"this run has finished, or a later one has taken over {self._recorder.folder.path}")

    def finish(self) -> Result:
        if self._result is None:
            self._check_open()
            self._clock.stop()
            self._validate(last=True)
            self._result = Result(
                self._recorder.conclude(self._logits, **self._notes), folder=self._recorder.folder.path
            )
            self._release()
        return self._result
