"""Writing files so that a reader finds them whole or not at all."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from allpairs.errors import AllPairsError

PARTIAL = ".partial"


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL}")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete and on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_path(path)
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise AllPairsError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=1, allow_nan=False) + "\n")


def refuse_to_overwrite(*paths: Path | None, overwrite: bool = False) -> None:
    for path in paths:
        if path is not None and path.is_dir():
            raise AllPairsError(f"{path} is a folder; name a file")
        if path is not None and path.exists() and not overwrite:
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
