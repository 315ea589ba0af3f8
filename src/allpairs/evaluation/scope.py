"""What a model was trained on, and whether a task or an image lies outside that."""

from contextlib import suppress
from dataclasses import dataclass

from allpairs import tasks
from allpairs.errors import AllPairsError
from allpairs.runs.config import Config
from allpairs.runs.folder import PRETRAINED, RunFolder
from allpairs.tasks import AllPairs, Task
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES
from allpairs.tasks.pairs.task import smallest_side, standard_side

_PRETRAINED_PAIRS, _PRETRAINED_WIDENING = 18, 1.6


@dataclass(frozen=True)
class Scope:
    names: frozenset[str]  # of tasks
    sizes: frozenset[int]
    types: int  # the most in any N-K task, or 0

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
        return cls(frozenset(task.name for task in fed), frozenset(task.size for task in fed), types)

    def other_size(self, shape: tuple[int, ...]) -> str:
        """This and the next two give a reason, or "" if there is none."""
        height, width = shape[-2:]
        if height == width and width in self.sizes:
            return ""
        return f"the model was not trained on images of {width}×{height} pixels"

    def other_task(self, name: str) -> str:
        return "" if name in self.names else self.other_symbols(name) or f"the model was not trained on {name}"

    def other_symbols(self, name: str) -> str:
        """Unlike `other_task`, this lets pass an N-K task whose types the model has all seen."""
        if name in self.names:
            return ""
        task = builtin_or_none(name)
        if not (isinstance(task, AllPairs) and self.types):
            return f"the model was not trained on {name}"
        if task.alphabet > self.types:
            return f"{name} has {task.alphabet} types, but the model saw only the first {self.types}"
        return ""


def builtin_or_none(name: str) -> Task | None:
    with suppress(AllPairsError):
        return tasks.builtin(name)
    return None
