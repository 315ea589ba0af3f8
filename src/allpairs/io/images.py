"""Reading users' images and .npz files into the bytes that a task would give."""

import json
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image

from allpairs import tasks
from allpairs.errors import AllPairsError
from allpairs.files import number_order
from allpairs.io.haze import MOST_BACKGROUND, without_haze
from allpairs.limits import MAX_BATCH_BYTES, MAX_SIDE
from allpairs.tasks import Batch, Task

EXPORT_FORMAT_VERSION = 1
ORIGIN_KEY = "allpairs"  # the array of an .npz, or the text chunk of a PNG, that says where our export came from
LABELS_FILE = "labels.csv"
_SUFFIXES = {".png", ".bmp", ".gif", ".jpg", ".jpeg", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}
_LEAST_INK, _LEAST_SIDE = 160, 8


def image_paths(folder: Path) -> list[Path]:
    """In the order of their numbers, so that 2.png comes before 10.png."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")]
    return sorted(paths, key=lambda path: number_order(path.stem.lower()))


@dataclass(frozen=True)
class Reader:
    """Reads files for a model, and refuses what that model would get confidently wrong."""

    task: Task  # that the model was trained for
    known_types: int
    _accepted_origins: set[str] = field(default_factory=set)

    def check_task(self, other: Task, source: object) -> None:
        if type(other) is not type(self.task) or (other.name != self.task.name and not other.pairs_up):
            raise AllPairsError(f"the model was trained for {self.task.name}, so it cannot score {source}")
        self._check_types(len(other.type_names), source)

    def _check_types(self, types: int, source: object) -> None:
        if types > self.known_types:
            raise AllPairsError(f"{source} has {types} types, but the model saw only the first {self.known_types}")

    def _check_origin(self, text: str, path: Path) -> Task:
        try:
            origin = json.loads(text)
            newer, name = origin["format_version"] > EXPORT_FORMAT_VERSION, origin["task"]
        except (ValueError, KeyError, TypeError):
            raise AllPairsError(f"{path} is damaged: its note of where it came from cannot be read") from None
        if newer:
            raise AllPairsError(f"{path} has format version {origin['format_version']}, which needs a newer allpairs")
        self.check_task(task := tasks.task(name), f"{path} (task {name})")
        return task

    def _check_not_tiny(self, sides: tuple[int, ...], path: Path) -> None:
        if min(sides) < min(_LEAST_SIDE, self.task.size):
            raise AllPairsError(f"{path} has a side of {min(sides)} pixels; the least is {_LEAST_SIDE}")

    def _check_ink(self, image: np.ndarray, source: object) -> None:
        if self.task.objects and np.count_nonzero(image > MOST_BACKGROUND) > image.size // 2:
            raise AllPairsError(f"{source} has a light background; symbols must be white on black, so invert it")
        if self.task.objects and image.max() < _LEAST_INK:
            raise AllPairsError(
                f"{source} is blank or dim (brightest {image.max()} of 255); symbols must be white on black"
            )

    def image(self, path: Path) -> np.ndarray:
        with _opened(path) as picture:
            self._check_not_tiny(picture.size, path)
            if (origin := picture.info.get(ORIGIN_KEY)) is not None and origin not in self._accepted_origins:
                self._check_origin(origin, path)
                self._accepted_origins.add(origin)
            image = self._pixels(picture, path)
        self._check_ink(image, path)
        return without_haze(image, path) if self.task.objects else image

    def _pixels(self, picture: Image.Image, path: Path) -> np.ndarray:
        if picture.mode.startswith("I"):  # 16 bits, which `convert` would clip
            picture = Image.fromarray((np.asarray(picture).clip(0, 2**16 - 1) >> 8).astype(np.uint8))
        elif picture.mode == "F":
            picture = Image.fromarray(_as_bytes(np.asarray(picture), path))
        elif picture.has_transparency_data:
            picture = Image.alpha_composite(Image.new("RGBA", picture.size, "black"), picture.convert("RGBA"))
        if self.task.channels == 3:
            return np.moveaxis(np.asarray(picture.convert("RGB")), -1, 0)
        return np.asarray(picture if picture.mode == "L" else picture.convert("L"))

    def archive(self, path: Path) -> tuple[Batch, Task | None]:
        """The scenes of an .npz, and the task that names their types if it has any."""
        with _opened_archive(path) as archive:
            arrays = {name: archive[name] for name in ("images", "labels", "types", ORIGIN_KEY) if name in archive}
        task = self._check_origin(str(arrays[ORIGIN_KEY]), path) if ORIGIN_KEY in arrays else self.task
        images, labels = self._with_our_axes(arrays["images"], path), arrays["labels"]
        if labels.size != len(images) or not len(images):
            raise AllPairsError(f"{path} has {len(images):,} images but {labels.size:,} labels")
        if labels.dtype.kind not in "biuf" or not np.isin(labels, range(task.classes)).all():
            raise AllPairsError(f"the labels in {path} must be whole numbers from 0 to {task.classes - 1}")
        images = _as_bytes(images, path)
        for index, image in enumerate(images):
            self._check_ink(image, f"image {index} of {path}")
        types = arrays.get("types", np.empty(0))
        typed = task.pairs_up and types.ndim == 2 and len(types) == len(images) and types.dtype.kind in "iu"
        if typed:
            self._check_types(int(types.max(initial=0)) + 1, path)
        nothing = np.empty((len(images), 0))
        return Batch(
            images, labels.ravel().astype(np.int64), types if typed else nothing, nothing
        ), task if typed else None

    def _with_our_axes(self, images: np.ndarray, path: Path) -> np.ndarray:
        channels, shape = self.task.channels, images.shape
        if images.ndim == 3:
            images = images[:, None]
        elif images.ndim == 4 and shape[1] != channels and shape[3] == channels:
            images = np.moveaxis(images, -1, 1)
        if images.ndim != 4 or images.shape[1] != channels:
            raise AllPairsError(f"the images in {path} have shape {shape}, not (count, {channels}, height, width)")
        self._check_not_tiny(images.shape[2:], path)
        return images[:, 0] if channels == 1 else images


def refuse_oversized(path: Path) -> None:
    """An image, a folder of them or an .npz, by headers alone, so that the refusal need not wait for torch to load."""
    for file in image_paths(path) if path.is_dir() else [path]:
        with _opened_archive(file) if file.suffix.lower() == ".npz" else _opened(file):
            pass


def _too_large(path: Path) -> AllPairsError:
    return AllPairsError(f"{path} is too large; the sides of an image must be at most {MAX_SIDE} pixels")


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
        with picture:
            if max(picture.size) > MAX_SIDE:
                raise _too_large(path)
            yield picture
    except Image.DecompressionBombError:
        raise _too_large(path) from None
    except (OSError, SyntaxError) as error:
        raise AllPairsError(f"cannot read {path} as an image: {getattr(error, 'strerror', None) or error}") from None


@contextmanager
def _opened_archive(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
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
                raise _too_large(path)
            yield archive
    except AllPairsError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, MemoryError) as error:
        raise AllPairsError(f"{path} is damaged, or is not an .npz of plain arrays: {error}") from None


def _as_bytes(images: np.ndarray, path: Path) -> np.ndarray:
    most = {"f": 1, "b": 1, "u": 255, "i": 255}.get(images.dtype.kind)
    if most is None:
        raise AllPairsError(f"the images in {path} must be uint8, or floats in [0, 1], not {images.dtype}")
    if not 0 <= images.min() <= images.max() <= most:
        raise AllPairsError(
            f"the {images.dtype} values in {path} run from {images.min()} to {images.max()}, outside [0, {most}]"
        )
    return images.astype(np.uint8, copy=False) if most == 255 else np.rint(images * np.float32(255)).astype(np.uint8)
