"""Users' files as batches of scenes for one model."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.io.archives import Archive, read_archive
from allpairs.io.haze import MOST_BACKGROUND, is_noisy, without_haze
from allpairs.io.images import read_image
from allpairs.io.origin import Origin
from allpairs.runs.config import Config
from allpairs.runs.metrics import chunk_length
from allpairs.tasks import Task, Variant

_LEAST_INK, _LEAST_SIDE = 160, 8


class NotedTask(NamedTuple):
    name: str
    variant: Variant

    @classmethod
    def of(cls, origin: Origin | None) -> "NotedTask | None":
        return cls(str(origin["task"]), Variant.noted(origin)) if origin else None


class Scene(NamedTuple):
    image: np.ndarray  # as the model gets it
    shape: tuple[int, ...]  # before any padding
    noted_task: NotedTask | None = None  # by the note in our own exports
    lossy: bool = False  # whether haze was removed


@dataclass(frozen=True)
class Reader:
    task: Task  # that the model was trained for
    drawn: bool  # the task is built in and not corrupted, with white symbols on black
    from_files: bool = False  # it is a user's data, whose images were padded to one square

    @classmethod
    def of(cls, config: Config) -> "Reader":
        task = config.task()
        drawn = config.builtin_task and task.objects > 0 and not config.request.corruption
        return cls(task, drawn, "data" in config.request.code)

    def scene(self, image: np.ndarray, noted_task: NotedTask | None = None) -> Scene:
        """Undoes what can be undone for certain: an exact enlargement, and haze."""
        size = self.task.size
        if self.from_files:  # the model knows no task by name
            if max(image.shape[-2:]) > size:
                return Scene(image, image.shape)
            padded = np.zeros(self.task.image_shape, np.uint8)
            padded[..., : image.shape[-2], : image.shape[-1]] = image
            return Scene(padded, padded.shape if size in image.shape[-2:] else image.shape)
        if not self.drawn or (noted_task and noted_task.variant.corruption):
            return Scene(image, image.shape, noted_task)
        if self.task.pairs_up and image.shape != self.task.image_shape:
            image = _without_enlargement(image)
        cleaned = without_haze(image)
        return Scene(cleaned, image.shape, noted_task, cleaned is not image)

    def file(self, path: Path) -> Scene:
        image, origin = read_image(path, self.task.channels)
        self._check_not_tiny(image.shape, path)
        return self.scene(image, NotedTask.of(origin))

    def archive(self, path: Path) -> tuple[Iterator[Scene], Archive]:
        archive = read_archive(path, self.task.channels, self.task.classes)
        self._check_not_tiny(archive.images.shape, path)
        noted_task = NotedTask.of(archive.origin)
        return (self.scene(image, noted_task) for image in archive.images), archive

    def _check_not_tiny(self, shape: tuple[int, ...], path: Path) -> None:
        if (side := min(shape[-2:])) < min(_LEAST_SIDE, self.task.size) and not self.from_files:
            raise AllPairsError(f"{path} has a side of {side} pixels; the least is {_LEAST_SIDE}")

    def refuse_blank_or_inverted(self, image: np.ndarray, path: Path) -> None:
        if not self.drawn:
            return
        if image.max() <= MOST_BACKGROUND:
            raise AllPairsError(
                f"{path} is blank or dim (brightest {image.max()} of 255); symbols must be white on black"
            )
        white = np.count_nonzero(image >= 255 - MOST_BACKGROUND)
        # A white border can be most of an image too, but around a canvas that is mostly black.
        if 2 * white > image.size and 2 * np.count_nonzero(image <= MOST_BACKGROUND) < image.size - white:
            raise AllPairsError(f"{path} has a light background; symbols must be white on black, so invert it")

    def may_be_cut(self, images: np.ndarray) -> np.ndarray:
        """For each image, whether it has ink at its edge, where N-K scenes have a black margin."""
        if not (self.drawn and self.task.pairs_up):
            return np.zeros(len(images), bool)
        return np.maximum(images[:, [0, -1]].max((1, 2)), images[:, :, [0, -1]].max((1, 2))) > MOST_BACKGROUND

    def flaw(self, image: np.ndarray) -> str:
        """How the image is plainly unlike a drawn scene, or ""."""
        if not self.drawn:
            return ""
        if 2 * np.count_nonzero(image > MOST_BACKGROUND) > image.size:
            return "the background is not black"
        if image.max() < _LEAST_INK:
            return "the symbols are dim"
        return "the image is noisy or blurred" if is_noisy(image) else ""


def _without_enlargement(image: np.ndarray) -> np.ndarray:
    """No drawn scene consists of uniform square blocks."""
    factor = np.gcd.reduce([*image.shape, *1 + np.flatnonzero((image[1:] != image[:-1]).any(1))])
    if factor > 1:
        factor = np.gcd.reduce([factor, *1 + np.flatnonzero((image[:, 1:] != image[:, :-1]).any(0))])
    return image[::factor, ::factor].copy() if 1 < factor <= min(image.shape) // _LEAST_SIDE else image


def in_batches(scenes: Iterable[Scene]) -> Iterator[list[Scene]]:
    """In order, each of one shape."""
    for shape, alike in itertools.groupby(scenes, key=lambda scene: scene.image.shape):
        while batch := list(itertools.islice(alike, chunk_length(int(np.prod(shape))))):
            yield batch
