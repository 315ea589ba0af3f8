"""A run's folder. Reading one never runs code, and needs no torch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from allpairs.errors import AllPairsError
from allpairs.files import PARTIAL, is_occupied, write_json, write_text
from allpairs.locks import exclusive
from allpairs.runs.config import Config, Request
from allpairs.runs.migrations import config_from_version_1
from allpairs.tasks import Batch

FORMAT_VERSION = 2
PRETRAINED = Path(__file__).parent.parent / "pretrained"
SHIPPED = {"pretrained": PRETRAINED, **{f"pretrained-{name}": PRETRAINED / name for name in ("typenet", "novel")}}

CONFIG, METRICS, RESULT, DIAGNOSIS, FAILURE = (
    "config.json",
    "metrics.jsonl",
    "result.json",
    "diagnosis.json",
    "failure.txt",
)
WEIGHTS, STATE, TYPE_MAPS, MISTAKES = "model.safetensors", "state.pt", "type_maps.png", "mistakes.npz"
SUITE, SCORE = "suite.json", "score.json"
_LOCK = ".lock"
_SCORE_KEYS = {"name", "data", "accuracy", "errors", "count", "pairs", "classes", "missing", "unreadable"}
_RESULT_KEYS = {"task", "track", "model", "seed", "samples", "train_seconds", "test_accuracy", "test_errors"}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @classmethod
    def named(cls, name: str | Path) -> "RunFolder":
        """An existing run, or the name of weights that ship in the package."""
        folder = cls(Path(name).expanduser())
        if name in SHIPPED:
            if folder.has(CONFIG):
                raise AllPairsError(
                    f"{name} names both the shipped weights and a run's folder here; write ./{name} for the folder, "
                    "or rename it"
                )
            folder = cls(SHIPPED[str(name)])
        if not folder.has(CONFIG):
            raise AllPairsError(f"{name} is not a run's folder: it has no {CONFIG}")
        return folder

    @classmethod
    def of(cls, request: Request, out: str | Path | None) -> "RunFolder":
        return cls(Path("runs", request.folder_name()) if out is None else Path(out).expanduser())

    def has(self, file: str) -> bool:
        return (self.path / file).is_file()

    @contextmanager
    def reading(self, file: str) -> Iterator[Path]:
        """Reports any fault in making sense of a file as damage to that file."""
        if not self.has(file):
            raise AllPairsError(f"{self.path} has no {file}")
        try:
            yield self.path / file
        except (AllPairsError, OSError):
            raise
        except Exception as error:
            cause = next(iter(str(error).splitlines()), "")
            raise AllPairsError(f"{self.path / file} is damaged ({type(error).__name__}: {cause[:200]})") from error

    def config(self) -> Config:
        with self.reading(CONFIG) as path:
            values = json.loads(path.read_bytes())
            self._check_version(version := values.pop("format_version"))
            config = Config.from_dict(config_from_version_1(values) if version == 1 else values)
            if config.task_version != config.task().version:
                raise AllPairsError(
                    f"{self.path} is of task version {config.task_version}, which needs a newer allpairs"
                )
            return config

    def result(self) -> dict[str, Any] | None:
        if not self.has(RESULT):
            return None
        with self.reading(RESULT) as path:
            result: dict[str, Any] = json.loads(path.read_bytes())
            if missing := _RESULT_KEYS - result.keys():
                raise KeyError(min(missing))
        if result.get("format_version") == 1 and result.get("recipe") == (config := self.config()).request.recipe:
            result["recipe"] = config.recipe_name
        return result

    def metrics(self) -> list[dict[str, Any]]:
        if not self.has(METRICS):
            return []
        with self.reading(METRICS) as path:
            return [json.loads(line) for line in path.read_bytes().splitlines()]

    def diagnosis(self) -> dict[str, Any] | None:
        if not self.has(DIAGNOSIS):
            return None
        with self.reading(DIAGNOSIS) as path:
            return dict(json.loads(path.read_bytes()))

    def suite(self) -> list[dict[str, Any]] | None:
        if not self.has(SUITE):
            return None
        with self.reading(SUITE) as path:
            return list(json.loads(path.read_bytes())["suite"])

    def score(self) -> dict[str, Any]:
        """Of a sheet of answers, whose folder holds nothing else."""
        with self.reading(SCORE) as path:
            score: dict[str, Any] = json.loads(path.read_bytes())
            self._check_version(score["format_version"])
            if missing := _SCORE_KEYS - score.keys():
                raise KeyError(min(missing))
        return score

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise AllPairsError(f"{self.path} has format version {version}, which needs a newer allpairs")

    def mistakes(self) -> Batch | None:
        """The scenes of the diagnosis's mistakes, kept for a user's task, which a report cannot draw again."""
        if not self.has(MISTAKES):
            return None
        with self.reading(MISTAKES) as path, np.load(path) as arrays:
            return Batch(**arrays)

    def failure(self) -> str | None:
        return (self.path / FAILURE).read_text("utf-8").strip() if self.has(FAILURE) else None

    def start_over(self, config: Config) -> None:
        self.write_config(config)
        for file in (METRICS, DIAGNOSIS, MISTAKES, SUITE):
            (self.path / file).unlink(missing_ok=True)

    def write_config(self, config: Config) -> None:
        write_json(self.path / CONFIG, {"format_version": FORMAT_VERSION, **asdict(config)})

    def write_metrics(self, points: list[dict[str, Any]]) -> None:
        write_text(self.path / METRICS, "".join(json.dumps(point) + "\n" for point in points))

    def stored_config(self, request: Request) -> Config | None:
        """The configuration of this request if it has begun here. Refuses a folder that holds anything else.

        Whether the user's model, optimiser and loss are the same is for the caller to check.
        """
        if not self.has(CONFIG):
            if is_occupied(self.path, ignoring=FAILURE):
                raise AllPairsError(f"{self.path} exists and is not a run's folder; choose another with --out")
            return None
        stored = self.config()
        there, here = asdict(stored.request.ignoring_code_digests()), asdict(request.ignoring_code_digests())
        # Naming what the recipe chose anyway asks for the same run.
        for key, chosen in (("preset", stored.preset), ("samples", stored.sample_budget)):
            if there[key] is None and here[key] == chosen:
                here[key] = None
        own_there, own_here = there.pop("code"), here.pop("code")
        differences = [f"its {key} is {there[key]}, not {here[key]}" for key in there if there[key] != here[key]]
        differences += [
            f"its {part.replace('_', ' ')} differs"
            for part in own_there | own_here
            if own_there.get(part) != own_here.get(part)
        ]
        if differences:
            raise self.holds_another_run(differences[0])
        return stored

    def holds_another_run(self, difference: str) -> AllPairsError:
        return AllPairsError(f"{self.path} holds another run ({difference}); choose another folder with --out")

    @contextmanager
    def claimed(self, config: Config, stored: Config | None) -> Iterator[None]:
        """Hold the folder against other processes. `stored` is what it held when the caller looked."""
        self.path.mkdir(parents=True, exist_ok=True)
        with exclusive(self.path / _LOCK, self.path):
            if self.stored_config(config.request) not in (stored, config):
                raise self.holds_another_run("it began just now")
            self.write_config(stored or config)
            for leftover in (*self.path.glob(f".*{PARTIAL}"), self.path / FAILURE):
                leftover.unlink(missing_ok=True)
            yield
