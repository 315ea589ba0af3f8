"""Reading a table of text as people and spreadsheets save it. Files of labels and sheets of answers are such tables."""

import csv
import io
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from allpairs.errors import AllPairsError
from allpairs.limits import MAX_LABEL_FILE_BYTES

_FOLDERS = re.compile(r"^(?=.*\.[a-z]+$).*[/\\]")
_NUMBER = re.compile(r"\d{1,15}(\.\d*)?(e[+-]\d\d?)?")
_SNIFFED = 50_000


class Sheet(NamedTuple):
    header: list[str]  # a key for each column; all are blank if there is no header
    lines: list[int]  # the number of each row's line
    columns: dict[int, list[str]]  # as typed, without those that are empty and have no heading
    title: list[str]  # the keys of the row above the data, if that is too short to be its header


def key(text: str) -> str:
    """A cell without its case or folders. Spreadsheets write 1 as 1.00 and 000012 as 12, and NumPy 1 as 1.0e+00."""
    text = unicodedata.normalize("NFKC", text).strip().lower()
    if "/" in text or "\\" in text:
        text = _FOLDERS.sub("", text)
    return str(int(float(text))) if _NUMBER.fullmatch(text) and float(text).is_integer() else text


def places(files: Sequence[str]) -> tuple[dict[str, int], dict[str, int]]:
    """Each file's place in the list, by the key of its name, and by that of its name without the suffix."""
    stems = {key(file.rpartition(".")[0]): n for n, file in enumerate(files)}
    return {key(file): n for n, file in enumerate(files)}, stems


def read_sheet(path: Path, known: set[str], headings: set[str], what: str) -> Sheet | None:
    """The delimiter and the first row are found by the `known` keys. None if there is no such row."""
    if path.stat().st_size > MAX_LABEL_FILE_BYTES:
        raise AllPairsError(f"{path} is past the limit of {MAX_LABEL_FILE_BYTES >> 20} MiB for a file of {what}")
    csv.field_size_limit(MAX_LABEL_FILE_BYTES)  # a model's reply can be long

    def cells_known(delimiter: str) -> int:
        return sum(len(known.intersection(map(key, row))) for _, row in _rows(text[:_SNIFFED], delimiter))

    def is_data(row: list[str]) -> bool:
        return not known.isdisjoint(map(key, row)) and headings.isdisjoint(map(key, row))

    try:
        text = path.read_text("utf-8-sig")
        rows = _rows(text, max("\t;,", key=cells_known))
    except (UnicodeDecodeError, csv.Error) as error:
        raise AllPairsError(f"{path} cannot be read; save it as CSV in UTF-8 ({error})") from None
    if (first := next((n for n, (_, row) in enumerate(rows) if is_data(row)), None)) is None:
        return None
    before, rows = [[*map(key, row)] for _, row in rows[max(first - 2, 0) : first]], rows[first:]
    width = max(len(row) for _, row in rows)
    headed = [row for row in before if len(row) >= width and headings.intersection(row)]  # units may follow a header
    above = (headed or before or [[]])[-1]
    header, title = (above, []) if len(above) >= width else ([""] * width, above)
    columns = {n: [row[n] if n < len(row) else "" for _, row in rows] for n in range(len(header))}
    return Sheet(header, [line for line, _ in rows], {n: c for n, c in columns.items() if header[n] or any(c)}, title)


def _rows(text: str, delimiter: str) -> list[tuple[int, list[str]]]:
    """Without comments, the fences that language models add, blank rows, or blank cells at the end of a row."""
    reader, rows = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True), []
    for cells in reader:
        row = [*map(str.strip, cells)]
        while row and not row[-1]:
            row.pop()
        if row and not (len(cells) == 1 and row[0].startswith(("#", "```"))):
            rows.append((reader.line_num, row))
    return rows
