"""Changes to a finished scene that keep its label. Integer arithmetic only, so every CPU gives the same pixels."""

from collections.abc import Callable

import numpy as np

from allpairs.kernels.jit import Record, inlined, kernel
from allpairs.kernels.resample import LEVEL, PIXEL, resampled, triangle_filter
from allpairs.kernels.rng import coin, random_bits, start_scene, uniform
from allpairs.tasks.pairs import strokes

# Takes a key, the scenes' indices, their images (count, channels, size, size) and boxes, and changes those in place.
Corruption = Callable[[np.uint64, np.ndarray, np.ndarray, np.ndarray], None]

_SOURCE = np.dtype([("counter", np.uint64)])
_NOISE_STEP = 3
_DIM_SHARE = 102  # of 256
_PIXELS_PER_STRAY, _STRAY_REACH, _STRAY_GAP, _STRAY_TRIES = 480, 3, 2, 16
_RESCALED_PERCENT = 80


@kernel
def _noise(key: np.uint64, indices: np.ndarray, images: np.ndarray, boxes: np.ndarray) -> None:
    """Adds the difference of two uniform numbers: a triangular distribution from -45 to 45."""
    sources, words = np.zeros(1, _SOURCE), np.empty(images[:1].size // 8 + 1, np.uint64)
    draws = words.view(np.uint8)
    for scene in range(len(indices)):
        source, pixels = sources[0], images[scene].reshape(-1)
        start_scene(source, key, indices[scene])
        for n in range(len(words)):
            words[n] = random_bits(source)
        for n in range(len(pixels)):
            change = _NOISE_STEP * (np.int16(draws[n] >> 4) - np.int16(draws[n] & 15))
            pixels[n] = min(max(np.int16(pixels[n] + change), np.int16(0)), np.int16(255))


@kernel
def _dim(key: np.uint64, indices: np.ndarray, images: np.ndarray, boxes: np.ndarray) -> None:
    pixels = images.reshape(-1)
    for n in range(len(pixels)):
        pixels[n] = (pixels[n] * _DIM_SHARE + 128) >> 8


@kernel
def _filter(images: np.ndarray, taps: np.ndarray) -> None:
    """Each image is replaced by its filtered form, centred on black if that is smaller."""
    side, border = len(taps), (images.shape[-1] - len(taps)) // 2
    for scene in images:
        for image in scene:
            grey = resampled(image, taps, taps)
            image.fill(0)
            for row in range(side):
                pixels = image[border + row, border:]
                for column in range(side):
                    pixels[column] = (grey[row, column] + LEVEL // 2) >> 8


def _blur(key: np.uint64, indices: np.ndarray, images: np.ndarray, boxes: np.ndarray) -> None:
    """The weights 1, 4, 1 in each direction."""
    _filter(images, triangle_filter(images.shape[-1], 0, PIXEL, 4 * PIXEL // 3))


def _rescale(key: np.uint64, indices: np.ndarray, images: np.ndarray, boxes: np.ndarray) -> None:
    size = images.shape[-1]
    side = (size * _RESCALED_PERCENT + 50) // 100
    step = PIXEL * size // side
    _filter(images, triangle_filter(side, ((size - 1) * PIXEL - (side - 1) * step) // 2, step, step))
    edges = boxes.astype(np.int32) * side + np.array([0, 0, size - 1, size - 1])  # rounded outwards
    boxes[:] = edges // size + (size - side) // 2


@inlined
def _is_clear(image: np.ndarray, top: int, left: int) -> bool:
    side, ink = image.shape[-1], 0
    for row in range(max(top - _STRAY_GAP, 0), min(top + _STRAY_REACH + _STRAY_GAP + 1, side)):
        for column in range(max(left - _STRAY_GAP, 0), min(left + _STRAY_REACH + _STRAY_GAP + 1, side)):
            ink |= image[0, np.uint64(row), np.uint64(column)]
    return not ink


@inlined
def _draw_stray(source: Record, image: np.ndarray) -> None:
    """A short line, on black if there is some, so that it does not turn one symbol into another."""
    last = image.shape[-1] - _STRAY_REACH - 1
    for _ in range(_STRAY_TRIES):
        top, left = uniform(source, 0, last), uniform(source, 0, last)
        if _is_clear(image, top, left):
            break
    slant = uniform(source, -_STRAY_REACH, _STRAY_REACH)
    stroke = strokes.line_stroke(_STRAY_REACH, slant) if coin(source) else strokes.line_stroke(slant, _STRAY_REACH)
    pixel = strokes.STARTS[stroke]
    while strokes.INK[pixel]:
        row, column = divmod(int(np.int64(strokes.CELLS[pixel])), strokes.ROW_STRIDE)
        ink = (strokes.INK[pixel] + (1 << (strokes.FRACTION_BITS - 1))) >> strokes.FRACTION_BITS
        for channel in image:
            under = channel[top + row, left + column]
            channel[top + row, left + column] = (under * (255 - ink) + 255 * (under < 128) * ink) // 255
        pixel += np.uint64(1)


@kernel
def _clutter(key: np.uint64, indices: np.ndarray, images: np.ndarray, boxes: np.ndarray) -> None:
    """Stray lines: white where the image is dark, and black where it is light."""
    sources = np.zeros(1, _SOURCE)
    for scene in range(len(indices)):
        source = sources[0]
        start_scene(source, key, indices[scene])
        for _ in range(max(images.shape[-1] ** 2 // _PIXELS_PER_STRAY, 1)):
            _draw_stray(source, images[scene])


CORRUPTIONS: dict[str, Corruption] = {
    "noise": _noise,
    "dim": _dim,
    "blur": _blur,
    "clutter": _clutter,
    "rescale": _rescale,
}
LEAST_SIDE = 8  # of an image that can be corrupted
