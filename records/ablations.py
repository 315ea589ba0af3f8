"""The fast model at its CPU size, each time without one ingredient."""

from torch import nn

from allpairs.nn import CosineHead, CountingNet, SparseTrunk


class DenseHead(CountingNet):
    """Dense layers read the counts, in place of cosines."""

    def __init__(self, channels, size, classes):
        trunk = SparseTrunk(channels)
        super().__init__(trunk, nn.Sequential(nn.Linear(64, 128), nn.GELU(), nn.Linear(128, classes)))


class LargeCounts(CountingNet):
    """Counts start ten times as large, over several periods of the cosine."""

    def __init__(self, channels, size, classes):
        super().__init__(SparseTrunk(channels), CosineHead(classes=classes))

    def forward(self, images):
        return self.head(10 * self.trunk(images)[1])
