"""Feature maps to tiles and back: one sparse matrix down the rows, and another along the columns."""

from typing import NamedTuple, TypeAlias

import numpy as np
from torch import Tensor

from allpairs.kernels.jit import inlined, kernel
from allpairs.kernels.vectors import LANES, load, repeat, store
from allpairs.models.tables import by_scene

WIDTH = 4 * LANES  # channels at a time: four sums side by side, so that none waits for the one before
_Flat: TypeAlias = np.ndarray  # (1, floats)


class _Sparse(NamedTuple):
    """A matrix by rows, with the places in memory of what it reads and writes along its axis."""

    starts: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    sources: np.ndarray
    targets: np.ndarray


def _sparse(matrix: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> _Sparse:
    rows, columns = map(np.ascontiguousarray, matrix.nonzero())
    starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return _Sparse(starts, columns, matrix[rows, columns].astype(np.float32), sources, targets)


@inlined
def _combine(
    matrix: _Sparse, row: int, places: np.ndarray, source: _Flat, read: int, target: _Flat, write: int
) -> None:
    a = b = c = d = repeat(0.0)
    for entry in range(matrix.starts[row], matrix.starts[row + 1]):
        value, place = matrix.values[entry], read + places[entry]
        a += value * load(source, 0, place)
        b += value * load(source, 0, place + LANES)
        c += value * load(source, 0, place + 2 * LANES)
        d += value * load(source, 0, place + 3 * LANES)
    store(target, 0, write, a)
    store(target, 0, write + LANES, b)
    store(target, 0, write + 2 * LANES, c)
    store(target, 0, write + 3 * LANES, d)


@kernel
def _transform(
    reads: np.ndarray, writes: np.ndarray, source: _Flat, target: _Flat, down: _Sparse, across: _Sparse
) -> None:
    """`reads` and `writes` say where each group of WIDTH channels of a scene starts."""
    line = np.empty((1, len(across.sources) * WIDTH), np.float32)
    in_source, in_line = down.sources[down.columns], across.columns * WIDTH
    for group in range(len(reads)):
        for y in range(len(down.targets)):
            for x in range(len(across.sources)):
                _combine(down, y, in_source, source, reads[group] + across.sources[x], line, x * WIDTH)
            for x in range(len(across.targets)):
                _combine(across, x, in_line, line, 0, target, writes[group] + down.targets[y] + across.targets[x])


def _flat(tensor: Tensor) -> _Flat:
    return tensor.detach().view(1, -1).numpy()


class Tiling:
    """Between maps (scenes, height, width, channels) and tiles (points, tiles of all scenes, channels).

    `down` and `across` are (points, tiles, pixels). The tiles may have a spare row, which is never read or written.
    """

    def __init__(self, down: np.ndarray, across: np.ndarray, scenes: int, channels: int) -> None:
        (rows, tile_rows, height), (columns, tile_columns, width) = down.shape, across.shape
        tiles = tile_rows * tile_columns
        self.shape = rows * columns, scenes * tiles | 1, channels  # odd, or the points would share their cache sets
        point, self._spreading, self._gathering = self.shape[1] * channels, [], []
        for matrix, pixel_step, tile_step, point_step in (
            (down, width * channels, tile_columns * channels, columns * point),
            (across, channels, channels, point),
        ):
            points, count, length = matrix.shape
            in_maps = np.arange(length) * pixel_step
            in_tiles = np.add.outer(np.arange(count) * tile_step, np.arange(points) * point_step).ravel()
            by_tile = matrix.swapaxes(0, 1).reshape(-1, length)
            self._spreading.append(_sparse(by_tile, in_maps, in_tiles))
            self._gathering.append(_sparse(by_tile.T, in_tiles, in_maps))
        self._in_maps, self._in_tiles = (
            np.add.outer(np.arange(scenes) * size * channels, np.arange(0, channels, WIDTH)).ravel()
            for size in (height * width, tiles)
        )

    def spread(self, maps: Tensor, tiles: Tensor) -> Tensor:
        by_scene(_transform, [self._in_maps, self._in_tiles], _flat(maps), _flat(tiles), *self._spreading)
        return tiles

    def gather(self, tiles: Tensor, maps: Tensor) -> None:
        """The transpose of `spread`."""
        by_scene(_transform, [self._in_tiles, self._in_maps], _flat(tiles), _flat(maps), *self._gathering)
