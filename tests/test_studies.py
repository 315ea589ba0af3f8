import csv
import json
import shutil
from pathlib import Path

import pytest
from conftest import TINY, write_natural_sets

from allpairs.studies.catalogue import STUDIES
from allpairs.studies.launcher import Job, Launcher
from allpairs.studies.quick import QUICK_STUDIES
from allpairs.training import monitor


@pytest.mark.parametrize("name", STUDIES)
def test_every_study_runs_end_to_end(cli, tmp_path, in_this_process, monkeypatch, name):
    for costly in ("calibrate_run", "save_type_maps"):  # at the published size; the quick studies below run both
        monkeypatch.setattr(monitor, costly, lambda *arguments: None)
    write_natural_sets(tmp_path / "data")
    data = ["--data-dir=data"] * (name == "natural-images")
    done = cli("study", name, "--scale=1e-8", "--seeds=1", "--out=out", *data, "--device=cpu", "--jobs=1")
    assert "Estimated cost" in done.err and "not the paper's protocol" in done.out
    rows = list(csv.DictReader(Path("out/table.csv").read_text().splitlines()))
    assert [(row["row"], row["paper"]) for row in rows] == [(row.name, row.paper) for row in STUDIES[name]().rows]
    assert all(0 <= float(row["ours: test accuracy"]) <= 1 for row in rows) and Path("out/figure.pdf").stat().st_size
    shutil.rmtree("out")  # VGG's checkpoints take gigabytes


@pytest.mark.parametrize("name", QUICK_STUDIES)
def test_every_quick_study_runs_apart_from_the_full_one(cli, tmp_path, in_this_process, name):
    write_natural_sets(tmp_path / "data")
    data = ["--data-dir=data"] * (name == "natural-images")
    out = cli("study", name, "--quick", "--scale=1e-8", "--out=out", *data, "--device=cpu", "--jobs=1").out
    assert "not the paper's protocol: the quick rows" in out and all(row.name in out for row in QUICK_STUDIES[name]())
    cli("study", name, "--scale=1e-8", "--out=out", *data, fails="something other")


def test_a_study_resumes_and_adds_seeds(cli, in_this_process):
    assert all(name in cli("study").out for name in STUDIES)
    arguments = "study", "histogram", "--scale=0.002", "--out=out"
    cli(*arguments, "--seeds=1")
    first = Path("out/dense/seed-0/result.json").stat().st_mtime_ns
    assert "2 seeds" in cli(*arguments, "--seeds=2").out and Path("out/dense/seed-1/result.json").exists()
    assert Path("out/dense/seed-0/result.json").stat().st_mtime_ns == first
    cli("study", "histogram", "--scale=0.001", "--out=out", fails="something other")


def test_failed_and_crashed_runs_do_not_stop_the_others():
    Path("crash.py").write_text("import os\nos._exit(3)")
    models = "crash.py:make", "timm:nothing", "fast"
    runs = Launcher("cpu", jobs=1).run(
        [Job(Path(f"run/seed-{n}"), TINY | {"task": "2-2", "model": model}) for n, model in enumerate(models)],
        Path("logs"),
    )
    assert "died" in runs[0].failure and "no model called" in runs[1].failure and runs[2].result["samples"] == 400
    assert "died" in Path("run/seed-0/failure.txt").read_text()


def test_jobs_keep_to_the_threads_that_the_user_allows():
    (run,) = Launcher("cpu").run([Job(Path("run"), TINY | {"task": "2-2"})], Path("logs"))
    assert run.result["device"].endswith(", 1 core")


def test_submitit_runs_jobs_and_reports_failures():
    jobs = [Job(Path(f"run/{task}").resolve(), TINY | {"task": task}) for task in ("2-2", "2-99")]
    good, bad = Launcher("cpu", cluster="local").run(jobs, Path("logs"))
    assert good.result["samples"] == 400 and "number of types" in bad.failure


PRE_EMPTED_ONCE = """
import pathlib, signal

def loss(model, images, labels, logits):
    if not (mark := pathlib.Path(__file__).with_name("pre-empted")).exists():
        mark.touch()
        signal.raise_signal(signal.SIGUSR2)  # as Slurm does
    return 0 * logits.sum()
"""


def test_a_pre_empted_job_is_requeued_and_finishes(tmp_path):
    Path("once.py").write_text(PRE_EMPTED_ONCE)
    job = Job(tmp_path / "run", TINY | {"task": "2-2", "extra_loss": f"{tmp_path}/once.py:loss"})
    (run,) = Launcher("cpu", cluster="local").run([job], Path("logs"))
    assert Path("pre-empted").exists() and run.result["samples"] == 400


ORACLE = """
import torch, allpairs
from allpairs.kernels.floats import as_floats

class Remembers(torch.nn.Module):
    "Knows the held-out scenes of 2-2 by heart, and no others."
    def __init__(self, channels, size, classes):
        super().__init__()
        self.unused = torch.nn.Parameter(torch.zeros(()))
        batches = [allpairs.task("2-2").batch(40, split=split) for split in ("validation", "test")]
        self.known = {image.tobytes(): label for batch in batches for image, label in zip(batch.images, batch.labels)}

    def forward(self, images):
        labels = [self.known.get((255 * image).round().byte().numpy().tobytes(), 0) for image in images]
        return torch.eye(2)[labels] + self.unused
"""


def test_the_ladder_stops_at_the_first_task_that_is_not_solved(cli, in_this_process):
    Path("oracle.py").write_text(ORACLE)
    flags = "--seeds=2", "--samples=64", "--batch-size=8", "--eval-samples=40", "--out=out", "--device=cpu", "--jobs=1"
    out = cli("benchmark", "--model=oracle.py:Remembers", *flags).out
    assert json.loads(Path("out/benchmark.json").read_text())["largest_solved"] == {
        "strict": "2-2",
        "curriculum": "2-2",
    }
    assert {path.parent.name for path in Path("out").glob("*/seed-1")} == {
        f"{track}-{n}-{n}" for track in ("strict", "curriculum") for n in (2, 3)
    }
    assert all(text in out for text in ("twice the pairs", "wider canvas", "clutter", "Unofficial", "100% (91.19–100)"))
