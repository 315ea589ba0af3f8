"""TypeNet's spatial branches: each applies an operator to the type map, and averages it over regions of the image."""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from allpairs.models.layers import adaptive_average
from allpairs.models.tables import fits_kernels
from allpairs.models.typenet.pooled_sums import PooledSums


class Spatial(NamedTuple):
    pools: int  # 3×3 max-pools of stride 1. Two are the same as one 5×5 window, and quicker.
    linear: Callable[[Tensor], Tensor] = lambda maps: maps  # what follows them

    def __call__(self, maps: Tensor) -> Tensor:
        for _ in range(self.pools):
            maps = functional.max_pool2d(maps, 3, stride=1, padding=1)
        return self.linear(maps)


SPATIAL = {
    "identity": Spatial(0),
    "max5": Spatial(2),
    "max3": Spatial(1),
    "max3-strided": Spatial(1, lambda maps: maps[..., ::2, ::2]),
    "average3-strided": Spatial(0, partial(functional.avg_pool2d, kernel_size=3, stride=2, padding=1)),
}


def histograms(types: Tensor, spatial: list[str], regions: list[int], fused: bool) -> Tensor:
    """(scenes, bins), in float32: one symbol more or less changes an average by less than bfloat16 can show."""
    if fused and fits_kernels(types):
        sums = PooledSums.apply(types, *_pools_and_weights(tuple(spatial), tuple(regions), *types.shape[2:]))
        return torch.cat([each.mT.flatten(1) for each in sums.split(len(spatial) * [g**2 for g in regions], 1)], 1)
    maps = [SPATIAL[name](types) for name in spatial]
    return torch.cat([_averages(each, grid) for each in maps for grid in regions], 1)


def _averages(maps: Tensor, grid: int) -> Tensor:
    dtype = torch.promote_types(maps.dtype, torch.float32)
    if grid == 1:
        return maps.mean((2, 3), dtype=dtype)
    return adaptive_average(maps, grid, grid, dtype).flatten(1)


@lru_cache(maxsize=32)
def _pools_and_weights(
    spatial: tuple[str, ...], regions: tuple[int, ...], rows: int, columns: int
) -> tuple[np.ndarray, np.ndarray]:
    """All that follows the max-pools is linear, so each average weights the pixels by its own gradient."""
    pools, weights = [], []
    with torch.inference_mode(False), torch.enable_grad():
        pixels = torch.zeros(1, 1, rows, columns, dtype=torch.float32, requires_grad=True)
        for name in spatial:
            for grid in regions:
                for average in _averages(SPATIAL[name].linear(pixels), grid)[0]:
                    pools.append(SPATIAL[name].pools)
                    weights.append(torch.autograd.grad(average, pixels, retain_graph=True)[0][0, 0])
    return np.array(pools), torch.stack(weights).numpy()
