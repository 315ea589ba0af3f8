"""The scripts that the docs name run, with their work cut to almost nothing. No test reads a timing's value."""

import importlib
import inspect
import json
import re
import shutil
from pathlib import Path

import pytest
from conftest import ROOT, python, write_natural_sets

import allpairs

DOCUMENTED = {
    tuple(words.split())
    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md"))
    for words in re.findall(r"^python ([^#\n]*)", page.read_text("utf-8"), re.MULTILINE)
}


@pytest.fixture
def benchmark(monkeypatch):
    """Imports one, with a timer that does the work once."""

    def once(work, items, *timing, **named):
        work()
        return 1.0

    def load(name):
        monkeypatch.setattr(module := importlib.import_module(name), "best_rate", once, raising=False)
        return module

    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return load


def test_every_documented_script_has_a_test_here_and_takes_its_arguments(benchmark):
    for script, *arguments in DOCUMENTED:
        assert f"test_{Path(script).stem}" in globals(), script
        if script in ("benchmarks/interfaces.py", "benchmarks/plumbing.py"):
            assert set(arguments) <= benchmark(Path(script).stem).PARTS.keys()


def test_generator(benchmark, monkeypatch):
    script, task = benchmark("generator"), allpairs.task("4-4")
    monkeypatch.setattr(script, "PNG_FILES", 4)
    assert script.ours(task, 2, 8) == script.to_png(task) == 1
    monkeypatch.setattr(script, "MANY_TYPES", 5)
    write_natural_sets(Path("data"))
    assert [row[-1] for row in script.variants(Path("data"))] == ["1"] * 12


@pytest.mark.parametrize(
    "part", ["own_data", "loaders", "exports", "inference", "own_files", "variants", "answers", "diagnostics"]
)
def test_interfaces(benchmark, monkeypatch, tmp_path, part):
    script, train = benchmark("interfaces"), allpairs.train
    monkeypatch.setattr(script, "TASKS", [allpairs.task("1-2", 32), allpairs.task("1-3", 32)])
    monkeypatch.setattr(
        allpairs, "train", lambda task, **named: train(task, **named | {"samples": 8, "eval_samples": 8})
    )
    small = {"count": {"own_files": 20, "answers": 4, "diagnostics": 1}.get(part, 64), "rounds": 1}
    taken = inspect.signature(script.PARTS[part]).parameters
    rows = [
        script.cells(*row) for row in script.PARTS[part](tmp_path, **{key: small[key] for key in small if key in taken})
    ]
    assert rows and all(len(row) == 5 and row[2] for row in rows)


@pytest.mark.parametrize("part", ["generator", "sparse_product", "png", "muon"])
def test_plumbing(benchmark, part):
    assert [row[-1] for row in benchmark("plumbing").PARTS[part]()][:1] == [1]


def test_novel():
    assert "the matcher: the label" in python(ROOT / "benchmarks/novel.py", 2)


def test_training(benchmark):
    script = benchmark("training")
    assert len(script.rates(script.CASES["fast"] | {"samples": 48, "batch_size": 16, "device": "cpu"})) == 3


def test_typenet(benchmark):
    script = benchmark("typenet")
    assert [script.rate("typenet-small", work, True, False) for work in (script.train, script.predict)] == [1, 1]


def test_winograd(benchmark):
    script = benchmark("winograd")
    assert list(script.rates("convnet", script.train, 2)) == [1, 1]


def test_unsure(benchmark):
    script = benchmark("unsure")
    assert len(script.row(ROOT / "records/4-4-cpu/seed-0", 2, "validation", False)) == 4 + len(script.ALTERATIONS)


def test_other_rules():
    python(ROOT / "records/other_rules.py", 40)
    for name in ("threes.npz", "more-circles.npz"):
        assert set(allpairs.task(name).batch(32).labels) == {0, 1}


def test_evaluate():
    scores = json.loads((ROOT / "records/evaluations.json").read_text())
    Path("evaluations.json").write_text(json.dumps([each for each in scores if each["task"] != "3-3"]))
    python(shutil.copy(ROOT / "records/evaluate.py", "."), 10)
    added = json.loads(Path("evaluations.json").read_text())[-1]
    assert (added["run"], added["task"], added["count"], added["errors"]) == ("pretrained", "3-3", 10, 0)


def test_glyphs():
    python(ROOT / "examples/glyphs.py")
    assert allpairs.task("4-8", symbols="glyphs").type_names == tuple("ABCDEFGH")
