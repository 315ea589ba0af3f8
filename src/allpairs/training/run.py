"""Running a recipe: the model, and a `Trainer` for each of its phases."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import nn

from allpairs.data.loader import Source, TrainLoader
from allpairs.data.sampler import CurriculumSampler, Plan
from allpairs.data.scenes import SceneSource
from allpairs.errors import AllPairsError
from allpairs.evaluation.inference import refit_batch_norm, scenes_at_once
from allpairs.hardware import gains_from_bfloat16
from allpairs.models.counting import CountingNet
from allpairs.models.dense import TwoStage
from allpairs.models.optional import optional_method, threads_lent_to
from allpairs.models.rule import RuleHead
from allpairs.models.torch_state import seeded_torch
from allpairs.models.wrappers import is_compiled, load_weights, uncompiled
from allpairs.runs.config import Config
from allpairs.runs.folder import STATE, RunFolder
from allpairs.runs.recipe import Phase
from allpairs.runs.recorder import RunRecorder
from allpairs.runs.resolve import fitted_to_model
from allpairs.tasks import Pentomino, Task
from allpairs.training.cache import CachedSource, inputs_of
from allpairs.training.callbacks import Callback
from allpairs.training.checkpoint import read_checkpoint
from allpairs.training.distributed import Distributed, with_synced_batch_norm
from allpairs.training.estimate import rough_seconds
from allpairs.training.losses import Agreement, CrossEntropy, DistantAgreement, Hints, L1Penalty, Loss, Periodicity
from allpairs.training.monitor import REFIT_SCENES, Monitor, PhaseStart
from allpairs.training.optimizers import Optimizers
from allpairs.training.own_code import OwnCode
from allpairs.training.trainer import Trainer
from allpairs.training.unmixing import unmix

_LEAST_ROWS_FOR_A_RANK = 4


class Run:
    """Building one checks the recipe against the model, and writes nothing."""

    def __init__(
        self, config: Config, task: Task, code: OwnCode, distributed: Distributed, estimates: bool = False
    ) -> None:
        self.task, self.code, self.distributed, self.device = task, code, distributed, distributed.device
        model = code.build_model(config, task)
        counts = isinstance(uncompiled(model), CountingNet)
        self.config = config = fitted_to_model(config, counts, bool(getattr(model, "any_size", False)))
        estimate = rough_seconds(config, model, task, self.device) if estimates else None
        self._estimate = estimate and estimate / distributed.world_size
        self.model = (
            with_synced_batch_norm(model) if distributed.world_size > 1 and self.device.type == "cuda" else model
        )
        phases, own_losses = config.recipe.phases, code.build_losses()
        self.losses: Any = nn.ModuleList(nn.ModuleDict(self._losses(phase, own_losses)) for phase in phases)
        self._trainable = [each for each in self.model.parameters() if each.requires_grad]
        for phase in phases:
            self._check(phase)
        self._first_weights = {
            part: deepcopy(part.state_dict()) for phase in phases if phase.reset for part in self._parts(phase)
        }
        whole = nn.ModuleList([self.model, self.losses]).to(self.device).train()
        if "model" not in config.request.code:  # a user's `view` may need the usual layout
            self.model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        distributed.broadcast_weights([*whole.parameters(), *whole.buffers()])

    def _losses(self, phase: Phase, own: dict[str, Loss]) -> dict[str, Loss]:
        model, losses = uncompiled(self.model), dict[str, Loss]()
        needs_rule = phase.loss != "cross-entropy" or (phase.unmix and not optional_method(model, "fit_types"))
        if needs_rule and not (isinstance(model, CountingNet) and isinstance(model.head, RuleHead)):
            raise AllPairsError(
                "this recipe learns counts, so it needs the model counter, or a CountingNet with a RuleHead"
                if phase.loss != "cross-entropy"
                else "this recipe fits counts, so it needs the model counter or comparer"
            )
        if phase.loss == "cross-entropy":
            losses["cross_entropy"] = CrossEntropy(phase.label_smoothing)
        elif phase.loss == "distant-agreement":
            losses["distant_agreement"] = DistantAgreement(self.distributed)
        else:
            losses["periodicity"] = Periodicity(not phase.replay_share, self.distributed)
        if phase.l1:
            losses["l1"] = L1Penalty(phase.l1)
        if phase.hints:
            if not (isinstance(model, TwoStage) and isinstance(self.task, Pentomino)):
                raise AllPairsError("hints are for the two-stage model on Pentomino")
            model.takes_hints, losses["hints"] = True, Hints()
        if phase.agreement_until:
            assert isinstance(model, CountingNet)
            losses["agreement"] = Agreement(
                model.trunk.width, phase.agreement_gap, phase.agreement_until, self.distributed
            )
        return losses if phase.cache else losses | own  # those expect the whole model, and images

    def _parts(self, phase: Phase) -> list[nn.Module]:
        try:
            return [self.model.get_submodule(name) for name in phase.trains] or [self.model]
        except AttributeError:
            names = ", ".join(name for name, _ in uncompiled(self.model).named_children()) or "none"
            raise AllPairsError(
                f"a phase trains {', '.join(phase.trains)}, but the model's submodules are: {names}"
            ) from None

    def _trained(self, phase: Phase) -> list[nn.Parameter]:
        inside = {id(each) for part in self._parts(phase) for each in part.parameters()}
        return [each for each in self._trainable if id(each) in inside]

    def _check(self, phase: Phase) -> None:
        ranks = self.distributed.world_size
        if (
            ranks > 1
            and min(phase.batch_size, phase.samples - phase.preparing_samples) < _LEAST_ROWS_FOR_A_RANK * ranks
        ):
            raise AllPairsError(f"{ranks} ranks need a batch of at least {_LEAST_ROWS_FOR_A_RANK * ranks}")
        if not self._trained(phase):
            raise AllPairsError(f"{', '.join(phase.trains) or 'the model'} has no parameters to train")
        if phase.cache:
            next(inputs_of(self._parts(phase)[0], self.model, self._scenes(phase), range(2), torch.device("cpu")))

    def execute(self, folder: RunFolder, callbacks: Sequence[Callback], began: float) -> dict[str, Any]:
        monitor = Monitor(self.model, RunRecorder(folder, self.config, self.task), self.distributed, callbacks, began)
        if state := read_checkpoint(folder):
            with folder.reading(STATE):
                load_weights(self.model, state["model"])
                self.losses.load_state_dict(state["losses"])
                monitor.restore(state)
        with monitor.running(self._estimate), threads_lent_to(self.model, self.device):
            trainer = self._resume_phase(state, monitor) if state else self._begin_phase(0, monitor, None)
            trainer.fit(monitor)
            for index in range(state["phase"] + 1 if state else 1, len(self.config.recipe.phases)):
                trainer = self._begin_phase(index, monitor, trainer.loader)
                trainer.fit(monitor)
            return monitor.conclude()

    def _begin_phase(self, index: int, monitor: Monitor, previous: TrainLoader | None) -> Trainer:
        phase, cache = self.config.recipe.phases[index], None
        start = PhaseStart(monitor.samples, previous.sampler.position if previous else 0)
        if phase.trains and previous and isinstance(previous.source, SceneSource):
            self._refit(previous.source, previous)
        for part in self._parts(phase) if phase.reset else ():
            part.load_state_dict(self._first_weights[part])
        if scenes := phase.unmixed_scenes:
            positions = np.arange(start.position, start.position + scenes)
            self._unmix(phase, positions)
            monitor.drawn = monitor.drawn.after(positions)
            start = start._replace(samples=start.samples + 2 * scenes, position=start.position + scenes)
        if phase.cache:
            cache = self._cache(index, monitor, start)
            monitor.drawn = monitor.drawn.after(np.array(self._cached_positions(phase, start)[: len(cache.labels)]))
            start = start._replace(samples=start.samples + len(cache.labels), cached_scenes=len(cache.labels))
            if fit_inputs := optional_method(self._parts(phase)[0], "fit_inputs"):
                fit_inputs(torch.from_numpy(cache.inputs).to(self.device))
        with monitor.off_the_clock():
            return self._monitored(index, monitor, cache, start._replace(seconds=monitor.seconds()))

    def _resume_phase(self, state: dict[str, Any], monitor: Monitor) -> Trainer:
        """A cache is not stored, so it is filled again. That was paid for the first time."""
        index, start = state["phase"], PhaseStart(*state["phase_start"])
        with monitor.off_the_clock():
            cache = self._cache(index, monitor, start) if start.cached_scenes else None
            trainer = self._monitored(index, monitor, cache, start)
            with monitor.folder.reading(STATE):
                trainer.optimizers.restore(state["optimizers"])
                trainer.loader.restore(state["loader"])
        return trainer

    def _monitored(self, index: int, monitor: Monitor, cache: CachedSource | None, start: PhaseStart) -> Trainer:
        trainer = self.trainer(index, cache, start)
        warms_up = self.device.type == "cuda" or self.config.recipe.phases[index].compile or is_compiled(self.model)
        monitor.start_phase(index, start, trainer.loader, partial(self._state, trainer), warms_up)
        return trainer

    def trainer(self, index: int, source: Source | None = None, start: PhaseStart = PhaseStart()) -> Trainer:  # noqa: B008
        """Freezes all that the phase does not train."""
        phase, request, losses = self.config.recipe.phases[index], self.config.request, self.losses[index]
        parts, trained = self._parts(phase), self._trained(phase)
        self.model.eval()
        for part in parts:
            part.train()
        for each in self._trainable:
            each.requires_grad_(False)
        for each in trained:
            each.requires_grad_(True)
        budget = self.config.sample_budget and phase.samples - start.cached_scenes - 2 * phase.unmixed_scenes
        share = phase.share_of_labelled("extra_loss" in request.code) if request.labels and not phase.cache else 0.0
        if isinstance(model := uncompiled(self.model), CountingNet):
            model.returns_cells = phase.loss == "distant-agreement"
        sampler = CurriculumSampler(
            self.config.stages_of(phase), phase.replay, phase.batch_size, budget, request.seed, start.position, share
        )
        source = source or self._scenes(phase, self.distributed.rank, self.distributed.world_size)
        ours_alone = not self.code.parts and ":" not in request.model and self.distributed.world_size == 1
        return Trainer(
            parts[0] if phase.cache else self.model,
            list(losses.values()),
            TrainLoader(sampler, source, self.device),
            Optimizers(phase, [*trained, *losses.parameters()], self.code.optimizer),
            self.distributed,
            bfloat16=self._bfloat16(phase) and not phase.cache,
            compiled=phase.compile,
            cuda_graphs=self.device.type == "cuda" and ours_alone and not getattr(self.model, "dynamic_shapes", False),
        )

    def _bfloat16(self, phase: Phase) -> bool:
        return (phase.bfloat16 or self.device.type == "cuda") and gains_from_bfloat16(self.device)

    def _scenes(self, phase: Phase, rank: int = 0, world_size: int = 1) -> SceneSource:
        stages, tasks = self.config.stages_of(phase), self.config.stage_tasks(self.task, phase)
        return SceneSource(
            stages, tasks, self.config.training_set(self.task), phase.hints, phase.augment, rank, world_size
        )

    def _inputs(self, scenes: SceneSource, stage: int, positions: np.ndarray, at_once: int) -> Iterator[torch.Tensor]:
        for each in np.array_split(positions, max(len(positions) // at_once, 1)):
            images = scenes.render(Plan(0, stage, each, len(each), 0))[0]
            yield scenes.to_input(torch.from_numpy(images).to(self.device))

    def _unmix(self, phase: Phase, positions: np.ndarray) -> None:
        model, scenes = uncompiled(self.model).eval(), replace(self._scenes(phase), augment=False)
        batches = self._inputs(scenes, 0, positions, scenes_at_once(self.task.size**2, self.device))
        if fit_types := optional_method(model, "fit_types"):
            fit_types(batches)
            return
        assert isinstance(model, CountingNet)
        unmix(model, batches)
        self.distributed.broadcast_weights([*model.head.parameters(), *model.head.buffers()])

    def _refit(self, scenes: SceneSource, loader: TrainLoader) -> None:
        """A frozen batch norm keeps its statistics, so they are fitted to the scenes that it last trained on."""
        positions = np.arange(min(REFIT_SCENES, loader.samples))
        refit_batch_norm(
            self.model, self._inputs(scenes, loader.stage, positions, loader.sampler.batch_size), self.device
        )

    def _cached_positions(self, phase: Phase, start: PhaseStart) -> range:
        count, labels = start.cached_scenes or phase.cached_scenes, self.config.request.labels
        return range(-1, -1 - min(count, labels), -1) if labels else range(start.position, start.position + count)

    def _cache(self, index: int, monitor: Monitor, start: PhaseStart) -> CachedSource:
        """With a budget in minutes, filling it takes at most half of the phase's."""
        phase, seed, since = self.config.recipe.phases[index], self.config.request.seed, monitor.seconds()
        positions = self._cached_positions(phase, start)
        autocast = torch.autocast(
            "cuda" if self.device.type == "cuda" else "cpu", torch.bfloat16, self._bfloat16(phase)
        )
        chunks = []
        with seeded_torch(seed, self.device), autocast:
            for chunk in inputs_of(self._parts(phase)[0], self.model, self._scenes(phase), positions, self.device):
                chunks.append(chunk)
                monitor.heed_signals()
                if monitor.share_of_minutes(index, since, monitor.seconds()) > 0.5 and not start.cached_scenes:
                    break
        inputs, labels = map(np.concatenate, zip(*chunks, strict=True))
        return CachedSource(inputs, labels, seed, self.distributed.rank, self.distributed.world_size)

    def _state(self, trainer: Trainer) -> dict[str, Any]:
        if not all(each.isfinite().all() for each in trainer.optimizers.parameters):
            raise AllPairsError("the weights are not finite; a lower --lr may help")
        return {
            "model": self.model.state_dict(),
            "losses": self.losses.state_dict(),
            "optimizers": trainer.optimizers.state(),
        }
