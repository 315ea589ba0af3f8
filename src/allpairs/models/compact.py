"""A small residual classifier for natural images, after the nine-layer network of Page's "How to train your ResNet"."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from allpairs.models.baselines import convolution_block


class CompactNet(nn.Module):
    any_size = True

    def __init__(self, channels: int, size: int, classes: int, widths: Sequence[int] = (32, 64, 128, 152)) -> None:
        super().__init__()
        self.stem = convolution_block(channels, widths[0])
        self.shrink = nn.ModuleList(
            nn.Sequential(convolution_block(inputs, width), nn.MaxPool2d(2, ceil_mode=True))
            for inputs, width in pairwise(widths)
        )
        self.refine = nn.ModuleList(
            nn.Sequential(convolution_block(width, width), convolution_block(width, width)) for width in widths[1:]
        )
        self.head = nn.Linear(widths[-1], classes)

    def forward(self, images: Tensor) -> Tensor:
        features = self.stem(images - 0.5)
        for shrink, refine in zip(self.shrink, self.refine, strict=True):
            features = shrink(features)
            features = features + refine(features)
        return self.head(features.mean((2, 3)))
