"""From a batch's bytes to a model's input."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from allpairs.errors import AllPairsError
from allpairs.kernels.floats import as_floats


def pick_device(name: str | torch.device = "auto") -> torch.device:
    present: dict[str, Callable[[], int]] = {
        "cuda": lambda: torch.cuda.is_available() and torch.cuda.device_count(),  # NVML also counts unusable ones
        "mps": torch.backends.mps.is_available,
        "cpu": lambda: 1,
    }
    if name == "auto":
        return torch.device(next(kind for kind, count in present.items() if count()))
    kind, _, index = str(name).lower().partition(":")
    if kind not in present or not (index or "0").isdecimal():
        raise AllPairsError(f"the device must be auto, cpu, mps, cuda or cuda:N, not {name!r}")
    if int(index or 0) >= present[kind]():
        raise AllPairsError(f"the device {name} is not available on this machine")
    return torch.device(str(name).lower())


def staged(array: np.ndarray, device: torch.device) -> Tensor:
    """On the host, in memory that `device` can copy from while it computes."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor
    pinned = torch.empty_like(tensor, pin_memory=True)
    np.copyto(pinned.numpy(), array)  # torch's copy would start a team of threads from each of ours
    return pinned


def moved(tensor: Tensor, device: torch.device) -> Tensor:
    return tensor.to(device, non_blocking=device.type == "cuda")


def model_input(images: Tensor) -> Tensor:
    """What `as_floats` gives, on the tensor's own device."""
    if images.is_cpu and not torch.compiler.is_compiling():
        return torch.from_numpy(as_floats(images.numpy()))
    return (images[:, None] if images.ndim == 3 else images) / 255
