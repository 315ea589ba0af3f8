"""Reading users' files for a model, and refusing what that model would get confidently wrong."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from allpairs import tasks
from allpairs.errors import AllPairsError
from allpairs.io.archives import read_archive
from allpairs.io.haze import MOST_BACKGROUND, without_haze
from allpairs.io.images import read_image
from allpairs.io.origin import Origin
from allpairs.tasks import Batch, Task

_LEAST_INK, _LEAST_SIDE = 160, 8


@dataclass(frozen=True)
class Reader:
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

    def _check_origin(self, origin: Origin, path: Path) -> Task:
        self.check_task(task := tasks.task(origin["task"]), f"{path} (task {origin['task']})")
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
        image, origin = read_image(path, self.task.channels)
        self._check_not_tiny(image.shape[-2:], path)
        if origin is not None and str(origin) not in self._accepted_origins:
            self._check_origin(origin, path)
            self._accepted_origins.add(str(origin))
        self._check_ink(image, path)
        return without_haze(image, path) if self.task.objects else image

    def archive(self, path: Path) -> tuple[Batch, Task | None]:
        """The scenes of an .npz, and the task that names their types if it has any."""
        images, labels, types, origin = read_archive(path, self.task.channels, self.task.classes)
        task = self.task if origin is None else self._check_origin(origin, path)
        self._check_not_tiny(images.shape[-2:], path)
        for index, image in enumerate(images):
            self._check_ink(image, f"image {index} of {path}")
        nothing = np.empty((len(images), 0))
        if types is None or not task.pairs_up:
            return Batch(images, labels, nothing, nothing), None
        self._check_types(int(types.max(initial=0)) + 1, path)
        return Batch(images, labels, types, nothing), task
