"""The table of the quick ladder: a user's models among the references that ship in the package."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from allpairs.quantities import rough_count
from allpairs.reporting.runs import Entry
from allpairs.reporting.tables import Table
from allpairs.runs.ladder import PASS_MARK, RECIPE_OF_TRACK, RUNGS, SAMPLES, TEST_SCENES

REFERENCES = Path(__file__).with_name("ladder.json")
_HEADER = ("model", "track", "parameters", "learning rate", *(f"{task} at {size}" for task, size in RUNGS.items()))
_NOTE = (
    f"Test accuracy on {TEST_SCENES:,} scenes after {rough_count(SAMPLES)} samples, the median over seeds. "
    f"A model climbs until it scores under {PASS_MARK:.0%}; chance is 50%. The first rung has no curriculum."
)


def _is_rung(entry: Entry) -> bool:
    """Whether it follows the protocol, in which only the learning rate is free."""
    if entry.config is None or not entry.results or not entry.config.builtin_task:
        return False
    request = entry.config.request
    return (
        request.recipe in RECIPE_OF_TRACK.values()
        and not request.variant.notes()
        and RUNGS.get(request.task) == request.size
        and (request.samples, request.minutes, request.train_set, request.eval_samples)
        == (None, None, None, TEST_SCENES)
        and request.recipe_options.keys() <= {"lr"}
        and request.code.keys() <= {"model"}
    )


def ladder_rows(entries: Sequence[Entry]) -> list[list[str]]:
    """A row for each model and track, from the rungs that lie in one folder."""
    scores: dict[tuple[Path, str, float], dict[str, dict[str, Entry]]] = {}
    for entry in filter(_is_rung, entries):
        assert entry.config is not None
        request, folder = entry.config.request, entry.runs[0].folder.path.resolve()
        model = " ".join([request.model, *(f"{name}={value}" for name, value in request.model_options.items())])
        tracks = scores.setdefault((folder.parent.parent, model, entry.config.recipe.phases[0].lr), {})
        for track, recipe in RECIPE_OF_TRACK.items():
            if request.recipe == recipe or request.task == next(iter(RUNGS)):
                tracks.setdefault(track, {})[request.task] = entry
    return [
        [
            model,
            track,
            _parameters(rungs),
            f"{lr:g}",
            *(_accuracy(rungs[task]) if task in rungs else "" for task in RUNGS),
        ]
        for (_, model, lr), tracks in scores.items()
        for track, rungs in tracks.items()
    ]


def median_test_accuracy(entry: Entry) -> float:
    """A failed seed counts as chance."""
    return statistics.median(run.result["test_accuracy"] if run.result else 0.5 for run in entry.ended)


def _accuracy(entry: Entry) -> str:
    return f"{min(100 * median_test_accuracy(entry), 99.9 if median_test_accuracy(entry) < 1 else 100):.1f}%"


def _parameters(rungs: dict[str, Entry]) -> str:
    return rough_count(rungs[min(rungs)].results[0]["parameters"])


def ladder_table(rows: list[list[str]], references: bool = True) -> Table:
    """Empty without rows. Within a track, the model that got furthest comes first."""

    def rank(row: list[str]) -> tuple[bool, list[float]]:
        return row[1] != "strict", [-float(cell.rstrip("%") or 0) for cell in reversed(row[-len(RUNGS) :])]

    if rows and references:
        rows = rows + [[f"{name} (reference)", *rest] for name, *rest in json.loads(REFERENCES.read_bytes())]
    return Table(_HEADER, sorted(rows, key=rank), _NOTE)
