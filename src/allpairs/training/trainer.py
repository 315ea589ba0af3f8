"""The one training loop, for every model, task and recipe."""

import io
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from allpairs.data.augment import training_input
from allpairs.evaluation.inference import evaluating, predictor
from allpairs.evaluation.load import save_weights
from allpairs.evaluation.type_maps import save_type_maps
from allpairs.files import write_bytes
from allpairs.hardware import device_name
from allpairs.models import count_parameters
from allpairs.models.sparse import threads_lent_to
from allpairs.runs.folder import STATE
from allpairs.runs.metrics import Predictor
from allpairs.runs.recorder import Clock, RunRecorder, next_point
from allpairs.training.callbacks import Callback, Start
from allpairs.training.learner import Learner
from allpairs.training.signals import Interrupted, deferred_signals

CHECKPOINT_SECONDS = 30
_CALIBRATION_SCENES, _QUICK_CALIBRATION_SCENES = 2000, 64
_SAMPLES_PER_CALIBRATION_SCENE = 5000  # a long run can afford more, and noisy statistics would show in its few errors


class Training:
    def __init__(self, learner: Learner, journal: RunRecorder, callbacks: Sequence[Callback], began: float) -> None:
        self.learner, self.journal, self.callbacks = learner, journal, callbacks
        self.folder, self.task = journal.folder, journal.task
        self.team, self.model = learner.team, learner.objective.model
        self.clock, self.startup = Clock(), Clock(time.perf_counter() - began)
        self._saved_at, self._hardware = time.monotonic(), device_name(self.team.device)

    def run(self, estimated_seconds: float) -> dict[str, Any]:
        learner, clock = self.learner, self.clock
        self._resume()
        with (
            deferred_signals() as signals,
            self._watched(estimated_seconds),
            threads_lent_to(self.model, self.team.device),
        ):
            due = next_point(learner.samples)
            clock.start()
            while True:
                seconds, stop = self.team.largest(clock.seconds, max(signals, default=0))
                if learner.samples and learner.progress(seconds) >= 1:
                    break
                if learner.samples >= due:
                    self._validate()
                    due = next_point(learner.samples)
                if stop or time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                    self._save()
                    self._save_first_weights()
                if stop:
                    raise self._interruption(int(stop))
                self._step(seconds)
            self._save()
            result = self._conclude()
        return self.team.leaders(result)

    def _step(self, seconds: float) -> None:
        if self.learner.is_warm(seconds):
            self.learner.step(seconds)
        else:
            with self._off_the_clock():
                self.startup.start()
                self.learner.step(seconds)
                self._wait_for_device()
                self.startup.stop()
        for watcher in self.callbacks:
            learner = self.learner
            watcher.stepped(learner.samples, learner.progress(seconds), learner.stage, learner.accuracy)

    def _wait_for_device(self) -> None:
        if self.team.device.type != "cpu":
            torch.accelerator.synchronize(self.team.device)

    @contextmanager
    def _off_the_clock(self) -> Iterator[None]:
        self._wait_for_device()
        with self.clock.paused():
            yield
            self.team.largest(0)  # the others wait for the leader off the clock too

    @contextmanager
    def _watched(self, estimated_seconds: float) -> Iterator[None]:
        with ExitStack() as stack:
            for watcher in self.callbacks:
                config, parameters, samples = self.journal.config, count_parameters(self.model), self.learner.samples
                watcher.started(Start(self.folder.path, config, self._hardware, parameters, samples, estimated_seconds))
                stack.callback(watcher.ended)
            yield

    @contextmanager
    def _predicting(self, calibration: int | None = None) -> Iterator[Predictor]:
        calibration = calibration or max(_CALIBRATION_SCENES, self.learner.samples // _SAMPLES_PER_CALIBRATION_SCENE)
        with evaluating(self.model, self._calibration_inputs(calibration)):
            yield predictor(self.model, self.team.device)

    def _calibration_inputs(self, most: int) -> Iterator[torch.Tensor]:
        """Augmented as in training: the weights expect those statistics, and clean images have others."""
        config, device = self.journal.config, self.team.device
        count = min(most, self.learner.length or most, self.learner.samples)
        size, generator = min(config.recipe.batch_size, count), torch.Generator().manual_seed(0)
        for start in range(0, count - size + 1, size):
            images = torch.from_numpy(self.task.batch(size, start, config.request.seed).images)
            yield training_input(self.task, images, generator).to(device)

    def _validate(self) -> None:
        with self._off_the_clock():
            self.learner.check_losses()
            if self.team.leads:
                with self._predicting() as predict:
                    self._record_point(predict, last=False)

    def _record_point(self, predict: Predictor, last: bool) -> None:
        learner = self.learner
        notes = {"stage": learner.stage, "train_loss": learner.loss, "train_accuracy": learner.accuracy}
        self.journal.validate(predict, learner.samples, self.clock.seconds, last, **notes)
        save_weights(self.folder, self.model)
        for watcher in self.callbacks:
            watcher.validated(self.journal.points[-1])

    def _conclude(self) -> dict[str, Any]:
        self.clock.stop()
        if not self.team.leads:
            return {}
        with self._predicting() as predict:
            self._record_point(predict, last=True)
            save_type_maps(self.folder, self.model, self.task, self.team.device)
            return self.journal.conclude(
                predict,
                parameters=count_parameters(self.model),
                startup_seconds=round(self.startup.seconds, 3),
                device=self._hardware,
                ranks=self.team.ranks,
                torch_version=str(torch.__version__),
            )

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if self.team.leads:
            state = self.learner.state() | {"seconds": self.clock.seconds, "points": self.journal.points}
            content = io.BytesIO()  # torch would hide a full disk behind an error of its own
            torch.save(state, content)
            write_bytes(self.folder.path / STATE, content.getvalue())

    def _save_first_weights(self) -> None:
        """Weights are saved at each validation point, but a slow model takes long to reach the first."""
        if self.team.leads and self.learner.samples and not self.journal.points:
            with self._predicting(calibration=_QUICK_CALIBRATION_SCENES):
                save_weights(self.folder, self.model)

    def _resume(self) -> None:
        if self.folder.has(STATE):
            with self.folder.reading(STATE) as path:
                state = torch.load(path, map_location="cpu", weights_only=True)
                self.learner.restore(state)
                self.clock, self.journal.points = Clock(state["seconds"]), state["points"]

    def _interruption(self, number: int) -> Interrupted:
        saved = f"stopped by {signal.Signals(number).name} after {self.learner.samples:,} samples, and saved"
        return Interrupted(f"{saved} in {self.folder.path}; run the same command again to go on", number)
