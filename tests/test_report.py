import csv
import math
import shutil
from pathlib import Path

import pytest
from conftest import TINY
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

import allpairs
from allpairs.reporting.diagnosis import explanation
from allpairs.reporting.finding import find_entries
from allpairs.reporting.runs import quartiles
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


def test_figures_and_tables_as_files(cli, runs):
    cli("report", runs, "--export", "files")
    assert Path("files/4-4-by-samples.pdf").read_bytes().startswith(b"%PDF")
    assert len(list(Path("files").glob("errors-*.png"))) == 2
    assert f"'{HOSTILE}" in [row[0] for row in csv.reader(Path("files/results.csv").read_text().splitlines())]
    assert r"\_a\textbar{}b\_ \$x\textasciicircum{} \& 5\% \{" in Path("files/results.tex").read_text()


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
