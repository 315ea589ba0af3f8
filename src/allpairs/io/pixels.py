"""Checks and conversions that image files and arrays share."""

from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_SIDE


def too_large(path: Path) -> AllPairsError:
    return AllPairsError(f"{path} is too large; the sides of an image must be at most {MAX_SIDE} pixels")


def as_bytes(images: np.ndarray, path: Path) -> np.ndarray:
    most = {"f": 1, "b": 1, "u": 255, "i": 255}.get(images.dtype.kind)
    if most is None:
        raise AllPairsError(f"the images in {path} must be uint8, or floats in [0, 1], not {images.dtype}")
    if not 0 <= images.min() <= images.max() <= most:
        raise AllPairsError(
            f"the {images.dtype} values in {path} run from {images.min()} to {images.max()}, outside [0, {most}]"
        )
    return images.astype(np.uint8, copy=False) if most == 255 else np.rint(images * np.float32(255)).astype(np.uint8)
