"""A recipe: everything about how a model is trained, as data. It is a list of phases."""

import math
import re
from dataclasses import asdict, dataclass, fields, replace
from itertools import accumulate
from typing import Any

from allpairs.data.sampler import Replay, Stage
from allpairs.errors import AllPairsError, whole_number
from allpairs.limits import MAX_BATCH_SIZE, MAX_COUNT

OPTIMIZERS = ("adam", "adamw", "adadelta", "muon")
LOSSES = ("cross-entropy", "distant-agreement", "periodicity")


@dataclass(frozen=True)
class Phase:
    """A part of a run, with its own scenes, losses and optimiser. Points in it are shares of it, from 0 to 1."""

    samples: int
    batch_size: int
    optimizer: str = "adamw"
    lr: float = 1e-3  # with Muon, the rate of its matrices
    vector_lr: float = 1e-3  # with Muon, Adam's rate for the other parameters
    momentum: float = 0.95  # Muon's
    weight_decay: float = 0.0
    decay_first_only: bool = False  # the weight decay spares all but the first layer's weights
    warmup_steps: int = 0
    decay: float = 0.0  # the rates fall linearly to zero over this last share
    stages: tuple[Stage, ...] = ()  # none: the task itself throughout
    replay_from: float = 0.0
    replay_share: float = 0.0  # of each batch, once replay has begun
    replay_hardest: float = 0.05  # the share of fresh scenes that is kept for replay
    agreement_until: float = 0.0  # the self-supervised `AgreementLoss` is on until here
    agreement_gap: int = 16  # pixels left out between its two parts
    label_smoothing: float = 0.0
    hints: bool = False  # supervise Pentomino's blocks with their types
    compile: bool = False
    bfloat16: bool = False  # mixed precision on a CPU that has instructions for it; CUDA always uses it
    trains: tuple[str, ...] = ()  # the names of submodules, with all else frozen; none: the whole model
    reset: bool = False  # what it trains starts from fresh weights
    cache: int = 0  # the one submodule that it trains gets its inputs from a cache of this many scenes
    loss: str = "cross-entropy"  # the others need no labels, and are for the model `counter`
    unmix: int = 0  # before the first step, the model's counts are fitted on this many scenes
    l1: float = 0.0  # a penalty on the weights that it trains
    augment: bool = False  # shift every batch, and mirror it where the task allows
    labelled_share: float | None = None  # of each batch, with few labels; `share_of_labelled` has the default

    def __post_init__(self) -> None:
        whole_number("the number of samples", self.samples, 2, MAX_COUNT)
        whole_number("the batch size", self.batch_size, 2, MAX_BATCH_SIZE)
        whole_number("warmup_steps", self.warmup_steps, 0, MAX_COUNT)
        whole_number("agreement_gap", self.agreement_gap, 0, 1000)
        whole_number("cache", self.cache, 0, MAX_COUNT)
        whole_number("unmix", self.unmix, 0, MAX_COUNT)
        if self.loss not in LOSSES:
            raise AllPairsError(f"the loss must be one of {', '.join(LOSSES)}, not {self.loss!r}")
        if self.optimizer not in OPTIMIZERS:
            raise AllPairsError(f"the optimizer must be one of {', '.join(OPTIMIZERS)}, not {self.optimizer!r}")
        for field in fields(self):
            value, most = getattr(self, field.name), math.inf if field.name.endswith(("lr", "weight_decay")) else 1
            is_number = field.type is float or (field.type == float | None and value is not None)
            if is_number and not (isinstance(value, int | float) and 0 <= value <= most and value < math.inf):
                raise AllPairsError(f"{field.name} must be a number from 0 to {most}, not {value!r}")
            if field.type is bool and not isinstance(value, bool):
                raise AllPairsError(f"{field.name} must be true or false, not {value!r}")
        if self.momentum == 1:
            raise AllPairsError("momentum must be below 1, or no gradient would ever reach the weights")
        if self.replay_share > 0.9:
            raise AllPairsError(f"replay_share must leave room for fresh scenes: at most 0.9, not {self.replay_share}")
        if self.replay_share and self.hints:
            raise AllPairsError("replay moves sprites to other blocks, so it cannot go with hints")
        if not all(isinstance(name, str) and name for name in self.trains):
            raise AllPairsError(f"trains must name submodules, such as head, not {list(self.trains)}")
        if self.cache and (len(self.trains) != 1 or len(self.stages) > 1 or self.agreement_until or self.hints):
            raise AllPairsError("a phase with a cache trains one submodule, in one stage, with no agreement or hints")
        if self.cache and (self.unmix or self.augment or self.loss != "cross-entropy"):
            raise AllPairsError("a phase with a cache trains on labels, and cannot unmix or augment")
        if self.cache and min(self.cache, self.samples // 2) < 2:
            raise AllPairsError("a phase with a cache needs at least 2 scenes in it, and 4 samples")
        if self.cache and any(stage.candidates > 1 for stage in self.stages):
            raise AllPairsError("a phase with a cache cannot choose among candidates")

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Phase":
        names = [field.name for field in fields(cls)]
        if unknown := values.keys() - names:
            raise AllPairsError(f"a recipe has no option {min(unknown)!r}; it has phases, {', '.join(names)}")
        try:
            stages = tuple(Stage(**{**stage, "tasks": tuple(stage["tasks"])}) for stage in values.get("stages", ()))
        except (TypeError, KeyError):
            raise AllPairsError('stages must be a list such as [{"tasks": ["1-4"], "until": 0.5}, …]') from None
        trains = values.get("trains", ())
        return cls(
            **{**values, "stages": stages, "trains": tuple(trains) if isinstance(trains, list | tuple) else (trains,)}
        )

    def with_options(self, options: dict[str, Any]) -> "Phase":
        """Refuses an option that would have no effect."""
        phase = Phase.from_dict(asdict(self) | options)
        for needs, met, names in (
            ("the muon optimizer", phase.optimizer == "muon", ("vector_lr", "momentum")),
            ("a replay_share above 0", phase.replay_share, ("replay_from", "replay_hardest")),
            ("an agreement_until above 0", phase.agreement_until, ("agreement_gap",)),
        ):
            if not met and (idle := options.keys() & names):
                raise AllPairsError(f"{min(idle)} has no effect without {needs}")
        return phase

    @property
    def replay(self) -> Replay | None:
        return Replay(self.replay_from, self.replay_share, self.replay_hardest) if self.replay_share else None

    @property
    def cached_scenes(self) -> int:
        """Filling the cache counts as samples, and takes at most half of them."""
        return min(self.cache, self.samples // 2)

    @property
    def unmixed_scenes(self) -> int:
        """Each is seen whole and in parts, and so counts as two samples. They take at most half of the phase's."""
        return scenes if (scenes := min(self.unmix, self.samples // 4)) > 1 else 0

    @property
    def preparing_samples(self) -> int:
        """The most that are spent before the first step."""
        return self.cached_scenes + 2 * self.unmixed_scenes

    def share_of_labelled(self, extra_loss: bool) -> float:
        """With few labels, a batch holds those scenes that some loss can learn from."""
        if self.labelled_share is not None:
            return self.labelled_share
        return 0.0 if self.loss != "cross-entropy" else 0.5 if extra_loss or self.agreement_until else 1.0

    def lr_multiplier(self, step: int, progress: float) -> float:
        return min(1, step / max(self.warmup_steps, 1), max(1 - progress, 0) / self.decay if self.decay else 1)


@dataclass(frozen=True)
class Recipe:
    phases: tuple[Phase, ...]

    @classmethod
    def of(cls, *phases: Phase) -> "Recipe":
        return cls(phases)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> "Recipe":
        return cls(tuple(map(Phase.from_dict, values["phases"])))

    @property
    def samples(self) -> int:
        return sum(phase.samples for phase in self.phases)

    @property
    def time_shares(self) -> list[float]:
        """The share of a budget in minutes by which each phase has ended. Cached samples take next to no time."""
        ends = list(accumulate(phase.cached_scenes or phase.samples for phase in self.phases))
        return [end / ends[-1] for end in ends]

    def each_phase(self, **changes: Any) -> "Recipe":
        return Recipe(tuple(replace(phase, **changes) for phase in self.phases))

    def with_samples(self, samples: int) -> "Recipe":
        """Every phase, and its cache, keeps its share of the budget."""
        least = [4 if phase.cache else 2 for phase in self.phases]
        whole_number("the number of samples", samples, sum(least), MAX_COUNT)
        budgets = [
            max(phase.samples * samples // self.samples, low) for phase, low in zip(self.phases, least, strict=True)
        ]
        budgets[budgets.index(max(budgets))] += samples - sum(budgets)
        return Recipe(
            tuple(
                replace(phase, samples=budget, cache=phase.cache and max(phase.cache * samples // self.samples, 2))
                for phase, budget in zip(self.phases, budgets, strict=True)
            )
        )

    def with_options(self, options: dict[str, Any]) -> "Recipe":
        """`samples` is the whole budget. Any other name sets a field of the first phase, and `2.lr` one of the second.

        `phases` replaces the list. Each entry holds its changes to the first phase; those after the first start without
        stages, replay or agreement.
        """
        by_phase: dict[int, dict[str, Any]] = {}
        for key, value in options.items():
            if key not in ("samples", "phases"):
                match = re.fullmatch(r"([1-9]\d?)\.(.*)", key)
                by_phase.setdefault(int(match[1]) - 1 if match else 0, {})[match[2] if match else key] = value
        phases = list(self.phases)
        if (listed := options.get("phases")) is not None:
            if not (isinstance(listed, list) and listed and all(isinstance(each, dict) for each in listed)):
                raise AllPairsError('phases must be a list such as [{"samples": 9000}, {"trains": ["head"], …}]')
            first = phases[0].with_options(by_phase.pop(0, {}))
            later = replace(first, stages=(), replay_share=0.0, agreement_until=0.0)
            phases = [(later if n else first).with_options(each) for n, each in enumerate(listed)]
        if max(by_phase, default=0) >= len(phases):
            raise AllPairsError(f"the recipe has no phase {max(by_phase) + 1}; it has {len(phases)}")
        recipe = Recipe(tuple(phase.with_options(by_phase.get(n, {})) for n, phase in enumerate(phases)))
        return recipe.with_samples(options["samples"]) if "samples" in options else recipe
