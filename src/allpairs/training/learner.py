"""The part of a run that learns: the model, its optimisers and its scenes, one step at a time."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from allpairs.cores import usable_cores
from allpairs.data.loader import Feed
from allpairs.data.sampler import STEPS_AHEAD, CurriculumSampler, Plan, plan_from_list, plan_to_list
from allpairs.data.tensors import staged
from allpairs.errors import AllPairsError
from allpairs.kernels.rng import stream_key
from allpairs.models.typenet import TypeNet
from allpairs.runs.config import Config
from allpairs.training.cuda_graphs import GraphStepper, Stepper
from allpairs.training.losses import Objective, Shown
from allpairs.training.optimizers import Optimizers

_MOST_FEED_THREADS = 6


class Learner:
    def __init__(self, config: Config, objective: Objective, optimizers: Optimizers) -> None:
        request, recipe, team = config.request, config.recipe, objective.team
        self.config, self.objective, self.optimizers, self.team = config, objective, optimizers, team
        graphs = team.device.type == "cuda" and team.ranks == 1 and not request.code and ":" not in request.model
        self.stepper = (GraphStepper if graphs else Stepper)(objective, optimizers)
        self.planner = CurriculumSampler(
            config.stages, recipe.replay, recipe.batch_size, config.sample_budget, request.seed
        )
        tasks = config.stage_tasks(getattr(objective.task, "data_dir", None))
        self.length = request.train_set or tasks[0][0].length("train")
        self.feed = Feed(config.stages, tasks, request.seed, self.length, recipe.hints, team.rank, team.ranks)
        threads = min(max(usable_cores() - 1, 1), _MOST_FEED_THREADS)
        self._threads = ThreadPoolExecutor(threads, thread_name_prefix="allpairs")
        self._scenes: deque[Callable[[], Shown]] = deque()
        self._unheard: list[tuple[Plan, Tensor]] = []
        self._device_seeded = False
        self.samples = 0
        self.stage = 0
        self.loss: float | None = None
        self.accuracy: float | None = None

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def _render(self, plan: Plan) -> Shown:
        return Shown(*(staged(array, self.team.device) for array in self.feed.render(plan)))

    def progress(self, seconds: float) -> float:
        """The share of the budget that is spent."""
        budget = self.config.sample_budget
        return max(self._time_spent(seconds), self.samples / budget if budget else 0)

    def _time_spent(self, seconds: float) -> float:
        return seconds / (60 * self.config.request.minutes) if self.config.request.minutes else 0

    def next_scenes(self, seconds: float) -> Shown:
        self.planner.plan_ahead(self._time_spent(seconds))
        for n in range(len(self._scenes), len(self.planner.pending)):
            self._scenes.append(self._ordered(self.planner.pending[n]))
        return self._scenes[0]()

    def _ordered(self, plan: Plan) -> Callable[[], Shown]:
        """On a CPU the model has every core, so a thread that drew ahead would only hold it up."""
        render = partial(self._render, plan)
        return cache(render) if self.team.device.type == "cpu" else self._threads.submit(render).result

    def is_warm(self, seconds: float) -> bool:
        return self.stepper.is_warm(self.next_scenes(seconds), self._agrees(seconds))

    def _agrees(self, seconds: float) -> bool:
        return self.progress(seconds) < self.config.recipe.agreement_until

    def step(self, seconds: float) -> None:
        shown, progress = self.next_scenes(seconds), self.progress(seconds)
        plan = self.planner.pending.popleft()
        self._scenes.popleft()
        self._seed(plan.step)
        self.optimizers.scale_rates(self.config.recipe.rate(plan.step, progress))
        if isinstance(self.objective.model, TypeNet):
            self.objective.model.progress.fill_(progress)
        self._unheard.append((plan, self.stepper.step(shown, len(plan.positions), self._agrees(seconds))))
        self.samples, self.stage = plan.samples, plan.stage
        if plan.step % STEPS_AHEAD == 0:
            plans, reports = self.check_losses()
            self.planner.hear(plans, [report[0] for report in reports], [report[1] for report in reports])
            self._unheard.clear()

    def _seed(self, step: int) -> None:
        """Dropout and augmentation depend on the step alone, so a checkpoint needs no generator's state."""
        seed = int(stream_key("torch", self.config.request.seed, self.team.rank, step))
        if self.team.device.type == "cpu":
            torch.default_generator.manual_seed(seed)
        elif not self._device_seeded:
            torch.manual_seed(seed)
            self._device_seeded = True

    def check_losses(self) -> tuple[list[Plan], list[np.ndarray]]:
        """Waits for the device. Returns the steps that the planner has yet to hear of."""
        plans = [plan for plan, _ in self._unheard]
        if not plans:
            return [], []
        report = torch.cat([report for _, report in self._unheard], 1).cpu().numpy()
        if not math.isfinite(report[2].sum()):
            raise AllPairsError(f"the loss is not finite after {self.samples:,} samples; a lower --lr may help")
        fresh = np.concatenate([np.arange(len(plan.positions)) < plan.fresh for plan in plans])
        self.loss, self.accuracy = (round(float(row[fresh].mean()), 5) for row in report[:2])
        return plans, np.split(report, np.cumsum([len(plan.positions) for plan in plans])[:-1], axis=1)

    def state(self) -> dict[str, Any]:
        self.check_losses()
        if not all(each.isfinite().all() for each in self.objective.parameters()):
            raise AllPairsError(f"the weights are not finite after {self.samples:,} samples; a lower --lr may help")
        return {
            "objective": self.objective.state_dict(),
            "optimizers": self.optimizers.state(),
            "planner": self.planner.state(),
            "unheard": [(plan_to_list(plan), report) for plan, report in self._unheard],
            "counters": [self.samples, self.stage, self.loss, self.accuracy],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.objective.load_state_dict(state["objective"])
        self.optimizers.restore(state["optimizers"])
        self.planner.restore(state["planner"])
        self._unheard = [(plan_from_list(plan), report.to(self.team.device)) for plan, report in state["unheard"]]
        self.samples, self.stage, self.loss, self.accuracy = state["counters"]
