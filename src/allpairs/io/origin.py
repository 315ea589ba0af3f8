"""The note in each of our exports that says which task, split and seed it came from."""

import json
from pathlib import Path
from typing import Any

from allpairs.errors import AllPairsError

EXPORT_FORMAT_VERSION = 1
ORIGIN_KEY = "allpairs"  # the name of an array in an .npz, or of a text chunk in a PNG
Origin = dict[str, Any]  # format_version and task; ours also have size, task_version, split, seed, start, a variant
_WHICH_SCENES = ("size", "symbols", "corruption", "split", "seed", "start")


def scenes_in_words(origin: Origin) -> str:
    """The same for all exports that begin with the same scenes, and fit for a cell of a sheet."""
    return " ".join([str(origin["task"]), *(f"{key}={origin[key]}" for key in _WHICH_SCENES if origin.get(key))])


def parse_origin(text: str, path: Path) -> Origin:
    try:
        origin: Origin = json.loads(text)
        newer, _ = origin["format_version"] > EXPORT_FORMAT_VERSION, origin["task"]
    except (ValueError, KeyError, TypeError):
        raise AllPairsError(f"{path} is damaged: its note of where it came from cannot be read") from None
    if newer:
        raise AllPairsError(f"{path} has format version {origin['format_version']}, which needs a newer allpairs")
    return origin
