"""Signals, deferred to the end of a step so that a checkpoint can be saved first."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_SCHEDULERS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Interrupted(KeyboardInterrupt):
    """The run was stopped by a signal, after saving a checkpoint."""

    def __init__(self, message: str, signal_number: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.signal_number = signal_number


class Signals:
    """Ctrl-C stops a run, and a second one stops it at once. So does SIGTERM, unless the program handles that itself.

    submitit does: it ignores Slurm's SIGTERM, and requeues the job on the SIGUSR2 that follows.
    """

    def __init__(self) -> None:
        self.pending: list[int] = []
        self._handlers: dict[int, Any] = {}

    def _note(self, number: int, frame: object) -> None:
        if number == signal.SIGINT and number in self.pending:
            raise KeyboardInterrupt
        self.pending.append(number)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        wanted = [signal.SIGINT, signal.SIGTERM, *(each for each in _SCHEDULERS if callable(signal.getsignal(each)))]
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                each: signal.signal(each, self._note) for each in wanted if signal.getsignal(each) is not None
            }
        try:
            yield
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)

    def stops(self, number: int) -> bool:
        """Passes the signal on to the program's own handler, if there is one, and then the run goes on."""
        self.pending[:] = [each for each in self.pending if each != number]
        handler = self._handlers.get(number, signal.SIG_DFL)
        if number == signal.SIGINT or handler in (signal.SIG_DFL, signal.default_int_handler):
            return True
        if callable(handler):
            handler(number, None)
        return False
