"""The All-Pairs task (Ramapuram & Webb, arXiv 1807.00126): generator, benchmark and models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from allpairs.dependencies import naming_missing_packages
from allpairs.errors import AllPairsError as AllPairsError

if TYPE_CHECKING:
    from allpairs.data.dataset import dataset as dataset
    from allpairs.data.stream import Stream as stream  # noqa: F401
    from allpairs.evaluation.evaluate import evaluate as evaluate
    from allpairs.evaluation.load import load as load
    from allpairs.runs.metered import MeteredRun as metered  # noqa: F401
    from allpairs.tasks import Task as Task
    from allpairs.tasks import task as task
    from allpairs.training.losses import Loss as Loss
    from allpairs.training.train import train as train

__version__ = "0.2.0"

# Loaded on first use, so that `import allpairs` pays for neither Numba nor torch.
_HOMES = {
    "task": ("tasks", "task"),
    "Task": ("tasks", "Task"),
    "Loss": ("training.losses", "Loss"),
    "nn": ("nn", None),
    "dataset": ("data.dataset", "dataset"),
    "stream": ("data.stream", "Stream"),
    "train": ("training.train", "train"),
    "metered": ("runs.metered", "MeteredRun"),
    "load": ("evaluation.load", "load"),
    "evaluate": ("evaluation.evaluate", "evaluate"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'allpairs' has no attribute {name!r}")
    module, attribute = _HOMES[name]
    with naming_missing_packages(f"allpairs.{name}"):
        home = import_module(f"allpairs.{module}")
    globals()[name] = home if attribute is None else getattr(home, attribute)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
