"""Putting back the black background that lossy compression, or a dark grey canvas, takes from a drawn scene.

Counting models add up whatever is not black, so haze that the eye can hardly see would change their answers.
"""

import numpy as np

from allpairs.kernels.jit import kernel

MOST_BACKGROUND = 16
_LEAST_STROKE, _LEAST_SPECK = 64, 25
# Lit pixels away from the strokes, as a share of the strokes' surroundings. Clean scenes have up to 1.2% of any
# brightness, and JPEG at quality 75 has up to 2.3% of specks.
_MOST_STRAYS = 0.03


@kernel
def _surroundings_of_strokes(image: np.ndarray) -> tuple[np.ndarray, int, int]:
    """A mask of the pixels within one of a stroke, and the numbers of lit pixels and of specks outside it."""
    height, width = image.shape
    near, strays, specks = np.zeros((height + 2, width + 2), np.bool_), 0, 0
    for y in range(height):
        for x in range(width):
            if image[y, x] >= _LEAST_STROKE:
                near[y : y + 3, x : x + 3] = True
    for y in range(height):
        for x in range(width):
            far = not near[y + 1, x + 1]
            strays += far & (image[y, x] > 0)
            specks += far & (image[y, x] >= _LEAST_SPECK)
    return near[1:-1, 1:-1], strays, specks


def is_noisy(image: np.ndarray) -> bool:
    """Whether too much lies away from the strokes, and is too bright, to be taken for haze."""
    near, _, specks = _surroundings_of_strokes(image)
    return bool(specks > _MOST_STRAYS * np.count_nonzero(near))


def without_haze(image: np.ndarray) -> np.ndarray:
    """A clean scene comes back as it is, and so does a noisy one."""
    near, strays, specks = _surroundings_of_strokes(image)
    hazy = specks <= _MOST_STRAYS * np.count_nonzero(near) < strays
    return image * (near & (image > MOST_BACKGROUND)) if hazy else image
