"""The kernel that fills a batch with All-Pairs scenes."""

import numpy as np

from allpairs.kernels.jit import Record, inlined, kernel
from allpairs.kernels.rng import coin, other_than, start_scene, uniform
from allpairs.kernels.simd import LANES, Lanes, lit_lanes, load, one_lane_up, store
from allpairs.tasks.pairs.examples import Examples, draw_example, paint_example
from allpairs.tasks.pairs.patch import PATCH, lit_pixels, paint
from allpairs.tasks.pairs.symbols import draw_symbol

MARGIN = 2  # every scene has a blank border this wide
_COLLISIONS_PER_ATTEMPT = 40
_GAP = 2  # no ink of another symbol within this many rows and columns


@inlined
def _across_words(mask: Lanes, left: int) -> tuple[int, Lanes, Lanes]:
    """Shift a mask to column `left`. `blocked[w, row]` is the bit mask of columns 32·w on, so it spans two words."""
    shift = left & 31
    return left >> 5, mask << shift, (mask >> 1) >> (31 - shift)  # one shift by 32 would be undefined


@inlined
def _collides(mask: Lanes, blocked: np.ndarray, top: int, left: int) -> bool:
    word, low, high = _across_words(mask, left)
    return lit_lanes(load(blocked, word, top) & low | load(blocked, word + 1, top) & high) != 0


@inlined
def _block(mask: Lanes, blocked: np.ndarray, top: int, left: int) -> None:
    """Mark the mask as taken, dilated by the gap."""
    for _ in range(2 * _GAP):
        mask = mask | mask << 1
        mask = mask | one_lane_up(mask)
    word, low, high = _across_words(mask, left - _GAP)
    store(blocked, word, top - _GAP, load(blocked, word, top - _GAP) | low)
    store(blocked, word + 1, top - _GAP, load(blocked, word + 1, top - _GAP) | high)


@inlined
def _choose_types(source: Record, types: np.ndarray, alphabet: int) -> int:
    label = coin(source)
    for first in range(0, len(types), 2):
        types[first] = types[first + 1] = uniform(source, 0, alphabet - 1)
    if not label:
        types[0] = other_than(source, types[0], alphabet)  # any one will do, as the shuffle comes next
    for last in range(len(types) - 1, 0, -1):
        other = uniform(source, 0, last)
        types[last], types[other] = types[other], types[last]
    return label


@inlined
def _draw_from_pool(source: Record, types: np.ndarray, symbols: np.ndarray, pool: int) -> None:
    """Give each of the scene's types a symbol of its own, of range(pool)."""
    for n in range(len(types)):
        symbols[n] = -1
        for earlier in range(n):
            if types[earlier] == types[n]:
                symbols[n] = symbols[earlier]
        while symbols[n] < 0:
            symbols[n] = uniform(source, 0, pool - 1)
            for earlier in range(n):
                if symbols[earlier] == symbols[n]:
                    symbols[n] = -1


@inlined
def _attempt(
    patch: Record,
    blocked: np.ndarray,
    canvas: np.ndarray,
    types: np.ndarray,
    boxes: np.ndarray,
    examples: Examples | None,
) -> bool:
    """Place every symbol by rejection sampling, or give up after too many collisions."""
    canvas.fill(0)
    blocked.fill(0)
    collisions = 0
    for n in range(len(types)):
        if examples is None:  # decided when the kernel is compiled
            draw_symbol(patch, types[n])
            mask = lit_pixels(patch)
        else:
            mask = draw_example(patch, examples, types[n])
        last = len(canvas) - patch.side - MARGIN
        while True:
            top, left = uniform(patch, MARGIN, last), uniform(patch, MARGIN, last)
            if not _collides(mask, blocked, top, left):
                break
            collisions += 1
            if collisions == _COLLISIONS_PER_ATTEMPT:
                return False
        _block(mask, blocked, top, left)
        if examples is None:
            paint(patch, canvas, top, left)
        else:
            paint_example(patch, canvas, top, left)
        boxes[n, 0], boxes[n, 1], boxes[n, 2], boxes[n, 3] = top, left, top + patch.side, left + patch.side
    return True


@kernel
def fill_scenes(
    key: np.uint64,
    indices: np.ndarray,
    images: np.ndarray,
    labels: np.ndarray,
    types: np.ndarray,
    boxes: np.ndarray,
    alphabet: int,
    examples: Examples | None,
) -> int:
    """Fill the four arrays with a scene for each index. Returns the number of attempts that this took.

    Without `examples`, the symbols are the paper's.
    """
    side = images.shape[1]
    patches = np.zeros(1, PATCH)
    blocked = np.empty((side // 32 + 2, side + LANES), np.uint32)
    attempts, symbols = len(indices), np.empty(types.shape[1], np.int64)
    for scene in range(len(indices)):
        patch = patches[0]  # taken in the loop, because a record does not keep its array alive
        start_scene(patch, key, indices[scene])
        labels[scene] = _choose_types(patch, types[scene], alphabet)
        for n in range(len(symbols)):
            symbols[n] = types[scene, n]
        if examples is not None and examples.pooled:
            _draw_from_pool(patch, types[scene], symbols, len(examples.starts) - 1)
        while not _attempt(patch, blocked, images[scene], symbols, boxes[scene], examples):
            attempts += 1
    return attempts


@kernel
def fill_symbols(
    key: np.uint64, indices: np.ndarray, images: np.ndarray, types: np.ndarray, boxes: np.ndarray, alphabet: int
) -> None:
    """One symbol of a uniform type in the top-left corner of each image."""
    patches = np.zeros(1, PATCH)
    for scene in range(len(indices)):
        patch = patches[0]
        start_scene(patch, key, indices[scene])
        types[scene, 0] = symbol = uniform(patch, 0, alphabet - 1)
        draw_symbol(patch, symbol)
        images[scene].fill(0)
        paint(patch, images[scene], 0, 0)
        boxes[scene, 0, :2], boxes[scene, 0, 2:] = 0, patch.side
