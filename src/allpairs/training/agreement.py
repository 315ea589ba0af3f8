"""A self-supervised loss that keeps types apart: the left and right of a scene should agree.

A symbol's partner may lie anywhere, so what two separate parts of one image share is their types, and nothing about
the forms in which those are drawn. Features that correlate across the parts are therefore type detectors. Whitening
pays for each type once, so a merged pair always leaves something to gain.
"""

import math

import torch
from torch import Tensor

PROJECTED = 24
_COUNT_SPREAD = (1.0, 2.5)


def two_views(images: Tensor, gap: int) -> Tensor:
    """Each image's left and then its right part, as a batch of twice the length. Few symbols span the gap."""
    width = max((images.shape[-1] - gap) // 8 * 4, 8)
    return torch.stack([images[..., :width], images[..., -width:]], 1).flatten(0, 1)


def _inverse(matrix: Tensor, least_eigenvalue: float) -> Tensor:
    """Newton's iteration: products only, which every device has and a CUDA graph can hold."""
    with torch.no_grad():
        inverse = torch.eye(len(matrix), device=matrix.device) / matrix.trace()
        for _ in range(math.ceil(math.log2(len(matrix) * (1 + 1 / least_eigenvalue))) + 2):
            inverse = torch.addmm(inverse, inverse, matrix @ inverse, beta=2, alpha=-1)
    return torch.addmm(inverse, inverse, matrix @ inverse, beta=2, alpha=-1)  # this step's gradient is the inverse's


def _agreement(views: Tensor, ridge: float, sparse: bool) -> Tensor:
    """The sum of the correlations between the views, (scenes, 2, channels), over their whitened directions.

    `sparse` measures each channel against its mean too, which favours channels that fire on one type alone.
    """
    centred = views - views.mean(0)
    scale = centred.square().mean((0, 1)) + (views.mean((0, 1)).square() if sparse else 0)
    centred = centred * (scale + 1e-6).rsqrt()
    both = centred.flatten(0, 1)
    covariance = both.T @ both / len(both) + ridge * torch.eye(len(scale), device=views.device)
    return (_inverse(covariance, ridge) * (centred[:, 0].T @ centred[:, 1])).sum() / len(views)


def agreement_loss(view_features: Tensor, view_counts: Tensor, counts: Tensor) -> Tensor:
    """Free features find the types; sparse counts follow them; and the counts' spread is held where a cosine of
    period 2 can lock on, so that they neither die nor blow up."""
    spread = (counts.var(0) + 1e-4).log() / 2
    stray = spread - spread.clamp(*map(math.log, _COUNT_SPREAD))
    free, sparse = _agreement(view_features, 0.02, sparse=False), _agreement(view_counts, 1.0, sparse=True)
    return stray.square().mean() - free / 2 - sparse
