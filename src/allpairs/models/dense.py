"""Dense networks: the three of the Pentomino experiment, and one for histograms."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from allpairs.models.layers import dense_stack, start_xavier
from allpairs.models.sparse.linear import InkLinear
from allpairs.tasks.pentomino import BLOCK, SPRITE_NAMES


def dense(channels: int, size: int, classes: int, widths: Sequence[int] = (32, 64, 12, 32, 8)) -> nn.Module:
    """By default, the paper's generic network."""
    layers = dense_stack([channels * size**2, *widths], classes, nn.ELU, norm=True, first=InkLinear)
    model = nn.Sequential(nn.Flatten(), layers)
    start_xavier(model)
    return model


def earlier_dense(channels: int, size: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Flatten(), dense_stack([channels * size**2, 2050, 11, 1024], classes))


class TwoStage(nn.Module):
    """Gülçehre & Bengio's structured network: one network names each block, and a second reads the names."""

    takes_hints = False  # if set, training also returns each block's logits, (batch, blocks, names)

    def __init__(self, channels: int, size: int, classes: int) -> None:
        super().__init__()
        names, blocks = 1 + len(SPRITE_NAMES), (size // BLOCK) ** 2
        self.block_network = dense_stack([channels * BLOCK**2, 2050], names)
        self.standardise = nn.BatchNorm1d(blocks * names, affine=False)
        self.head = dense_stack([blocks * names, 1024], classes)

    def forward(self, images: Tensor) -> Tensor | tuple[Tensor, Tensor]:
        block_logits = self.block_network(functional.unfold(images, BLOCK, stride=BLOCK).mT)
        logits = self.head(self.standardise(block_logits.softmax(-1).flatten(1)))
        return (logits, block_logits) if self.training and self.takes_hints else logits
