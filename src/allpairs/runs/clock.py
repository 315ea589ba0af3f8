"""The clock of a run."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from allpairs.kernels.jit import compile_seconds


class Clock:
    """Seconds for which it ran, less those in which Numba compiled or loaded kernels: those are `compiling`."""

    def __init__(self, seconds: float = 0.0) -> None:
        self._seconds, self.compiling = seconds, 0.0
        self._since: tuple[float, float] | None = None

    @property
    def seconds(self) -> float:
        if self._since is not None:
            (began, compiled), self._since = self._since, (time.perf_counter(), compile_seconds())
            elapsed = self._since[0] - began
            compiling = min(self._since[1] - compiled, elapsed)
            self._seconds, self.compiling = self._seconds + elapsed - compiling, self.compiling + compiling
        return self._seconds

    def start(self) -> None:
        self._seconds, self._since = self.seconds, (time.perf_counter(), compile_seconds())

    def stop(self) -> None:
        self._seconds, self._since = self.seconds, None

    @contextmanager
    def paused(self) -> Iterator[None]:
        self.stop()
        yield
        self.start()
