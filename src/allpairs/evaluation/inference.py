"""A model as a predictor: in float32, in evaluation mode, with batch-norm statistics that fit its weights."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from allpairs.data.tensors import model_input
from allpairs.models.optional import threads_lent_to
from allpairs.models.torch_state import exact_float32, seeded_torch
from allpairs.runs.metrics import Predictor

_PIXELS_AT_ONCE = {"cpu": 2**19}  # few enough to stay in the cache
_PIXELS_AT_ONCE_ELSEWHERE = 2**23


def scenes_at_once(pixels: int, device: torch.device) -> int:
    return max(_PIXELS_AT_ONCE.get(device.type, _PIXELS_AT_ONCE_ELSEWHERE) // pixels, 1)


def predictor(model: nn.Module, device: torch.device, method: Callable[[Tensor], Tensor] | None = None) -> Predictor:
    """Seeded, so that a model which samples in evaluation mode, as slot attention does, repeats its score.

    It calls the model, or this `method` of the model.
    """
    run = model if method is None else method

    def predict(images: np.ndarray) -> np.ndarray:
        with exact_float32(device), seeded_torch(0, device), threads_lent_to(model, device):
            chunks = torch.tensor(images, device=device).split(scenes_at_once(images[0].size, device))
            return torch.cat([run(model_input(chunk)) for chunk in chunks]).float().cpu().numpy()

    return predict


def refit_batch_norm(model: nn.Module, inputs: Iterable[Tensor], device: torch.device) -> None:
    """Sets the statistics of the norms that are training to their averages on `inputs`. Ends in evaluation mode."""
    norms = {
        each: each.momentum
        for each in model.modules()
        if isinstance(each, _BatchNorm) and each.track_running_stats and each.training
    }
    try:
        model.eval()
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None  # a plain average over the batches
        with exact_float32(device), seeded_torch(0, device), threads_lent_to(model, device):
            for images in inputs if norms else ():
                model(images)
    finally:
        model.eval()
        for norm, momentum in norms.items():
            norm.momentum = momentum


@contextmanager
def evaluating(model: nn.Module, training_inputs: Iterable[Tensor], device: torch.device) -> Iterator[None]:
    """Evaluation mode, with batch norm refitted to the present weights. Modes and buffers are put back after."""
    modes = {module: module.training for module in model.modules()}
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        refit_batch_norm(model, training_inputs, device)
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        for buffer, before in buffers:
            buffer.copy_(before)
