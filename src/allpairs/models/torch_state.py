"""Torch's global settings and generators: ours inside a context, and the caller's again after it."""

import random
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch

from allpairs.kernels.rng import stream_key

CPU = torch.device("cpu")


@contextmanager
def setting(owner: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


def without_autocast(tensor: torch.Tensor) -> AbstractContextManager[Any]:
    """For arithmetic on this tensor's device that bfloat16 would spoil."""
    return nullcontext() if tensor.is_meta else torch.autocast(tensor.device.type, enabled=False)


@contextmanager
def default_settings(device: torch.device = CPU, benchmark: bool = False) -> Iterator[None]:
    """Float32 tensors on the CPU, with gradients and without autocast. `benchmark` lets cuDNN time its kernels."""
    with ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        if torch.get_default_device() != CPU:  # only then, since this context slows every operation
            stack.enter_context(CPU)
        if device.type == "cuda":
            stack.enter_context(torch.cuda.device(device))
        for kind in filter(torch.amp.is_autocast_available, {"cpu", device.type}):
            stack.enter_context(torch.autocast(kind, enabled=False))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        stack.enter_context(setting(torch.backends.cudnn, "benchmark", benchmark))
        yield


@contextmanager
def exact_float32(device: torch.device = CPU) -> Iterator[None]:
    """For evaluation: no gradients, and no rounding to TF32 or bfloat16, whatever the caller has allowed."""
    cudnn: Any = torch.backends.cudnn
    mkldnn: Any = torch.backends.mkldnn
    with default_settings(device), torch.no_grad(), ExitStack() as stack:
        for operation in (torch.backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv, mkldnn.rnn):
            if (before := operation.fp32_precision) not in ("ieee", "none"):
                stack.callback(_restore_precision, operation, before)
                operation.fp32_precision = "ieee"
        yield


def _restore_precision(operation: Any, before: str) -> None:
    """Torch reports an inherited precision as the operation's own, so inheriting is tried first."""
    operation.fp32_precision = "none"
    if operation.fp32_precision != before:
        operation.fp32_precision = before


@contextmanager
def seeded_torch(seed: int, device: torch.device = CPU) -> Iterator[None]:
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Every global generator that a model may draw its first weights from, as the run with this seed has them."""
    key, python, numpy = int(stream_key("weights", seed)), random.getstate(), np.random.get_state()
    random.seed(key)
    np.random.seed(key % 2**32)
    try:
        with seeded_torch(key, device):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
