"""The fast model at its CPU size, each time without one ingredient."""

from torch import nn

from allpairs.models.sparse import SparseCountingNet


class DenseHead(SparseCountingNet):
    """Dense layers read the counts, in place of cosines."""

    def __init__(self, channels, size, classes):
        super().__init__(channels, size, classes)
        self.head = nn.Sequential(nn.Linear(len(self.log_scale), 128), nn.GELU(), nn.Linear(128, classes))

    def decide(self, counts):
        return self.head(counts)


class LargeCounts(SparseCountingNet):
    """Counts start ten times as large, over several arcs of the cosine."""

    def counts(self, images):
        return 10 * super().counts(images)
