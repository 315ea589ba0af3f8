"""Runs share a row only if they differ in their seed alone, and a row says how it departs from the standard task."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, TINY

import allpairs
from allpairs.reporting import figures
from allpairs.reporting.diagnosis import advice, explanation, true_scenes
from allpairs.reporting.finding import find_entries
from allpairs.reporting.runs import Entry, Run
from allpairs.reporting.scores import COLUMNS
from allpairs.runs.folder import PRETRAINED

RECORDS = ROOT / "records"


def copy(record, to):
    return Path(shutil.copytree(RECORDS / record, to, ignore=shutil.ignore_patterns("*.safetensors")))


def cells(column, *roots):
    return [COLUMNS[column](entry) for entry in find_entries([Path(root) for root in roots or ["runs"]])]


def rows(file):
    return list(csv.DictReader(Path(file).read_text("utf-8").splitlines()))


def test_other_canvases_and_fixed_sets_show_and_stand_beside_no_standard_figure(cli):
    allpairs.train("4-4", **TINY, size=56, out="runs/small")
    copy("fixed-set-10k", "runs/fixed")
    cli("report", "runs", "--export", "files")
    assert [row["task"] for row in rows("files/results.csv")] == ["4-4, fixed set of 10k", "4-4, 56 pixels"]
    assert not [*Path("files").glob("paper.*"), *Path("files").glob("records.*")]
    assert len(list(Path("files").glob("*-by-samples.png"))) == 2 and not Path("files/4-4-by-samples.png").exists()


def test_options_show_in_the_row():
    copy("ablation-no-replay", "runs/a")
    assert "replay_share=0" in cells("recipe")[0]


def test_copies_of_a_seed_are_not_several_seeds():
    for name in ("seed-0", "seed-1", "seed-2"):
        copy("7-7-strict/seed-0", f"runs/a/{name}")
    assert cells("solved") == ["1 of 1"] * 3 and len(set(cells("entry"))) == 3


def test_rows_of_one_name_are_told_apart():
    copy("7-7-strict", "runs/old/best")
    copy("7-7", "runs/new/best")
    assert cells("entry") == ["runs/new/best/seed-0 and 4 more", "runs/old/best/seed-0 and 2 more"]


def test_seeds_under_way_are_not_misses_but_failed_ones_are():
    runs = copy("7-7-strict", "runs/a")
    for seed in (1, 2):
        (runs / f"seed-{seed}/result.json").unlink()
    assert (cells("solved"), cells("samples to 99%")) == (["1 of 1, 2 under way"], ["2.37M"])
    for seed in (1, 2):
        (runs / f"seed-{seed}/failure.txt").write_text("out of memory")
    assert (cells("solved"), cells("samples to 99%")) == (["1 of 3"], ["∞"])


def test_seeds_under_way_do_not_hold_the_curve_down():
    done = Run.read(RECORDS / "7-7-strict/seed-0")
    begun = replace(done, result=None, points=done.points[:2])
    curve = figures.curves([Entry("a", [done, begun, begun])], "samples", "").axes[0].lines[0]
    assert np.asarray(curve.get_ydata())[-1] == done.points[-1]["accuracy"]


def test_links_are_followed_once_and_cycles_end():
    runs = copy("7-7-strict", "runs/a")
    (runs / "seed-1").rename("elsewhere")
    for link, target in {"a/seed-1": "elsewhere", "0-latest": "runs/a/seed-2", "a/up": "runs", "gone": "no"}.items():
        Path("runs", link).symlink_to(Path(target).absolute())
    assert (cells("entry"), cells("solved")) == (["a"], ["3 of 3"])


@pytest.mark.parametrize("content", [b'{"model_type": "bert"}', b"[1]", b"", b"\xff\xfe// no JSON", b'{"request": 1}'])
def test_other_programs_files_are_passed_over(content):
    copy("7-7-strict", "runs/a")
    shutil.copytree(PRETRAINED, "runs/venv/allpairs/pretrained", ignore=shutil.ignore_patterns("*.safetensors"))
    for file in ("config.json", "other/config.json", "other/result.json", "a/seed-0/x/config.json", "b/failure.txt"):
        Path("runs", file).parent.mkdir(exist_ok=True)
        Path("runs", file).write_bytes(content)
    assert cells("solved") == ["3 of 3"]


@pytest.mark.parametrize("length", [0, 60])
def test_a_damaged_run_is_named(cli, length):
    config = copy("7-7-strict", "runs/a") / "seed-1/config.json"
    config.write_bytes(config.read_bytes()[:length])
    cli("report", "runs", fails="seed-1/config.json is damaged")


def test_a_model_that_always_says_false_does_not_look_solved(cli):
    run = allpairs.metered(
        "4-4", lambda x: np.tile([1, 0], (len(x), 1)), name="no", samples=8, eval_samples=60, out="r"
    )
    list(run)
    run.finish()
    cli("report", "r")
    true = int(allpairs.task("4-4").batch(60, split="test").labels.sum())
    page = Path("report.html").read_text("utf-8")
    assert f'title="true scenes: {true} of {true}">100%' in page
    assert "nearly all scenes false" in page and "--recipe" not in page


@pytest.mark.parametrize(
    ("record", "said", "unsaid"),
    [
        ("ablation-no-curriculum", "more samples", "--recipe fast"),
        ("ladder/typenet-small/strict-4-4", "--recipe fast", "heart"),
        ("fixed-set-10k", "by heart", "--recipe fast"),
        ("fixed-set-30k", "more samples", "--recipe fast"),
    ],
)
def test_advice_fits_the_run(record, said, unsaid):
    run = Run.read(RECORDS / record / "seed-0")
    sentence = explanation(run.folder.diagnosis(), advice(run))
    assert "chance" in sentence and said in sentence and unsaid not in sentence
    assert advice(replace(run, result=None)) == "The run has not finished."


def test_true_scenes_of_a_version_1_diagnosis():
    diagnosis = json.loads((ROOT / "tests/stored/version-1/default-run/diagnosis.json").read_bytes())
    labels = allpairs.task("4-4").batch(20_000, split="test").labels
    assert true_scenes(diagnosis) == {
        "scenes": labels.sum(),
        "errors": sum(mistake["answer"] == 0 for mistake in diagnosis["mistakes"]),
    }
