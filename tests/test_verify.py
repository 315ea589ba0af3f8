"""`verify` finds a change to any stored file that another one contradicts."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, TINY

import allpairs
from allpairs.evaluation.verify import verify
from allpairs.runs.folder import WEIGHTS

RECORD = ROOT / "tests/stored/version-1/default-run"
DELETED = object()


def changed(run, file, place, value, weights=True):
    """A copy of the run, with the value at a place such as "recipe.stages" replaced."""
    path = Path(shutil.copytree(run, "run", ignore=None if weights else shutil.ignore_patterns(WEIGHTS)), file)
    if file == "state.pt":
        content = torch.load(path)
    else:
        text = path.read_text("utf-8")
        content = list(map(json.loads, text.splitlines())) if file == "metrics.jsonl" else json.loads(text)
    *outer, last = (int(key) if key.lstrip("-").isdigit() else key for key in place.split("."))
    holder = content
    for key in outer:
        holder = holder[key]
    if value is DELETED:
        del holder[last]
    else:
        holder[last] = value
    if file == "state.pt":
        torch.save(content, path)
    else:
        path.write_text("\n".join(map(json.dumps, content)) if file == "metrics.jsonl" else json.dumps(content))
    return path.parent


@pytest.mark.parametrize(
    ("file", "place", "value", "said"),
    [
        ("config.json", "recipe.stages", [], "stages is not what the request for fast gives"),
        ("config.json", "recipe.stages.3.until", 0.5, "in stage 3"),
        ("config.json", "recipe.stages.2.until", 0.84, "in stage 3"),
        ("config.json", "recipe.samples", 170_000_000, "the budget is 170,000,000"),
        ("config.json", "recipe.optimizer", "adam", "optimizer"),
        ("config.json", "recipe.replay_share", 0, "replay_share"),
        ("config.json", "request.recipe", "strict", "stages"),
        ("config.json", "request.recipe_options", {"lr": 0.5}, "lr"),
        ("config.json", "request.samples", 1000, "budget"),
        ("config.json", "request.minutes", 0.5, "0.5 minutes"),
        ("config.json", "request.preset", "gpu", "preset"),
        ("config.json", "request.train_set", 100, "fixed training set"),
        ("config.json", "request.seed", 1, "seed"),
        ("config.json", "request.eval_samples", 100, "test_count"),
        ("config.json", "model_options.types", 32, "parameters"),
        ("config.json", "self_reported", True, "recipe"),
        ("metrics.jsonl", "3", DELETED, "no point at 23,714"),
        ("metrics.jsonl", "3.samples", 20_000, "not on the grid"),
        ("metrics.jsonl", "3.accuracy", 0.99, "accuracy does not follow"),
        ("metrics.jsonl", "3.seconds", 0.1, "seconds fell"),
        ("metrics.jsonl", "3.stage", 4, "stage fell"),
        ("metrics.jsonl", "-1.stage", 9, "stage 9"),
        ("metrics.jsonl", "3.errors", "many", "metrics.jsonl is damaged"),
        ("result.json", "command", "allpairs train 4-4 --recipe strict", "command"),
        ("result.json", "samples_to_99", 10_000, "samples_to_99"),
        ("result.json", "test_errors", 0, "the diagnosis's errors"),
        ("result.json", "parameters", 5, "parameters"),
        ("result.json", "solved", DELETED, "solved"),
        ("diagnosis.json", "mistakes.0", DELETED, "7 distinct mistakes"),
        ("diagnosis.json", "pairs.0.scenes", 7, "not those of the test set"),
        ("diagnosis.json", "pairs.0.errors", 8, "do not add up"),
    ],
)
def test_contradictions_in_a_record(cli, file, place, value, said):
    cli("verify", changed(RECORD, file, place, value, weights=False), fails=said)


@pytest.mark.parametrize(
    ("file", "place", "value", "said"),
    [
        ("state.pt", "counters.0", 4, "the checkpoint's samples"),
        ("state.pt", "seconds", 1e4, "the checkpoint's seconds"),
        ("state.pt", "points", [{}], "the checkpoint's points"),
        ("config.json", "recipe.phases.0.weight_decay", 0.5, "weight_decay"),
        ("config.json", "recipe.phases.0.batch_size", 8, "batch_size"),
        ("diagnosis.json", "mistakes.0.margin", 9, "not those of the weights"),
        ("diagnosis.json", "classes.0.scenes", 49, "classes"),
    ],
)
def test_contradictions_in_a_new_run(cli, tiny_run, file, place, value, said):
    cli("verify", changed(tiny_run, file, place, value), fails=said)


def test_another_runs_checkpoint_and_weights(tiny_run):
    other = allpairs.train("4-4", **TINY, seed=1).folder
    shutil.copy(tiny_run / WEIGHTS, other)
    found = "; ".join(verify(other).contradictions)
    assert "mistakes are not those of the weights" in found and "checkpoint's weights" in found


def test_what_cannot_be_checked_is_said(cli):
    said = cli("verify", changed(RECORD, "config.json", "recipe.lr", 0.5, weights=False)).out
    assert said.startswith("verified without weights")
    assert all(each in said for each in ("seconds, hardware", " lr, ", "differ from today", WEIGHTS, "state.pt"))
    cli("verify", "run", "--model", "fast", fails="no use")


def test_a_record_with_its_weights(cli):
    assert cli("verify", RECORD, "--device=cpu").out.startswith("verified: 8 errors in 20,000, curriculum track")


@pytest.mark.parametrize(
    "options",
    [
        {"samples": None, "minutes": 0.005},
        {"minutes": 5},
        {"batch_size": 30, "recipe": "strict"},
        {"train_set": 50, "size": 70},
        {"recipe_options": {"stages": [{"tasks": ["2-4"], "until": 0.5, "candidates": 3}, {"tasks": ["4-4"]}]}},
        {"recipe_options": {"phases": [{"samples": 100}, {"samples": 300, "trains": ["head"], "cache": 40}]}},
        {"recipe": "strict", "model": "compact", "model_options": {}, "samples": 32},
        {"model": f"{ROOT / 'examples/my_model.py'}:convolutional", "model_options": {}, "recipe": "fast"},
    ],
)
def test_honest_runs_verify(options):
    folder = allpairs.train("4-4", **TINY | options).folder
    found = verify(folder, options.get("model"))
    assert found.contradictions == [] and not any("preset" in each for each in found.unchecked)


def test_a_self_reported_run():
    run = allpairs.metered("2-2", lambda x: np.eye(2)[[1] * len(x)], name="yes", samples=12_000, eval_samples=60)
    for _ in run:
        pass
    found = verify(run.finish().folder)
    assert (found.contradictions, found.rescored) == ([], False)
