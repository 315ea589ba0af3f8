"""Recipes of several phases: frozen parts, cached inputs, and how options and budgets reach them."""

from pathlib import Path

import pytest
import torch
from conftest import StopAfter
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import allpairs
from allpairs import AllPairsError
from allpairs.runs.folder import RunFolder
from allpairs.runs.recipe import Phase, Recipe
from allpairs.training.signals import Interrupted

FIRST, HEAD = {"samples": 96}, {"samples": 640, "trains": "head", "lr": 0.03, "warmup_steps": 0}


class Net(nn.Module):
    scenes_seen = 0

    def __init__(self, channels, size, classes):
        super().__init__()
        self.trunk = nn.Sequential(nn.Flatten(), nn.Linear(size**2, 40), nn.BatchNorm1d(40))
        self.head = nn.Sequential(nn.Dropout(0.01), nn.Linear(40, classes))

    def forward(self, images):
        Net.scenes_seen += len(images)
        return self.head(self.trunk(images))


def train(*phases, **options):
    options = {"size": 40, "batch_size": 16, "eval_samples": 20, "device": "cpu"} | options
    return allpairs.train("2-2", Net, recipe_options={"phases": list(phases)}, **options)


def part(result, name):
    return getattr(allpairs.load(result.folder, Net), name).state_dict()


@pytest.mark.parametrize("cache", [0, 32])
def test_a_frozen_part_stays_as_the_phase_before_left_it(cache):
    first, both = train(FIRST), train(FIRST, HEAD | {"cache": cache})
    torch.testing.assert_close(part(both, "trunk"), part(first, "trunk"), atol=0, rtol=0)
    assert not torch.equal(part(both, "head")["1.weight"], part(first, "head")["1.weight"])
    assert (both.samples, both.track, RunFolder(both.folder).metrics()[-1]["stage"]) == (736, "strict", 1)


def test_a_cache_is_computed_once_and_its_part_learns_it():
    Net.scenes_seen = 0
    result = train(FIRST, HEAD | {"cache": 32, "samples": 6400})
    assert RunFolder(result.folder).metrics()[-1]["train_accuracy"] > 0.95 and Net.scenes_seen < 500


def test_validation_in_a_cached_phase_runs_the_frozen_part_once_and_gives_the_models_own_score():
    def scenes_seen(samples):
        Net.scenes_seen = 0
        result = train(FIRST, HEAD | {"cache": 32, "samples": samples, "batch_size": 500}, eval_samples=300)
        return result, Net.scenes_seen

    (_, at_two_points), (result, at_five_points) = scenes_seen(11_000), scenes_seen(25_000)
    points, scenes = RunFolder(result.folder).metrics(), allpairs.task("2-2", 40).batch(300, split="validation")
    assert len(points) == 5 and at_five_points == at_two_points
    logits = allpairs.load(result.folder, Net)(torch.tensor(scenes.images)[:, None] / 255)
    assert points[-1]["errors"] == (logits.argmax(1).numpy() != scenes.labels).sum()


def test_a_part_can_start_afresh():
    reset = train(FIRST | {"lr": 0.1}, HEAD | {"reset": True, "lr": 0})
    torch.testing.assert_close(part(reset, "head"), part(train(FIRST | {"lr": 0}), "head"), atol=0, rtol=0)


def test_phases_resume_bit_for_bit():
    phases = FIRST, HEAD | {"cache": 48, "reset": True, "replay_share": 0.3}, FIRST
    whole = train(*phases, out="whole")
    for steps in (3, 3, 1, 20, 17, 2):  # within phases, and at their ends
        with pytest.raises(Interrupted):
            train(*phases, out="parts", callbacks=[StopAfter(steps)])
    assert train(*phases, out="parts").samples == whole.samples == 832
    assert Path("parts/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()


def test_every_phase_gets_its_turn_in_a_budget_of_minutes():
    result = train(FIRST, HEAD | {"cache": 32}, minutes=0.005)
    assert result.train_seconds >= 0.3 and RunFolder(result.folder).metrics()[-1]["stage"] == 1


@pytest.mark.parametrize(
    ("phase", "cause"),
    [
        ({"trains": "tail"}, "submodules are: trunk, head"),
        ({"trains": "trunk", "cache": 8}, "turns one tensor into the logits"),
        ({"trains": "head.0"}, "head.0 has no parameters"),
        ({"cache": 8}, "trains one submodule"),
    ],
)
def test_a_phase_that_cannot_run_is_refused_before_any_does(phase, cause):
    with pytest.raises(AllPairsError, match=cause):
        train(FIRST, phase)
    assert not Path("runs").exists()


def test_options_reach_the_phase_that_they_name():
    recipe = Recipe.of(Phase(100, 8), Phase(300, 8)).with_options({"lr": 0.1, "2.lr": 0.2, "samples": 40})
    assert [(phase.lr, phase.samples) for phase in recipe.phases] == [(0.1, 10), (0.2, 30)]
    with pytest.raises(AllPairsError, match="no phase 3"):
        recipe.with_options({"3.lr": 0.1})


@given(st.lists(st.tuples(st.integers(4, 10**7), st.booleans()), min_size=1, max_size=4), st.integers(16, 10**8))
def test_any_budget_is_shared_out_exactly(phases, samples):
    recipe = Recipe.of(*(Phase(each, 8, trains=("head",), cache=cached * each) for each, cached in phases))
    scaled = recipe.with_samples(samples)
    assert scaled.samples == samples and scaled.time_shares[-1] == 1
    assert all(phase.samples - phase.cached_scenes >= 2 for phase in scaled.phases)
