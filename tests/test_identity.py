"""A run is told from another by what the user's code is and does, and a model is checked when it is loaded."""

import json
import os
import shlex
import shutil
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from conftest import ROOT, StopAfter, python
from torch import nn
from torch.nn import functional

import allpairs
from allpairs import AllPairsError
from allpairs.runs.folder import RunFolder
from allpairs.training.signals import Interrupted

RUN = {"size": 40, "samples": 64, "batch_size": 16, "eval_samples": 20, "device": "cpu"}
STORED = ROOT / "tests" / "stored" / "version-1"


def train(model, **options):
    return allpairs.train("2-2", model, **RUN | options)


class Applies(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, features):
        return self.function(features)


class Reversal(torch.autograd.Function):
    @staticmethod
    def forward(context, features, strength):
        context.strength = strength()
        return features.view_as(features)

    @staticmethod
    def backward(context, gradient):
        return context.strength * gradient, None


def net(middle=nn.ReLU, width=8):
    return lambda channels, size, classes: nn.Sequential(
        nn.Flatten(), nn.Linear(size**2, width), middle(), nn.Linear(width, classes)
    )


def with_attribute(value):
    layer = nn.ReLU()
    layer.settings = Namespace(warm_up=value)
    return layer


def scaled_start(factor):
    def make(*shape):
        model = net()(*shape)
        model[1].weight.data *= factor
        return model

    return make


SWEEPS = {
    "a width in an object": lambda n: {"model": net(width=Namespace(width=np.int64(4 + n)).width)},
    "an activation": lambda n: {"model": net(lambda: Applies(lambda x: (torch.relu, functional.gelu)[n](x)))},
    "a dropout rate": lambda n: {"model": net(lambda: Applies(lambda x: functional.dropout(x, 0.1 + n / 1000, False)))},
    "a bound that is not reached": lambda n: {"model": net(lambda: Applies(lambda x: x.clamp(max=100.0 + n)))},
    "a backward pass": lambda n: {"model": net(lambda: Applies(lambda x: Reversal.apply(x, lambda: 1 + n / 2)))},
    "a setting for later": lambda n: {"model": net(lambda: with_attribute(1000 + n))},
    "the first weights": lambda n: {"model": scaled_start(1 + n / 100)},
    "Adam's beta": lambda n: {"optimizer": lambda each: torch.optim.Adam(each, betas=(0.9, 0.99 + n / 1000))},
    "the parameters optimised": lambda n: {"optimizer": lambda each: torch.optim.SGD(list(each)[n::2], 0.1)},
    "a tiny coefficient": lambda n: {"extra_loss": lambda m, x, y, logits: (1 + n) * 1e-9 * logits.square().mean()},
    "a tensor in a closure": lambda n: {
        "extra_loss": lambda m, x, y, logits, w=torch.tensor([1, 1 + n / 100]): functional.cross_entropy(logits, y, w)  # noqa: B008
    },
}


@pytest.mark.parametrize("sweep", SWEEPS.values(), ids=SWEEPS)
def test_each_point_of_a_sweep_gets_its_own_run_and_finds_it_again(sweep):
    first, second = (train(**{"model": net()} | sweep(n)).folder for n in (0, 1))
    written = (first / "result.json").stat().st_mtime_ns
    assert first != second and train(**{"model": net()} | sweep(0)).folder == first
    assert (first / "result.json").stat().st_mtime_ns == written
    with pytest.raises(AllPairsError, match="holds another run"):
        train(**{"model": net()} | sweep(1), out=first)


def test_seeds_of_one_model_share_a_setting_and_other_models_do_not():
    first, second, other = (
        RunFolder(train(model, seed=seed).folder).config()
        for model, seed in ((net(), 0), (net(), 1), (scaled_start(2), 1))
    )
    assert first.same_setting(second) and not first.same_setting(other)


MODEL_FILE = """
from torch import nn
from layers import POOL

def make(channels, size, classes):
    return nn.Sequential(nn.Conv2d(1, 4, 3), nn.BatchNorm2d(4), POOL(2), nn.Dropout(), nn.Flatten(), nn.LazyLinear(2))
"""


def write_model(pool="AvgPool2d", folder="my models"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "m.py").write_text(MODEL_FILE)
    Path(folder, "layers.py").write_text(f"from torch.nn import {pool} as POOL")
    return f"{folder}/m.py:make"


def test_an_imported_file_counts_and_a_comment_does_not():
    first = train(model := write_model()).folder
    Path("my models/m.py").write_text(f"# a comment\n{MODEL_FILE}")
    assert train(model).folder == first
    assert train(write_model("MaxPool2d")).folder == train(write_model("MaxPool2d", "other")).folder != first


def test_an_edit_that_first_matters_after_the_probe_gets_no_old_result():
    def write(weight):
        Path("late.py").write_text(
            "from itertools import count\nsteps = count()\n"
            f"loss = lambda m, x, y, logits: {weight} * logits.square().mean() if next(steps) > 4 else 0"
        )
        return "late.py:loss"

    first = train(net(), extra_loss=write(1)).folder
    assert train(net(), extra_loss=write(2)).folder != first == train(net(), extra_loss=write(1)).folder
    with pytest.raises(AllPairsError, match="cannot be told for certain"):
        train(net(), extra_loss=write(2), out=first)


def test_loading_refuses_another_model_with_the_same_weights():
    result = train(model := write_model())
    assert allpairs.evaluate(result.folder, model=model)["errors"] == result.test_errors
    with pytest.raises(AllPairsError, match="not the model that was trained"):
        allpairs.load(result.folder, write_model("MaxPool2d"))


def test_a_run_resumes_and_loads_with_another_processors_rounding():
    options = {"model": write_model(), "optimizer": "adam", "out": "run"}
    with pytest.raises(Interrupted):
        train(**options, callbacks=[StopAfter(2)])
    other = {"ATEN_CPU_CAPABILITY": "default", "ONEDNN_MAX_CPU_ISA": "SSE41", "MKL_CBWR": "COMPATIBLE"}
    program = f"import allpairs; print(allpairs.train('2-2', **{RUN | options}).test_errors)"
    errors = int(python("-c", program, env=os.environ | other))
    assert train(**options).test_errors == errors == allpairs.evaluate("run", model=options["model"])["errors"]


class RandomFeatures(nn.Module):
    def __init__(self, channels, size, classes, draw=torch.randn):
        super().__init__()
        self.projection, self.linear = torch.as_tensor(draw(size**2, 8)).float(), nn.Linear(8, classes)

    def forward(self, images):
        return self.linear((images.flatten(1) @ self.projection).cos())


@pytest.mark.parametrize("draw", [torch.randn, np.random.randn])
def test_random_tensors_that_are_not_saved_come_back(draw):
    def make(*shape):
        return RandomFeatures(*shape, draw)

    result = train(make, eval_samples=500)
    assert [allpairs.evaluate(result.folder, model=make)["errors"] for _ in range(2)] == [result.test_errors] * 2


def test_a_model_that_samples_in_evaluation_repeats_its_score():
    noisy = net(lambda: Applies(lambda x: x + torch.randn_like(x)))
    result = train(noisy, eval_samples=500)
    assert allpairs.evaluate(result.folder, model=noisy)["errors"] == result.test_errors


def test_a_model_that_differs_at_every_build_never_gets_an_old_result():
    def make(*shape):
        return RandomFeatures(*shape, lambda *size: np.random.default_rng().normal(size=size))

    first = train(make).folder
    assert train(make).folder != first
    with pytest.raises(AllPairsError, match="state outside its state_dict"):
        allpairs.load(first, make)


def test_unrepeatable_first_weights_resume_when_named_but_get_no_old_result():
    def make(*shape):
        return scaled_start(1 + np.random.default_rng().random())(*shape)

    with pytest.raises(Interrupted):
        train(make, out="run", callbacks=[StopAfter(2)])
    assert train(make, out="run").samples == 64
    with pytest.raises(AllPairsError, match="cannot be told for certain"):
        train(make, out="run")


def test_folders_with_the_identity_of_version_1_open_and_resume():
    for name in ("own-finished", "own-stopped"):
        shutil.copytree(STORED / name, name)
    shutil.copy(STORED / "own.txt", "own.py")
    Path("other.py").write_text(Path("own.py").read_text().replace("AvgPool", "MaxPool"))
    finished = RunFolder(Path("own-finished")).result()
    assert allpairs.evaluate("own-finished", model="own.py:make")["errors"] == finished["test_errors"]
    with pytest.raises(AllPairsError, match="not the model that was trained"):
        allpairs.load("own-finished", "other.py:make")

    assert train("own.py:make", out="own-finished").train_seconds == finished["train_seconds"]
    Path("own.py").write_text(Path("own.py").read_text().replace("0.1", "0.2"))
    with pytest.raises(AllPairsError, match="cannot be told for certain"):
        train("own.py:make", out="own-finished")

    shutil.copy(STORED / "own.txt", "own.py")
    resumed = train("own.py:make", out="own-stopped")
    assert resumed == train("own.py:make", out="own-stopped")
    weights = (allpairs.load(name, "own.py:make").state_dict() for name in ("own-stopped", "own-finished"))
    torch.testing.assert_close(*weights, atol=0.02, rtol=0)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: torch.compile(model, backend="eager"),
        nn.DataParallel,
        lambda model: nn.Sequential(
            model[0], torch.compile(model[1], backend="eager"), nn.DataParallel(model[2]), model[3]
        ),
    ],
)
def test_wrappers_leave_no_names_in_the_weights(wrap):
    def wrapped(*shape):
        return wrap(net()(*shape))

    result = train(wrapped)
    assert set(safetensors.torch.load_file(result.folder / "model.safetensors")) == net()(1, 40, 2).state_dict().keys()
    for model in (net(), wrapped):
        assert allpairs.evaluate(result.folder, model=model)["errors"] == result.test_errors


def test_the_stored_command_repeats_a_run_of_the_users_files(cli):
    model = write_model()
    Path("my models/more.py").write_text(
        "import torch\nsgd = lambda each: torch.optim.SGD(each, 0.1)\n"
        "loss = lambda m, x, y, logits: logits.square().mean()"
    )
    result = train(model, optimizer="my models/more.py:sgd", extra_loss="my models/more.py:loss")
    cli(*shlex.split(result.command)[1:], "--out=again")
    assert Path("again/model.safetensors").read_bytes() == (result.folder / "model.safetensors").read_bytes()
    assert train(model, extra_loss=lambda m, x, y, logits: 0).command is None


def test_a_folder_called_pretrained_is_not_shadowed(cli, tiny_run):
    shutil.copytree(tiny_run, "pretrained")
    cli("evaluate", "pretrained", fails="write ./pretrained")
    assert json.loads(cli("evaluate", "./pretrained", "--json").out)["task"] == "4-4"
