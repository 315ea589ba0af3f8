"""Winograd's convolution along one axis: outputs = A.T @ ((G @ weights) * (B @ inputs)), tile by tile.

A tile of m outputs from r weights takes m + r - 1 products, one at each of as many points (Lavin & Gray, 2016).
"""

from functools import cache
from typing import NamedTuple

import numpy as np

_POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)  # and infinity; further ones would cost float32 too many digits


class Axis(NamedTuple):
    """Each matrix takes values along the axis to their values at the points."""

    inputs: np.ndarray  # (points, tiles, inputs)
    weights: np.ndarray  # (points, weights)
    outputs: np.ndarray  # (points, tiles, outputs)


def _powers(points: int, terms: int) -> np.ndarray:
    """Evaluates a polynomial at the points. Its value at infinity is its last coefficient."""
    return np.vstack([np.vander(_POINTS[: points - 1], terms, increasing=True), np.eye(terms)[-1]])


def _tiled(tile: np.ndarray, tiles: int, first: int, step: int, gap: int, length: int) -> np.ndarray:
    """Places outside the axis are dropped, which pads it with zeros."""
    places = first + step * np.arange(tiles)[:, None] + gap * np.arange(tile.shape[1])
    return np.einsum("pk,tkx->ptx", tile, places[..., None] == np.arange(length))


def _axis(length: int, kernel: int, stride: int, tile: int) -> Axis:
    """With a stride, each residue of the weights' places is a convolution of its own."""
    outputs = -(-length // stride)
    tiles, parts = -(-outputs // tile), []
    for residue in range(stride):
        weights = np.eye(kernel)[residue::stride]
        points = tile + len(weights) - 1
        interpolation = np.linalg.inv(_powers(points, points)).T.round(14)
        parts.append(
            Axis(
                _tiled(interpolation, tiles, residue - kernel // 2, tile * stride, stride, length),
                _powers(points, len(weights)) @ weights,
                _tiled(_powers(points, tile), tiles, 0, tile, 1, outputs),
            )
        )
    return Axis(*map(np.concatenate, zip(*parts, strict=True)))


@cache
def cheapest_axis(length: int, kernel: int, stride: int) -> Axis:
    """For an odd kernel with padding of half its size."""
    largest_tile = len(_POINTS) + 2 - -(-kernel // stride)
    axes = (_axis(length, kernel, stride, tile) for tile in range(1, largest_tile + 1))
    return min(axes, key=lambda axis: axis.inputs[..., 0].size)
