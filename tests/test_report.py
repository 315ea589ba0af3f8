import csv
import math
import shutil
import statistics
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import ROOT, TINY
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import allpairs
from allpairs.reporting import figures
from allpairs.reporting.diagnosis import explanation
from allpairs.reporting.finding import find_entries
from allpairs.reporting.runs import Entry, Run, quartiles
from allpairs.reporting.scores import errors_by_seed, percent
from allpairs.reporting.tables import Table, one_line

HOSTILE = "=<img src=x onerror=alert(1)> _a|b_ $x^ & 5% {"


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")
    for seed in range(3):
        allpairs.train("4-4", **TINY, seed=seed, out=root / HOSTILE / f"seed-{seed}")
    (root / HOSTILE / "seed-2" / "result.json").unlink()
    (root / HOSTILE / "seed-3").mkdir()
    (root / HOSTILE / "seed-3" / "failure.txt").write_text("<b>out of memory</b>")
    allpairs.train("2-18", **TINY, out=root / "wide")
    return root


def test_seeds_are_grouped_with_those_under_way_or_failed(runs):
    entries = {entry.name: entry for entry in find_entries([runs, runs / "wide"])}
    assert entries.keys() == {HOSTILE, "wide"}
    assert errors_by_seed(entries[HOSTILE]).endswith("under way, failed")


@pytest.mark.parametrize("width", [375, 1400])
def test_the_page_in_a_browser(cli, runs, width):
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    cli("report", runs)
    with sync_playwright() as playwright:
        page, requests = (
            playwright.chromium.launch(executable_path=chromium).new_page(viewport={"width": width, "height": 800}),
            [],
        )
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path("report.html").resolve().as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert HOSTILE in page.locator("h2").all_inner_texts() and "<b>out of memory</b>" in page.inner_text("body")
        assert page.locator(".heat td").count() == 7 + 154 and page.locator(".maps").count() == 2
        assert page.locator(".mistakes img").count() == 16 and "0.867 ± 0.078" in page.inner_text("body")
        assert (
            page.locator("table").first.locator("th").count() == 8 and page.locator("img[alt^=Training]").count() == 2
        )
        assert not (folded := page.get_by_text("hardware", exact=True).first).is_visible()
        page.click("summary")
        assert folded.is_visible() and page.evaluate("document.documentElement.scrollWidth") <= width


def test_figures_and_tables_as_files(cli, runs):
    cli("report", runs, "--export", "files")
    assert Path("files/4-4-by-samples.pdf").read_bytes().startswith(b"%PDF")
    assert [len(list(Path("files").glob(f"{kind}-*.png"))) for kind in ("errors", "training", "type-maps")] == [2] * 3
    assert not Path("files/ladder.csv").exists()
    accuracies = [result["test_accuracy"] for result in find_entries([runs / HOSTILE])[0].results]
    mean, deviation = statistics.mean(accuracies), statistics.stdev(accuracies)
    assert rf"{mean:.4f} $\pm$ {deviation:.4f}" in Path("files/results.tex").read_text()
    assert f"'{HOSTILE}" in [row[0] for row in csv.reader(Path("files/results.csv").read_text().splitlines())]
    assert r"\_a\textbar{}b\_ \$x\textasciicircum{} \& 5\% \{" in Path("files/results.tex").read_text()


@pytest.mark.parametrize("file", ["table.tex", "paper.tex"])
def test_latex_compiles_alone_and_within_a_paper(file):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")
    texts = [HOSTILE, "[a] *b* ~c \\d #e --f", "é ő ß ð ą λ Ω 模型 🙂 … ∞ ± 1–2 3×4"]
    Table(["entry"], [[text] for text in texts], texts[-1]).save(Path(), "table")
    Path("paper.tex").write_text(r"\documentclass{article}\begin{document}\input{table}\typeout{AFTER}\end{document}")
    done = subprocess.run(["pdflatex", "-interaction=nonstopmode", file], capture_output=True, errors="replace")
    assert done.returncode == 0 and "(1 page" in done.stdout and ("AFTER" in done.stdout) == (file == "paper.tex")


def test_names_and_columns(cli, runs, monkeypatch):
    monkeypatch.setattr(figures, "rendered", lambda figure, kind: b"")
    cli("report", runs, "--name", f"{HOSTILE}=lr=0.1", "--columns=Name, errors-by-seed,samples_to_99", "--export=a")
    header, first, second = csv.reader(Path("a/results.csv").read_text("utf-8").splitlines())
    assert (header, first[0], second[0]) == (["entry", "errors by seed", "samples to 99%"], "lr=0.1", "wide")
    cli("report", runs / "wide", "--name=Ours", "--out=b.html")
    assert "<h2>Ours</h2>" in Path("b.html").read_text("utf-8")
    for option, cause in {
        "--name=Ours": "several entries",
        "--name=narrow=Ours": "no entry",
        "--columns=entry,speed": "no column 'speed'",
        "--columns=entry,task,track,model,recipe,samples,seconds,solved,labels": "at most 8",
    }.items():
        cli("report", runs, option, "--out=c.html", fails=cause)


def test_training_curves_leave_gaps_and_keep_phases_apart():
    run = Run.read(ROOT / "records/7-7-strict/seed-0")
    config = replace(run.config, recipe=replace(run.config.recipe, phases=run.config.recipe.phases * 2))
    values = [(0, -3.0, None), (0, -8.0, None), (1, 0.5, 0.7), (1, 0.1, 0.9)]
    keys = ("stage", "train_loss", "train_accuracy")
    points = [point | dict(zip(keys, each, strict=True)) for point, each in zip(run.points, values, strict=False)]
    accuracy, loss = figures.training_curves(Entry("a", [replace(run, config=config, points=points)])).axes
    assert np.array_equal(accuracy.lines[1].get_ydata(), [np.nan, np.nan, 0.7, 0.9], equal_nan=True)
    assert [list(line.get_ydata()) for line in loss.lines[:2]] == [[-3, -8], [0.5, 0.1]] and loss.get_ylim()[0] < -8


@given(st.text("ab|*_`<>[]()\\&#;~!\n", min_size=1))
def test_any_text_stays_text_in_markdown(text):
    tokens = MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(Table(["h"], [[f"x{text}x"]]).markdown())
    _, cell = (token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in cell.children] == [("text", one_line(f"x{text}x"))]


def test_a_miss_counts_as_infinite():
    assert quartiles([1, 2, 3, 4, 5]) == [2, 3, 4]
    assert quartiles([1, 3, math.inf]) == [2, 3, math.inf]
    assert quartiles([1, math.inf]) == [math.inf] * 3


def test_the_sentence_names_merged_types_and_their_plateau():
    pairs = [{"types": ["a", name], "scenes": 100, "errors": 0} for name in "bcdef"]
    merged = {"types": ["line", "angle"], "scenes": 100, "errors": 97}
    sentence = explanation({"pairs": [merged, *pairs], "errors": 100, "count": 1200})
    assert "line with angle" in sentence and "holds accuracy at 91.67%" in sentence
    assert "calls 3 of 600 true scenes false" in sentence
    assert "chance" in explanation({"pairs": pairs, "errors": 590, "count": 1200})
    assert "too few scenes" in explanation({"pairs": [merged | {"scenes": 2, "errors": 1}], "errors": 1, "count": 9})


def test_an_error_never_rounds_to_100_percent():
    assert (percent(1 - 1e-7), percent(1)) == ("99.999%", "100%")


def test_seeds_in_default_folders_are_named_after_their_setting():
    for seed in (0, 1):
        allpairs.train("2-2", **TINY, seed=seed, out=f"runs/2-2_fast_seed-{seed}")
    assert [entry.name for entry in find_entries([Path("runs")])] == ["2-2_fast"]
