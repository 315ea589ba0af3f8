"""From a batch's bytes to a model's input, in one pass. NumPy and torch each take two."""

import numpy as np

from allpairs.kernels.jit import kernel


@kernel
def _divide(pixels: np.ndarray, floats: np.ndarray) -> None:
    for n in range(len(pixels)):
        floats[n] = pixels[n] * (1 / 255)  # in doubles, this rounds to the quotient for every byte, and is quicker


def with_channels(images: np.ndarray) -> np.ndarray:
    return images[:, None] if images.ndim == 3 else images


def as_floats(images: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
    """float32 (count, channels, size, size) in [0, 1]."""
    floats = np.empty(with_channels(images).shape, np.float32) if out is None else out
    _divide(images.ravel(), floats.ravel())
    return floats
