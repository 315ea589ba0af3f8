"""A wide convolution that takes about a quarter of the multiplications on a CPU, by Winograd's method."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from allpairs.models.tables import fits_kernels
from allpairs.models.winograd.tiling import WIDTH, Tiling
from allpairs.models.winograd.toom_cook import cheapest_axis

_TILES_AT_ONCE = 160  # enough to pay for reading the weights, and few enough to stay in the cache


class _Chunk(NamedTuple):
    scenes: slice
    inputs: Tiling
    outputs: Tiling
    input_tiles: Tensor
    output_tiles: Tensor


@lru_cache(64)
def _tilings(shape: tuple[int, ...], outputs: int, kernel: int, stride: int) -> tuple[Tiling, Tiling]:
    scenes, height, width, inputs = shape
    down, across = cheapest_axis(height, kernel, stride), cheapest_axis(width, kernel, stride)
    return Tiling(down.inputs, across.inputs, scenes, inputs), Tiling(down.outputs, across.outputs, scenes, outputs)


def _chunks(maps: Tensor, outputs: int, kernel: int, stride: int) -> Iterator[_Chunk]:
    """Chunks of one size share their tiles' memory, which spares its page faults."""
    step = -(-_TILES_AT_ONCE // _tilings((1, *maps.shape[1:]), outputs, kernel, stride)[0].shape[1])
    for first in range(0, len(maps), step):
        if not first or first + step > len(maps):
            tilings = _tilings(maps[first : first + step].shape, outputs, kernel, stride)
            tiles = [maps.new_empty(each.shape) for each in tilings]
            for each in tiles:
                each[:, -1] = 0  # a spare row must add nothing to the weights' gradient
        yield _Chunk(slice(first, first + step), *tilings, *tiles)


class _Winograd(torch.autograd.Function):
    """The weights are (points, inputs, outputs)."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weights: Tensor, kernel: int, stride: int) -> Tensor:
        maps = maps.movedim(1, -1).contiguous()
        shape = len(maps), weights.shape[2], *(-(-side // stride) for side in maps.shape[1:3])
        result = torch.empty(shape, dtype=maps.dtype, device=maps.device, memory_format=torch.channels_last)
        context.layer = weights.shape[2], kernel, stride
        for scenes, inputs, outputs, input_tiles, output_tiles in _chunks(maps, *context.layer):
            torch.bmm(inputs.spread(maps[scenes], input_tiles), weights, out=output_tiles)
            outputs.gather(output_tiles, result[scenes].movedim(1, -1))
        context.save_for_backward(maps, weights)
        return result

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None, None]:
        maps, weights = context.saved_tensors
        gradient = gradient.movedim(1, -1).contiguous()
        for_maps, for_weights = torch.empty_like(maps), torch.zeros_like(weights)
        for scenes, inputs, outputs, input_tiles, output_tiles in _chunks(maps, *context.layer):
            outputs.spread(gradient[scenes], output_tiles)
            for_weights.baddbmm_(inputs.spread(maps[scenes], input_tiles).mT, output_tiles)
            inputs.gather(torch.bmm(output_tiles, weights.mT, out=input_tiles), for_maps[scenes])
        return for_maps.movedim(-1, 1), for_weights, None, None


class WinogradConv2d(nn.Conv2d):
    """An odd kernel, padded by half its size, with no bias. Torch serves all but wide layers in float32 on a CPU."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int = 1, fused: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, stride, kernel // 2, bias=False)
        self.fused = fused and not (inputs % WIDTH or outputs % WIDTH)

    def forward(self, maps: Tensor) -> Tensor:
        in_float32 = maps.dtype == self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        if not (self.fused and fits_kernels(maps) and in_float32 and maps.shape[1] == self.in_channels):
            return super().forward(maps)
        kernel, stride = self.kernel_size[0], self.stride[0]
        to_points = np.kron(*(cheapest_axis(side, kernel, stride).weights for side in maps.shape[2:]))
        weights = maps.new_tensor(to_points) @ self.weight.permute(2, 3, 1, 0).reshape(kernel**2, -1)
        return _Winograd.apply(maps, weights.view(-1, self.in_channels, self.out_channels), kernel, stride)
