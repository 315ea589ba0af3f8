"""The steps of the recipe `count`, on counts that are known; and what is reported of a model's counts."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.nn import functional

import allpairs
from allpairs.data.tensors import model_input
from allpairs.evaluation.concepts import concept_scores
from allpairs.models.agreement import distant_agreement
from allpairs.models.periodicity import periodicity
from allpairs.models.rule import Rule
from allpairs.nn import CountingNet, DenseTrunk, RuleHead, SparseTrunk
from allpairs.training.unmixing import unmix


def grouped_types(scenes, groups, size, types):
    """Objects come in groups of one type, and in half of the scenes one has another type."""
    found = torch.randint(types, (scenes, groups)).repeat(1, size)
    found[::2, 0] = (found[::2, 0] + torch.randint(1, types, (scenes // 2,))) % types
    return functional.one_hot(found, types).float()


class NoisyTrunk(nn.Module):
    """Its images have a channel for each type. It mixes their sums with a nuisance, and adds noise for each object."""

    def __init__(self, types, noise):
        super().__init__()
        self.mixing, self.noise = torch.linalg.qr(torch.randn(24, 24))[0], noise

    def forward(self, images):
        counts = images.sum((2, 3))
        sums = functional.pad(counts, (0, 24 - counts.shape[1]))
        sums = sums + self.noise * torch.randn_like(sums) * (counts.sum(1, keepdim=True) / 8).sqrt()
        return sums, sums @ self.mixing


@pytest.mark.parametrize(
    ("groups", "size", "types"), [(4, 2, 4), (7, 2, 7), (3, 3, 4), (4, 2, 3), (3, 2, 2), (9, 2, 18)]
)
def test_unmixing_finds_the_types_their_unit_and_their_zero(groups, size, types):
    torch.manual_seed(100)
    objects = grouped_types(8000, groups, size, types)
    images = (objects.mT @ functional.one_hot(torch.randint(76, objects.shape[:2]), 76).float())[:, :, None]
    model = CountingNet(NoisyTrunk(types, 0.2), RuleHead(24, most_types=24)).eval()
    unmix(model, images.split(2000))
    model.trunk.noise = 0.08  # as training does between the two fits
    unmix(model, images.split(2000))
    true = 2 * objects.sum(1)[:500]  # twice as many objects as it was fitted on
    found = model.counts(2 * images[:500]).detach()
    assert found.shape == true.shape and model.head.period == (size if types > 2 else 1)
    assert (found[:, torch.cdist(true.T, found.T).argmin(1)].round() == true).float().mean() > 0.99


@pytest.mark.parametrize(
    ("size", "labels", "rule"),
    [
        (2, 100, lambda counts: (counts % 2 == 0).all(1)),
        (3, 100, lambda counts: (counts % 3 == 0).all(1)),
        (2, 1000, lambda counts: counts[:, 0] > counts[:, 1]),
    ],
)
def test_the_rule_is_learned_from_few_labels_and_holds_for_more_objects(size, labels, rule):
    torch.manual_seed(100)
    counts, more = (grouped_types(scenes, groups, size, 4).sum(1) for scenes, groups in ((labels, 4), (1000, 8)))
    head = Rule(4, 2)
    head.fit_inputs(counts)
    optimizer = torch.optim.Adam(head.parameters())
    for step in range(600):
        optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 600)
        optimizer.zero_grad()
        (functional.cross_entropy(head(counts), rule(counts).long()) + 0.002 * head.weights.abs().sum()).backward()
        optimizer.step()
    assert (head(more).argmax(1) == rule(more)).float().mean() == 1


def test_periodicity_pulls_regular_scenes_to_the_period_and_leaves_the_others():
    head = RuleHead(2, most_types=2)
    head.period.fill_(2)
    counts = torch.tensor([[2.2, 3.8]] * 3 + [[1.2, 2.8]], requires_grad=True)
    periodicity(head, counts).sum().backward()
    assert counts.grad[0, 0] > 1 and counts.grad[0, 1] < -1 and counts.grad[3].abs().max() < counts.grad[0, 0] / 4


def test_distant_cells_agree_on_a_scenes_type_and_not_on_a_symbols_form():
    torch.manual_seed(100)
    corners = torch.zeros(2, 500, 8, 8, 1)
    corners[0, :, :2, :2] = corners[0, :, -2:, -2:] = corners[1, :, :2, :2] = torch.randn(500, 1, 1, 1)
    assert distant_agreement(corners[0]) < -3 and abs(distant_agreement(corners[1])) < 1e-3


@pytest.mark.parametrize("local", [False, True])
def test_the_kernels_cells_and_their_gradients_are_torchs(local):
    torch.manual_seed(100)
    trunk, images = SparseTrunk(), model_input(torch.tensor(allpairs.task("4-4").batch(30).images))[..., :61]
    weights, found = torch.randn(30, 10, 8, 64), []
    for each in (images, images.clone().requires_grad_()):  # which the kernels do not serve
        cells = trunk.cells(each, local)
        found.append((cells, torch.autograd.grad((cells * weights).sum(), [trunk.first, trunk.layers[1]])))
    torch.testing.assert_close(*found, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("trunk", [SparseTrunk, DenseTrunk])
def test_count_maps_add_up_to_the_counts(trunk):
    model, images = CountingNet(trunk(), RuleHead()), model_input(torch.tensor(allpairs.task("4-4").batch(3).images))
    torch.testing.assert_close(model.count_maps(images).sum((2, 3)), model.counts(images), atol=1e-3, rtol=1e-3)


def test_concepts_are_scored_under_the_best_matching():
    task = allpairs.task("4-4")
    batches = [task.batch(200, split=split) for split in ("validation", "test")]
    known = {
        image.tobytes(): row for b in batches for image, row in zip(b.images, task.type_counts(b.types), strict=True)
    }

    def scores(mixing):
        return concept_scores(
            lambda images: np.array([known[each.tobytes()] for each in images]) @ mixing, task, "test", 200
        )

    shuffled = scores(np.eye(4, 6)[:, [4, 2, 0, 5, 3, 1]])
    assert (shuffled["exact_histograms"], shuffled["symbol_accuracy"], shuffled["channels"]) == (1, 1, 6)
    assert scores(np.zeros((4, 4)))["symbol_accuracy"] == 0 and scores(2 * np.eye(4))["symbol_accuracy"] == 0.5
    merged, true = scores(np.eye(3)[[0, 1, 2, 2]]), task.type_counts(batches[1].types)
    assert merged["exact_histograms"] in [(true[:, kind] == 0).mean() for kind in (2, 3)]


class OtherCounts(nn.Linear):
    def __init__(self, channels, size, classes):
        super().__init__(size**2, classes)

    def forward(self, images):
        return super().forward(images.flatten(1))

    def counts(self):
        return {"layers": 1}


def test_a_method_that_is_only_called_counts_costs_no_result():
    with pytest.warns(UserWarning, match="counts are not scored"):
        assert allpairs.train("2-2", OtherCounts, samples=8, eval_samples=8, device="cpu").concepts is None


@pytest.fixture
def scene():
    task = allpairs.task("7-7")
    batch = task.batch(1, split="validation")
    Image.fromarray(batch.images[0]).save("scene.png")
    counts = dict(zip(task.type_names, task.type_counts(batch.types)[0].tolist(), strict=True))
    return {name: count for name, count in counts.items() if count}


def test_explain_names_the_counts_of_the_pretrained_weights(cli, scene):
    found = json.loads(cli("explain", "pretrained", "scene.png", "--json", "--out=why.png").out)
    odd = [name for name, count in scene.items() if count % 2]
    assert (found["counts"], found["odd"], found["answer"]) == (scene, odd, "false" if odd else "true")
    assert Image.open("why.png").width > 500
    before = Path("scene.png").read_bytes()
    cli("explain", "pretrained", "scene.png", "--out=why.png", fails="exists")
    cli("explain", "pretrained", "scene.png", "--out=scene.png", "--overwrite", fails="would overwrite the image")
    assert Path("scene.png").read_bytes() == before


def test_explain_states_no_counts_for_channels_that_are_mixtures(cli, scene, tiny_run):
    for run in ("pretrained-typenet", tiny_run):
        assert "no counts" in cli("explain", run, "scene.png", "--out=why.png", "--overwrite").out
