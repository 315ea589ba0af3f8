"""Symbols and corruptions on every interface, and in a run's identity, scope and row."""

import json
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import conftest
import numpy as np
import pytest
import torch
from conftest import ROOT, write_natural_sets, write_symbols
from PIL import Image, ImageOps

import allpairs
from allpairs import AllPairsError
from allpairs.reporting.finding import find_entries
from allpairs.runs.folder import RunFolder
from allpairs.runs.presets import RECIPES
from allpairs.runs.resolve import configure, make_request
from allpairs.tasks import AllPairs, Variant
from allpairs.tasks.corruptions import CORRUPTIONS

TINY, TINY_FLAGS = conftest.TINY | {"model": "fast"}, [*conftest.TINY_FLAGS, "--model=fast"]
BOTH = {"symbols": "novel", "corruption": "noise"}
FEW = {"samples": 20, "device": "cpu"}


def guess(images):
    return np.zeros((len(images), 2))


def test_every_loader_gives_the_same_scenes():
    wanted = allpairs.task("2-4", **BOTH).batch(4).images
    assert not np.array_equal(wanted, allpairs.task("2-4", corruption="noise").batch(4).images)
    run = allpairs.metered("2-4", guess, name="m", samples=4, batch_size=4, eval_samples=8, **BOTH)
    for images in (
        torch.stack([image for image, _ in allpairs.dataset("2-4", length=4, **BOTH)]).numpy(),
        next(allpairs.stream("2-4", 4, **BOTH))[0].numpy(),
        next(iter(run))[0],
    ):
        assert np.array_equal(np.rint(255 * images[:, 0]), wanted)
    assert run.finish().items() >= BOTH.items()


def test_standard_runs_keep_their_folder_names_and_variants_get_their_own():
    request = make_request(allpairs.task("4-4", 80), eval_samples=50)
    assert request.folder_name() == "4-4_fast_b10044aa_seed-0"
    assert make_request(allpairs.task("4-4", 80, symbols="paper", corruption="none"), eval_samples=50) == request
    assert make_request(allpairs.task("4-4", **BOTH)).folder_name() == "4-4_novel_noise_comparer_compare_seed-0"
    assert make_request(allpairs.task("9-30", symbols="novel")).folder_name() == "9-30_novel_comparer_compare_seed-0"
    assert replace(request, corruption="dim").folder_name().startswith("4-4_dim_fast_")


@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("preset", ["cpu", "gpu"])
def test_every_stage_keeps_the_symbols_and_the_corruption(recipe, preset):
    task = allpairs.task("9-20", **BOTH)
    config = configure(make_request(task, recipe=recipe), task, preset)
    for stage in config.stage_tasks(task) + config.stage_tasks():
        assert {Variant.of(each) for each in stage} == {("novel", "noise")}
        assert len({each.size for each in stage}) == 1


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_the_default_curriculum_trains_on_corrupted_scenes(corruption):
    result = allpairs.train("3-4", corruption=corruption, **TINY | {"samples": 64, "eval_samples": 8})
    assert (result.track, result.corruption) == ("curriculum", corruption)


def test_a_run_repeats_verifies_and_has_a_row_of_its_own(cli, tiny_run):
    result = allpairs.train("4-4", **TINY, **BOTH, seed=1, out="runs/seed-1")
    assert "novel symbols, noise" in cli(*shlex.split(result.command)[1:], "--out=runs/seed-1").out.splitlines()[0]
    cli("verify", "runs/seed-1")
    with pytest.raises(AllPairsError, match="holds another run"):
        allpairs.train("4-4", **TINY, symbols="novel", seed=1, out="runs/seed-1")
    cli("report", "runs", "--export=alone")
    assert Path("alone/results.md").exists() and not Path("alone/paper.md").exists()
    shutil.copytree(tiny_run, "runs/seed-0")
    assert sorted(entry.task for entry in find_entries([Path("runs")])) == ["4-4", "4-4, novel symbols, noise"]

    def scored(*task, **options):
        found = allpairs.evaluate("runs/seed-1", *task, **FEW, **options)
        return Variant.noted(found), found["outside_training"]

    assert scored() == scored("3-4") == (("novel", "noise"), False)
    assert scored(symbols="paper") == (("paper", "noise"), True)
    assert scored("4-30", corruption="none") == (("novel", None), True)


def test_exports_note_their_variant_so_that_a_model_is_unsure_of_them(cli, tiny_run):
    cli("generate", "4-4", "--symbols=novel", "--num=3", "--dest=novel")
    cli("generate", "4-4", "--corruption=dim", "--num=3", "--dest=dim.npz")
    assert json.loads(str(np.load("dim.npz")["allpairs"]))["corruption"] == "dim"
    predicted = cli("predict", "pretrained", "novel")
    assert predicted.out.count("unsure") == 3 and "not on novel symbols" in predicted.err
    assert "not on dim" in allpairs.evaluate(tiny_run, data="dim.npz")["outside_reason"]
    cli("evaluate", tiny_run, "--data=dim.npz", "--corruption=dim", fails="cannot go with --corruption")


def test_a_run_on_a_folder_opens_without_it_and_refuses_a_changed_one(cli):
    write_symbols("letters")
    cli("train", "2-4", "--symbols=letters", "--samples=200", "--out=run", *TINY_FLAGS)
    result, scored = RunFolder(Path("run")).result(), allpairs.evaluate("run")
    assert "--symbols letters" in result["command"] and not result["official"]
    assert scored["errors"] == result["test_errors"] and scored["pairs"][0]["types"] == ["A", "K"]

    Path("letters").rename("moved")
    cli("report", "run", "--export=tables")
    assert f"user's symbols {result['symbols'].split()[1][:6]}" in Path("tables/results.md").read_text()
    assert "most confident mistakes" in Path("report.html").read_text()
    allpairs.load("run")
    cli("evaluate", "run", fails="no longer at")
    assert allpairs.evaluate("run", symbols="moved") == scored
    cli("verify", "run", "--symbols=moved")

    Path("moved").rename("letters")
    ImageOps.flip(Image.open("letters/A/0.png")).save("letters/A/0.png")
    cli("evaluate", "run", fails="have changed since the run was trained")
    cli("verify", "run", "--symbols=letters", fails="does not give the scenes of")
    cli("train", "2-4", "--symbols=letters", "--samples=200", "--out=run", *TINY_FLAGS, fails="holds another run")
    assert allpairs.evaluate("run", symbols="letters")["outside_training"]


def test_a_run_on_digits_is_reported_without_their_files(cli, monkeypatch):
    write_natural_sets(Path("data"))
    monkeypatch.setattr("allpairs.tasks.natural_files.download", lambda name: pytest.fail("a download began"))
    result = allpairs.train("2-10", symbols="digits", data_dir="data", **TINY, out="run")
    assert "--symbols digits" in result.command and "--data-dir data" in result.command
    cli("report", "run")
    cli("verify", "run", "--data-dir=data")
    assert "1-10, digits" in cli("evaluate", "run", "--task=1-10", "--data-dir=data").out


class Kept(AllPairs):
    pass


def test_runs_of_users_tasks_and_files_keep_their_variant(cli):
    own = Kept(2, 20, 76, _symbols=allpairs.tasks.alphabet_of(allpairs.task("2-2", symbols="novel")))
    allpairs.train(own, corruption="blur", **TINY, out="own")
    assert not allpairs.evaluate("own", own, corruption="blur", **FEW)["outside_training"]
    assert allpairs.evaluate("own", own, **FEW)["outside_training"]
    cli("generate", "2-2", "--num=60", "--dest=scenes.npz")
    result = allpairs.train("scenes.npz", corruption="dim", **TINY, out="files")
    assert allpairs.evaluate("files")["errors"] == result.test_errors and "--corruption dim" in result.command
    cli("verify", "files")
    rows = {row["test"]: row for row in allpairs.evaluate("files", suite=True)["suite"]}
    assert rows["fewer pairs"]["not_scored"] == "only for N-K tasks"
    assert (rows["dim"]["outside_training"], rows["blur"]["outside_training"]) == (False, True)


def test_the_suite_scores_each_change_and_appears_in_the_report(cli, tiny_run):
    shutil.copytree(tiny_run, "run")
    allpairs.evaluate("run", "2-4", suite=True, samples=4)
    assert not Path("run/suite.json").exists()  # the report's is of the run's own task
    rows = {row["test"]: row for row in json.loads(cli("evaluate", "run", "--suite", "--json").out)["suite"]}
    changes = {
        "the task itself": {},
        "fewer pairs": {"task": "2-4"},
        "twice the pairs": {"task": "8-4"},
        "wider canvas": {"size": 108},
        **{name: {"corruption": name} for name in CORRUPTIONS},
        "unseen symbols": {"symbols": "novel"},
    }
    assert list(rows) == list(changes)
    for name, options in changes.items():
        alone = allpairs.evaluate("run", **options)
        assert all(alone[key] == rows[name][key] for key in rows[name].keys() - {"test", "interval"}), name
    cli("report", "run", "--export=tables")
    assert "twice the pairs" in Path("report.html").read_text()
    assert "4-4, novel symbols" in Path("tables/suite-1-run.md").read_text()
    cli("evaluate", "run", "--suite", "--split=train", fails="cannot go with --split")


def test_the_suite_says_which_rows_a_model_cannot_take(cli):
    allpairs.train("1-4", "dense", samples=16, batch_size=8, eval_samples=8, out="run")
    lines = {line.split("  ")[0]: line for line in cli("evaluate", "run", "--suite").out.splitlines()}
    assert "cannot take this canvas" in lines["wider canvas"] and "only one pair" in lines["fewer pairs"]
    assert "%" in lines["twice the pairs"]


@pytest.mark.parametrize("quick", [[], ["--quick", "--lr=0.01"]])
def test_the_benchmark_takes_symbols_and_a_corruption(cli, in_this_process, quick):
    write_symbols("letters")
    model = f"--model={ROOT / 'examples/my_model.py'}:convolutional"
    small = "--samples=16", "--eval-samples=8", "--seeds=1", "--up-to=2", "--track=curriculum", "--device=cpu"
    out = cli("benchmark", model, "--symbols=letters", "--corruption=dim", "--out=b", *small, *quick).out
    assert "user's symbols" in out and "(reference)" not in out and ("unseen symbols" in out) != bool(quick)
    assert all(entry.config.request.corruption == "dim" for entry in find_entries([Path("b")]))
