"""A small classifier for natural images, after Jordan's "94% on CIFAR-10 in 3.29 seconds" (arXiv 2404.00498)."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

_HEAD_GAIN = 1 / 3


def _cosines(count: int) -> Tensor:
    return torch.cos(math.pi * (torch.arange(count) + 0.5) * torch.arange(count)[:, None] / count)


def _patch_filters(channels: int) -> Tensor:
    """Cosines over colour and 2×2 pixels, in both signs. With a batch norm they nearly whiten any photograph."""
    filters = torch.kron(_cosines(channels), torch.kron(_cosines(2), _cosines(2))).view(-1, channels, 2, 2)
    return torch.cat([filters, -filters])


def _layer(inputs: int, outputs: int, shrinks: bool) -> nn.Sequential:
    convolution, norm = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
    nn.init.dirac_(convolution.weight.data[:inputs])
    norm.weight.requires_grad_(False)
    return nn.Sequential(convolution, *([nn.MaxPool2d(2)] if shrinks else []), norm, nn.GELU())


class CompactNet(nn.Module):
    """widths: the channels at 2, 4, 8, … pixels to a cell.
    mirrored: outside training, average the logits of the image and of its mirror image.
    """

    any_size = True
    filters: Tensor

    def __init__(
        self, channels: int, size: int, classes: int, widths: Sequence[int] = (64, 176, 192), mirrored: bool = False
    ) -> None:
        super().__init__()
        self.register_buffer("filters", _patch_filters(channels))
        self.trunk = nn.Sequential(nn.BatchNorm2d(len(self.filters), affine=False), nn.GELU())
        for inputs, width in pairwise([len(self.filters), *widths]):
            self.trunk.extend([_layer(inputs, width, shrinks=True), _layer(width, width, shrinks=False)])
        self.head, self.mirrored = nn.Linear(widths[-1], classes), mirrored

    def _logits(self, images: Tensor) -> Tensor:
        patches = functional.conv2d(images, self.filters).contiguous(memory_format=torch.channels_last)
        return self.head(_HEAD_GAIN * self.trunk(patches).amax((2, 3)))

    def forward(self, images: Tensor) -> Tensor:
        if self.mirrored and not self.training:
            return (self._logits(images) + self._logits(images.flip(3))) / 2
        return self._logits(images)
