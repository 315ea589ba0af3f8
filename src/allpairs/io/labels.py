"""Reading a file of labels for a folder of images."""

import csv
import io
import re
import unicodedata
from pathlib import Path, PureWindowsPath

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_LABEL_FILE_BYTES

_LABEL_HEADINGS = {"label", "labels", "target", "truth", "class", "y"}
_WHOLE_FLOAT = re.compile(r"^(\d)(?:\.0+(?:e[+-]0+)?|e\+0+)$")
_Row = tuple[int, list[str]]  # with its line number


def read_labels(path: Path, images: list[Path], classes: int = 2) -> np.ndarray:
    """A label for each image: by name if a column has the files' names, else in order."""
    spellings = {str(label): label for label in range(classes)}
    spellings |= {"false": 0, "true": 1} if classes == 2 else {}
    rows = _rows(path, spellings)
    first = next((n for n, (_, cells) in enumerate(rows) if spellings.keys() & set(cells)), None)
    if first is None:
        raise AllPairsError(f"{path} holds no labels; they must be {_allowed(classes)}")
    header, rows = rows[first - 1][1] if first else [], rows[first:]
    if len(rows) == len(images) + 1 and rows[0][1] in (["0"], ["", "0"]):
        raise AllPairsError(f"{path} has one label too many; if its first line, 0, is a heading, remove it")
    if len(rows) != len(images):
        heading = f", if {','.join(header)[:60]!r} is a heading" if header else ""
        raise AllPairsError(f"{path} has {len(rows):,} labels for {len(images):,} images{heading}")
    width = max(len(cells) for _, cells in rows)
    columns = [list(column) for column in zip(*(cells + [""] * (width - len(cells)) for _, cells in rows), strict=True)]

    fitting = [sum(cell in spellings for cell in column) for column in columns]
    headed = [n for n, heading in enumerate(header[:width]) if heading in _LABEL_HEADINGS]
    chosen = headed or [n for n in range(width) if fitting[n] == max(fitting)]
    if len(chosen) > 1:
        raise AllPairsError(f"several columns of {path} could be the labels; head the right one `label`")
    cells = columns.pop(chosen[0])
    for (line, _), cell in zip(rows, cells, strict=True):
        if cell not in spellings:
            raise AllPairsError(f"line {line} of {path} has the label {cell!r}; labels must be {_allowed(classes)}")
    labels = np.empty(len(images), np.int64)
    labels[_image_of_each_row(path, columns, images)] = [spellings[cell] for cell in cells]
    return labels


def _allowed(classes: int) -> str:
    return "1 or 0, or true or false" if classes == 2 else f"whole numbers from 0 to {classes - 1}"


def _folded(text: str) -> str:
    """Spreadsheets write the label 1 as 1.00, and NumPy as 1.000e+00."""
    return _WHOLE_FLOAT.sub(r"\1", unicodedata.normalize("NFKC", text).strip().lower())


def _rows(path: Path, spellings: dict[str, int]) -> list[_Row]:
    """Split at whichever delimiter lays bare the most labels."""
    if path.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise AllPairsError(f"{path} is past the limit of {MAX_LABEL_FILE_BYTES >> 20} MiB for a file of labels")
    try:
        text = path.read_text("utf-8-sig")
        readers = (csv.reader(io.StringIO(text), delimiter=each, skipinitialspace=True) for each in "\t;,")
        splits = [[(reader.line_num, [_folded(cell) for cell in row]) for row in reader] for reader in readers]
    except UnicodeDecodeError:
        raise AllPairsError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except csv.Error as error:
        raise AllPairsError(f"{path} cannot be read as CSV: {error}") from None
    best = max(splits, key=lambda rows: sum(bool(spellings.keys() & set(cells)) for _, cells in rows))
    return [(line, cells) for line, cells in best if any(cells) and not (cells[0].startswith("#") and len(cells) == 1)]


def _key(name: str) -> str:
    """A spreadsheet turns 000012 into 12."""
    name = _folded(PureWindowsPath(name).name)  # which splits at either kind of slash
    return name.lstrip("0") or "0" if name.isdecimal() else name


def _image_of_each_row(path: Path, columns: list[list[str]], images: list[Path]) -> list[int]:
    columns = [column for column in columns if any(column)]
    in_order = list(range(len(images)))
    for attribute in ("name", "stem"):
        places = {_key(getattr(image, attribute)): n for n, image in enumerate(images)}
        orders = {tuple(places.get(_key(cell), -1) for cell in column) for column in columns}
        orders = {order for order in orders if sorted(order) == in_order}
        if len(orders) > 1:
            raise AllPairsError(f"several columns of {path} could name the images, in different orders; keep one")
        if orders:
            return list(orders.pop())
    row_numbers = ([str(n + first) for n in in_order] for first in (0, 1))
    unexplained = [column for column in columns if column not in list(row_numbers)] if len(columns) == 1 else columns
    if not unexplained:
        return in_order
    known, seen = {_key(name) for image in images for name in (image.name, image.stem)}, set()
    for cell in max(unexplained, key=lambda column: sum(_key(cell) in known for cell in column)):
        if _key(cell) not in known or _key(cell) in seen:
            raise AllPairsError(
                f"{path} names {cell!r}, which is {'listed twice' if _key(cell) in seen else 'not among the images'}"
            )
        seen.add(_key(cell))
    raise AllPairsError(f"the names in {path} do not match the images one to one")
