"""A model as a predictor: in float32, in evaluation mode, with statistics that fit its weights."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from allpairs.data.tensors import model_input
from allpairs.models.sparse import threads_lent_to
from allpairs.runs.metrics import Predictor

_PIXELS_AT_ONCE = {"cpu": 2**19}  # few enough to stay in the cache
_PIXELS_AT_ONCE_ELSEWHERE = 2**23


@contextmanager
def _exact_float32() -> Iterator[None]:
    """cuDNN would otherwise round to TF32, and choose its kernels by timing them."""
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, benchmark=False, allow_tf32=False):
        yield


def predictor(model: nn.Module, device: torch.device) -> Predictor:
    def predict(images: np.ndarray) -> np.ndarray:
        pixels = _PIXELS_AT_ONCE.get(device.type, _PIXELS_AT_ONCE_ELSEWHERE)
        chunks = torch.tensor(images, device=device).split(max(pixels // images[0].size, 1))
        with _exact_float32(), threads_lent_to(model, device):
            return torch.cat([model(model_input(chunk)) for chunk in chunks]).float().cpu().numpy()

    return predict


@contextmanager
def evaluating(model: nn.Module, training_inputs: Iterable[Tensor]) -> Iterator[None]:
    """Evaluation mode, with batch norm refitted to the present weights on training scenes. All is put back after."""
    modes = {module: module.training for module in model.modules()}
    buffers = [(buffer, buffer.clone()) for buffer in model.buffers()]
    norms = {
        each: each.momentum
        for each in modes
        if isinstance(each, _BatchNorm) and each.track_running_stats and each.training
    }
    try:
        model.eval()
        for norm in norms:
            norm.train().reset_running_stats()
            norm.momentum = None  # a plain average over the batches
        with _exact_float32():
            for images in training_inputs if norms else ():
                model(images)
        model.eval()
        yield
    finally:
        for norm, momentum in norms.items():
            norm.momentum = momentum
        for module, training in modes.items():
            module.training = training
        for buffer, before in buffers:
            buffer.copy_(before)
