"""The All-Pairs task (Ramapuram & Webb, arXiv 1807.00126): generator, benchmark and models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from allpairs.errors import AllPairsError as AllPairsError

if TYPE_CHECKING:
    from allpairs.tasks import task as task

__version__ = "0.1.0"

# Loaded on first use, so that `import allpairs` pays for neither Numba nor torch.
_HOMES = {
    "task": "allpairs.tasks",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'allpairs' has no attribute {name!r}")
    globals()[name] = getattr(import_module(_HOMES[name]), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
