"""Schedulers' signals, notebooks that are run again, and what stays off the clock."""

import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, StopAfter
from numba.core.compiler_lock import global_compiler_lock

import allpairs
from allpairs import AllPairsError
from allpairs.runs.folder import RunFolder


@pytest.fixture
def handle():
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGUSR2)}
    yield signal.signal
    for number, handler in before.items():
        signal.signal(number, handler)


def checkpointed_samples():
    return torch.load("run/state.pt", weights_only=True)["counters"][0]


def test_as_under_submitit_sigterm_saves_and_goes_on_and_the_next_signal_saves_and_requeues(handle):
    seen = []

    def requeue(number, frame):
        seen.append(checkpointed_samples())
        raise SystemExit

    handle(signal.SIGTERM, lambda number, frame: seen.append(checkpointed_samples()))
    handle(signal.SIGUSR2, requeue)
    with pytest.raises(SystemExit):
        allpairs.train("4-4", **TINY, out="run", callbacks=[StopAfter(2, signal.SIGTERM), StopAfter(5, signal.SIGUSR2)])
    assert seen == [32, 80] and signal.getsignal(signal.SIGUSR2) is requeue


def test_an_ignored_sigterm_stays_ignored(handle):
    handle(signal.SIGTERM, signal.SIG_IGN)
    assert allpairs.train("4-4", **TINY, callbacks=[StopAfter(2, signal.SIGTERM)]).samples == 400


def test_a_metered_run_that_was_left_unfinished_starts_over():
    def metered():
        return allpairs.metered(
            "2-2", lambda images: np.zeros((len(images), 2)), name="a", samples="11k", eval_samples=9, out="run"
        )

    first = metered()
    assert sum(len(labels) for _, labels in first) == 11_000 and RunFolder(Path("run")).metrics()
    second = metered()
    assert not RunFolder(Path("run")).metrics()
    with pytest.raises(AllPairsError, match="a later one has taken over"):
        first.finish()
    assert sum(len(labels) for _, labels in second) == second.finish().samples == second.finish().samples == 11_000


def test_the_time_that_numba_takes_is_start_up(monkeypatch):
    """On a clock that moves only while Numba holds its lock, as it does to compile."""
    now = [0.0]
    monkeypatch.setattr("numba.core.event.timer", lambda: now[0])
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])

    def compiles(model, images, labels, logits):
        now[0] += 1
        with global_compiler_lock:
            now[0] += 100
        return 0

    result = allpairs.train("4-4", **TINY | {"samples": 64}, extra_loss=compiles)
    assert result.train_seconds == pytest.approx(4) and result.startup_seconds >= 400
