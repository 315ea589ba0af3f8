"""Which calls the kernels can serve. Any other gets the same function from torch."""

import torch
from torch import Tensor


def is_plain_call(images: Tensor, weight: Tensor) -> bool:
    traced = torch.compiler.is_compiling() or torch.jit.is_tracing()
    return not traced and images.is_cpu and images.dtype == weight.dtype == torch.float32 and not images.requires_grad
