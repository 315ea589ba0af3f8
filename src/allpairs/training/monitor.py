"""What goes on between training steps: the clock, validation, checkpoints, signals and callbacks."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import nn

from allpairs.data.augment import training_input
from allpairs.data.labels import Drawn
from allpairs.data.loader import TrainLoader
from allpairs.evaluation.calibration import calibrate_run
from allpairs.evaluation.concepts import concept_scores, counter
from allpairs.evaluation.inference import evaluating, predictor
from allpairs.evaluation.load import save_weights
from allpairs.evaluation.type_maps import save_type_maps
from allpairs.hardware import device_name
from allpairs.models import count_parameters
from allpairs.models.optional import optional_method
from allpairs.runs.clock import Clock
from allpairs.runs.metrics import Predictor
from allpairs.runs.recorder import RunRecorder, next_point
from allpairs.training.cache import Memoised
from allpairs.training.callbacks import Callback, Start
from allpairs.training.checkpoint import write_checkpoint
from allpairs.training.cuda_graphs import STEPS_BEFORE_CAPTURE
from allpairs.training.distributed import Distributed
from allpairs.training.signals import Interrupted, Signals

CHECKPOINT_SECONDS = 30
REFIT_SCENES, _ROUGH_REFIT_SCENES, _QUICK_REFIT_SCENES = 2000, 500, 64
_ROUGH_BELOW = 0.9  # while accuracy is this low, better statistics would not show
_SAMPLES_PER_REFIT_SCENE = 5000  # a long run can afford more, and noisy statistics would show in its few errors


class PhaseStart(NamedTuple):
    """Where a run stood before the first step of a phase."""

    samples: int = 0  # with those that filled the phase's cache
    position: int = 0  # in the run's sequence of fresh scenes
    seconds: float = 0.0
    cached_scenes: int = 0


class Monitor:
    def __init__(
        self,
        model: nn.Module,
        recorder: RunRecorder,
        distributed: Distributed,
        callbacks: Sequence[Callback],
        began: float,
    ) -> None:
        self.model, self.recorder, self.distributed, self.callbacks = model, recorder, distributed, callbacks
        self.config, self.folder, self.task = recorder.config, recorder.folder, recorder.task
        self.device, self.clock, self._signals = distributed.device, Clock(), Signals()
        self._began, self._startup_seconds, self._hardware = began, 0.0, device_name(self.device)
        self.samples, self.stage, self.drawn = 0, 0, Drawn()
        self.time_spent = self.progress = 0.0  # shares of the present phase: of its minutes, and of its budget

    def restore(self, state: dict[str, Any]) -> None:
        self.clock, self.recorder.points = Clock(state["seconds"]), state["points"]
        self.samples, self.stage = state["counters"][:2]
        self.drawn = Drawn(*state["drawn"])

    @contextmanager
    def running(self, estimated_seconds: float | None) -> Iterator[None]:
        start = Start(
            self.folder.path, self.config, self._hardware, count_parameters(self.model), self.samples, estimated_seconds
        )
        with self._signals.deferred(), ExitStack() as stack:
            for callback in self.callbacks:
                callback.started(start)
                stack.callback(callback.ended)
            self._startup_seconds = time.perf_counter() - self._began
            self._due, self._saved_at = next_point(self.samples), time.monotonic()
            self.clock.start()
            yield

    def start_phase(
        self, index: int, start: PhaseStart, loader: TrainLoader, state: Callable[[], dict[str, Any]], warms_up: bool
    ) -> None:
        """`state` gives the weights and optimisers to checkpoint. `warms_up` if early steps tune or compile kernels."""
        self._index, self._start, self._loader, self._state, self._warms_up = index, start, loader, state, warms_up
        self._first_stage = sum(len(self.config.stages_of(phase)) for phase in self.config.recipe.phases[:index])
        self._steps_of_kind: Counter[Hashable] = Counter()
        self._set_progress = None if index else optional_method(self.model, "set_progress")
        self._validated = self.model
        if start.cached_scenes and self.device.type == "cpu":
            (part,) = self.config.recipe.phases[index].trains
            self._validated = Memoised(self.model, self.model.get_submodule(part))

    def share_of_minutes(self, index: int, since: float, seconds: float) -> float:
        """How much of its time a phase that began at `since` has used. Zero without a budget in minutes."""
        if not self.config.request.minutes:
            return 0.0
        allowed = 60 * self.config.request.minutes * self.config.recipe.time_shares[index] - since
        return (seconds - since) / allowed if allowed > 0 else 1.0

    def seconds(self) -> float:
        """On the slowest rank's clock."""
        return self.distributed.all_max(self.clock.seconds)[0]

    def heed_signals(self) -> None:
        """For long work between two phases, when the checkpoint is up to date."""
        self._stop_on(int(self.distributed.all_max(max(self._signals.pending, default=0))[0]))

    def before_step(self) -> bool:
        """Whether the phase goes on. All ranks decide alike, from the slowest one's clock."""
        overdue = time.monotonic() - self._saved_at > CHECKPOINT_SECONDS
        seconds, number, overdue_anywhere = self.distributed.all_max(
            self.clock.seconds, max(self._signals.pending, default=0), overdue
        )
        budget = self._loader.sampler.budget
        self.time_spent = self.share_of_minutes(self._index, self._start.seconds, seconds)
        self.progress = max(self.time_spent, self._loader.samples / budget if budget else 0)
        if self._loader.samples and self.progress >= 1:
            self._save()
            return False
        if self.samples >= self._due:
            with self.off_the_clock(), self._predicting(_ROUGH_REFIT_SCENES if self._is_rough() else None) as predict:
                self._validate(predict, last=False)
            self._due = next_point(self.samples)
        if number or overdue_anywhere:
            self._save()
            self._save_first_weights()
        self._stop_on(int(number))
        if self._set_progress:
            self._set_progress(self.progress)
        return True

    @contextmanager
    def timing(self, kind: Hashable) -> Iterator[None]:
        """Around a step. The first few of each `kind` are start-up if they prepare kernels."""
        self._steps_of_kind[kind] += 1
        if self._warms_up and self._steps_of_kind[kind] <= STEPS_BEFORE_CAPTURE + 1:
            with self.off_the_clock():
                began = time.perf_counter()
                yield
                self._wait_for_device()
                self._startup_seconds += time.perf_counter() - began
        else:
            yield
        self.samples, self.stage = self._start.samples + self._loader.samples, self._first_stage + self._loader.stage
        if not self._start.cached_scenes:
            plan = self._loader.plan
            candidates = self._loader.sampler.stages[plan.stage].candidates
            self.drawn = self.drawn.after(plan.positions[: plan.fresh], candidates)
        before, end = [0.0, *self.config.recipe.time_shares][self._index : self._index + 2]
        for callback in self.callbacks:
            callback.stepped(self.samples, before + (end - before) * self.progress, self.stage, self._loader.accuracy)

    @contextmanager
    def off_the_clock(self) -> Iterator[None]:
        self._wait_for_device()
        with self.clock.paused():
            yield
            self.distributed.barrier()  # the others wait for the main rank off the clock too

    def conclude(self) -> dict[str, Any]:
        self.clock.stop()
        result: dict[str, Any] = {}
        with self._predicting() as predict:
            self._validate(predict, last=True)
            if self.distributed.is_main:
                save_type_maps(self.folder, self.model, self.task, self.device)
                calibrate_run(self.folder, self.model, self.task, self.device)
                self.folder.write_config(self.config)
                tested = self.config.held_out_length(self.task, "test")
                result = self.recorder.conclude(
                    predictor(self.model, self.device),
                    concepts=concept_scores(counter(self.model, self.device), self.task, "test", tested),
                    parameters=count_parameters(self.model),
                    startup_seconds=round(self._startup_seconds + self.clock.compiling, 3),
                    device=self._hardware,
                    ranks=self.distributed.world_size,
                    torch_version=str(torch.__version__),
                )
        return self.distributed.broadcast(result)

    def _is_rough(self) -> bool:
        """Only the main rank has the curve."""
        return self.distributed.broadcast(all(point["accuracy"] < _ROUGH_BELOW for point in self.recorder.points))

    def _wait_for_device(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    @contextmanager
    def _predicting(self, refit_scenes: int | None = None) -> Iterator[Predictor]:
        """Every rank enters this, because refitting a synchronised batch norm needs them all."""
        scenes = refit_scenes or max(REFIT_SCENES, self.samples // _SAMPLES_PER_REFIT_SCENE)
        with evaluating(self._validated, self._refit_inputs(scenes), self.device):
            yield predictor(self._validated, self.device)

    def _refit_inputs(self, most: int) -> Iterator[torch.Tensor]:
        """Augmented as in training: the weights expect those statistics, and clean images have others."""
        request, generator = self.config.request, torch.Generator().manual_seed(0)
        count = min(most, request.train_set or self.task.length("train") or most, self.samples)
        size = min(self.config.recipe.phases[self._index].batch_size, count)
        for start in range(0, count - size + 1, size):
            images = torch.from_numpy(self.task.batch(size, start, request.seed).images)
            yield training_input(self.task, images, generator).to(self.device)

    def _validate(self, predict: Predictor, last: bool) -> None:
        self._loader.read_stats()
        if self.distributed.is_main:
            notes = {"stage": self.stage, "train_loss": self._loader.loss, "train_accuracy": self._loader.accuracy}
            notes["scenes"] = self.config.training_set(self.task).distinct(self.drawn)
            self.recorder.validate(predict, self.samples, self.clock.seconds, last, **notes)
            self._save_weights(predict)
            for callback in self.callbacks:
                callback.validated(self.recorder.points[-1])

    def _save_weights(self, predict: Predictor) -> None:
        save_weights(self.folder, self.model, (self.task, predict) if "model" in self.config.request.code else None)

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if self.distributed.is_main:
            loader = self._loader.state()
            counters = [self.samples, self.stage, self._loader.loss, self._loader.accuracy]
            place = {"phase": self._index, "phase_start": list(self._start), "loader": loader, "counters": counters}
            place["drawn"] = list(self.drawn)
            write_checkpoint(
                self.folder, self._state() | place | {"seconds": self.clock.seconds, "points": self.recorder.points}
            )

    def _save_first_weights(self) -> None:
        """Weights are saved at each validation point, but a slow model takes long to reach the first."""
        if self.samples and self._due == next_point(0):
            with self.off_the_clock(), self._predicting(_QUICK_REFIT_SCENES) as predict:
                if self.distributed.is_main:
                    self._save_weights(predict)

    def _stop_on(self, number: int) -> None:
        if number and self._signals.stops(number):
            saved = f"stopped by {signal.Signals(number).name} after {self.samples:,} samples, and saved"
            raise Interrupted(f"{saved} in {self.folder.path}; run the same command again to go on", number)
