"""The names that a user gives to the entries of a report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from allpairs.errors import AllPairsError
from allpairs.reporting.runs import Entry


def renamed(entries: Sequence[Entry], names: Sequence[str], roots: Sequence[Path]) -> list[Entry]:
    """Each name is ENTRY=LABEL or FOLDER=LABEL; or else there is a bare label for each root."""
    if names and not any("=" in name for name in names):
        if len(names) != len(roots):
            raise AllPairsError("give one --name for each folder, or write --name ENTRY=LABEL")
        names = [f"{root}={name}" for root, name in zip(roots, names, strict=True)]
    labels: dict[int, str] = {}
    for name in names:
        splits = ((name[:n], name[n + 1 :]) for n, sign in enumerate(name) if sign == "=" and n)  # either may hold a =
        found, label = next(((found, new) for old, new in splits if (found := _meant(entries, old))), ([], ""))
        if len(found) != 1:
            listed = ", ".join(entries[n].name for n in (found or range(len(entries)))[:12])
            fault = "several entries" if found else "no entry"
            raise AllPairsError(f"--name {name!r} fits {fault}; write ENTRY=LABEL with one of: {listed}")
        if found[0] in labels or not label.strip():
            raise AllPairsError(f"--name must give {entries[found[0]].name} one label, which is not blank")
        labels[found[0]] = label.strip()
    return [replace(entry, name=labels.get(n, entry.name)) for n, entry in enumerate(entries)]


def _meant(entries: Sequence[Entry], name: str) -> list[int]:
    """The places of the entries with this name, or else of those with a run in this folder."""
    folder = Path(name).resolve()
    return [n for n, entry in enumerate(entries) if entry.name == name] or [
        n
        for n, entry in enumerate(entries)
        if any(run.folder.path.resolve().is_relative_to(folder) for run in entry.runs)
    ]
