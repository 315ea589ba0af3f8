"""Reading users' image files into the bytes that a task would give."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageFile, ImageOps

from allpairs.errors import AllPairsError
from allpairs.files import number_order
from allpairs.io.archives import opened_archive
from allpairs.io.origin import ORIGIN_KEY, Origin, parse_origin
from allpairs.io.pixels import as_bytes, is_grey, too_large
from allpairs.io.png import decode_own
from allpairs.io.zoom import unzoomed
from allpairs.limits import MAX_SIDE, MAX_SYMBOL_SIDE

LABELS_FILE = "labels.csv"
# With kinds that Pillow may not read, since a message is better than a folder read in part.
_SUFFIXES = {
    ".apng", ".avif", ".bmp", ".gif", ".heic", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".jxl",
    ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp",
}  # fmt: skip
_AMPLE_SIDE = 1024
_NETPBM_HEADER = re.compile(rb"P[1-6]\s+(?:#.*\n\s*)*\d+\s+\d+\s")


def image_paths(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 2.png comes before 10.png."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")]
    return sorted(paths, key=lambda path: number_order(path.stem.lower()))


def read_image(path: Path, channels: int | None = None) -> tuple[np.ndarray, Origin | None]:
    """uint8 (height, width) or (3, height, width), and the note of our own exports.

    With no `channels`, the image is grey unless it has colour. The zoom of an export is undone.
    """
    own = decode_own(path, ORIGIN_KEY) if channels in (None, 1) and path.is_file() else None
    pixels, note = own or _decoded(path, channels)
    origin = None if note is None else parse_origin(note, path)
    return unzoomed(pixels, origin), origin


def _decoded(path: Path, channels: int | None) -> tuple[np.ndarray, str | None]:
    with _opened(path) as file:
        _prepare(file, path)
        picture, note = _opaque_bytes(file, path), file.info.get(ORIGIN_KEY)
        if channels == 1 or (channels is None and picture.mode == "L"):
            pixels = np.asarray(picture if picture.mode == "L" else picture.convert("L"))
        else:
            pixels = np.moveaxis(np.asarray(picture.convert("RGB")), -1, 0)
            pixels = pixels[0] if channels is None and is_grey(pixels) else pixels
    return pixels, note


def read_with_alpha(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """An image of one symbol, as uint8 (height, width, 3) and its opacity. A large one is reduced."""
    with _opened(path, MAX_SYMBOL_SIDE) as file:
        _prepare(file, path)
        picture = (_opaque_bytes(file, path) if file.mode.startswith(("I", "F")) else file).convert("RGBA")
        if file.mode.startswith("I") and "transparency" in file.info:
            picture.putalpha(Image.fromarray(np.asarray(file) != file.info["transparency"]))
        pixels = np.asarray(picture.reduce(max(max(picture.size) // _AMPLE_SIDE, 1)))
    return pixels[..., :3], pixels[..., 3]


def _prepare(file: ImageFile.ImageFile, path: Path) -> None:
    if (frames := _frames(file, path)) > 1:
        raise AllPairsError(f"{path} holds {frames} pages or frames; save each image in a file of its own")
    _scale_transparent_colour(file)
    ImageOps.exif_transpose(file, in_place=True)


def _frames(file: ImageFile.ImageFile, path: Path) -> int:
    if file.format == "PPM":  # Pillow does not look past the first image
        return len(_NETPBM_HEADER.findall(path.read_bytes()))
    return getattr(file, "n_frames", 1)


def _scale_transparent_colour(file: ImageFile.ImageFile) -> None:
    """Pillow scales these PNG pixels to 8 bits, but not the value that marks the transparent ones."""
    if file.format == "PNG" and (colour := file.info.get("transparency")) is not None:
        stored_as = file.tile[0][3]
        if stored_as == "RGB;16B":
            file.info["transparency"] = tuple(value >> 8 for value in colour)
        elif stored_as in ("L;2", "L;4") and colour <= (white := 3 if stored_as == "L;2" else 15):
            file.info["transparency"] = colour * 255 // white


def _opaque_bytes(picture: Image.Image, path: Path) -> Image.Image:
    """With 8 bits to a channel, and laid over black."""
    if picture.mode.startswith("I"):  # 16 bits or more, which `convert` would clip
        values = np.asarray(picture)
        values = np.where(values == picture.info.get("transparency", 0), 0, values)
        if values.min() < 0 or values.max() >= 2**16 or 0 < values.max() < 2**8:
            span = f"{values.min()} to {values.max()}"
            raise AllPairsError(f"{path} has values from {span}, where 65535 would be white; save it with 8 bits")
        return Image.fromarray((values >> 8).astype(np.uint8))
    if picture.mode == "F":
        return Image.fromarray(as_bytes(np.asarray(picture), path))
    if picture.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
    return picture


def refuse_oversized(path: Path) -> None:
    """An image, a folder of them or an .npz, by headers alone, so that the refusal need not wait for torch to load."""
    for file in image_paths(path) if path.is_dir() else [path]:
        with opened_archive(file) if file.suffix.lower() == ".npz" else _opened(file):
            pass


@contextmanager
def _opened(path: Path, most: int = MAX_SIDE) -> Iterator[ImageFile.ImageFile]:
    try:
        with path.open("rb") as file:  # given a path, Pillow scrambles an uncompressed TIFF that is stored rotated
            with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                picture = Image.open(file)
            if max(picture.size) > most:
                raise too_large(path, most)
            yield picture
    except AllPairsError:
        raise
    except Image.DecompressionBombError:
        raise too_large(path, most) from None
    except Image.UnidentifiedImageError:
        raise AllPairsError(f"cannot read {path} as an image: it is damaged, or of an unknown kind") from None
    except Exception as error:  # Pillow's parsers raise many kinds on a damaged file
        raise AllPairsError(f"cannot read {path} as an image: {getattr(error, 'strerror', None) or error}") from None
