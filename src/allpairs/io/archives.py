"""Reading an .npz of images and labels, in little more memory than the images take as bytes."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from allpairs.errors import AllPairsError
from allpairs.io.origin import ORIGIN_KEY, Origin, parse_origin
from allpairs.io.pixels import as_bytes, check_total, is_grey, too_large
from allpairs.io.zoom import unzoomed
from allpairs.limits import MAX_CLASSES, MAX_SIDE

_CHUNK_PIXELS = 2**18


class Archive(NamedTuple):
    images: np.ndarray  # uint8 (count, height, width), or (count, channels, height, width)
    labels: np.ndarray  # int64 (count,)
    types: np.ndarray | None  # (count, objects)
    origin: Origin | None


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype


def read_archive(path: Path, channels: int | None = None, classes: int | None = None) -> Archive:
    """With no `channels`, the images are grey unless one has colour. With no `classes`, any class may occur."""
    labels, types, origin = read_archive_labels(path, classes)
    with opened_archive(path) as archive, archive.open("images.npy") as member:
        images = _images(member, channels, path)
    return Archive(unzoomed(images, origin), labels, types, origin)


def read_archive_labels(path: Path, classes: int | None = None) -> tuple[np.ndarray, np.ndarray | None, Origin | None]:
    """All of an `Archive` but its images, which stay packed."""
    with opened_archive(path) as archive, archive.open("images.npy") as member:
        count = next(iter(_header(member).shape), 0)
        labels, types, note = (_array(archive, name, path) for name in ("labels", "types", ORIGIN_KEY))
        origin = None if note is None else parse_origin(str(note), path)
    assert labels is not None
    classes = classes or MAX_CLASSES
    if not count:
        raise AllPairsError(f"{path} holds no images")
    if labels.dtype.kind not in "biuf" or not np.isin(labels, range(classes)).all():
        raise AllPairsError(f"the labels in {path} must be whole numbers from 0 to {classes - 1}")
    if labels.size != count or max(labels.shape, default=1) != labels.size:
        raise AllPairsError(f"{path} has {count:,} images but {labels.size:,} labels, of shape {labels.shape}")
    if types is not None and not (types.ndim == 2 and len(types) == count and types.dtype.kind in "iu"):
        types = None
    return labels.ravel().astype(np.int64), types, origin


@contextmanager
def opened_archive(path: Path) -> Iterator[ZipFile]:
    """Checks the limits by headers alone, and reports any fault in reading as damage."""
    try:
        with ZipFile(path) as archive:
            names = [name.removesuffix(".npy") for name in archive.namelist()]
            if missing := {"images", "labels"} - set(names):
                raise AllPairsError(f"{path} has no array called {min(missing)}; it has {', '.join(names) or 'none'}")
            with archive.open("images.npy") as member:
                shape = _header(member).shape
            if len(shape) > 2 and max(shape[1:]) > MAX_SIDE:
                raise too_large(path)
            check_total(shape, path)
            yield archive
    except AllPairsError:
        raise
    except MemoryError:
        raise AllPairsError(f"there is not enough memory to read {path}") from None
    except Exception as error:  # zipfile, its decompressors and NumPy's parser raise many kinds
        if isinstance(error, OSError) and error.filename:
            raise AllPairsError(f"cannot read {path}: {error.strerror}") from None
        raise AllPairsError(f"{path} is damaged, or is not an .npz of plain arrays: {error}") from None


def _header(member: IO[bytes]) -> _Header:
    read = npy.read_array_header_1_0 if npy.read_magic(member) == (1, 0) else npy.read_array_header_2_0
    return _Header(*read(member))


def _array(archive: ZipFile, name: str, path: Path) -> np.ndarray | None:
    if (file := f"{name}.npy") not in archive.namelist():
        return None
    check_total((archive.getinfo(file).file_size,), path)
    with archive.open(file) as member:
        return npy.read_array(member, allow_pickle=False)


def _images(member: IO[bytes], channels: int | None, path: Path) -> np.ndarray:
    shape, fortran_order, dtype = _header(member)
    as_bytes(np.zeros(1, dtype), path)  # refuses objects and text before any is read
    accepted = {1, 3} if channels in (None, 1) else {channels}
    misshapen = f"the images in {path} have shape {shape}, not (count, {channels or '1 or 3'}, height, width)"
    if 0 in shape:
        raise AllPairsError(f"{path} holds no images")
    if len(shape) == 3 and 1 in accepted:
        images = np.empty((shape[0], 1, *shape[1:]), np.uint8)
        as_stored = images[:, 0]
    elif len(shape) == 4 and shape[1] in accepted:
        images = as_stored = np.empty(shape, np.uint8)
    elif len(shape) == 4 and shape[3] in accepted:
        images = np.empty((shape[0], shape[3], *shape[1:3]), np.uint8)
        as_stored = np.moveaxis(images, 1, -1)
    else:
        raise AllPairsError(misshapen)

    as_stored = as_stored.T if fortran_order else as_stored
    step = max(_CHUNK_PIXELS // math.prod(as_stored.shape[1:]), 1)
    for part in (as_stored[first : first + step] for first in range(0, len(as_stored), step)):
        part[:] = as_bytes(np.frombuffer(member.read(part.size * dtype.itemsize), dtype).reshape(part.shape), path)
    if member.read(1):
        raise AllPairsError(f"{path} is damaged: its images go on past their stated shape, {shape}")

    if channels in (None, 1) and (images.shape[1] == 1 or all(map(is_grey, images))):
        return np.ascontiguousarray(images[:, 0])
    if channels == 1:
        raise AllPairsError(misshapen)
    return images
