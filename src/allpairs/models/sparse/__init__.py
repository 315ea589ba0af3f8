"""The sparse trunk of the counting model: its layers exist only where there is ink, a fifth to a third of the cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.models.sparse.calls import is_plain_call
from allpairs.models.sparse.cells import PATCH, PATCH_COLUMNS, PATCH_MARGIN
from allpairs.models.sparse.passes import SummedLayers, is_residual, last_cell, stride
from allpairs.models.sparse.product import WIDEST_TILE
from allpairs.models.sparse.sampled import SampledBackward
from allpairs.models.trunks import INPUT_GAIN, convolution

_COUNT_GAIN = 0.1


class SparseTrunk(nn.Module):
    """Images (batch, channels, height, width) -> features (batch, widths[-1]) and counts (batch, types).

    Both are sums over the image. The layers are submanifold convolutions (Graham & van der Maaten, 2017): their output
    is zero in cells without ink. This is the trunk for a CPU, where its kernels need one channel, and widths and types
    that are multiples of 32. Otherwise torch computes the same function over the whole canvas.

    widths: the channels at strides 2, 4, 8, ….
    depths: the residual layers at strides 4, 8, ….
    sampled: in training, the kernels estimate the gradient from a sample of the batch, by its size for each scene.
    """

    def __init__(
        self,
        channels: int = 1,
        widths: Sequence[int] = (32, 32, 64),
        depths: Sequence[int] = (1, 1),
        types: int = 64,
        sampled: bool = False,
    ) -> None:
        super().__init__()
        self.sampled = sampled
        first = convolution(channels, widths[0], PATCH).weight.detach()
        self.first, self.first_bias = nn.Parameter(first), nn.Parameter(torch.zeros(widths[0]))
        self.layers = nn.ParameterList()
        for inputs, width, depth in zip(widths[:-1], widths[1:], depths, strict=True):
            self.layers.append(convolution(inputs, width, 4).weight)
            self.layers.extend(convolution(width, width, 3, gain=0.5).weight for _ in range(depth))
        self.layers.append(nn.Conv2d(widths[-1], types, 1).weight)
        self.width, self._context_depth, self._threads = widths[-1], depths[-1] if depths else 0, 1
        self._fits_tiles = channels == 1 and not any(each % WIDEST_TILE for each in (*widths, types))

    def context_weights(self) -> list[Tensor]:
        """Of the residual layers at the last stride, which see beyond one symbol."""
        return list(self.layers)[-1 - self._context_depth : -1]

    def _layers(self, local: bool) -> list[Tensor]:
        layers = list(self.layers)
        return layers[: -1 - self._context_depth] + layers[-1:] if local else layers

    def _maps(self, images: Tensor, local: bool = False) -> tuple[Tensor, Tensor]:
        """The last features and the types, by torch's own convolutions over the whole canvas."""
        cell = last_cell([weight.shape[2] for weight in self.layers])
        images = functional.pad(images, (0, -images.shape[3] % cell, 0, -images.shape[2] % cell))
        inked = functional.max_pool2d((images != 0).any(1, keepdim=True).to(images.dtype), 2)
        features = functional.conv2d(images, INPUT_GAIN * self.first, self.first_bias, 2, PATCH_MARGIN).relu()
        features = features * inked.to(features.dtype)
        for weight in self._layers(local):
            side, inputs = weight.shape[2], features
            inked = functional.max_pool2d(inked, stride(side))
            features = functional.conv2d(inputs, weight, None, stride(side), (side - 1) // 2).relu()
            features = features * inked.to(features.dtype)
            features = inputs + features if is_residual(side) else features
        return inputs, features

    def _skips_black(self, images: Tensor) -> bool:
        return self._fits_tiles and is_plain_call(images, self.first) and images.ndim == 4 and images.shape[1] == 1

    def _by_kernels(self, images: Tensor, by_cell: bool, local: bool = False) -> tuple[Tensor, Tensor]:
        first = torch.cat([INPUT_GAIN * self.first.flatten(1), self.first_bias[:, None]], 1)
        first = functional.pad(first, (0, PATCH_COLUMNS - first.shape[1]))[..., None, None]

        def summed(images: Tensor, *weights: Tensor) -> tuple[Tensor, Tensor]:
            return SummedLayers.apply(images, self._threads, torch.is_grad_enabled(), by_cell, *weights)

        if self.sampled and self.training and not by_cell:
            return SampledBackward.apply(summed, images, first, *self._layers(local))
        return summed(images, first, *self._layers(local))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        if self._skips_black(images):
            features, types = (each.flatten(1) for each in self._by_kernels(images, by_cell=False))
        else:
            features, types = (each.sum((2, 3), dtype=torch.float32) for each in self._maps(images))
        return features, _COUNT_GAIN * types

    def cells(self, images: Tensor, local: bool = False) -> Tensor:
        """(batch, rows, columns, types): what each cell adds to the counts. `local` skips the context layers."""
        if self._skips_black(images):
            return _COUNT_GAIN * self._by_kernels(images, True, local)[1]
        return _COUNT_GAIN * self._maps(images, local)[1].movedim(1, -1).float()

    def type_maps(self, images: Tensor) -> Tensor:
        return self._maps(images)[1]

    def uses_kernels(self, device: torch.device) -> bool:
        return self._fits_tiles and device.type == "cpu"

    @contextmanager
    def borrow_threads(self, device: torch.device) -> Iterator[None]:
        """Torch's threads spin between its operations and would starve the kernels', so it keeps one meanwhile."""
        own, torchs = self._threads, torch.get_num_threads()
        if self.uses_kernels(device):
            self._threads = max(own, torchs)
            torch.set_num_threads(1)
        try:
            yield
        finally:
            self._threads = own
            torch.set_num_threads(torchs)
