"""With L labels, a learner sees the labels of the first L training scenes and no others."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import TINY, StopAfter
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import allpairs
from allpairs import AllPairsError
from allpairs.data.labels import UNLABELLED, Drawn, TrainingSet, labelled_positions
from allpairs.evaluation.verify import verify
from allpairs.reporting.diagnosis import advice
from allpairs.reporting.finding import find_entries
from allpairs.training.signals import Interrupted

TASK = allpairs.task("2-2", 40)
SMALL = {"samples": 320, "batch_size": 16, "eval_samples": 20, "device": "cpu"}


def linear(channels, size, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(size**2, classes))


class Spy(allpairs.Loss):
    seen = []  # noqa: RUF012

    def forward(self, model, batch, output):
        Spy.seen += zip((255 * batch.images[:, 0]).round().byte().numpy(), batch.labels.tolist(), strict=True)
        return output.logits.new_zeros(())


def indices_and_labels(seen, seed=0):
    first = TASK.batch(400, seed=seed)
    index = {image.tobytes(): n for n, image in enumerate(first.images)}
    found = np.array([(index[image.tobytes()], label) for image, label in seen])
    assert (found[:, 1] == np.where(found[:, 0] < 10, first.labels[found[:, 0]], UNLABELLED)).all()
    return found.T


def test_a_loss_of_the_users_gets_few_labels_and_many_scenes():
    result = allpairs.train(TASK, linear, **SMALL, labels=10, extra_loss=Spy, seed=3)
    indices, labels = indices_and_labels(Spy.seen[-320:], seed=3)
    assert (labels.reshape(-1, 16)[:, :8] >= 0).all()
    assert (result.labels, result.scenes, result.samples) == (10, len(set(indices)), 320) and result.scenes == 160


def test_without_such_a_loss_only_the_labelled_scenes_are_drawn():
    result = allpairs.train(TASK, "dense", **SMALL, labels=10)
    assert (result.labels, result.scenes) == (10, 10) and "--labels 10" in result.command
    assert verify(result.folder, device="cpu").contradictions == []
    assert find_entries([result.folder])[0].task == "2-2, 40 pixels, 10 labels"
    assert "--recipe count" in advice(find_entries([result.folder])[0].runs[0])


@pytest.mark.parametrize(("share", "scenes"), [(None, 160), (0, 320), (1, 10)])
def test_a_loop_of_the_users(share, scenes):
    options = {"name": "mine", "samples": 320, "batch_size": 16, "eval_samples": 20, "labels": 10}
    run = allpairs.metered(TASK, lambda images: np.zeros((len(images), 2)), **options, labelled_share=share)
    seen = [pair for images, labels in run for pair in zip(np.uint8(np.rint(255 * images[:, 0])), labels, strict=True)]
    result = run.finish()
    assert (result.labels, result.scenes) == (10, scenes) and len(set(indices_and_labels(seen)[0])) == scenes


class WrongAfterTen(type(TASK)):
    def _fill(self, batch, indices, key, split):
        super()._fill(batch, indices, key, split)
        batch.labels[:] ^= (indices >= 10) | (split != "train")


def test_the_other_labels_change_no_weight():
    a, b = (allpairs.train(task, **TINY, labels=10) for task in (TASK, WrongAfterTen(2, 2, 40)))
    assert (b.recipe, b.model, b.labels) == ("count", "counter", 10) and a.test_errors + b.test_errors == 50
    torch.testing.assert_close(*(allpairs.load(each.folder).state_dict() for each in (a, b)), atol=0, rtol=0)


def test_the_counting_recipe_resumes_bit_for_bit_and_verifies():
    options = TINY | {"labels": 20, "samples": 800, "recipe_options": {f"{n}.batch_size": 16 for n in (2, 3, 4)}}
    whole = allpairs.train("4-4", **options, out="whole")
    for steps in (3, 5, 2, 10, 8):  # within phases, and at their ends
        with pytest.raises(Interrupted):
            allpairs.train("4-4", **options, out="parts", callbacks=[StopAfter(steps)])
    parts = allpairs.train("4-4", **options, out="parts")
    assert (parts.samples, parts.scenes, parts.labels, parts.track) == (800, whole.scenes, 20, "strict")
    assert Path("parts/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    assert verify("parts", device="cpu").contradictions == []


def test_with_all_labels_every_distinct_scene_counts_as_one(tiny_run):
    result = json.loads((tiny_run / "result.json").read_text())
    assert 200 < result["labels"] == result["scenes"] <= result["samples"]
    assert allpairs.train(TASK, "dense", **SMALL, train_set=30).scenes == 30


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": 1}, "the number of labels"),
        ({"labels": 50, "train_set": 40}, "the number of labels"),
        ({"labels": 10, "recipe": "fast"}, "cannot follow a curriculum"),
        ({"recipe_options": {"labelled_share": 0.5}}, "no effect without --labels"),
        ({"recipe": "count", "model": "dense"}, "needs the model counter"),
    ],
)
def test_what_cannot_be_run_is_refused(options, cause):
    with pytest.raises(AllPairsError, match=cause):
        allpairs.train("4-4", **SMALL, **options)
    assert not Path("runs").exists()


@given(st.integers(2, 60), st.none() | st.integers(60, 200), st.floats(0, 1), st.lists(st.integers(1, 40), max_size=12))
def test_the_distinct_scenes_are_counted_exactly(labels, length, share, batches):
    scenes, drawn, seen, samples = TrainingSet(5, length, labels), Drawn(), set(), 0
    for rows in batches:
        labelled = labelled_positions(share, samples, rows)
        positions = np.concatenate([labelled, drawn.fresh + np.arange(rows - len(labelled))])
        indices, drawn, samples = scenes.indices(positions), drawn.after(positions), samples + rows
        assert len(indices) == rows and (indices[: len(labelled)] < labels).all()
        seen |= set(indices.tolist())
    assert scenes.distinct(drawn) == len(seen)
