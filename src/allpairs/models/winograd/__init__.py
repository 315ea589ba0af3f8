"""A wide convolution that takes about a quarter of the multiplications on a CPU, by Winograd's method."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight

from allpairs.models.tables import empty_maps, fits_kernels
from allpairs.models.torch_state import without_autocast
from allpairs.models.winograd.tiling import WIDTH, Tiling
from allpairs.models.winograd.toom_cook import cheapest_axis

_TILES_AT_ONCE = 160  # enough to pay for reading the weights, and few enough to stay in the cache
_LEAST_PIXELS = 100  # in a batch, to pay for transforming the weights
MOST_THREADS = 2  # the gain shrinks from one thread to two, and more have not been timed
_GEOMETRIES = {((side, side), (step, step), (side // 2, side // 2)) for side, step in ((3, 1), (5, 1), (5, 2))}

Model = TypeVar("Model", bound=nn.Module)


@lru_cache(64)
def _tilings(shape: tuple[int, ...], outputs: int, kernel: int, stride: int) -> tuple[Tiling, Tiling]:
    scenes, height, width, inputs = shape
    down, across = cheapest_axis(height, kernel, stride), cheapest_axis(width, kernel, stride)
    return Tiling(down.inputs, across.inputs, scenes, inputs), Tiling(down.outputs, across.outputs, scenes, outputs)


def _chunks(
    maps: Tensor, outputs: int, kernel: int, stride: int
) -> Iterator[tuple[slice, Tiling, Tiling, Tensor, Tensor]]:
    """Some scenes, and the tilings and tiles of their inputs and outputs. Chunks of one size share their tiles."""
    step = -(-_TILES_AT_ONCE // _tilings((1, *maps.shape[1:]), outputs, kernel, stride)[0].shape[1])
    for first in range(0, len(maps), step):
        if not first or first + step > len(maps):
            tilings = _tilings(maps[first : first + step].shape, outputs, kernel, stride)
            tiles = [maps.new_empty(each.shape) for each in tilings]
            for each in tiles:
                each[:, -1] = 0  # a spare row must add nothing to the weights' gradient
        yield slice(first, first + step), *tilings, tiles[0], tiles[1]


class _Winograd(torch.autograd.Function):
    """(maps, weight, stride) -> maps, stored channels last."""

    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, stride: int) -> Tensor:
        outputs, inputs, kernel, _ = weight.shape
        context.save_for_backward(maps, weight)
        context.layer = outputs, kernel, stride
        down, across = (cheapest_axis(side, kernel, stride).weights for side in maps.shape[2:])
        context.to_points = maps.new_tensor(np.kron(down, across))
        weights = context.to_points @ weight.permute(2, 3, 0, 1).reshape(kernel**2, -1)
        context.weights = weights = weights.view(-1, outputs, inputs)
        result = empty_maps(maps[..., ::stride, ::stride], outputs)
        maps = maps.movedim(1, -1).contiguous()
        for scenes, tiling, untiling, input_tiles, output_tiles in _chunks(maps, *context.layer):
            torch.bmm(tiling.spread(maps[scenes], input_tiles), weights.mT, out=output_tiles)
            untiling.gather(output_tiles, result[scenes].movedim(1, -1))
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (maps, weight), (outputs, kernel, stride) = context.saved_tensors, context.layer
        if torch.is_grad_enabled():  # a higher derivative will follow
            return (
                conv2d_input(maps.shape, weight, gradient, stride, kernel // 2),
                conv2d_weight(maps, weight.shape, gradient, stride, kernel // 2),
                None,
            )
        maps, gradient = (each.movedim(1, -1).contiguous() for each in (maps, gradient))
        for_maps, for_weights = maps.new_empty(maps.shape), torch.empty_like(context.weights)
        with without_autocast(maps):
            for scenes, tiling, untiling, input_tiles, output_tiles in _chunks(maps, *context.layer):
                untiling.spread(gradient[scenes], output_tiles)
                tiling.spread(maps[scenes], input_tiles)
                for_weights.baddbmm_(output_tiles.mT, input_tiles, beta=min(scenes.start, 1))  # 0 overwrites
                tiling.gather(torch.bmm(output_tiles, context.weights, out=input_tiles), for_maps[scenes])
            for_weight = context.to_points.T @ for_weights.flatten(1)
        return for_maps.movedim(-1, 1), for_weight.view(kernel, kernel, outputs, -1).permute(2, 3, 0, 1), None


class WinogradConv2d(nn.Conv2d):
    """Torch serves every call that is not in float32 on a few threads of a CPU, or is traced or small."""

    fused = True

    def forward(self, maps: Tensor) -> Tensor:
        if torch.jit.is_scripting():
            return self._conv_forward(maps, self.weight, self.bias)
        return self._by_kernels(maps) if self._pays(maps) else self._conv_forward(maps, self.weight, self.bias)

    @torch.jit.unused
    def _pays(self, maps: Tensor) -> bool:
        if not (self.fused and type(maps) is Tensor and fits_kernels(maps) and maps.shape[1] == self.in_channels):
            return False
        in_float32 = maps.dtype == self.weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        return in_float32 and maps[:, 0].numel() >= _LEAST_PIXELS and torch.get_num_threads() <= MOST_THREADS

    @torch.jit.unused
    def _by_kernels(self, maps: Tensor) -> Tensor:
        result = _Winograd.apply(maps, self.weight, self.stride[0])
        result = result if self.bias is None else result.add_(self.bias[:, None, None])
        channels_last = any(each.is_contiguous(memory_format=torch.channels_last) for each in (maps, self.weight))
        return result if channels_last else result.contiguous()


def with_winograd(model: Model) -> Model:
    """Switches the convolutions that gain from it, in place. Their weights and their function stay as they are."""
    for layer in model.modules():
        if type(layer) is nn.Conv2d and not (layer.in_channels % WIDTH or layer.out_channels % WIDTH):
            geometry = layer.kernel_size, layer.stride, layer.padding
            if geometry in _GEOMETRIES and (layer.groups, layer.dilation, layer.padding_mode) == (1, (1, 1), "zeros"):
                layer.__class__ = WinogradConv2d
    return model
