"""The cells of a few scenes that hold ink, and which of them a convolution links.

Cells are numbered from 1. Row 0 of every table stands for all that is black, and its features stay zero.
`places` (cells, 3) holds the scene, row and column of each. `numbers` (scenes, rows + 2, columns + 2) is the reverse,
with a black border.
"""

import numpy as np

from allpairs.kernels.jit import kernel
from allpairs.models.sparse.product import TILE_ROWS

PATCH = 6  # pixels on a side, around a first cell of 2
PATCH_MARGIN = (PATCH - 2) // 2
PATCH_COLUMNS = (PATCH**2 // TILE_ROWS + 1) * TILE_ROWS  # the pixels, a constant 1, and zeros


# For each tap of a kernel: the cells that it reads, the cells that it adds to, and how many.
Links = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def first_cells(images: np.ndarray, multiple: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The places and numbers of cells of 2×2 pixels, on a canvas grown to a `multiple`, and the patch around each."""
    scenes, height, width = images.shape
    rows, columns = (height + -height % multiple) // 2, (width + -width % multiple) // 2
    canvas = np.zeros((scenes, 2 * rows + 2 * PATCH_MARGIN, 2 * columns + 2 * PATCH_MARGIN), np.float32)
    places = np.empty((scenes * rows * columns + 2, 3), np.int32)
    numbers = np.zeros((scenes, rows + 2, columns + 2), np.int32)
    places[0], count = 0, 1
    for scene in range(scenes):
        for y in range(height):
            line, pixels = canvas[scene, y + PATCH_MARGIN, PATCH_MARGIN:], images[scene, y]
            for x in range(width):
                line[x] = pixels[x]
        for y in range(rows):
            upper = canvas[scene, 2 * y + PATCH_MARGIN, PATCH_MARGIN:]
            lower = canvas[scene, 2 * y + 1 + PATCH_MARGIN, PATCH_MARGIN:]
            inked = numbers[scene, y + 1, 1:]
            for x in range(columns):
                inked[x] = (upper[2 * x] != 0) | (upper[2 * x + 1] != 0) | (lower[2 * x] != 0) | (lower[2 * x + 1] != 0)
            for x in range(columns):
                if inked[x]:
                    places[count, 0], places[count, 1], places[count, 2], inked[x] = scene, y, x, count
                    count += 1
    patches = np.zeros((count, PATCH_COLUMNS), np.float32)
    for cell in range(1, count):
        image, top, left = canvas[places[cell, 0]], np.uint32(2 * places[cell, 1]), np.uint32(2 * places[cell, 2])
        for y in range(PATCH):
            for x in range(PATCH):
                patches[cell, y * PATCH + x] = image[top + y, left + x]
        patches[cell, PATCH**2] = 1
    return places[:count].copy(), numbers, patches


@kernel
def merged_cells(places: np.ndarray, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places and numbers of cells of twice the side."""
    merged = np.zeros_like(places)
    merged_numbers = np.zeros((len(numbers), numbers.shape[1] // 2 + 1, numbers.shape[2] // 2 + 1), np.int32)
    count = 1
    for cell in range(1, len(places)):
        scene, y, x = places[cell, 0], places[cell, 1] // 2, places[cell, 2] // 2
        if not merged_numbers[scene, y + 1, x + 1]:
            merged[count, 0], merged[count, 1], merged[count, 2] = scene, y, x
            merged_numbers[scene, y + 1, x + 1] = count
            count += 1
    return merged[:count], merged_numbers


@kernel
def links(numbers: np.ndarray, places: np.ndarray, side: int, stride: int) -> Links:
    """From the cells of `numbers` to `places`. Each list is filled to whole tiles with cell 0."""
    sources = np.zeros((side**2, len(places) + TILE_ROWS), np.int32)
    targets, counts = np.zeros_like(sources), np.empty(side**2, np.int32)
    _, rows, columns = numbers.shape
    flat, corner = numbers.ravel(), 1 - (side - 1) // 2
    corners = (places[:, 0] * rows + places[:, 1] * stride + corner) * columns + places[:, 2] * stride + corner
    for tap in range(side**2):
        count, offset = np.uint32(0), tap // side * columns + tap % side
        for target in range(1, len(places)):
            source = flat[np.uint64(corners[target] + offset)]
            sources[tap, count], targets[tap, count] = source, target
            count = np.uint32(count + (source != 0))  # a branch here would be guessed wrong half the time
        targets[tap, count] = 0
        counts[tap] = count + -np.int32(count) % TILE_ROWS
    return sources, targets, counts
