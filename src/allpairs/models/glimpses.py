"""Hard attention: find the peaks of a learned heat map, and describe the disc around each."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from allpairs.models.torch_state import without_autocast

STRIDE = 4  # of the heat map
MOST_PEAKS = 1024  # every cell of a flat image is a peak, and comparing them all could fill the memory
_PEAKEDNESS = 4
_PRESENCE = 3  # the logit at which a peak starts, so that every one takes part
_RINGS, _ANGLES, _KERNEL = 8, 32, 5


class Objects(NamedTuple):
    """Each has a row for every scene, padded to the most peaks in the batch."""

    places: Tensor  # (x, y) in pixels
    present: Tensor  # the probability that a peak is an object, and not a second look at one; zero for padding
    embeddings: Tensor  # of unit length


class Locator(nn.Module):
    """Images -> the places of the heat map's peaks (batch, most, 2), and which of them are no padding.

    A peak's place is a soft argmax over its neighbours, through which the label's gradient shapes the map.
    """

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        shapes = (channels, width, 2 * STRIDE, STRIDE, STRIDE // 2), (width, width, 3, 1, 1), (width, width, 3, 1, 1)
        self.layers = nn.ModuleList(nn.Conv2d(*shape, bias=False) for shape in shapes)
        for weight in self.parameters():
            nn.init.kaiming_normal_(weight)
            weight.data = (weight.data + weight.data.flip(2, 3)) / math.sqrt(2)  # or peaks would start off to one side
        self.mixing = nn.Parameter(torch.ones(1, width, 3, 3))

    def heat(self, images: Tensor) -> Tensor:
        """(batch, 1, rows, columns). Black gives zero, so it has no peaks."""
        maps = functional.pad(images, (0, -images.shape[3] % STRIDE, 0, -images.shape[2] % STRIDE))
        for layer in self.layers:
            maps = layer(maps.contiguous(memory_format=torch.channels_last)).relu_()
        with without_autocast(maps):  # rounding would tie neighbours, as two peaks
            return functional.conv2d(maps.float(), self.mixing / self.mixing.numel(), padding=1).relu()

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        heat = self.heat(images)
        with torch.no_grad():
            peaks = (heat * (heat == functional.max_pool2d(heat, 3, 1, 1))).flatten(1)
            heights, cells = peaks.topk(int(peaks.count_nonzero(1).max().clamp(1, MOST_PEAKS)))
        columns, steps = heat.shape[3], torch.arange(-1, 2, device=heat.device)
        around = torch.stack([cells % columns, cells // columns], 2)[:, :, None] + torch.cartesian_prod(steps, steps)
        padded = functional.pad(heat, (1, 1, 1, 1)).flatten(1)
        near = padded.gather(1, ((around[..., 1] + 1) * (columns + 2) + around[..., 0] + 1).flatten(1))
        weights = (_PEAKEDNESS * (near.unflatten(1, (-1, 9)) + 1e-6).log()).softmax(2)
        return STRIDE * ((weights[..., None] * around).sum(2) + 0.5), heights > 0


class PolarReader(nn.Module):
    """Describes the disc around each place, in polar coordinates. There a turn is a shift, which pooling ignores."""

    rings: Tensor

    def __init__(self, channels: int, widths: Sequence[int], outputs: int, radius: float, upright: bool) -> None:
        super().__init__()
        turns = torch.arange(_ANGLES) * 2 * math.pi / _ANGLES
        rings = torch.stack([turns.cos(), turns.sin()], 1)[:, None] * torch.linspace(1, radius, _RINGS)[:, None]
        self.register_buffer("rings", rings.flatten(0, 1), persistent=False)
        strides = [2 if n == 1 or (upright and n == 2) else 1 for n in range(len(widths))]
        self.layers = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(*sizes, (1, _KERNEL), (1, stride), bias=False), nn.BatchNorm2d(sizes[1]), nn.ReLU(True)
            )
            for sizes, stride in zip(pairwise([channels * _RINGS, *widths]), strides, strict=True)
        )
        self.upright, last = upright, widths[-1]
        if upright:
            self.whole = nn.Sequential(nn.Linear(last * _ANGLES // math.prod(strides), 2 * last), nn.ReLU(True))
        self.out = nn.Linear(2 * last if upright else last, outputs)

    def forward(self, images: Tensor, places: Tensor, real: Tensor) -> Tensor:
        scale = 2 / places.new_tensor([images.shape[3], images.shape[2]])
        grid = (scale * places - 1)[:, :, None] + scale * self.rings
        discs = functional.grid_sample(images.float(), grid, align_corners=False).movedim(1, -1)[real]
        maps = discs.unflatten(1, (1, _ANGLES, _RINGS)).flatten(3).movedim(-1, 1)
        for layer in self.layers:
            maps = layer(torch.cat([maps, maps[..., : _KERNEL - 1]], 3))
        outputs = self.out(self.whole(maps.movedim(1, -1).flatten(1)) if self.upright else maps.mean((2, 3))).float()
        return outputs.new_zeros(*real.shape, outputs.shape[1]).index_put((real,), outputs)


class Glimpses(nn.Module):
    """Images (batch, channels, height, width), bright on black -> `Objects`.

    dimensions: of an embedding.
    widths: the channels of the reader's convolutions.
    radius: of the disc that is read, in pixels.
    upright: tell an object from its turned copy, as a 6 from a 9.
    """

    def __init__(
        self,
        channels: int,
        dimensions: int = 48,
        widths: Sequence[int] = (32, 48, 96),
        locator_width: int = 16,
        radius: float = 8.5,
        upright: bool = False,
    ) -> None:
        super().__init__()
        self.dimensions, self.locator = dimensions, Locator(channels, locator_width)
        self.reader = PolarReader(channels, widths, dimensions + 1, radius, upright)

    def forward(self, images: Tensor) -> Objects:
        places, real = self.locator(images)
        outputs = self.reader(images, places, real)
        present = (_PRESENCE * (1 + outputs[..., 0])).sigmoid() * real
        return Objects(places, present, functional.normalize(outputs[..., 1:], dim=2))
