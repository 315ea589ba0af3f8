"""A user's own images and labels as a task."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.io.archives import read_archive
from allpairs.io.folders import labelled_paths, refuse_label_options, stacked_images
from allpairs.tasks.base import HELD_OUT_SCENES, Batch, Task

_LEAST_IMAGES = 20
_SPLIT_SEED = b"allpairs split 1"


@dataclass(frozen=True, eq=False)
class _Data:
    images: np.ndarray  # as read, so not yet square
    labels: np.ndarray
    rows: dict[str, np.ndarray]  # of each split
    classes: int
    digest: str


# So that the copies of a task in one process share its images.
_in_memory: WeakValueDictionary[str, _Data] = WeakValueDictionary()


class FileTask(Task):
    """The images of an .npz, or of a folder with a file of labels, held in memory as bytes.

    Validation and test each get a tenth of the distinct images, at most 20,000, with the classes in proportion. A
    seeded hash of the pixels chooses them, so copies of an image share a split, and neither the run's seed nor the
    order of the files matters. Images are padded with black, below and to the right, to one square.

    `digest` is what an earlier task over these files stated. Data that no longer matches it is refused.
    """

    def __init__(
        self,
        path: str | Path,
        csv: str | Path | None = None,
        label_column: str | int | None = None,
        digest: str | None = None,
    ) -> None:
        self.path, self.label_column = Path(path).expanduser().resolve(), label_column
        self.csv = None if csv is None else Path(csv).expanduser().resolve()
        data = _in_memory.get(digest or "") or _split(*self._read(), self.path)
        if digest not in (None, data.digest):
            raise AllPairsError(f"the images or labels of {self.path} have changed")
        self._data = _in_memory.setdefault(data.digest, data)
        self.size, self.classes = max(data.images.shape[-2:]), data.classes
        self.channels = 1 if data.images.ndim == 3 else data.images.shape[1]

    @property
    def name(self) -> str:
        return f"data:{self.path.name}"

    @property
    def digest(self) -> str:
        """A hash of the pixels and labels, whatever their container, place or order."""
        return self._data.digest

    def length(self, split: str) -> int:
        return len(self._data.rows[split])

    def _fill(self, batch: Batch, indices: np.ndarray, key: np.uint64, split: str) -> None:
        images, rows = self._data.images, self._data.rows[split][indices]
        batch.labels[:] = self._data.labels[rows]
        if images.shape[1:] == self.image_shape:
            np.take(images, rows, axis=0, out=batch.images, mode="clip")  # the default mode copies twice
        else:
            batch.images[:] = 0
            batch.images[..., : images.shape[-2], : images.shape[-1]] = images[rows]

    def _read(self) -> tuple[np.ndarray, np.ndarray]:
        if self.path.is_dir():
            paths, labels = labelled_paths(self.path, self.csv, column=self.label_column)
            return stacked_images(paths), labels
        if not self.path.exists():
            raise AllPairsError(f"{self.path} does not exist")
        refuse_label_options(self.csv, self.label_column)
        return read_archive(self.path)[:2]

    def __reduce__(self) -> tuple[Any, ...]:
        """Only the paths travel. A spawned worker reads the files again."""
        state = {"_corruption": self._corruption, "named_by": self.named_by}
        return type(self), (self.path, self.csv, self.label_column, self.digest), state

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FileTask) and (other.digest, other._corruption) == (self.digest, self._corruption)

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        return f"FileTask({str(self.path)!r})"


def _split(images: np.ndarray, labels: np.ndarray, path: Path) -> _Data:
    hashes = np.fromiter(map(_hash, images), "<u8", len(images))
    rows = np.lexsort((labels, hashes))
    content = repr(images.shape).encode() + hashes[rows].tobytes() + labels[rows].astype("<i8").tobytes()
    _, firsts, image_of_row = np.unique(hashes[rows], return_index=True, return_inverse=True)
    if len(firsts) < _LEAST_IMAGES:
        raise AllPairsError(
            f"{path} has {len(firsts)} distinct images; training, validation and test need at least {_LEAST_IMAGES}"
        )
    if labels.min() == labels.max():
        raise AllPairsError(f"every image of {path} has the label {labels[0]}; a task needs at least two classes")

    places = _stratified_places(labels[rows[firsts]])[image_of_row]
    order = np.argsort(places, kind="stable")
    held_out = min(len(firsts) // 10, HELD_OUT_SCENES)
    test, validation, train = np.split(rows[order], np.searchsorted(places[order], [held_out, 2 * held_out]))
    splits = {"train": train, "validation": validation, "test": test}
    return _Data(images, labels, splits, int(labels.max()) + 1, sha256(content).hexdigest())


def _hash(image: np.ndarray) -> int:
    state = sha256(_SPLIT_SEED)
    state.update(image.data)
    return int.from_bytes(state.digest()[:8], "little")


def _stratified_places(labels: np.ndarray) -> np.ndarray:
    """Each item's place in an order that spreads every class evenly, so that any stretch has them in proportion."""
    by_class, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    rank_in_class = np.argsort(by_class) - (sizes.cumsum() - sizes)[labels]
    return np.argsort(np.argsort((rank_in_class + 0.5) / sizes[labels], kind="stable"))
