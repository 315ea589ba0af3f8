"""Reading a sheet of answers, whose rows name their images in any order."""

import re
from pathlib import Path
from typing import NamedTuple

from allpairs.errors import AllPairsError
from allpairs.io.replies import WORDS, read_reply
from allpairs.io.sheets import Sheet, key, places, read_sheet

_HEADINGS = {"answer", "answers", "prediction", "predicted", "pred", "response", "reply", "output", "guess"}
_SECONDS, _SCENES = "seconds", "scenes"  # further columns of the quiz's sheet
_PROBABILITY, _DURATION = re.compile(r"[01]\.\d{4}"), re.compile(r"\d{1,9}([.,]\d+)?(e[+-]?\d\d?)?")


class Answers(NamedTuple):
    replies: dict[int, str]  # as typed, by the image's place. A blank is left out
    meanings: dict[str, int | None]  # of each reply; None if it is unreadable
    seconds: list[float]
    scenes: set[str]  # which scenes the sheet says that it is about


def read_answers(path: Path, files: list[str], classes: int = 2, column: str | None = None) -> Answers:
    """`column` is a heading, or a number from 1."""
    names, stems = places(files)
    headings = _HEADINGS if column is None else set() if column.isdecimal() else {key(column)}
    sheet = read_sheet(path, {*names, *stems, *WORDS, *map(str, range(classes))}, headings, "answers")
    if sheet is None:
        raise AllPairsError(f"{path} holds no answers; a row should be like `{files[0]},yes`")
    if len(sheet.title) > 1 and headings.intersection(sheet.title):
        line = next(n for n, cell in zip(sheet.lines, sheet.columns[max(sheet.columns)], strict=True) if cell)
        raise AllPairsError(f"line {line} of {path} has more cells than the header; put quotes around a long answer")

    headed = {sheet.header[n]: cells for n, cells in sheet.columns.items()}
    chosen = [n for n in sheet.columns if sheet.header[n] in headings or column == str(n + 1)]
    others = [n for n in sheet.columns if n not in chosen and sheet.header[n] not in (_SECONDS, _SCENES)]
    naming, images = _images(path, sheet, others, names, stems, len(files))
    if not chosen and column is None:
        chosen = _columns_of_answers(sheet, [n for n in others if n not in naming], classes)
    if len(chosen) != 1:
        listed = ", ".join(str(sheet.header[n][:40] or n + 1) for n in chosen or sheet.columns)
        fault = "several columns that could be the answers" if chosen else f"no column {column or 'of answers'}, only"
        raise AllPairsError(f"{path} has {fault}: {listed}; head the right one `answer`, or pass --answer-column")

    cells, replies = sheet.columns[chosen[0]], dict[int, str]()
    if all(key(cell) in names for cell in cells):
        raise AllPairsError(f"column {chosen[0] + 1} of {path} holds names of images; pass another --answer-column")
    meanings = {cell: read_reply(cell, classes) for cell in set(cells)}
    for line, image, cell in zip(sheet.lines, images, cells, strict=True):
        if cell and meanings[replies.setdefault(image, cell)] != meanings[cell]:
            raise AllPairsError(f"line {line} of {path} gives {files[image]} a second, different answer; keep one")
    times, scenes = map(key, headed.get(_SECONDS, ())), set(headed.get(_SCENES, ()))
    seconds = [float(cell.replace(",", ".")) for cell in times if _DURATION.fullmatch(cell)]
    return Answers(replies, meanings, seconds, {" ".join(cell.split()) for cell in scenes if "split=" in cell})


def _images(
    path: Path, sheet: Sheet, columns: list[int], names: dict[str, int], stems: dict[str, int], count: int
) -> tuple[list[int], list[int]]:
    """The columns that name images, and the place of each row's image."""
    keys, rows = {n: [*map(key, sheet.columns[n])] for n in columns}, len(sheet.lines)
    naming = [n for n in columns if not names.keys().isdisjoint(keys[n])]
    if not naming and len(sheet.columns) > 1:  # a column of 0 and 1 is one of answers, unless nothing else could be
        naming = [n for n in columns if len(stems.keys() & keys[n]) > min(max(rows // 2, 2), rows - 1)]
    if not naming:
        if strays := [cells[0] for cells in keys.values() if all(re.search(r"\w\.[a-z]+$", cell) for cell in cells)]:
            raise AllPairsError(f"{path} names {strays[0][:80]!r} and others, none of which is among the images")
        if rows != count:
            raise AllPairsError(f"{path} has {rows:,} rows for {count:,} images; add a column with the files' names")
        if any(len(set(cells)) == rows > 2 and all(map(str.isdecimal, cells)) for cells in keys.values()):
            raise AllPairsError(f"the numbers in {path} are not those of the images; name the files")
        return [], list(range(count))
    orders = set()
    for n in naming:
        images = tuple(names.get(cell, stems.get(cell, -1)) for cell in keys[n])
        if -1 in images:
            line, cell = sheet.lines[images.index(-1)], sheet.columns[n][images.index(-1)]
            raise AllPairsError(f"line {line} of {path} names {cell[:80]!r}, which is not among the images")
        if "0" in stems and sheet.columns[n] == [*map(str, range(1, rows + 1))]:
            raise AllPairsError(f"{path} numbers its rows from 1, but the images start at 0; name the files")
        orders.add(images)
    if len(orders) > 1:
        raise AllPairsError(f"several columns of {path} could name the images, in different orders; keep one")
    return naming, list(orders.pop())


def _columns_of_answers(sheet: Sheet, columns: list[int], classes: int) -> list[int]:
    if not any(sheet.header) and columns == [1, 2] and all(map(_PROBABILITY.fullmatch, sheet.columns[2])):
        return [1]  # as `predict` prints them
    if len(columns) == 1:
        return columns
    counting = [[*map(str, range(start, start + len(sheet.lines)))] for start in (0, 1) if len(sheet.lines) > 2]
    distinct = {n: set(sheet.columns[n]) for n in columns if sheet.columns[n] not in counting}
    return [n for n, cells in distinct.items() if any(read_reply(cell, classes) is not None for cell in cells)]
