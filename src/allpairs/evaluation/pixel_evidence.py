"""What an image's pixels show about how it was drawn: brightness, sharpness, and patterns of 3×3 pixels."""

import numpy as np

from allpairs.kernels.jit import kernel

STATISTICS = 6
_GREYS = 4  # to which a pattern's pixels are rounded
PATTERNS = _GREYS**9


@kernel
def _scan(images: np.ndarray, known: np.ndarray, learn: bool) -> np.ndarray:
    count, height, width = images.shape
    found = np.zeros((count, STATISTICS + 1))
    padded = np.zeros((height + 4, width + 4), np.int64)
    for n in range(count):
        padded[2:-2, 2:-2] = images[n]
        for y in range(1, height + 3):
            pattern = 0
            for x in range(2, width + 4):
                above, value, below = padded[y - 1, x], padded[y, x], padded[y + 1, x]
                if not (pattern | above | value | below):
                    continue
                column = (above + 42) // 85 << 4 | (value + 42) // 85 << 2 | (below + 42) // 85
                pattern = (pattern << 6 | column) % PATTERNS
                found[n, STATISTICS] += pattern > 0 and not known[pattern]
                known[pattern] |= learn
                if value:
                    ink = value / 255
                    found[n, 0] += ink
                    found[n, 1] += ink**2
                    found[n, 2] += ink**4
                    found[n, 3] += ink * (padded[y, x + 1] + below) / 255
                    found[n, 4] += ink * (padded[y + 1, x + 1] + padded[y + 1, x - 1]) / 255
                    found[n, 5] += ink * (padded[y, x + 2] + padded[y + 2, x]) / 255
    return found


def _grey(images: np.ndarray) -> np.ndarray:
    """Colour channels are laid one below the other. A copy, so that the kernel is compiled for one kind of array."""
    return images.reshape(len(images), -1, images.shape[-1]).copy()


def pixel_evidence(images: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each image: sums of powers of its pixels and of products of neighbours, and how many patterns are new."""
    found = _scan(_grey(images), known, False)
    return found[:, :STATISTICS], found[:, STATISTICS]


def learn_patterns(images: np.ndarray, known: np.ndarray) -> None:
    """Marks the patterns of the images in `known`, an array of PATTERNS booleans."""
    _scan(_grey(images), known, True)


def with_mirror_images(known: np.ndarray) -> np.ndarray:
    table, axes = known.reshape((_GREYS,) * 9), np.arange(9).reshape(3, 3)
    for mirrored in (axes[::-1], axes[:, ::-1], axes.T):
        table = table | table.transpose(*mirrored.ravel())
    return table.ravel()
