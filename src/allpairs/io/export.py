"""Writing scenes to PNG files or to an .npz, in bounded memory."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from allpairs.cores import in_slices, usable_cores
from allpairs.errors import AllPairsError, whole_number
from allpairs.files import partial_path, real_path, refuse_to_overwrite, remove_debris, replacing, writing
from allpairs.io.images import LABELS_FILE, image_paths
from allpairs.io.metadata import METADATA_FILE, metadata_lines
from allpairs.io.origin import EXPORT_FORMAT_VERSION, ORIGIN_KEY, Origin
from allpairs.io.png import PngEncoder, starts_with_text
from allpairs.io.zoom import zoomed
from allpairs.limits import MAX_SCENES, MAX_SIDE, MAX_TYPES_BY_PAIR

if TYPE_CHECKING:
    from allpairs.tasks import Batch, Task

_CHUNK_BYTES, _NAMES_AT_ONCE = 2**23, 2**16
_MOVING = "moving"  # a file in the staging folder, while its images move to their places
_SMALL_ARRAYS = ("labels", "types", "boxes")


def file_names(count: int, rows: slice = slice(None)) -> list[str]:
    """In a folder export of `count` scenes. Not paths, which take as long to make as the files do."""
    digits = max(len(str(count - 1)), 6)
    return [f"{index:0{digits}}.png" for index in range(count)[rows]]


@dataclass(frozen=True)
class Export:
    task: Task
    count: int
    seed: int = 0
    split: str = "train"
    start: int = 0
    advance: Callable[[int], None] = lambda scenes: None
    zoom: int = 1

    def __post_init__(self) -> None:
        whole_number("the number of scenes", self.count, 1, MAX_SCENES)
        whole_number(f"the zoom on a canvas of {self.task.size}", self.zoom, 1, MAX_SIDE // self.task.size)
        self.task.batch(1, self.start + self.count - 1, self.seed, self.split)

    @property
    def origin(self) -> Origin:
        task = self.task
        origin = {"task": task.name, "size": task.size, "task_version": task.version, "split": self.split}
        origin |= {"seed": self.seed, "start": self.start, **task._notes()}
        if self.zoom > 1:
            origin["zoom"] = self.zoom
        if "symbols" in origin and len(task.type_names) <= MAX_TYPES_BY_PAIR:  # a folder's may not be at hand later
            origin["type_names"] = task.type_names
        return {"format_version": EXPORT_FORMAT_VERSION, **origin}

    def _zoomed(self, batch: Batch) -> Batch:
        return replace(batch, images=zoomed(batch.images, self.zoom), boxes=batch.boxes * self.zoom)

    def _batches(self, labels: IO[bytes] | None) -> Iterator[tuple[int, Batch]]:
        step = max(_CHUNK_BYTES // max(self.task.size * self.zoom, 32) ** 2, 1)
        for first in range(0, self.count, step):
            batch = self.task.batch(min(step, self.count - first), self.start + first, self.seed, self.split)
            yield first, self._zoomed(batch)
            if labels is not None:
                labels.write("".join(f"{label}\n" for label in batch.labels.tolist()).encode())
            self.advance(len(batch))

    def to_npz(self, path: Path, csv: Path | None = None, overwrite: bool = False) -> None:
        refuse_to_overwrite(path, csv, overwrite=overwrite)
        if csv is not None and real_path(csv) == real_path(path):
            raise AllPairsError(f"--csv and --dest are both {path}")
        remove_debris(real_path(path).parent)
        blank = self._zoomed(self.task.empty_batch(0))
        with ExitStack() as stack:
            labels = None if csv is None else stack.enter_context(replacing(csv, overwrite))
            file = stack.enter_context(replacing(path, overwrite))
            archive = stack.enter_context(zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1))
            # A zip takes one member at a time, so the small arrays wait on the disk.
            waiting = {
                name: stack.enter_context(tempfile.TemporaryFile(dir=real_path(path).parent)) for name in _SMALL_ARRAYS
            }
            with self._member(archive, "images", blank.images) as member:
                for _, batch in self._batches(labels):
                    member.write(batch.images.reshape(-1).data)
                    for name, spool in waiting.items():
                        spool.write(getattr(batch, name).tobytes())
            for name, spool in waiting.items():
                spool.seek(0)
                with self._member(archive, name, getattr(blank, name)) as member:
                    shutil.copyfileobj(spool, member, _CHUNK_BYTES)
            with archive.open(f"{ORIGIN_KEY}.npy", "w") as member:
                np.save(member, json.dumps(self.origin))

    def _member(self, archive: zipfile.ZipFile, name: str, like: np.ndarray) -> IO[bytes]:
        member = archive.open(f"{name}.npy", "w", force_zip64=True)
        header = np.lib.format.header_data_from_array_1_0(like) | {"shape": (self.count, *like.shape[1:])}
        np.lib.format.write_array_header_1_0(member, header)
        return member

    def to_pngs(self, folder: Path, csv: Path | None = None, overwrite: bool = False) -> None:
        """The files appear under their names only once all are written, and the labels last.

        `overwrite` replaces an earlier export, and never any other image.
        """
        if self.task.channels not in (1, 3) or self.task.size == 1:
            raise AllPairsError(f"{self.task.name} has no pictures; write it to an .npz")
        if folder.exists() and not folder.is_dir():
            raise AllPairsError(f"{folder} exists, and is a file; choose another --dest")
        csv, folder = csv or folder / LABELS_FILE, real_path(folder) if folder.is_symlink() else folder
        refuse_to_overwrite(csv, overwrite=overwrite)
        if real_path(csv) == real_path(metadata := folder / METADATA_FILE):
            raise AllPairsError(f"the export writes {metadata} itself; choose another --csv")
        folder.mkdir(parents=True, exist_ok=True)
        staging = partial_path(folder / "scenes")
        with writing(folder / "scenes", folder):
            _undo_unfinished(staging, folder)
            earlier = _replaceable_images(folder, csv, overwrite)
            refuse_to_overwrite(metadata, overwrite=overwrite)
            staging.mkdir()
            try:
                with replacing(csv, overwrite) as labels:
                    for first, batch in self._batches(labels):
                        self._write_pngs(staging, first, batch)
                    (staging / _MOVING).touch()
                    for path in (real_path(csv), metadata, *earlier):  # labels first, or they could meet new images
                        path.unlink(missing_ok=True)
                    for first in range(0, self.count, _NAMES_AT_ONCE):
                        for name in file_names(self.count, slice(first, first + _NAMES_AT_ONCE)):
                            os.rename(f"{staging}/{name}", f"{folder}/{name}")  # noqa: PTH104
                    (staging / METADATA_FILE).rename(metadata)
                (staging / _MOVING).unlink()
            finally:
                _undo_unfinished(staging, folder)

    def _write_pngs(self, folder: Path, first: int, batch: Batch) -> None:
        encoder = PngEncoder(batch.images, ORIGIN_KEY, json.dumps(self.origin))
        names = file_names(self.count, slice(first, first + len(batch)))

        def write(rows: slice) -> None:
            contents = [encoder.encode(row) for row in range(len(batch))[rows]]
            for name, content in zip(names[rows], contents, strict=True):
                with open(f"{folder}/{name}", "wb") as file:  # noqa: PTH123
                    file.write(content)

        in_slices(write, len(batch), usable_cores())
        with (folder / METADATA_FILE).open("ab") as metadata:
            metadata.write(metadata_lines(names, batch.labels, batch.types))


def _undo_unfinished(staging: Path, folder: Path) -> None:
    """Remove what an interrupted or killed export left, including the files that it had already moved into place."""
    if (staging / _MOVING).exists():
        (folder / METADATA_FILE).unlink(missing_ok=True)
        for path in filter(_is_exported, image_paths(folder)):
            path.unlink()
    if staging.exists():
        shutil.rmtree(staging)


def _replaceable_images(folder: Path, csv: Path, overwrite: bool) -> list[Path]:
    if images := image_paths(folder):
        if not all(map(_is_exported, images)):
            raise AllPairsError(f"{folder} exists, and holds images that are not an export; choose another --dest")
        if not overwrite:
            raise AllPairsError(f"{folder} exists, and holds an export; choose another --dest, or pass --overwrite")
        if (folder / LABELS_FILE).exists() and real_path(folder / LABELS_FILE) != real_path(csv):
            raise AllPairsError(f"{folder / LABELS_FILE} would not match the new images; remove it, or leave out --csv")
    return images


def _is_exported(path: Path) -> bool:
    return path.stem.isdecimal() and not path.is_symlink() and starts_with_text(path, ORIGIN_KEY)
