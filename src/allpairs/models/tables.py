"""Feature maps as the kernels take them: arrays of (scenes, pixels, channels), shared out among threads by scene."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from allpairs.cores import in_slices
from allpairs.kernels.vectors import LANES


def fits_kernels(maps: Tensor) -> bool:
    """Any other call gets the same function from torch."""
    if torch.compiler.is_compiling() or torch.jit.is_tracing() or torch._C._are_functorch_transforms_active():
        return False
    whole_vectors = maps.ndim == 4 and maps.numel() > 0 and not maps.shape[1] % LANES
    return maps.is_cpu and maps.dtype in (torch.float32, torch.bfloat16) and whole_vectors


def as_table(maps: Tensor) -> np.ndarray:
    """A view, if the maps are stored channels last."""
    table = maps.detach().movedim(1, -1).contiguous().flatten(1, 2)
    return (table.view(torch.int16) if table.dtype == torch.bfloat16 else table).numpy()


def empty_maps(like: Tensor, channels: int | None = None, dtype: torch.dtype | None = None) -> Tensor:
    shape = len(like), channels or like.shape[1], *like.shape[2:]
    return torch.empty(shape, dtype=dtype or like.dtype, memory_format=torch.channels_last)


def by_scene(kernel: Callable[..., None], tables: list[np.ndarray], *shared: object) -> None:
    """Call `kernel(*tables, *shared)` on as many slices of the scenes as torch has threads."""
    scenes = len(tables[0])
    threads = min(torch.get_num_threads(), scenes)
    in_slices(lambda rows: kernel(*(table[rows] for table in tables), *shared), scenes, threads)
