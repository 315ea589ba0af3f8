"""The picture of `allpairs explain`: the image, and a panel for each type that the model sees in it."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from allpairs.reporting.tables import one_line

_COLUMNS, _INCHES = 5, 1.7
_ODD, _EVEN = (1.0, 0.45, 0.1), (0.2, 0.7, 1.0)


def _covered(pixels: int, cells: int) -> int:
    """Strided convolutions pad the canvas to whole cells, and other maps cover it exactly."""
    stride = 2 ** math.ceil(math.log2(max(pixels / cells, 1)))
    return stride * cells if math.ceil(pixels / stride) == cells else pixels


def explanation_figure(image: np.ndarray, title: str, panels: Sequence[tuple[str, np.ndarray, bool]]) -> Figure:
    """Each panel has a caption, a map of the image, and whether its count is odd."""
    columns = min(len(panels) + 1, _COLUMNS)
    rows = math.ceil((len(panels) + 1) / columns)
    figure = Figure((_INCHES * columns, (_INCHES + 0.25) * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False).flatten()
    grey = (image if image.ndim == 2 else image.mean(0)) / 255
    for axes in grid:
        axes.set_axis_off()
    for axes, (caption, where, odd) in zip(grid, [(title, None, False), *panels], strict=False):
        axes.set_title(one_line(caption)[:24], fontsize=10, parse_math=False, weight="bold" if odd else "normal")
        axes.imshow(grey, cmap="gray", vmin=0, vmax=1 if where is None else 1.6, interpolation="nearest")
        if where is not None:
            glow = np.empty((*where.shape, 4))
            glow[..., :3], glow[..., 3] = _ODD if odd else _EVEN, 0.7 * where.clip(0) / max(where.max(), 1e-9)
            height, width = map(_covered, grey.shape, where.shape)
            axes.imshow(glow, extent=(-0.5, width - 0.5, height - 0.5, -0.5), interpolation="bicubic")
            axes.set(xlim=(-0.5, grey.shape[1] - 0.5), ylim=(grey.shape[0] - 0.5, -0.5))
    return figure
