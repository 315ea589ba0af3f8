"""Models, losses and optimisers as researchers write them."""

import io
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, TINY_MODEL, StopAfter, write_natural_sets
from torch import nn

import allpairs
from allpairs import AllPairsError
from allpairs.models.counting import fast
from allpairs.runs.folder import RunFolder
from allpairs.training import estimate
from allpairs.training.signals import Interrupted

RUN = {"size": 40, "samples": 96, "batch_size": 16, "eval_samples": 20, "device": "cpu"}


def train(model, **options):
    return allpairs.train("2-2", model, **RUN | options)


def weights(result):
    return (result.folder / "model.safetensors").read_bytes()


class Net(nn.Module):
    def __init__(self, channels, size, classes, packs=lambda logits: logits, width=12):
        super().__init__()
        self.hidden, self.out, self.packs = nn.Linear(size**2, width), nn.Linear(width, classes), packs

    def forward(self, images):
        logits = self.out(self.hidden(images.flatten(1)).tanh())
        return self.packs(logits) if self.training else logits


@pytest.mark.parametrize(
    "packs", [lambda x: (x, x.sum()), lambda x: {"logits": x}, lambda x: namedtuple("Out", "aux logits")(None, x)]
)
def test_auxiliary_outputs_in_training(packs):
    assert weights(train(lambda *shape: Net(*shape, packs))) == weights(train(Net))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": lambda *shape: Net(*shape, lambda x: (x[:, :1], x))}, r"in training .* shape \(8, 2\)"),
        ({"model": lambda *shape: Net(*shape, lambda x: None)}, "must return logits"),
        ({"model": lambda *shape: Net(*shape, lambda x: x.detach())}, "backward pass fails"),
        ({"extra_loss": lambda *_: None}, "not None"),
        ({"extra_loss": lambda model, images, labels, logits: logits}, r"not shape \(8, 2\)"),
        ({"extra_loss": lambda logits: logits}, "extra loss fails in a training step: TypeError"),
        ({"optimizer": lambda each: (torch.optim.SGD(each), None)}, "returned tuple"),
        ({"optimizer": torch.optim.SparseAdam}, "optimizer fails in a training step"),
    ],
)
def test_mistakes_get_a_message_before_a_folder_is_made(options, cause):
    with pytest.raises(AllPairsError, match=cause):
        train(**{"model": Net} | options)
    assert not Path("runs").exists()


def test_a_loss_that_turns_to_none_later_gets_the_same_message():
    with pytest.raises(AllPairsError, match="not None"):
        train(Net, extra_loss=lambda model, images, labels, logits: None if len(labels) == 16 else 0)


def test_the_stored_command_names_local_data(tmp_path):
    write_natural_sets(tmp_path / "my data")
    result = allpairs.train("mnist", "dense", samples=8, data_dir="my data")
    assert "--data-dir 'my data'" in result.command


def test_a_loss_for_each_scene_is_averaged():
    each, mean = (
        train(Net, extra_loss=lambda model, images, labels, logits, reduce=reduce: reduce(logits[:, 0] ** 2))
        for reduce in (lambda x: x, torch.mean)
    )
    assert weights(each) == weights(mean) != weights(train(Net))


def test_a_loss_that_needs_the_whole_batch():
    assert train(Net, extra_loss=lambda model, images, labels, logits: logits[:, 0].topk(10).values.sum()).samples == 96


def test_an_optimiser_that_needs_a_closure_trains_and_resumes():
    def lbfgs(parameters):
        return torch.optim.LBFGS(parameters, np.float32(1), max_iter=3, line_search_fn="strong_wolfe")

    options = {"optimizer": lbfgs, "train_set": 16, "recipe_options": {"warmup_steps": 0}}
    whole = train(Net, **options)
    with pytest.raises(Interrupted):
        train(Net, **options, out="parts", callbacks=[StopAfter(2)])
    assert weights(train(Net, **options, out="parts")) == weights(whole)
    assert RunFolder(whole.folder).metrics()[-1]["train_accuracy"] > 0.8


class Spectral(nn.Module):
    def __init__(self, channels, size, classes):
        super().__init__()
        self.filter = nn.Parameter(torch.ones(size, size // 2 + 1, dtype=torch.complex64))
        self.linear = nn.Linear(size**2, classes)

    def forward(self, images):
        return self.linear(torch.fft.irfft2(torch.fft.rfft2(images) * self.filter).flatten(1))


@pytest.mark.parametrize("recipe", ["plain", "strict", "paper"])
def test_complex_parameters_are_trained_and_stored(recipe):
    assert allpairs.load(train(Spectral, recipe=recipe).folder, Spectral).filter.imag.abs().max() > 0


def test_numpy_and_torch_scalars_are_the_numbers_that_they_hold():
    plain = train(Net, lr=0.01, seed=1, minutes=9.5, model_options={"width": 8}, recipe_options={"compile": False})
    options = {"model_options": {"width": torch.tensor(8)}, "recipe_options": {"compile": np.False_}}
    numbers = {"lr": np.float32(0.01), "seed": np.int8(1), "minutes": np.float32(9.5), "size": np.int64(40)}
    assert train(Net, **options, **numbers, samples=np.float64(96), batch_size=np.int32(16)) == plain


class Decoder(allpairs.Loss):
    """Reads a scene's ink from the model's features."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(12, 1)

    def active(self, progress):
        return progress < 0.8

    def forward(self, model, batch, output):
        assert torch.equal(model.out(output.features), output.logits)
        return (self.linear(output.features)[:, 0] - batch.images.mean((1, 2, 3))) ** 2


def test_a_loss_object_sees_features_trains_its_parameters_and_resumes():
    loss = Decoder()
    first = loss.linear.weight.clone()
    whole = train(Net, extra_loss=[loss, lambda *_: 0.0])
    with pytest.raises(Interrupted):
        train(Net, extra_loss=[loss, lambda *_: 0.0], out="parts", callbacks=[StopAfter(2)])
    assert weights(train(Net, extra_loss=[loss, lambda *_: 0.0], out="parts")) == weights(whole) != weights(train(Net))
    trained = torch.load("parts/state.pt", weights_only=True)["losses"]["0.extra_0.linear.weight"]
    assert torch.equal(loss.linear.weight, first) and not torch.equal(trained, first)


def test_the_strict_recipe_keeps_its_agreement_loss_for_a_counting_model_and_says_when_it_cannot():
    ours = train(None, recipe="strict", model_options=TINY_MODEL)
    own = train(lambda *shape: fast(*shape, sparse=True, **TINY_MODEL), recipe="strict")
    loaded = allpairs.load(own.folder, lambda *shape: fast(*shape, sparse=True, **TINY_MODEL))
    torch.testing.assert_close(loaded.state_dict(), allpairs.load(ours.folder).state_dict())
    assert own.recipe == ours.recipe == "strict"
    assert train(Net, recipe="strict").recipe == train("dense", recipe="strict").recipe == "strict without agreement"
    with pytest.raises(AllPairsError, match="is for a CountingNet"):
        train(Net, recipe="strict", recipe_options={"agreement_until": 0.5})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("4-4 --data-dir=.", "--data-dir is for mnist"),
        ("4-4 --csv=labels.csv", "for a folder of images"),
        ("4-4 --samples=100 --recipe-option=samples=200", "samples is given twice"),
        ("4-4 --lr=0.1 --recipe-option=lr=0.2", "lr is given twice"),
        ("4-4 --optimizer=adam --recipe-option=optimizer=muon", "optimizer is given twice"),
        ("4-4 --model-option=types=8 --model-option=types=9", "types is given twice"),
        ("4-4 --recipe=plain --recipe-option=momentum=0.5", "no effect without the muon"),
        ("4-4 --recipe=plain --recipe-option=replay_from=0.5", "no effect without a replay_share"),
        ("4-4 --recipe-option=agreement_gap=8", "no effect without an agreement_until"),
        ("4-4 --optimizer=own.py:sgd --recipe-option=weight_decay=0.1", "leave out weight_decay"),
    ],
)
def test_an_option_is_used_or_refused(cli, arguments, cause):
    Path("own.py").write_text("from torch.optim import SGD as sgd")
    cli("train", *arguments.split(), fails=cause)


def test_samples_as_a_recipe_option_limit_a_run_in_minutes():
    assert allpairs.train("4-4", **TINY | {"samples": None}, minutes=5, recipe_options={"samples": 48}).samples == 48


LEARNED_QUERY = """
import torch
from torch import nn

class Pooling(nn.Module):
    def __init__(self, channels, size, classes):
        super().__init__()
        self.patches, self.query = nn.Conv2d(channels, 8, 16, 16), nn.Parameter(torch.randn(1, 1, 8))
        self.attention = nn.MultiheadAttention(8, 2, batch_first=True)

    def forward(self, images):
        tokens = self.patches(images).flatten(2).mT
        return self.attention(self.query.expand(len(images), -1, -1), tokens, tokens)[0][:, 0, :2]
"""


def test_an_estimate_never_stops_a_run(cli, monkeypatch):
    Path("m.py").write_text(LEARNED_QUERY)
    command = "train", "2-2", "--model=m.py:Pooling", "--samples=8", "--eval-samples=8"
    assert ": about" in cli(*command).err
    monkeypatch.setattr(estimate, "FlopCounterMode", io.BytesIO)
    assert ": about" not in cli(*command, "--seed=1").err
