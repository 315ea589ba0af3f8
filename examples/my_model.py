"""Three models of your own: `allpairs train 4-4 --model examples/my_model.py:transformer`."""

import torch
from torch import nn


def convolutional(channels, size, classes):
    model = nn.Sequential(
        nn.Conv2d(channels, 32, 6, 2, 2), nn.ReLU(),
        nn.Conv2d(32, 64, 4, 2, 1), nn.ReLU(),
        nn.Conv2d(64, 64, 4, 2, 1), nn.BatchNorm2d(64), nn.ReLU(),
        nn.AdaptiveAvgPool2d(1), nn.Flatten(),
        nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, classes),
    )  # fmt: skip
    model.any_size = True  # lets a curriculum use smaller canvases
    return model


def dense(channels, size, classes):
    return nn.Sequential(
        nn.Flatten(), nn.Linear(channels * size**2, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, classes)
    )


class Transformer(nn.Module):
    def __init__(self, channels, size, classes, width=64, depth=2):
        super().__init__()
        self.patches = nn.Conv2d(channels, width, 20, stride=12, padding=8)
        self.positions = nn.Parameter(0.02 * torch.randn(((size - 4) // 12 + 1) ** 2, width))
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0.0, batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, depth)
        self.head = nn.Linear(width, classes)

    def forward(self, images):
        tokens = self.patches(images).flatten(2).transpose(1, 2) + self.positions
        return self.head(self.encoder(tokens).mean(1))


transformer = Transformer
