import json
import shlex

import pytest
from conftest import ROOT, reference

import allpairs
from allpairs.reporting.finding import find_runs
from allpairs.reporting.publish import generated_files
from allpairs.runs.folder import PRETRAINED, WEIGHTS


def test_the_tables_in_the_docs_are_those_of_the_records():
    stale = [path.name for path, text in generated_files(ROOT).items() if path.read_text("utf-8") != text]
    assert not stale, "run `make records`"


def test_every_record_has_ended_and_names_its_command():
    for run in find_runs(ROOT / "records"):
        assert run.failure or shlex.split(run.result["command"])[:3] == ["allpairs", "train", run.result["task"]]
        assert run.failure or run.result["track"] == run.config.track()


@pytest.mark.parametrize("task", ["2-2", "7-7", "12-12", "18-18", "1-18", "3-9", "18-2", "64-18"])
def test_the_pretrained_weights(task):
    assert allpairs.evaluate("pretrained", task, samples=12 if task == "64-18" else 60)["errors"] <= 1
    assert (PRETRAINED / WEIGHTS).stat().st_size <= 5e6


@pytest.mark.parametrize(("run", "task"), [("pretrained", "4-4"), (ROOT / "records/7-7-strict/seed-0", "7-7")])
def test_models_trained_on_our_scenes_solve_the_authors(cli, run, task):
    path, _ = reference(f"scenes-{task}")
    assert json.loads(cli("evaluate", run, "--data", path, "--json").out)["errors"] <= 1
