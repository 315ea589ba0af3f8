"""A user's task, or data, works wherever a built-in task does."""

import gc
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import ROOT, TINY, TINY_FLAGS
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.data import DataLoader

import allpairs
from allpairs import AllPairsError
from allpairs.runs.folder import RunFolder
from allpairs.tasks import AllPairs

MORE_DOTS = f"{ROOT}/examples/my_task.py:MoreDots"
RUN = {"samples": 64, "batch_size": 16, "eval_samples": 20, "device": "cpu"}


def linear(channels, size, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(channels * size**2, classes))


class Tints(allpairs.Task):
    channels, classes = 3, 3

    def __init__(self, strength=0.5, size=4):
        self.strength, self.size, self.name = strength, size, "tints"

    def scene(self, rng):
        image, label = rng.random((3, self.size, self.size)) / 2, rng.integers(3)
        image[label] += self.strength
        return image, label


@given(st.lists(st.integers(0, 299), min_size=1), st.integers(0, 2**64 - 1))
def test_scenes_are_pure_functions_of_split_seed_and_index(indices, seed):
    task = Tints()
    assert np.array_equal(task.take(indices, seed).images, task.batch(300, seed=seed).images[indices])
    test, same, other = task.batch(9, split="test"), task.batch(9, seed=seed, split="test"), task.batch(9, seed=seed)
    assert np.array_equal(test.images, same.images) and not np.array_equal(test.images, other.images)


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_loaders_take_an_object_or_a_file():
    assert torch.equal(next(allpairs.stream(Tints(), 5))[0][3], allpairs.dataset(Tints())[3][0])
    _, labels = next(iter(DataLoader(allpairs.dataset(MORE_DOTS), 40, num_workers=1, multiprocessing_context="spawn")))
    assert labels.tolist() == allpairs.task(MORE_DOTS).batch(40).labels.tolist()


def test_a_task_object_is_trained_on_scored_and_told_from_another():
    result = allpairs.train(Tints(), linear, **RUN | {"samples": 4000}, lr=0.1)
    assert (result.task, result.track, result.test_errors, result.official) == ("tints", "strict", 0, False)
    assert allpairs.evaluate(result.folder, Tints(), model=linear)["errors"] == 0
    assert allpairs.train(Tints(), linear, **RUN | {"samples": 4000}, lr=0.1) == result
    with pytest.raises(AllPairsError, match="its task differs"):
        allpairs.train(Tints(0.499), linear, **RUN | {"samples": 4000}, lr=0.1, out=result.folder)


def test_a_users_loop_is_metered_on_a_task_object(cli):
    run = allpairs.metered(Tints(), lambda images: images.mean((2, 3)), name="means", samples=10, eval_samples=30)
    assert sum(len(labels) for _, labels in run) == 10 and run.finish().test_errors == 0
    cli("report", "runs")
    assert "tints" in Path("report.html").read_text("utf-8")


class Dim(AllPairs):
    def _fill(self, batch, indices, key, split):
        super()._fill(batch, indices, key, split)
        batch.images[:] //= 2


def test_a_subclass_of_a_builtin_task_is_itself_in_every_stage():
    brightest = {}

    def note(model, images, labels, logits):
        brightest[images.shape[-1]] = round(images.max().item(), 1)
        return 0

    result = allpairs.train(Dim(4, 4, 76), **TINY, size=72, extra_loss=note)
    assert set(brightest.values()) == {0.5} and {32, 72} <= brightest.keys()
    assert result.track == "curriculum" and not RunFolder(result.folder).config().builtin_task


def test_a_task_in_a_file_by_the_command_line_and_its_folder_runs_no_code(cli):
    Path("mine.py").write_text("open('ran', 'w').close()\n" + (ROOT / "examples/my_task.py").read_text())
    result = json.loads(cli("train", "mine.py:MoreDots", "--samples=64", *TINY_FLAGS, "--out=run", "--json").out)
    assert (result["task"], result["model"]) == ("MoreDots", "fast")
    assert (
        json.loads(cli("evaluate", "run", "--task=mine.py:MoreDots", "--json").out)["errors"] == result["test_errors"]
    )
    cli(*shlex.split(result["command"])[1:], "--out=again")
    assert Path("again/model.safetensors").read_bytes() == Path("run/model.safetensors").read_bytes()

    Path("ran").unlink()
    cli("evaluate", "run", fails="name it with --task")
    cli("report", "run")
    assert len(RunFolder(Path("run")).mistakes()) == 12 and not allpairs.load("run").training
    config = json.loads(Path("run/config.json").read_text())
    forged = {"request": config["request"] | {"task": "mine.py:MoreDots", "code": {}}, "task_description": None}
    Path("run/config.json").write_text(json.dumps(config | forged))
    cli("evaluate", "run", fails="unknown task")
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("scene", "cause"),
    [
        (lambda rng: (np.zeros((3, 4)), 0), r"shape \(3, 4\), not \(4, 4\)"),
        (lambda rng: (np.full((4, 4), 200.0), 0), r"outside \[0, 1\]"),
        (lambda rng: (np.zeros((4, 4)), 2), "label 2, not one from 0 to 1"),
        (lambda rng: np.zeros((4, 4)), "failed to draw an image and its label"),
        (lambda rng: (np.random.rand(4, 4), 0), "all its randomness from `rng`"),
    ],
)
def test_a_faulty_task_gets_a_message(scene, cause):
    with pytest.raises(AllPairsError, match=cause):
        allpairs.train(type("Faulty", (allpairs.Task,), {"size": 4, "scene": staticmethod(scene)})(), linear, **RUN)


@pytest.mark.parametrize("dest", ["scenes.npz", "scenes"])
def test_training_on_files(cli, dest):
    cli("generate", "2-2", "--size=40", "--num=100", "--dest", dest)
    command = "train", dest, "--samples=64", *TINY_FLAGS, "--out=run"
    result = json.loads(cli(*command, "--json").out)
    assert (result["task"], result["test_count"], result["official"]) == (f"data:{dest}", 10, False)
    assert shlex.split(result["command"])[2] == dest and "verified" in cli("verify", "run").out
    assert allpairs.evaluate("run")["errors"] == result["test_errors"]

    shutil.rmtree(dest) if dest == "scenes" else Path(dest).unlink()
    cli("report", "run")
    gc.collect()  # data that is still in memory would serve, by its digest
    cli("evaluate", "run", fails="no longer at")
    cli("generate", "2-2", "--size=40", "--num=100", "--seed=1", "--dest", dest)
    cli("evaluate", "run", fails="changed")
    cli(*command, fails="its data differs")
