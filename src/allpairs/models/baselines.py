"""The paper's baselines whose layers it leaves open. Their sizes match the paper's."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from allpairs.models.layers import dense_stack
from allpairs.models.winograd import with_winograd


def convolution_block(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
    return nn.Sequential(with_winograd(convolution), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def convnet(channels: int, size: int, classes: int) -> nn.Module:
    hidden = 256 if size <= 32 else 206  # 2M parameters on MNIST, 2.5M on CIFAR-10, 9.9M on 4-4
    return nn.Sequential(
        convolution_block(channels, 64),
        nn.MaxPool2d(2),
        convolution_block(64, 128),
        convolution_block(128, 128),
        nn.MaxPool2d(2),
        convolution_block(128, 128),
        nn.Flatten(),
        nn.Dropout(0.3),
        dense_stack([128 * (size // 4) ** 2, hidden], classes),
    )


class RelationalNetwork(nn.Module):
    """Santoro et al., 2017: one network over all pairs of cells with their positions, a sum, then a second."""

    any_size = True

    def __init__(self, channels: int, size: int, classes: int) -> None:
        super().__init__()
        self.cells = nn.Sequential(*(convolution_block(*widths, 2) for widths in pairwise([channels, 64, 64, 64, 64])))
        # The first layer over a pair is a sum of two terms, so each is computed once for each cell.
        self.first, self.second = nn.Linear(64 + 2, 256), nn.Linear(64 + 2, 256, bias=False)
        self.relation = nn.Sequential(nn.ReLU(), dense_stack([256, 256, 256], 256), nn.ReLU())
        self.head = dense_stack([256, 512, 304], classes)

    def forward(self, images: Tensor) -> Tensor:
        grid = self.cells(images - 0.5)
        axes = (torch.linspace(-1, 1, cells, device=grid.device) for cells in grid.shape[2:])
        positions = torch.stack(torch.meshgrid(*axes, indexing="ij")).expand(len(grid), -1, -1, -1)
        cells = torch.cat([grid, positions], 1).flatten(2).mT
        relations = self.relation(self.first(cells)[:, :, None] + self.second(cells)[:, None])
        return self.head(relations.sum((1, 2), dtype=torch.float32) / cells.shape[1])
