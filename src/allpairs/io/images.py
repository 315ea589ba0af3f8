"""Reading users' image files into the bytes that a task would give."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image

from allpairs.errors import AllPairsError
from allpairs.files import number_order
from allpairs.io.archives import opened_archive
from allpairs.io.origin import ORIGIN_KEY, Origin, parse_origin
from allpairs.io.pixels import as_bytes, too_large
from allpairs.limits import MAX_SIDE

LABELS_FILE = "labels.csv"
_SUFFIXES = {".png", ".bmp", ".gif", ".jpg", ".jpeg", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}


def image_paths(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 2.png comes before 10.png."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")]
    return sorted(paths, key=lambda path: number_order(path.stem.lower()))


def read_image(path: Path, channels: int) -> tuple[np.ndarray, Origin | None]:
    """uint8 (height, width), or (3, height, width) for three channels; and the note of our own exports."""
    with _opened(path) as picture:
        note = picture.info.get(ORIGIN_KEY)
        return _pixels(picture, channels, path), None if note is None else parse_origin(note, path)


def _pixels(picture: Image.Image, channels: int, path: Path) -> np.ndarray:
    if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
        picture = Image.fromarray((np.asarray(picture).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
    elif picture.mode == "F":
        picture = Image.fromarray(as_bytes(np.asarray(picture), path))
    elif picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    if channels == 3:
        return np.moveaxis(np.asarray(picture.convert("RGB")), -1, 0)
    return np.asarray(picture if picture.mode == "L" else picture.convert("L"))


def refuse_oversized(path: Path) -> None:
    """An image, a folder of them or an .npz, by headers alone, so that the refusal need not wait for torch to load."""
    for file in image_paths(path) if path.is_dir() else [path]:
        with opened_archive(file) if file.suffix.lower() == ".npz" else _opened(file):
            pass


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
        with picture:
            if max(picture.size) > MAX_SIDE:
                raise too_large(path)
            yield picture
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except (OSError, SyntaxError) as error:
        raise AllPairsError(f"cannot read {path} as an image: {getattr(error, 'strerror', None) or error}") from None
