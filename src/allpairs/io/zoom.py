"""Enlarging images exactly, and taking the enlargement out of our own exports."""

import numpy as np

from allpairs.io.origin import Origin


def zoomed(images: np.ndarray, zoom: int) -> np.ndarray:
    """Each pixel becomes a square of `zoom` by `zoom`."""
    return images if zoom == 1 else images.repeat(zoom, -1).repeat(zoom, -2)


def unzoomed(images: np.ndarray, origin: Origin | None) -> np.ndarray:
    """One image or several, at the size at which they were drawn. Those edited since the export stay as they are."""
    zoom = (origin or {}).get("zoom")
    if not isinstance(zoom, int) or zoom < 2 or images.shape[-1] % zoom or images.shape[-2] % zoom:
        return images
    small = np.ascontiguousarray(images[..., ::zoom, ::zoom])
    planes = zip(small.reshape(-1, *small.shape[-2:]), images.reshape(-1, *images.shape[-2:]), strict=True)
    return small if all(np.array_equal(zoomed(each, zoom), large) for each, large in planes) else images
