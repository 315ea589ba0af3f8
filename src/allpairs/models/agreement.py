"""A self-supervised loss that keeps types apart: the left and right parts of a scene should agree.

A symbol's partner may lie anywhere, so two separate parts of an image share their types, and nothing about the forms in
which those are drawn. Features that correlate across the parts are therefore type detectors. The loss is minus the sum
of the canonical correlations (CCA) between the parts. A repeated feature adds nothing to that sum, so separating two
merged types always lowers the loss.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn

from allpairs.models.counting import CountingNet
from allpairs.models.torch_state import without_autocast

_PROJECTED = 24
_COUNT_SPREAD = (1.0, 2.5)
_NEAR = 3  # cells; nearer ones may see the same symbol


class AgreementLoss(nn.Module):
    """(model, images) -> a scalar to add to the cross-entropy early in training. It needs no labels.

    It holds a projection, so give its parameters to the optimiser. Use batches of a few hundred.

    width: of the trunk's features, `model.trunk.width`.
    gap: the columns left out between the two parts, about the size of an object.
    """

    def __init__(self, width: int, gap: int = 16) -> None:
        super().__init__()
        self.projection, self.gap = nn.Linear(width, _PROJECTED, bias=False), gap

    def forward(
        self,
        model: CountingNet,
        images: Tensor,
        counts: Tensor | None = None,
        gather: Callable[[Tensor], Tensor] = lambda rows: rows,
    ) -> Tensor:
        """`counts` saves a pass if the head's input is at hand. `gather` joins the rows of all processes."""
        counts = model.trunk(images)[1] if counts is None else counts
        part_features, part_counts = model.trunk(two_parts(images, self.gap))
        with without_autocast(images):
            projected = gather(self.projection(part_features).unflatten(0, (-1, 2)))
            part_counts, counts = gather(part_counts.unflatten(0, (-1, 2))), gather(counts)
            # The counts' spread is held where a cosine of period 2 can lock on, so they neither die nor blow up.
            log_spread = (counts.var(0) + 1e-4).log() / 2
            excess = log_spread - log_spread.clamp(*map(math.log, _COUNT_SPREAD))
            free, sparse = _correlations(projected, 0.02, sparse=False), _correlations(part_counts, 1.0, sparse=True)
            return excess.square().mean() - free / 2 - sparse


def distant_agreement(cells: Tensor) -> Tensor:
    """Minus the sum of canonical correlations between distant cells, for maps (batch, rows, columns, channels).

    It uses more pairs of symbols than two parts do, and cuts none, so it needs about half as many scenes.
    """
    cells = cells - cells.mean(0)
    cells = cells * (cells.square().mean((0, 1, 2)) + 1e-12).rsqrt()
    rows, columns = (torch.arange(side, device=cells.device) for side in cells.shape[1:3])
    down, across = (((each[:, None] - each).abs() <= _NEAR).to(cells.dtype) for each in (rows, columns))
    far = cells.sum((1, 2), keepdim=True) - across @ (down @ cells.flatten(2)).view_as(cells)
    cells, far = cells.flatten(0, 2), far.flatten(0, 2)
    covariance = cells.T @ cells / len(cells) + 0.02 * torch.eye(cells.shape[1], device=cells.device)
    return -(_inverse(covariance, 0.02) * (cells.T @ far)).sum() / len(cells)


def two_parts(images: Tensor, gap: int) -> Tensor:
    """Each image's left and then its right part, as a batch of twice the length."""
    width = max((images.shape[-1] - gap) // 8 * 4, 8)
    return torch.stack([images[..., :width], images[..., -width:]], 1).flatten(0, 1)


def _inverse(matrix: Tensor, least_eigenvalue: float) -> Tensor:
    """Newton's iteration: products only, which every device has and a CUDA graph can hold."""
    with torch.no_grad():
        inverse = torch.eye(len(matrix), device=matrix.device) / matrix.trace()
        for _ in range(math.ceil(math.log2(len(matrix) * (1 + 1 / least_eigenvalue))) + 2):
            inverse = torch.addmm(inverse, inverse, matrix @ inverse, beta=2, alpha=-1)
    return torch.addmm(inverse, inverse, matrix @ inverse, beta=2, alpha=-1)  # this step's gradient is the inverse's


def _correlations(parts: Tensor, ridge: float, sparse: bool) -> Tensor:
    """tr((C + ridge·I)⁻¹ X) for parts (scenes, 2, channels), with covariance C and cross-covariance X.

    `sparse` scales each channel by its root mean square, not its deviation, which favours those that fire on one type.
    """
    centred = parts - parts.mean(0)
    scale = centred.square().mean((0, 1)) + (parts.mean((0, 1)).square() if sparse else 0)
    centred = centred * (scale + 1e-6).rsqrt()
    both = centred.flatten(0, 1)
    covariance = both.T @ both / len(both) + ridge * torch.eye(len(scale), device=parts.device)
    return (_inverse(covariance, ridge) * (centred[:, 0].T @ centred[:, 1])).sum() / len(parts)
