"""The dense trunk of the counting model. `sparse/` has the other."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

INPUT_GAIN = 4
_COUNT_GAIN = 0.2  # counts start within half a period of the cosine; spread over many, training drives them to zero
_BLOCK = 4
_CELL = 8  # canvases are padded to whole cells, so that their edges all look alike


def convolution(inputs: int, outputs: int, kernel: int, stride: int = 1, gain: float = 1.0) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False)
    nn.init.normal_(layer.weight, std=gain * math.sqrt(2 / (inputs * kernel**2)))
    return layer


class _Stem(nn.Module):
    """A 6×6 and a 4×4 convolution, both of stride 2, each with ReLU.

    They run as two 2×2 convolutions over 4×4 blocks of pixels. That is the same function, in about half the time,
    because convolutions with few channels or a stride leave most of the hardware idle.
    """

    phases: Tensor

    def __init__(self, channels: int, first: int, second: int) -> None:
        super().__init__()
        self.first = nn.Parameter(convolution(channels, first, 6).weight.detach().flatten(1))
        self.second = nn.Conv2d(4 * first, second, 2, bias=False)
        nn.init.kaiming_normal_(self.second.weight)
        # Puts a 6×6 kernel at each of its four places in a window of 8×8 pixels.
        taps = torch.eye(channels * 36).view(-1, channels, 6, 6)
        windows = torch.stack([functional.pad(taps, (x, 2 - x, y, 2 - y)) for y in (0, 2) for x in (0, 2)])
        phases = functional.pixel_unshuffle(windows, _BLOCK).movedim(2, -1).flatten(2)
        self.register_buffer("phases", INPUT_GAIN * phases, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        kernel = (self.first @ self.phases).view(self.second.in_channels, 2, 2, -1).movedim(-1, 1)
        right, bottom = (_BLOCK + -side % _CELL for side in (images.shape[3], images.shape[2]))
        padded = functional.pad(images.to(kernel.dtype), (_BLOCK, right, _BLOCK, bottom))
        blocks = padded.unflatten(2, (-1, _BLOCK)).unflatten(4, (-1, _BLOCK)).permute(0, 2, 4, 1, 3, 5).flatten(3)
        return self.second(functional.conv2d(blocks.movedim(-1, 1), kernel).relu_()).relu_()


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layer = convolution(width, width, 3, gain=0.5)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.layer(features).relu_()


class DenseTrunk(nn.Module):
    """Images (batch, channels, height, width) -> features (batch, widths[-1]) and counts (batch, types).

    Both are sums over the image. Black gives zero in every layer, so they do not depend on the canvas. This is the
    trunk for a GPU.

    widths: the channels at strides 2, 4 and 8.
    depths: the residual layers at strides 4 and 8.
    """

    def __init__(
        self, channels: int = 1, widths: Sequence[int] = (32, 64, 128), depths: Sequence[int] = (1, 1), types: int = 64
    ) -> None:
        super().__init__()
        (first, fine, coarse), (fine_depth, coarse_depth) = widths, depths
        self.layers = nn.Sequential(
            _Stem(channels, first, fine),
            *(_Residual(fine) for _ in range(fine_depth)),
            convolution(fine, coarse, 4, stride=2),
            nn.ReLU(inplace=True),
            *(_Residual(coarse) for _ in range(coarse_depth)),
        )
        self.width, self._context_depth, self.types = coarse, coarse_depth, nn.Linear(coarse, types)
        nn.init.zeros_(self.types.bias)

    def context_weights(self) -> list[Tensor]:
        """Of the residual layers at the last stride, which see beyond one symbol."""
        return list(self.layers[len(self.layers) - self._context_depth :].parameters())

    def _features(self, images: Tensor) -> Tensor:
        """(batch, rows, columns, width), with a cell for every 8 pixels."""
        return self.layers(images).movedim(1, -1)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        features = self._features(images)
        pooled = features.sum((1, 2), dtype=torch.float32)
        sums = self.types(features).relu().sum((1, 2), dtype=torch.float32)
        blank = features.shape[1] * features.shape[2] * self.types.bias.to(features.dtype).relu().float()
        return pooled, _COUNT_GAIN * (sums - blank)

    def cells(self, images: Tensor, local: bool = False) -> Tensor:
        """(batch, rows, columns, types): what each cell adds to the counts. `local` skips the context layers."""
        features = self.layers[: len(self.layers) - local * self._context_depth](images).movedim(1, -1)
        types = self.types(features).relu()
        return _COUNT_GAIN * (types.float() - self.types.bias.to(types.dtype).relu().float())

    def type_maps(self, images: Tensor) -> Tensor:
        return self.types(self._features(images)).relu().movedim(-1, 1)
