"""The `metadata.jsonl` of a folder export, in the form that Hugging Face's `datasets` reads."""

import json
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from allpairs.errors import AllPairsError

METADATA_FILE = "metadata.jsonl"


def metadata_lines(names: Iterable[str], labels: np.ndarray, types: np.ndarray) -> bytes:
    """The names are our own, so they need no escaping, and `json` would take as long as a small PNG does."""
    ends = (f', "types": {row}}}\n' if row else "}\n" for row in types.tolist())
    rows = zip(names, labels.tolist(), ends, strict=True)
    return "".join(f'{{"file_name": "{name}", "label": {label}{end}' for name, label, end in rows).encode()


def read_types(folder: Path, names: list[str], labels: np.ndarray) -> np.ndarray | None:
    """The types of each image's symbols, if the folder states them for just these names and labels."""
    if not (path := folder / METADATA_FILE).is_file():
        return None
    try:
        with path.open(encoding="utf-8-sig") as lines:
            rows = map(json.loads, filter(str.strip, lines))
            stated = {(row.get("file_name"), row.get("label")): row.get("types") for row in rows}
        types = [stated.get(key) for key in zip(names, labels.tolist(), strict=True)]
        return np.array(types, np.int16).reshape(len(names), -1) if all(types) else None
    except (ValueError, AttributeError, TypeError, OverflowError) as error:
        raise AllPairsError(f"{path} is damaged ({error})") from None
