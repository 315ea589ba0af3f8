"""What every task offers: samples as a pure function of (version, task, split, seed, index)."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from allpairs.cores import in_slices, usable_cores
from allpairs.errors import AllPairsError, whole_number
from allpairs.io.pixels import as_bytes
from allpairs.kernels.rng import stream_key
from allpairs.limits import MAX_BATCH_BYTES, MAX_COUNT, MAX_INDEX, MAX_SEED, MAX_THREADS
from allpairs.tasks.corruptions import CORRUPTIONS, LEAST_SIDE
from allpairs.user_code import describe_failure

if TYPE_CHECKING:
    _default = property
else:
    _default = cached_property  # unlike a property, it lets a subclass assign the attribute in `__init__`

SPLITS = ("train", "validation", "test")
HELD_OUT_SCENES = 20_000
_SCENES_WORTH_A_THREAD = 96


@dataclass(frozen=True, slots=True)
class Batch:
    images: np.ndarray  # uint8 (count, size, size), or (count, channels, size, size) in colour
    labels: np.ndarray  # int64 (count,)
    types: np.ndarray  # int8 (count, objects), in placing order; int16 for a task of more than 128 types
    boxes: np.ndarray  # int16 (count, objects, 4): top, left, bottom, right; the last two are exclusive

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, rows: slice | np.ndarray) -> "Batch":
        return Batch(self.images[rows], self.labels[rows], self.types[rows], self.boxes[rows])


class Task:
    """Labelled images, each a pure function of its split, seed and index.

    To make your own, subclass this, set `size` and write `scene`. `channels`, `classes`, `name` and `class_names`
    are optional. Built-in tasks write `_fill` instead, which draws a whole batch.
    """

    size: int  # the side of an image
    version = 1
    channels = 1
    classes = 2
    assisted = False  # whether images or labels give away the types of a scene
    pairs_up = False  # whether a scene is false when two types have odd counts
    _corruption: str | None = None

    def scene(self, rng: np.random.Generator) -> tuple[np.ndarray, int]:
        """An image and its class, from 0, drawn with `rng` and nothing else that is random.

        The image is (size, size), or (channels, size, size): uint8, or floats in [0, 1].
        """
        raise AllPairsError(f"{type(self).__name__} must define scene(self, rng)")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "scene" in vars(cls) and "_fill" not in vars(cls) and cls._fill is not Task._fill:
            raise AllPairsError(f"a built-in task never calls `scene`, so {cls.__name__} must subclass allpairs.Task")

    @_default
    def name(self) -> str:
        return type(self).__name__

    @_default
    def objects(self) -> int:
        """How many types and boxes come with each sample."""
        return 0

    @_default
    def type_names(self) -> tuple[str, ...]:
        return ()

    @_default
    def class_names(self) -> tuple[str, ...]:
        return ("false", "true") if self.classes == 2 else self.type_names or tuple(map(str, range(self.classes)))

    @cached_property
    def named_by(self) -> dict[str, Any]:
        """The arguments of `allpairs.task` that named the user's files, if there are any."""
        return {}

    @cached_property
    def is_drawing(self) -> bool:
        """Whether the images are grey and mostly black, with room for several objects, as the counting model needs."""
        count = min(self.length("train") or 16, 16)
        clean = self.corrupted(None)
        return self.channels == 1 and self.size >= 32 and bool((clean.batch(count).images == 0).mean() > 0.6)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return (self.size, self.size) if self.channels == 1 else (self.channels, self.size, self.size)

    def length(self, split: str) -> int | None:
        """The number of samples in a split, or None if it is endless."""
        return None

    def official_length(self, split: str) -> int:
        """The number of samples that a score on this split covers."""
        return self.length(split) or HELD_OUT_SCENES

    def batch(
        self, count: int, start: int = 0, seed: int = 0, split: str = "train", threads: int | None = None
    ) -> Batch:
        """The samples with indices start, start + 1, …. Validation and test are the same for every seed."""
        count = self.checked_count(count)
        start = whole_number("the first index", start, 0, MAX_INDEX - max(count - 1, 0))
        return self._generate(np.arange(count, dtype=np.uint64) + np.uint64(start), seed, split, threads)

    def take(
        self, indices: Sequence[int] | np.ndarray, seed: int = 0, split: str = "train", threads: int | None = None
    ) -> Batch:
        """The samples with these indices, in this order."""
        self.checked_count(len(indices))
        if not (isinstance(indices, np.ndarray) and indices.ndim == 1 and indices.dtype.kind in "iu"):
            indices = [whole_number("an index", index, 0, MAX_INDEX) for index in indices]
        elif indices.dtype.kind == "i":
            whole_number("an index", indices.min(initial=0), 0, MAX_INDEX)
        return self._generate(np.array(indices, np.uint64), seed, split, threads)

    def corrupted(self, corruption: str | None) -> Self:
        """The same scenes with this corruption in place of any other. None and "none" give the clean ones."""
        name = corruption.strip().lower() if isinstance(corruption, str) else corruption
        if name not in (None, "none", *CORRUPTIONS):
            raise AllPairsError(f"the corruption must be one of {', '.join(CORRUPTIONS)} or none, not {corruption!r}")
        if (name := None if name == "none" else name) == self._corruption:
            return self
        if self.size < LEAST_SIDE:
            raise AllPairsError(f"{self.name} cannot be corrupted: its images have a side of under {LEAST_SIDE} pixels")
        changed = copy(self)
        vars(changed)["_corruption"] = name
        return changed

    def empty_batch(self, count: int) -> Batch:
        return Batch(
            np.empty((count, *self.image_shape), np.uint8),
            np.empty(count, np.int64),
            np.empty((count, self.objects), np.int8 if len(self.type_names) <= 128 else np.int16),
            np.empty((count, self.objects, 4), np.int16),
        )

    def type_counts(self, types: np.ndarray) -> np.ndarray:
        """How often each type occurs in each row of a batch's `types`."""
        return (types[:, :, None] == np.arange(len(self.type_names))).sum(axis=1)

    def augment(self, images: np.ndarray, choice: int) -> None:
        """Change replayed images in place, in the way that `choice` picks, if some symmetry keeps their labels."""

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        """Write every element of `batch`. May run in several threads at once, on checked input."""
        batch.types[:], batch.boxes[:] = 0, 0
        for row, index in enumerate(indices.tolist()):
            try:
                image, label = self.scene(np.random.default_rng([int(key), index]))
                image, label = np.asarray(image), np.asarray(label).item()
            except AllPairsError:
                raise
            except Exception as error:
                cause = describe_failure(error)
                raise AllPairsError(f"{self.name} failed to draw an image and its label: {cause}") from error
            if image.shape not in (self.image_shape, (self.channels, self.size, self.size)):
                raise AllPairsError(f"{self.name} drew an image of shape {image.shape}, not {self.image_shape}")
            if label not in range(self.classes):
                raise AllPairsError(f"{self.name} gave the label {label!r}, not one from 0 to {self.classes - 1}")
            batch.images[row], batch.labels[row] = as_bytes(image, f"a scene of {self.name}"), label

    def checked_count(self, count: int) -> int:
        count = whole_number("the number of scenes", count, 0, MAX_COUNT)
        if count * self.channels * self.size**2 > MAX_BATCH_BYTES:
            raise AllPairsError(f"{count:,} scenes are past the limit of {MAX_BATCH_BYTES >> 30} GiB for one batch")
        return count

    def _notes(self) -> dict[str, str]:
        """What a result or an export must state besides the name and the canvas."""
        return {"corruption": self._corruption} if self._corruption else {}

    def _key(self, seed: int, split: str) -> np.uint64:
        if split not in SPLITS:
            raise AllPairsError(f"the split must be one of {', '.join(SPLITS)}, not {split!r}")
        seed = whole_number("the seed", seed, 0, MAX_SEED)
        return stream_key(self.version, self.name, self.size, split, seed if split == "train" else 0)

    def _generate(self, indices: np.ndarray, seed: int, split: str, threads: int | None) -> Batch:
        key, count = self._key(seed, split), len(indices)
        if (length := self.length(split)) is not None and count:
            whole_number(f"an index into the {split} split of {self.name}", indices.max(), 0, length - 1)
        if threads is not None:
            threads = whole_number("the number of threads", threads, 1, MAX_THREADS)
        batch = self.empty_batch(count)
        if count < 2 * _SCENES_WORTH_A_THREAD or threads == 1 or type(self)._fill is Task._fill:  # which holds the GIL
            self._draw(batch, indices, key, split)
        else:
            parts = min(threads or usable_cores(), count // _SCENES_WORTH_A_THREAD)
            in_slices(lambda rows: self._draw(batch.rows(rows), indices[rows], key, split), count, parts)
        return batch

    def _draw(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        self._fill(batch, indices, key, split)
        if self._corruption:
            images = batch.images.reshape(len(batch), self.channels, self.size, self.size)
            CORRUPTIONS[self._corruption](stream_key(self._corruption, int(key)), indices, images, batch.boxes)


@dataclass(frozen=True)
class BuiltinTask(Task):
    """Equal to another if their fields are, which include the corruption."""

    _corruption: str | None = field(default=None, kw_only=True)
