"""What every task offers: samples as a pure function of (version, task, split, seed, index)."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from allpairs.cores import in_slices, usable_cores
from allpairs.errors import AllPairsError, whole_number
from allpairs.kernels.rng import stream_key
from allpairs.limits import MAX_BATCH_BYTES, MAX_COUNT, MAX_INDEX, MAX_SEED, MAX_THREADS

SPLITS = ("train", "validation", "test")
HELD_OUT_SCENES = 20_000
_SCENES_WORTH_A_THREAD = 96


@dataclass(frozen=True, slots=True)
class Batch:
    images: np.ndarray  # uint8 (count, size, size), or (count, channels, size, size) in colour
    labels: np.ndarray  # int64 (count,)
    types: np.ndarray  # int8 (count, objects), in placing order
    boxes: np.ndarray  # int16 (count, objects, 4): top, left, bottom, right; the last two are exclusive

    def __len__(self) -> int:
        return len(self.labels)

    def rows(self, rows: slice | np.ndarray) -> "Batch":
        return Batch(self.images[rows], self.labels[rows], self.types[rows], self.boxes[rows])


class Task(ABC):
    """Subclasses are frozen dataclasses that state the attributes below and implement `_fill`."""

    size: int
    version = 1
    channels = 1
    classes = 2
    assisted = False  # whether images or labels give away the types of a scene
    pairs_up = False  # whether a scene is false when two types have odd counts

    @property
    @abstractmethod
    def name(self) -> str:
        """`allpairs.task(name, size)` gives this task again."""

    @property
    def objects(self) -> int:
        """How many types and boxes come with each sample."""
        return 0

    @property
    def type_names(self) -> tuple[str, ...]:
        return ()

    @property
    def class_names(self) -> tuple[str, ...]:
        return ("false", "true") if self.classes == 2 else self.type_names or tuple(map(str, range(self.classes)))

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

    def empty_batch(self, count: int) -> Batch:
        return Batch(
            np.empty((count, *self.image_shape), np.uint8),
            np.empty(count, np.int64),
            np.empty((count, self.objects), np.int8),
            np.empty((count, self.objects, 4), np.int16),
        )

    def type_counts(self, types: np.ndarray) -> np.ndarray:
        """How often each type occurs in each row of a batch's `types`."""
        return (types[:, :, None] == np.arange(len(self.type_names))).sum(axis=1)

    def vary(self, images: np.ndarray, choice: int) -> None:  # noqa: B027
        """Change replayed images in place, so that they are not learned by heart, if the task has a symmetry for it."""

    @abstractmethod
    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        """Write every element of `batch`. Runs in several threads at once, on checked input."""

    def checked_count(self, count: int) -> int:
        count = whole_number("the number of scenes", count, 0, MAX_COUNT)
        if count * self.channels * self.size**2 > MAX_BATCH_BYTES:
            raise AllPairsError(f"{count:,} scenes are past the limit of {MAX_BATCH_BYTES >> 30} GiB for one batch")
        return count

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
        if count < 2 * _SCENES_WORTH_A_THREAD or threads == 1:
            self._fill(batch, indices, key, split)
        else:
            parts = min(threads or usable_cores(), count // _SCENES_WORTH_A_THREAD)
            in_slices(lambda rows: self._fill(batch.rows(rows), indices[rows], key, split), count, parts)
        return batch
