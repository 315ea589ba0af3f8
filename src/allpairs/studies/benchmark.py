"""The ladder 2-2, 3-3, …: how far a model gets on each track, and how it generalises from there."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from allpairs import tasks
from allpairs.data.tensors import pick_device
from allpairs.errors import AllPairsError, whole_number
from allpairs.evaluation.evaluate import evaluate
from allpairs.files import claim_output_folder, safe_name, write_json
from allpairs.limits import MAX_RUN_SEEDS
from allpairs.models import architecture
from allpairs.quantities import counted
from allpairs.reporting.runs import Entry
from allpairs.reporting.scores import COLUMNS, results_table
from allpairs.reporting.suite import HEADER, entry_suite
from allpairs.reporting.tables import Table
from allpairs.runs.folder import SUITE
from allpairs.runs.resolve import configure, make_request
from allpairs.studies.launcher import Job, Launcher
from allpairs.tasks.pairs.symbols import SYMBOL_NAMES
from allpairs.training.own_code import OwnCode
from allpairs.training.probe import take_fingerprint
from allpairs.user_code import file_hash, named_in_file

TRACKS = ("strict", "curriculum")


@dataclass(frozen=True)
class Benchmark:
    model: str
    seeds: int = 10
    tracks: Sequence[str] = TRACKS
    up_to: int = len(SYMBOL_NAMES)
    strict_recipe: str | None = None
    options: dict[str, Any] = field(default_factory=dict)  # of `allpairs.train`, the same on every rung
    kind = "benchmark"

    def __post_init__(self) -> None:
        whole_number("the number of seeds", self.seeds, 1, MAX_RUN_SEEDS)
        whole_number("the last rung", self.up_to, 2, len(SYMBOL_NAMES))
        if not set(self.tracks) <= set(TRACKS):
            raise AllPairsError(f"the track must be strict or curriculum, not {', '.join(self.tracks)}")
        if self.strict_recipe not in (None, "plain", "strict", "paper"):
            raise AllPairsError(f"the strict track's recipe must be plain, strict or paper, not {self.strict_recipe!r}")

    @property
    def _files(self) -> dict[str, Any]:
        return {key: self.options.get(key) for key in ("symbols", "data_dir")}

    @cached_property
    def _first_task(self) -> tasks.Task:
        return tasks.task("2-2", corruption=self.options.get("corruption"), **self._files)

    def _claim(self, out: Path | None, tell: Callable[[str], None]) -> Path:
        """Each run checks the user's code itself. The default folder is named after it, so an edit gets another."""
        task, place = self._first_task, named_in_file(self.model)
        code = OwnCode.given(self.model, self.options.get("optimizer"), self.options.get("extra_loss"))
        assert code.model is not None
        request = make_request(
            task, code.model.name, "plain", model_options=self.options.get("model_options"), code=code.parts
        )
        parts = take_fingerprint(code, configure(request, task, "cpu"), task, pick_device()).parts if code.parts else {}
        if not parts:
            code.model.build(task, request.model_options)
        # A folder of symbols goes by its hash, and the digits are the same wherever they lie.
        options = {key: each for key, each in self.options.items() if key not in ("symbols", "corruption", "data_dir")}
        options |= request.variant.notes()
        text = json.dumps([place and file_hash(place[0]), self.strict_recipe, options], sort_keys=True)
        name, settings = code.model.name, hashlib.sha256(text.encode()).hexdigest()[:8]
        digests = "".join(f"_{part['digest'][:6]}" for part in parts.values())
        out = out or Path("runs", safe_name(f"{self.kind}_{name[:60]}_{settings}{digests}"))
        claim_output_folder(out, f"{self.kind} of {name} with settings {settings}")
        tell(f"Benchmarking {name} with {counted(self.seeds, 'seed')} on each rung.")
        tell(f"`allpairs report {out}` shows runs under way.")
        return out

    def run(
        self, out: Path | None, launcher: Launcher, tell: Callable[[str], None]
    ) -> tuple[Path, dict[str, Table], list[Entry]]:
        out = self._claim(out, tell)
        ladders = {track: self._climb(track, out, launcher) for track in self.tracks}
        solved = {track: [entry for entry in ladder if entry.is_solved] for track, ladder in ladders.items()}
        entries = [entry for ladder in ladders.values() for entry in ladder]
        largest = {track: rungs[-1].task if rungs else None for track, rungs in solved.items()}
        shown = ["solved", "samples to 99%", "seconds to 99%", "samples to solved", "seconds to solved"]
        summary = [
            [track, largest[track] or "none", *(COLUMNS[column](rungs[-1]) if rungs else "" for column in shown)]
            for track, rungs in solved.items()
        ]
        beyond = [row for track in ladders for row in self._generalise((solved[track] or ladders[track])[-1], launcher)]
        tables = {
            "ladder": results_table(
                entries, [column for column in COLUMNS if column not in ("entry", "model", "start-up")]
            ),
            "generalisation": Table(["trained on", "track", *HEADER], beyond, "Each accuracy is the middle seed's."),
            "summary": Table(["track", "largest task solved", *shown], summary, self._caveats(entries)),
        }
        for table_name, table in tables.items():
            table.save(out, table_name)
        write_json(
            out / "benchmark.json",
            {"model": architecture(self.model).name, "seeds": self.seeds, "largest_solved": largest},
        )
        return out, tables, entries

    def _caveats(self, entries: list[Entry]) -> str:
        unofficial = any("unofficial" in entry.track for entry in entries)
        return " ".join(
            ["A full entry has ten seeds."] * (self.seeds < 10) + ["Unofficial: a short test set."] * unofficial
        )

    def _climb(self, track: str, out: Path, launcher: Launcher) -> list[Entry]:
        """Up to and including the first rung that is not solved."""
        recipe = (
            "fast" if track == "curriculum" else self.strict_recipe or ("strict" if self.model == "fast" else "plain")
        )
        ladder: list[Entry] = []
        for rung in range(2, min(self.up_to, len(tasks.alphabet_of(self._first_task).type_names)) + 1):
            name, options = (
                f"{track}-{rung}-{rung}",
                self.options | {"task": f"{rung}-{rung}", "model": self.model, "recipe": recipe},
            )
            jobs = [Job(out / name / f"seed-{seed}", options | {"seed": seed}) for seed in range(self.seeds)]
            ladder.append(Entry(name, launcher.run(jobs, out / "logs")))
            if not ladder[-1].is_solved:
                break
        return ladder

    def _generalise(self, entry: Entry, launcher: Launcher) -> list[list[str]]:
        device = "cpu" if launcher.cluster else launcher.device  # a login node has no GPU
        for run in entry.runs:
            if run.result and not run.folder.has(SUITE):
                evaluate(run.folder.path, suite=True, model=self.model, device=device, **self._files)
        suite = entry_suite(entry)
        return [[entry.task, entry.track, *row] for row in suite.rows] if suite else []
