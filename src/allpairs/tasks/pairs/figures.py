"""The figures of the `novel` alphabet: all that four to seven strokes make between neighbours on a 3×3 lattice.

A figure is a bit mask of its strokes. It is connected, has no crossing, touches all four sides and a corner, and is
the least of its eight turned and mirrored forms. So no two are alike: all span the lattice, which rules out scaling,
and an eighth of a turn maps only figures without a corner onto others.
"""

import hashlib
import itertools
from functools import cache

import numpy as np

from allpairs.tasks.pairs.angles import TURN
from allpairs.tasks.pairs.examples import SIDE, Examples, share_of_split

_POINTS = list(itertools.product((-1, 0, 1), repeat=2))
STROKES = [(a, b) for a, b in itertools.combinations(_POINTS, 2) if max(abs(a[0] - b[0]), abs(a[1] - b[1])) == 1]
_LEAST_STROKES, _MOST_STROKES = 4, 7
_MUST_TOUCH = 0o007, 0o700, 0o111, 0o444, 0o505  # the four sides and the corners, as bit masks of points
HELD_OUT_FIGURES = 500  # each for validation and test
_SPACING, _CORE, _EDGE = 9.5, 0.3, 1.4  # in an example's pixels: a stroke is white near its axis, and then fades


def _has_strokes(figures: np.ndarray) -> np.ndarray:
    return (figures[:, None] >> np.arange(len(STROKES), dtype=np.int32) & 1).astype(bool)


def _connected_and_spanning(figures: np.ndarray) -> np.ndarray:
    ends = np.array([1 << _POINTS.index(a) | 1 << _POINTS.index(b) for a, b in STROKES], np.int16)
    strokes = _has_strokes(figures) * ends
    points = np.bitwise_or.reduce(strokes, 1)
    reached = points & -points
    for _ in range(_MOST_STROKES):
        reached = np.bitwise_or.reduce(strokes * (strokes & reached[:, None] > 0), 1)
    return (reached == points) & np.all([points & each for each in _MUST_TOUCH], 0)


@cache
def _all_figures() -> np.ndarray:
    """In the order of their hashes, so that the pools are alike."""
    figures = np.arange(2 ** len(STROKES), dtype=np.int32)
    figures = figures[np.isin(np.bitwise_count(figures), range(_LEAST_STROKES, _MOST_STROKES + 1))]
    for (m, one), (n, other) in itertools.combinations(enumerate(STROKES), 2):
        if np.array_equal(np.sum(one, 0), np.sum(other, 0)):  # two diagonals with one midpoint
            figures = figures[figures >> m & figures >> n & 1 == 0]
    for order, down, right in itertools.product((1, -1), repeat=3):
        moved = [sorted((down * row, right * column)[::order] for row, column in stroke) for stroke in STROKES]
        figures = figures[figures <= _has_strokes(figures) @ [1 << STROKES.index((a, b)) for a, b in moved]]
    figures = figures[_connected_and_spanning(figures)]
    return np.array(sorted(figures.tolist(), key=lambda figure: hashlib.sha256(b"%d" % figure).digest()))


def figures(split: str) -> np.ndarray:
    """bool (figures, strokes): which of STROKES each figure of the split's pool has."""
    return _has_strokes(share_of_split(_all_figures(), split, HELD_OUT_FIGURES))


def _stroke_image(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Needs only arithmetic and square roots, which IEEE 754 makes the same on every platform."""
    rows, columns = np.mgrid[:SIDE, :SIDE] - (SIDE - 1) / 2 - start[:, None, None]
    down, right = end - start
    share = ((rows * down + columns * right) / (down * down + right * right)).clip(0, 1)
    distance = np.sqrt(np.square(rows - share * down) + np.square(columns - share * right))
    return np.rint(255 * (1 - (distance - _CORE) / _EDGE).clip(0, 1)).astype(np.uint8).ravel()


@cache
def figure_examples(split: str) -> Examples:
    pool = figures(split)
    images = np.zeros((len(pool), SIDE * SIDE), np.uint8)
    for has_it, stroke in zip(pool.T, _SPACING * np.array(STROKES), strict=True):
        images[has_it] = np.maximum(images[has_it], _stroke_image(*stroke))
    return Examples(images, np.arange(len(pool) + 1, dtype=np.int64), TURN // 2, True)
