"""Every command and program in the README and docs runs, at a small scale."""

import itertools
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import ROOT, write_natural_sets, write_symbols

import allpairs
from allpairs.studies import launcher

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SMALL = "--samples=12", "--eval-samples=8", "--device=cpu"
SHRINKING = {
    "train": SMALL,
    "benchmark": (*SMALL, "--seeds=1", "--up-to=2", "--jobs=1"),
    "study": ("--scale=1e-8", "--seeds=1", "--device=cpu", "--jobs=1"),
    "generate": ("--num=24",),
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def like_a_checkout(tmp_path):
    shutil.copytree(ROOT / "examples", "examples")
    Path("records").symlink_to(ROOT / "records")
    write_natural_sets(tmp_path / "data")
    shutil.copytree(write_symbols("letters"), "glyphs")
    Path("answers.csv").write_text("file,answer\n000012.png,yes\n")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands(cli, monkeypatch, in_this_process, page):
    monkeypatch.setattr(launcher.Launcher, "_on_cluster", lambda self, jobs, logs: self._locally(jobs))
    for line in "".join(blocks(page, "sh")).replace("\\\n", "").splitlines():
        words = shlex.split(line, comments=True)
        if words[0] == "torchrun":  # as one process; two are tested with the interruptions
            words = words[words.index("allpairs") :]
        if words[0] == "make":
            subprocess.run([*words, "--dry-run"], cwd=ROOT, check=True, capture_output=True)
        elif words[0] not in ("pip", "python"):  # installing and scripts have their own tests
            assert words[0] == "allpairs"
            on_a_task = words[1] == "evaluate" and "--data" not in words
            cli(*words[1:], *(["--eval-samples=8"] if on_a_task else SHRINKING.get(words[1], ())))


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_programs(monkeypatch, page):
    train, metered, stream, evaluate = allpairs.train, allpairs.metered, allpairs.stream, allpairs.evaluate
    small = {"samples": 12, "eval_samples": 8}
    monkeypatch.setattr(allpairs, "train", lambda *given, **named: train(*given, **named | small))
    monkeypatch.setattr(allpairs, "metered", lambda *given, **named: metered(*given, **named | small))
    monkeypatch.setattr(allpairs, "evaluate", lambda *given, **named: evaluate(*given, **named | {"samples": 8}))
    monkeypatch.setattr(
        allpairs, "stream", lambda *given, **named: itertools.islice(stream(*given, **named | {"batch_size": 4}), 2)
    )
    names = {"__name__": "__main__"}
    for program in blocks(page, "python"):
        exec(program, names)
    assert names["allpairs"] is allpairs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
