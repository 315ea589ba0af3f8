"""Which scenes each training step gets: stages of easier tasks, and replay (hard-example mining).

Steps are planned a fixed number ahead, and the plans are part of a checkpoint, so prefetching cannot change a run.
"""

from collections import deque
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from allpairs.data.labels import labelled_positions
from allpairs.errors import AllPairsError, whole_number
from allpairs.kernels.rng import stream_key

STEPS_AHEAD = 16
_POOL_BATCHES = 16  # hard scenes are replayed from the latest this many batches' worth


@dataclass(frozen=True)
class Stage:
    tasks: tuple[str, ...]  # taken in turn, scene by scene
    size: int | None = None
    until: float = 1.0  # the share of the budget at which the stage ends at the latest
    gate: float | None = None  # a training accuracy that ends it sooner
    candidates: int = 1  # keep the easiest of this many scenes; all of them count as samples
    easiest_by: str = "ink"  # or "types": the fewest distinct ones, which makes a run assisted

    def __post_init__(self) -> None:
        whole_number("a stage's candidates", self.candidates, 1, 1000)
        if not self.tasks or not 0 <= self.until <= 1 or not 0 <= (self.gate or 0) <= 1:
            raise AllPairsError("a stage needs tasks, and its until and gate must be from 0 to 1")
        if self.easiest_by not in ("ink", "types"):
            raise AllPairsError(f"a stage's easiest_by must be ink or types, not {self.easiest_by!r}")


@dataclass(frozen=True)
class Replay:
    start: float  # the share of the budget from which scenes are replayed
    share: float  # of each batch
    hardest: float  # the share of fresh scenes, by loss, that is kept for replay


class Plan(NamedTuple):
    """One step's scenes, as positions in the run's sequence of fresh scenes. See `labels.py` for negative ones."""

    step: int
    stage: int
    positions: np.ndarray
    fresh: int  # the positions after this many are replays
    samples: int  # spent once the step is done


class CurriculumSampler:
    def __init__(
        self,
        stages: tuple[Stage, ...],
        replay: Replay | None,
        batch_size: int,
        budget: int | None,
        seed: int,
        first_position: int = 0,
        labelled_share: float = 0.0,
    ) -> None:
        self.labelled_share = labelled_share
        self.stages, self.replay, self.batch_size, self.budget, self.seed = stages, replay, batch_size, budget, seed
        self.step, self.stage, self.position, self.samples = 0, 0, first_position, 0
        self.hard = np.empty(0, np.int64)
        self.pending: deque[Plan] = deque()

    def plan_ahead(self, time_spent: float) -> list[Plan]:
        """Top up `pending`, and return the new plans. `time_spent` is the share of a budget in minutes."""
        plans = []
        while len(self.pending) < STEPS_AHEAD and self.samples != self.budget:
            plans.append(self._plan(max(time_spent, self.samples / self.budget if self.budget else 0)))
            self.pending.append(plans[-1])
        return plans

    def update(self, plans: list[Plan], losses: list[np.ndarray], hits: list[np.ndarray]) -> None:
        """Keep the hardest scenes of these finished steps for replay, and leave a stage whose gate they pass."""
        current = [n for n, plan in enumerate(plans) if plan.stage == self.stage]
        if not current:
            return
        positions, loss, hit = (
            np.concatenate([values[n][: plans[n].fresh] for n in current])
            for values in ([plan.positions for plan in plans], losses, hits)
        )
        if self.replay is not None:
            hardest = np.argsort(-loss, kind="stable")[: max(round(self.replay.hardest * len(loss)), 1)]
            self.hard = np.concatenate([self.hard, positions[hardest]])[-_POOL_BATCHES * self.batch_size :]
        gate = self.stages[self.stage].gate
        if gate is not None and len(current) == len(plans) and hit.mean() >= gate:
            self._advance()

    def _advance(self) -> None:
        self.stage, self.hard = self.stage + 1, self.hard[:0]

    def _plan(self, progress: float) -> Plan:
        while self.stage + 1 < len(self.stages) and progress >= self.stages[self.stage].until:
            self._advance()
        candidates, rows = self.stages[self.stage].candidates, self.batch_size
        cost = rows * candidates
        if self.budget is not None and self.budget - self.samples < cost + max(cost // 2, 2 * candidates):
            cost = self.budget - self.samples  # the last step takes the rest, so that no batch is tiny
            rows = cost // candidates
        replayed = self._replays(rows, progress)
        labelled = labelled_positions(self.labelled_share, self.samples, rows)[: rows - len(replayed)]
        fresh = rows - len(replayed) - len(labelled)
        positions = np.concatenate([labelled, self.position + candidates * np.arange(fresh), replayed])
        self.step, self.position, self.samples = self.step + 1, self.position + candidates * fresh, self.samples + cost
        return Plan(self.step, self.stage, positions, rows - len(replayed), self.samples)

    def _replays(self, rows: int, progress: float) -> np.ndarray:
        if self.replay is None or progress < self.replay.start:
            return self.hard[:0]
        count = min(int(self.replay.share * rows), len(self.hard) // 4)
        first = int(stream_key("replay", self.seed, self.step)) % max(len(self.hard), 1)
        return self.hard[(first + np.arange(count) * len(self.hard) // max(count, 1)) % max(len(self.hard), 1)]

    def state(self) -> dict[str, Any]:
        return {
            "counters": [self.step, self.stage, self.position, self.samples],
            "hard": self.hard.tolist(),
            "pending": [plan_to_list(plan) for plan in self.pending],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self.stage, self.position, self.samples = state["counters"]
        self.hard = np.array(state["hard"], np.int64)
        self.pending = deque(map(plan_from_list, state["pending"]))


def plan_to_list(plan: Plan) -> list[Any]:
    return list(plan._replace(positions=plan.positions.tolist()))


def plan_from_list(values: list[Any]) -> Plan:
    return Plan(*values)._replace(positions=np.array(values[2], np.int64))
