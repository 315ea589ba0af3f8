"""Reading an .npz of images and labels."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.io.origin import ORIGIN_KEY, Origin, parse_origin
from allpairs.io.pixels import as_bytes, too_large
from allpairs.limits import MAX_BATCH_BYTES, MAX_SIDE


class Archive(NamedTuple):
    images: np.ndarray  # uint8 (count, height, width), or (count, channels, height, width)
    labels: np.ndarray  # int64 (count,)
    types: np.ndarray | None  # (count, objects)
    origin: Origin | None


def read_archive(path: Path, channels: int, classes: int) -> Archive:
    with opened_archive(path) as archive:
        arrays = {name: archive[name] for name in ("images", "labels", "types", ORIGIN_KEY) if name in archive}
    origin = parse_origin(str(arrays[ORIGIN_KEY]), path) if ORIGIN_KEY in arrays else None
    images, labels = _with_our_axes(arrays["images"], channels, path), arrays["labels"]
    if labels.size != len(images) or not len(images):
        raise AllPairsError(f"{path} has {len(images):,} images but {labels.size:,} labels")
    if labels.dtype.kind not in "biuf" or not np.isin(labels, range(classes)).all():
        raise AllPairsError(f"the labels in {path} must be whole numbers from 0 to {classes - 1}")
    types = arrays.get("types", np.empty(0))
    typed = types.ndim == 2 and len(types) == len(images) and types.dtype.kind in "iu"
    return Archive(as_bytes(images, path), labels.ravel().astype(np.int64), types if typed else None, origin)


def _with_our_axes(images: np.ndarray, channels: int, path: Path) -> np.ndarray:
    shape = images.shape
    if images.ndim == 3:
        images = images[:, None]
    elif images.ndim == 4 and shape[1] != channels and shape[3] == channels:
        images = np.moveaxis(images, -1, 1)
    if images.ndim != 4 or images.shape[1] != channels:
        raise AllPairsError(f"the images in {path} have shape {shape}, not (count, {channels}, height, width)")
    return images[:, 0] if channels == 1 else images


@contextmanager
def opened_archive(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if missing := {"images", "labels"} - set(archive):
                raise AllPairsError(f"{path} has no array called {min(missing)}; it has {', '.join(archive) or 'none'}")
            assert archive.zip is not None
            if sum(each.file_size for each in archive.zip.infolist()) > MAX_BATCH_BYTES:
                raise AllPairsError(f"{path} unpacks to more than the limit of {MAX_BATCH_BYTES >> 30} GiB")
            with archive.zip.open("images.npy") as images:
                np.lib.format.read_magic(images)
                shape, _, _ = np.lib.format.read_array_header_1_0(images)
            if len(shape) > 2 and max(shape[1:]) > MAX_SIDE:
                raise too_large(path)
            yield archive
    except AllPairsError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, MemoryError) as error:
        raise AllPairsError(f"{path} is damaged, or is not an .npz of plain arrays: {error}") from None
