"""Writing files so that a reader finds them whole or not at all."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from allpairs.errors import AllPairsError
from allpairs.locks import exclusive

PARTIAL = ".partial"
_OURS = f".allpairs{PARTIAL}"


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}{_OURS}")


def writing(path: Path, what: object) -> AbstractContextManager[None]:
    """The sole right to `partial_path(path)`. Whatever is found there was left by a killed process."""
    return exclusive(path.with_name(f".{path.name}.allpairs.lock"), what)


def real_path(path: Path) -> Path:
    """Where a link leads. A rename must go there, or it would replace the link and leave its target stale."""
    return Path(os.path.realpath(path))


@contextmanager
def replacing(path: Path, overwrite: bool = True) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk. A second writer is refused."""
    refuse_to_overwrite(path, overwrite=overwrite)
    target = real_path(path)
    partial = partial_path(target)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with writing(target, path):
            refuse_to_overwrite(path, overwrite=overwrite)  # another writer may just have finished
            partial.unlink(missing_ok=True)
            try:
                with partial.open("xb") as file:
                    with suppress(OSError):  # there may be no old file, or no modes on this file system
                        shutil.copymode(target, partial)
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)
    except OSError as error:
        raise AllPairsError(f"cannot write {path}: {error.strerror or error}") from error


def remove_debris(folder: Path) -> None:
    """Delete the unfinished files of killed writers. Those of live ones are locked, and stay."""
    for partial in folder.glob(f".?*{_OURS}"):
        with suppress(AllPairsError, OSError), writing(folder / partial.name[1 : -len(_OURS)], partial):
            partial.unlink()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def refuse_to_overwrite(*paths: Path | None, overwrite: bool = False) -> None:
    for path in (path for path in paths if path is not None and path.exists()):
        if not path.is_file():
            raise AllPairsError(f"{path} is a {'folder' if path.is_dir() else 'device or a pipe'}; name a file")
        if not overwrite:
            raise AllPairsError(f"{path} exists; choose another name, or pass --overwrite")


def is_occupied(folder: Path, ignoring: str | None = None) -> bool:
    """Whether the path is a file, or a folder with anything in it that is not hidden."""
    return folder.is_file() or any(each.name != ignoring for each in folder.glob("[!.]*"))


def safe_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "-", text)


def number_order(name: str) -> list[int | str]:
    """A key to sort by, under which 2 comes before 10."""
    return [int(part) if n % 2 else part for n, part in enumerate(re.split(r"(\d+)", name))]


def claim_output_folder(folder: Path, purpose: str) -> None:
    """Files in `folder` may be rewritten from now on, so it must be new, empty, or left by the same command."""
    note = folder / "about.txt"
    if note.is_file() and note.read_text("utf-8").strip() == purpose.strip():
        return
    if is_occupied(folder):
        raise AllPairsError(f"{folder} holds something other than the {purpose}; choose another folder with --out")
    write_text(note, f"{purpose}\n")
