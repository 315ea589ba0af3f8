"""The fast model at its CPU size, each time without one ingredient."""

from torch import nn

from allpairs.models.counting import CountingNet

SIZE = {"widths": (16, 24, 48), "depths": (0, 1)}


class DenseHead(CountingNet):
    """Dense layers read the counts, in place of cosines."""

    def __init__(self, channels, size, classes):
        super().__init__(channels, size, classes, **SIZE)
        self.head = nn.Sequential(nn.Linear(self.types.out_features, 128), nn.GELU(), nn.Linear(128, classes))

    def decide(self, counts):
        return self.head(counts)


class LargeCounts(CountingNet):
    """Counts start five times as large, over several arcs of the cosine."""

    def __init__(self, channels, size, classes):
        super().__init__(channels, size, classes, **SIZE)

    def count(self, features):
        return 5 * super().count(features)
