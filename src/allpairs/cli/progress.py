"""Progress on standard error: a live bar in a terminal, plain lines elsewhere."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from allpairs.quantities import rough_count, rough_duration
from allpairs.reporting.tables import one_line
from allpairs.training.callbacks import Callback, Start

_SECONDS_BETWEEN_LINES = 30


def tell(line: str) -> None:
    print(one_line(line), file=sys.stderr, flush=True)


def _bar() -> Progress:
    columns = BarColumn(24), TaskProgressColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    return Progress(
        *columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty(), refresh_per_second=2
    )


@contextmanager
def counting(total: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    with _bar() as bar:
        line = bar.add_task("", total=total)
        yield lambda done: bar.advance(line, done)


class LiveProgress(Callback):
    def started(self, start: Start) -> None:
        config, request = start.config, start.config.request
        self._task = request.task
        self._stages = [" + ".join(dict.fromkeys(stage.tasks)) for stage in config.stages]
        limits = [f"{rough_count(config.sample_budget)} samples"] if config.sample_budget else []
        limits += [f"{request.minutes:g} min"] if request.minutes else []
        model, budget = f"{request.model} ({start.parameters:,} parameters)", " or ".join(limits)
        tell(
            f"Training {model} on {request.variant.title(request.task)}, recipe {config.recipe_name}, "
            f"{config.track()} track, "
            f"seed {request.seed}"
        )
        about = "" if start.estimated_seconds is None else f": about {rough_duration(start.estimated_seconds)}"
        tell(f"{budget} on {start.device}{about}, in {start.folder}")
        if config.recipe.phases[0].loss != "cross-entropy":
            tell("It learns to count without labels first, so accuracy stays at chance until the last phase")
        if start.samples:
            tell(f"Resuming after {start.samples:,} samples")
        self._bar, self._told, self._shown = _bar(), time.monotonic(), 0.0
        self._line = self._bar.add_task("", total=1)
        self._bar.start()

    def stepped(self, samples: int, progress: float, stage: int, accuracy: float | None) -> None:
        if (now := time.monotonic()) - self._shown < 0.2:
            return
        self._shown, state = now, self._state(samples, stage, accuracy)
        self._bar.update(self._line, completed=progress, description=state)
        if self._bar.disable and now - self._told > _SECONDS_BETWEEN_LINES:
            self._tell(f"{state}  ({progress:.0%} of the budget)")

    def validated(self, point: dict[str, Any]) -> None:
        state = self._state(point["samples"], point["stage"], point["train_accuracy"])
        self._tell(f"{state}  validation on {self._task} {point['accuracy']:7.2%}  {point['seconds']:6.1f} s")

    def ended(self) -> None:
        if not self._bar.disable:
            self._bar.stop()

    def _tell(self, line: str) -> None:
        self._told = time.monotonic()
        tell(line)

    def _state(self, samples: int, stage: int, accuracy: float | None) -> str:
        training = "" if accuracy is None else f" {accuracy:6.1%}"
        return f"{rough_count(samples):>6} samples  training on {self._stages[stage][:40]}{training}"


@contextmanager
def stopping_cleanly() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt as stop:
        tell(str(stop) or "stopped; run the same command again to go on")
        sys.exit(128 + getattr(stop, "signal_number", signal.SIGINT))
