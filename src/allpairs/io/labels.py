"""Reading a file of labels for a folder of images."""

from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.io.sheets import key, places, read_sheet
from allpairs.limits import MAX_CLASSES

_HEADINGS = {"label", "labels", "target", "truth", "class"}
_WORDS = {"false": 0, "true": 1, "no": 0, "yes": 1}


def read_labels(path: Path, images: list[Path], classes: int | None = 2, column: str | int | None = None) -> np.ndarray:
    """A label for each image. `column` is a heading, or a number from 1. With `classes=None`, any class may occur."""
    values = {str(label): label for label in range(classes or MAX_CLASSES)} | (_WORDS if classes in (2, None) else {})
    names, stems = places([image.name for image in images])
    headings = _HEADINGS if column is None else {key(str(column))} - values.keys()
    if (sheet := read_sheet(path, {*values, *names}, headings, "labels")) is None:
        raise AllPairsError(f"{path} holds no labels; they must be whole numbers from 0, true or false, or yes or no")
    header, lines, columns = sheet.header, sheet.lines, {n: [*map(key, c)] for n, c in sheet.columns.items()}
    if len(lines) != len(images):
        span = f"on lines {lines[0]} to {lines[-1]}" + f", below the header {','.join(header)[:40]!r}" * any(header)
        raise AllPairsError(f"{path} has {len(lines):,} labels for {len(images):,} images, {span}")

    chosen = [n for n in columns if header[n] in headings or str(column) == str(n + 1)]
    # With no more images than classes, a column that numbers them could as well be their labels.
    others = {n: c for n, c in columns.items() if n not in chosen and (len(c) > (classes or 2) or c[0] not in values)}
    named, stemmed = ({n for n in others if len(ids.keys() & others[n]) == len(images)} for ids in (names, stems))
    counting = {n for n in others for start in (0, 1) if all(c == str(k) for k, c in enumerate(others[n], start))}
    orders = {tuple((names if named else stems)[cell] for cell in others[n]) for n in named or stemmed}
    if len(orders) > 1:
        raise AllPairsError(f"several columns of {path} could name the images, in different orders; keep one")
    for cells in (others[n] for n in others.keys() - counting if not orders and len(columns) > 1):
        if len({*cells} - ({"0", "1"} if chosen else values.keys())) > len(cells) / 2:  # so meant as names
            stray = next((cell for cell in cells if cell not in names and cell not in stems), None)
            fault = "an image twice" if stray is None else f"{stray[:80]!r}, which is not among the images"
            raise AllPairsError(f"{path} names {fault}")

    if len(chosen := chosen or sorted(columns.keys() - named - stemmed - counting if column is None else ())) != 1:
        blanks = {n: f" (blank on line {lines[cells.index('')]})" for n, cells in columns.items() if "" in cells}
        listed = ", ".join(f"{header[n][:40] or n + 1}{blanks.get(n, '')}" for n in chosen or columns)
        fault = "several columns that could be the labels" if chosen else f"no column {column or 'of labels'}, only"
        raise AllPairsError(f"{path} has {fault}: {listed}; head the right one `label`, or pass --label-column")
    for line, cell in zip(lines, columns[chosen[0]], strict=True):
        if cell not in values:
            fault = f"the label {cell[:40]!r}" if cell else "a blank label"
            allowed = "1 or 0, true or false, or yes or no" if classes == 2 else f"from 0 to {max(values.values())}"
            raise AllPairsError(f"line {line} of {path} has {fault}; labels must be {allowed}")
    labels = np.array([values[cell] for cell in columns[chosen[0]]], np.int64)
    return labels[np.argsort(orders.pop())] if orders else labels
