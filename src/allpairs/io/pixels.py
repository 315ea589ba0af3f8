"""Checks and conversions that image files and arrays share."""

import math
from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_BATCH_BYTES, MAX_SIDE


def too_large(path: Path, most: int = MAX_SIDE) -> AllPairsError:
    return AllPairsError(f"{path} is too large; the sides of an image must be at most {most} pixels")


def check_total(shape: tuple[int, ...], path: Path) -> None:
    if math.prod(shape) > MAX_BATCH_BYTES:
        raise AllPairsError(f"{path} unpacks to more than the limit of {MAX_BATCH_BYTES >> 30} GiB")


def as_bytes(images: np.ndarray, path: Path | str) -> np.ndarray:
    """From whole numbers up to 255, or from floats or booleans in [0, 1]."""
    if images.dtype == np.uint8:
        return images
    most = {"f": 1, "b": 1, "u": 255, "i": 255}.get(images.dtype.kind)
    if most is None:
        raise AllPairsError(f"the images in {path} must be uint8, or floats in [0, 1], not {images.dtype}")
    if not 0 <= images.min() <= images.max() <= most:
        stray = images.min() if images.min() < 0 else images.max()
        raise AllPairsError(f"the {images.dtype} values in {path} include {stray}, which is outside [0, {most}]")
    return (images if most == 255 else np.rint(images * np.float32(255))).astype(np.uint8)


def is_grey(image: np.ndarray) -> bool:
    """Whether all channels of a (channels, height, width) image are the same."""
    return bool((image[1:] == image[:1]).all())
