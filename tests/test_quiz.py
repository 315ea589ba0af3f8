"""The quiz, taken in a real browser."""

import base64
import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import write_symbols
from PIL import Image
from playwright.sync_api import sync_playwright

import allpairs


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.mark.parametrize(
    ("width", "height", "options"), [(375, 667, {}), (1280, 720, {"symbols": "letters", "corruption": "noise"})]
)
def test_a_person_takes_the_quiz(cli, browser, width, height, options):
    (write_symbols("letters") / "A").rename("letters/<!--<script> <b>A")
    flags, touch = [f"--{key}={value}" for key, value in options.items()], width < 500
    *_, generate, score = cli("quiz", "4-4", "--num=5", "--start=7", *flags).out.splitlines()
    task = allpairs.task("4-4", **options)
    batch, faults = task.batch(5, 7, split="test"), []
    page = browser.new_page(viewport={"width": width, "height": height}, has_touch=touch)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.goto(Path("quiz.html").resolve().as_uri())
    assert [text.split(":")[0] for text in page.locator("figcaption").all_inner_texts()] == list(task.type_names)

    def press(button, key):
        page.tap(f"#{button}") if touch else page.keyboard.press(key)

    press("start", "Enter")
    press("yes", "ArrowRight")
    press("back", "Backspace")
    for n, (image, label) in enumerate(zip(batch.images, batch.labels, strict=True)):
        shown = Image.open(io.BytesIO(base64.b64decode(page.get_attribute("#scene", "src").split(",")[1])))
        assert np.array_equal(shown, image) and not shown.info
        box = page.locator("#yes").bounding_box()
        assert box["y"] + box["height"] <= height and page.evaluate("document.documentElement.scrollWidth") <= width
        page.clock.run_for(1000 * (n + 1))
        press(*(("yes", "y") if label != (n == 4) else ("no", "N")))
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as("answers.csv")
    assert not faults and Path("answers.csv").read_text() == page.input_value("#sheet")

    cli(*shlex.split(generate)[1:])
    scored = json.loads(cli(*shlex.split(score)[1:], "--json").out)
    assert (scored["errors"], scored["count"], scored["missing"], scored["seconds_per_scene"]) == (1, 5, 0, 3)
    cli("generate", "4-4", "--num=5", "--dest=other")
    cli("score", "answers.csv", "--data=other", fails="start=7")


def test_the_page_does_not_depend_on_the_labels(cli, monkeypatch):
    cli("quiz", "4-4", "--num=9", "--symbols=novel", "--out=a.html")
    fill = allpairs.tasks.AllPairs._fill

    def without_truth(task, batch, *given):
        fill(task, batch, *given)
        batch.labels[:], batch.types[:], batch.boxes[:] = 0, 0, 0

    monkeypatch.setattr(allpairs.tasks.AllPairs, "_fill", without_truth)
    cli("quiz", "4-4", "--num=9", "--symbols=novel", "--out=b.html")
    assert Path("a.html").read_bytes() == Path("b.html").read_bytes()
    cli("quiz", "4-4", "--out=a.html", fails="exists")
    cli("quiz", "pentomino", fails="N-K")
    cli("quiz", "4-4", "--size=2048", fails="at most 64")
