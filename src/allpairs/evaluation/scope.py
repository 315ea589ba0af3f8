"""What a model was trained on, and whether a task or an image lies outside that."""

from dataclasses import dataclass

from allpairs.runs.config import Config
from allpairs.runs.folder import PRETRAINED, RunFolder
from allpairs.tasks import Variant
from allpairs.tasks.pairs.alphabets import Novel
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES
from allpairs.tasks.pairs.task import smallest_side, standard_side
from allpairs.tasks.registry import pairs_and_types
from allpairs.tasks.variant import STANDARD

_PRETRAINED_PAIRS, _PRETRAINED_WIDENING = 18, 1.6


@dataclass(frozen=True)
class Scope:
    names: frozenset[str]  # of tasks
    sizes: frozenset[int]
    types: int  # the most in any N-K task, or 0
    variant: Variant = STANDARD

    @classmethod
    def of(cls, folder: RunFolder, config: Config, last_stage_only: bool = False) -> "Scope":
        if folder.path.resolve() == PRETRAINED.resolve():
            pairs, alphabets = range(1, _PRETRAINED_PAIRS + 1), range(2, len(SYMBOL_NAMES) + 1)
            sizes = range(smallest_side(1), int(_PRETRAINED_WIDENING * standard_side(_PRETRAINED_PAIRS)) + 1)
            return cls(frozenset(f"{n}-{k}" for n in pairs for k in alphabets), frozenset(sizes), len(SYMBOL_NAMES))
        stages, points = config.stage_tasks(), folder.metrics()
        reached = stages[: points[-1]["stage"] + 1] if points else stages
        fed = [task for stage in (reached[-1:] if last_stage_only else reached) for task in stage]
        types = max(len(task.type_names) if task.pairs_up else 0 for task in fed)
        return cls(
            frozenset(task.name for task in fed), frozenset(task.size for task in fed), types, config.request.variant
        )

    def other_size(self, shape: tuple[int, ...]) -> str:
        """This and the next two give a reason, or "" if there is none."""
        height, width = shape[-2:]
        if height == width and width in self.sizes:
            return ""
        return f"the model was not trained on images of {width}×{height} pixels"

    def other_task(self, name: str, variant: Variant) -> str:
        reason = self.other_symbols(name, variant)
        return reason if reason or name in self.names else f"the model was not trained on {name}"

    def other_symbols(self, name: str, variant: Variant) -> str:
        """Unlike `other_task`, this lets pass an N-K task whose types the model has all seen."""
        if variant != self.variant:
            own, other = (", ".join(each.departures()) or "standard scenes" for each in (self.variant, variant))
            return f"the model was trained on {own}, not on {other}"
        if name in self.names:
            return ""
        if not ((numbers := pairs_and_types(name)) and self.types):
            return f"the model was not trained on {name}"
        if numbers[1] > self.types and variant.symbols != Novel.name:  # whose types are all new anyway
            return f"{name} has {numbers[1]} types, but the model saw only the first {self.types}"
        return ""
