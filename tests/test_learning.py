"""Each ingredient of our recipes teaches something, at a scale of seconds."""

import numpy as np
import torch
from conftest import ROOT, python

import allpairs
from allpairs.data.tensors import model_input
from allpairs.nn import AgreementLoss, CountingNet, Muon, SparseTrunk


def test_the_curriculum_gets_off_chance_where_the_task_alone_does_not():
    options = {"size": 56, "samples": 40_000, "batch_size": 50, "eval_samples": 1000, "device": "cpu", "seed": 100}
    assert allpairs.train("3-3", **options).test_accuracy > 0.8
    assert allpairs.train("3-3", **options, recipe_options={"stages": []}).test_accuracy < 0.6


def test_the_agreement_loss_alone_finds_the_types():
    symbols, rng = allpairs.task("symbols").batch(20_000), np.random.default_rng(100)
    by_type = np.stack([symbols.images[symbols.labels == kind][:1000] for kind in range(6)])

    def scenes(count):
        """Two forms of one type, side by side."""
        types = rng.integers(6, size=count)
        left, right = by_type[types, rng.integers(1000, size=(2, count))]
        return model_input(torch.from_numpy(np.concatenate([left, 0 * left[..., :8], right], 2))), types

    def same_type_as_nearest_scene():
        images, types = scenes(300)
        counts = model.counts(images).detach()
        return (types[torch.cdist(counts, counts).fill_diagonal_(1e9).argmin(1)] == types).mean()

    torch.manual_seed(100)
    model = CountingNet(SparseTrunk())
    loss, before = AgreementLoss(model.trunk.width, gap=8), same_type_as_nearest_scene()
    optimizer = Muon([each for each in [*model.trunk.parameters(), *loss.parameters()] if each.ndim > 1], lr=0.02)
    for _ in range(140):
        loss(model, scenes(200)[0]).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert before < 0.6 and same_type_as_nearest_scene() > 0.8


def test_the_plain_loop_of_the_example_learns():
    example = ROOT / "examples" / "plain_loop.py"
    assert len(example.read_text().splitlines()) < 40 and float(python(example)) > 0.95
