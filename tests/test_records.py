import json
import shlex
import shutil

import numpy as np
import pytest
from conftest import ROOT, reference

import allpairs
from allpairs.evaluation.trained import TrainedModel
from allpairs.evaluation.verify import verify
from allpairs.reporting.finding import find_runs
from allpairs.reporting.publish import generated_files
from allpairs.runs.folder import PRETRAINED, RESULT, WEIGHTS


def test_the_tables_in_the_docs_are_those_of_the_records():
    stale = [path.name for path, text in generated_files(ROOT).items() if path.read_text("utf-8") != text]
    assert not stale, "run `make records`"


def test_every_record_has_ended_and_names_its_command():
    for run in find_runs(ROOT / "records"):
        task = run.result and run.result["task"].removeprefix("data:")
        assert run.failure or shlex.split(run.result["command"])[:3] == ["allpairs", "train", task]
        assert run.failure or run.result["track"] == run.config.track()


@pytest.mark.parametrize("record", sorted(ROOT.glob("records/[!_]*/")), ids=lambda path: path.name)
def test_every_record_verifies(record):
    """Without the weights, whose test sets take minutes. The next test scores a part of those."""
    for result in record.rglob(RESULT):
        copy = shutil.copytree(result.parent, result.parent.relative_to(ROOT), ignore=shutil.ignore_patterns(WEIGHTS))
        assert verify(copy, device="cpu").contradictions == []


@pytest.mark.parametrize("weights", sorted(ROOT.glob(f"records/*/*/{WEIGHTS}")), ids=lambda path: path.parts[-3])
def test_kept_weights_make_just_the_mistakes_on_record(weights):
    trained = TrainedModel(weights.parent, device="cpu")
    mistakes = trained.folder.diagnosis()["mistakes"]
    listed = [each["index"] for each in mistakes]
    batch = trained.task.take([*listed, *sorted(set(range(40)) - set(listed))], split="test")
    logits = trained.logits(batch.images)
    assert np.flatnonzero(logits.argmax(1) != batch.labels).tolist() == list(range(len(listed)))
    assert np.ptp(logits[: len(listed)], axis=1) == pytest.approx([each["margin"] for each in mistakes], abs=0.01)


@pytest.mark.parametrize("task", ["2-2", "7-7", "12-12", "18-18", "1-18", "3-9", "18-2", "64-18"])
def test_the_pretrained_weights(task):
    scored = allpairs.evaluate("pretrained", task, samples=12 if task == "64-18" else 60)
    assert scored["errors"] == {"12-12": 1}.get(task, 0)  # the very number, since these scenes never change
    assert scored["outside_training"] == (task == "64-18")
    assert (PRETRAINED / WEIGHTS).stat().st_size <= 5e6


@pytest.mark.parametrize(("run", "task"), [("pretrained", "4-4"), (ROOT / "records/7-7-strict/seed-0", "7-7")])
def test_models_trained_on_our_scenes_solve_the_authors(cli, run, task):
    path, _ = reference(f"scenes-{task}")
    scored = json.loads(cli("evaluate", run, "--data", path, "--json").out)
    assert scored["errors"] <= 1 and scored["unsure"] <= 0.01
