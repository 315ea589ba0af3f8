"""Finding, with no labels, the linear map from a trunk's sums to one whole number for each type.

1. CCA between the left and right parts of scenes gives the space of the types' counts.
2. In that space the counts are the most skewed directions, as in ICA.
3. Each is scaled and turned until its values lie as near to evenly spaced points as they can.
4. Values between those points tell how many objects lie in one step.

A head that has been unmixed before skips the first two. docs/counting.md has the equations.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from allpairs.models.agreement import two_parts
from allpairs.models.counting import CountingNet
from allpairs.models.rule import PERIODS, RuleHead

_GAP = 18  # pixels between the two parts, so that no symbol is in both
_LEAST_CORRELATION = 0.3  # as a share of the highest
_STEPS_PER_DEVIATION = (0.55, 4.0)  # the spacings that are tried
_COARSER = 0.25  # of the best fit, for a multiple of its spacing to be taken instead
_LEAST_SKEW = 0.4  # as a share of the highest
_SAME_TYPE = 0.4  # a correlation; the counts of two types have none, or a negative one
_OVER_CHANCE = 1.5  # how much more regular than fitted noise a count must be
_TURN = 2 * math.pi


@torch.no_grad()
def unmix(model: CountingNet, batches: Iterable[Tensor]) -> None:
    head = model.head
    assert isinstance(head, RuleHead)
    wholes, parts = [], []
    for images in batches:
        wholes.append(model.trunk(images)[1].cpu())
        if not head.period:
            parts.append(model.trunk(two_parts(images, _GAP))[1].cpu())
    sums, rows = torch.cat(wholes).double(), head.unmixing.cpu().double()[head.deviation.cpu() > 0].T
    if head.period:
        directions = rows / head.period.item()
    else:
        directions = _evenly_spaced(sums, _candidates(sums, torch.cat(parts).double(), rows))
    steps = _distinct(*_refined(sums, directions))[:, : len(head.unmixing)]
    counts, period = in_objects(steps - steps.quantile(0.05, 0).round())
    # With no intercept, a type that is absent counts zero at any number of objects.
    unmixing = torch.linalg.solve(_ridged(sums.T @ sums, 1e-9), sums.T @ counts).T
    for buffer, values in ((head.unmixing, unmixing), (head.mean, counts.mean(0)), (head.deviation, counts.std(0))):
        buffer.zero_()[: len(values)] = values
    head.deviation[: len(unmixing)].clamp_(min=1e-3)
    head.period.fill_(period)


def _ridged(matrix: Tensor, share: float) -> Tensor:
    return matrix + (share * matrix.diagonal().mean() + 1e-12) * torch.eye(len(matrix))


def _whitening(rows: Tensor, ridge: float = 1e-6) -> Tensor:
    covariance = torch.atleast_2d(rows.T.cov())
    return torch.linalg.inv(torch.linalg.cholesky(_ridged(covariance, ridge))).T


def _standardised(rows: Tensor) -> Tensor:
    return (rows - rows.mean(0)) / rows.std(0).clamp(min=1e-12)


def _candidates(sums: Tensor, parts: Tensor, projection: Tensor) -> Tensor:
    """(width, candidates). The number of types is unknown, so each plausible rank gives some."""
    projection = projection @ _whitening(parts @ projection)
    left, right = ((parts - parts.mean(0)) @ projection).unflatten(0, (-1, 2)).unbind(1)
    correlations, turns = torch.linalg.eigh((left.T @ right + right.T @ left) / (2 * len(left)))
    most = max(int((correlations > _LEAST_CORRELATION * correlations[-1]).sum()), 1)
    spaces = [projection @ turns[:, -rank:] for rank in range(max(most - 3, 1), most + 1)]
    found = torch.cat([space @ _most_skewed(sums @ space) for space in spaces], 1)
    return torch.cat([found, -found], 1) if most == 1 else found  # two types that share a total have no skew


def _most_skewed(values: Tensor) -> Tensor:
    """The tensor power method, from many starts."""
    whitening, rank = _whitening(values), values.shape[1]
    white = (values - values.mean(0)) @ whitening
    moments = torch.stack([(white * each[:, None]).T @ white for each in white.T]) / len(white)
    directions = torch.randn(rank, 16 * rank + 16, dtype=values.dtype, generator=torch.Generator().manual_seed(0))
    for _ in range(100):
        pulls = torch.einsum("ijk,jn,kn->in", moments, directions, directions)
        directions = functional.normalize(pulls + 0.2 * directions, dim=0)
    repeats = (directions.T @ directions > 0.95).triu(1).any(0)
    return whitening @ directions[:, ~repeats]


def _resultant(steps: Tensor) -> Tensor:
    """Its length is 1 if all values lie one step apart, and near 0 if they lie anywhere."""
    return torch.complex(torch.cos(_TURN * steps).mean(0), torch.sin(_TURN * steps).mean(0))


def _evenly_spaced(sums: Tensor, directions: Tensor) -> Tensor:
    """Each direction, scaled so that its values lie about one step apart."""
    directions = directions / (sums @ directions).std(0).clamp(min=1e-12)
    scales, values = torch.arange(*_STEPS_PER_DEVIATION, 0.02), (sums @ directions).float()
    strongest, best = torch.stack([_resultant(scale * values).abs() for scale in scales]).max(0)
    chosen = scales[best]
    for period in PERIODS:  # sharp counts fit single objects best, which would hide their period
        coarser = scales[best] / period
        fits = (coarser >= scales[0]) & (_resultant(coarser * values).abs() > _COARSER * strongest)
        chosen = torch.where(fits, coarser, chosen)
    return directions * chosen


def _refined(sums: Tensor, directions: Tensor) -> tuple[Tensor, Tensor]:
    """The values, near whole numbers, after gradient ascent on their resultants; and which of them beat chance."""
    white = (sums - sums.mean(0)) @ _whitening(sums, 1e-4)
    steps = sums @ directions
    for _ in range(30):
        pulls = torch.sin(_TURN * steps - _resultant(steps).angle())
        steps = steps - white @ (white.T @ pulls) / (_TURN * len(sums))
    resultant = _resultant(steps)
    least = min(_OVER_CHANCE * math.sqrt(sums.shape[1] / len(sums)), float(resultant.abs().max()))
    return steps - resultant.angle() / _TURN, resultant.abs() >= least


def _distinct(steps: Tensor, regular: Tensor) -> Tensor:
    """One column for each type. A sum of two counts is regular too, but less skewed than either."""
    standard, kept = _standardised(steps), list[int]()
    skews = standard.pow(3).mean(0)
    highest = skews[regular].max()
    regular = regular & (skews >= torch.minimum(_LEAST_SKEW * highest - 0.1, highest))
    for column in skews.argsort(descending=True, stable=True).tolist():
        if regular[column] and ((standard[:, kept].T @ standard[:, column]) / len(steps) < _SAME_TYPE).all():
            kept.append(column)
    return steps[:, kept]


def _subdivision(steps: Tensor) -> int:
    """The largest m for which the values have a peak at every multiple of 1/m."""

    def has_peaks(m: int) -> bool:
        heights = torch.bincount((steps * 4 * m).round().long() % (4 * m), minlength=4 * m)
        peaks, troughs = heights[::4], heights[2::4]
        return bool((peaks > 1.3 * torch.maximum(troughs, troughs.roll(1)) + 10).all())

    return max((m for m in PERIODS if has_peaks(m)), default=1)


def in_objects(steps: Tensor) -> tuple[Tensor, int]:
    """The counts, and their period. A blurred column takes the unit that gives it a sharp one's Fano factor."""
    subdivisions = torch.tensor([_subdivision(column) for column in steps.T])
    period, fano = int(subdivisions.max()), (steps.var(0) + 1e-9) / steps.mean(0).clamp(min=1e-9)
    return steps * (period * fano[subdivisions == period].median() / fano).round().clamp(1, period), period
