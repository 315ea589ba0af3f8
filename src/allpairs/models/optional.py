"""What a model may offer beyond `forward`. Training and evaluation know models by these alone.

any_size = True          it takes any canvas, so a curriculum may use small ones
dynamic_shapes = True    its tensors' shapes depend on the images, so no CUDA graph can hold a step
counts(images)           (batch, channels), which are scored against the true count of each type
count_maps(images)       (batch, channels, rows, columns), whose sums are those counts, for `allpairs explain`
type_maps(images)        (batch, channels, rows, columns), which the report draws
set_progress(progress)   called before each step of the first phase, with the share of that phase that is done
borrow_threads(device)   a context in which the model runs its own threads in place of torch's
fit_types(batches)       called with batches of images, before a phase that has `unmix`
fit_inputs(inputs)       on a part that trains on cached inputs: called with them all, before it trains
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn


def optional_method(model: nn.Module, name: str) -> Callable[..., Any] | None:
    """None too for a layer or a value that merely has this name."""
    found = getattr(model, name, None)
    return found if callable(found) and not isinstance(found, nn.Module) else None


def threads_lent_to(model: nn.Module, device: torch.device) -> AbstractContextManager[None]:
    borrow = optional_method(model, "borrow_threads")
    return borrow(device) if borrow else nullcontext()
