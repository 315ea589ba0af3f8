import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import allpairs
from allpairs import AllPairsError
from allpairs.models import MODELS, architecture, count_parameters
from allpairs.models.agreement import _correlations, _inverse
from allpairs.models.counting import fast
from allpairs.models.typenet import ACTIVATIONS, SPATIAL, TypeNet
from allpairs.runs.recipe import OPTIMIZERS, Phase
from allpairs.training.estimate import _forward_flops
from allpairs.training.muon import Muon, orthogonalised
from allpairs.training.optimizers import Optimizers


def size(name, task):
    task = allpairs.task(task)
    with torch.device("meta"):
        return count_parameters(MODELS[name](task.channels, task.size, task.classes))


def test_typenet_has_the_published_size():
    assert size("typenet", "4-4") == 1_044_530
    assert size("typenet-natural", "4-4") / 1_044_530 == pytest.approx(1.1, abs=0.01)


@pytest.mark.parametrize(
    ("name", "task", "published"),
    [
        ("relational", "4-4", 630e3), ("convnet", "4-4", 9.9e6), ("inception", "4-4", 22e6), ("resnet34", "4-4", 21e6),
        ("resnet18", "4-4", 11e6), ("vgg19", "4-4", 139e6), ("vgg16", "4-4", 134e6), ("convnet", "mnist", 2e6),
        ("convnet", "cifar10", 2.5e6), ("two-stage", "pentomino", 65 * 2050 + 2051 * 11 + 705 * 1024 + 2050),
    ],
)  # fmt: skip
def test_sizes_match_the_papers(name, task, published):
    assert size(name, task) == pytest.approx(published, rel=0.02)


def test_the_generic_network_and_the_compact_one_are_small():
    assert 1 - size("dense", "pentomino") / size("earlier-dense", "pentomino") == pytest.approx(0.985, abs=0.002)
    assert size("compact", "cifar10") <= 1.1e6


VARIANTS = [
    {"regions": [1, 2]},
    {"attention": True},
    {"anneal": 4.0},
    {"residual": True},
    {"activations": ["softmax-rows"]},
]


@pytest.mark.parametrize(
    ("name", "options"), [(name, {}) for name in MODELS] + [("typenet", each) for each in VARIANTS], ids=str
)
def test_every_model_learns_stripes_from_dots(name, options):
    torch.manual_seed(0)
    model, labels = MODELS[name](1, 16, 2, **options), torch.arange(8) % 2
    patterns = torch.zeros(2, 1, 16, 16)
    patterns[0, :, ::2], patterns[1, :, ::4, ::4] = 1, 1
    heavy = count_parameters(model) > 2e7
    optimizer = torch.optim.Adam(model.parameters(), 1e-4 if heavy else 3e-3, fused=True)
    for _ in range(60):
        loss = functional.cross_entropy(model(patterns[labels] + 0.05 * torch.rand(8, 1, 16, 16)), labels)
        if loss < 0.25:
            return
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    pytest.fail(f"the loss is still {loss}")


def test_typenets_options_do_what_they_say():
    torch.manual_seed(0)
    images = torch.rand(3, 1, 12, 12)
    assert torch.allclose(TypeNet(1, 12, 2).type_maps(images).sum(1), torch.tensor(2.0))
    assert torch.allclose(TypeNet(1, 12, 2, activations=["softmax-rows"]).type_maps(images).sum(2), torch.tensor(1.0))
    assert TypeNet(1, 12, 2, types=8, activations=list(ACTIVATIONS))(images).shape == (3, 2)
    assert torch.equal(SPATIAL["max5"](images), functional.max_pool2d(images, 5, 1, 2))
    annealed = TypeNet(1, 12, 2, anneal=8.0)
    sharp = annealed.type_maps(images).max()
    annealed.progress.zero_()
    assert annealed.type_maps(images).max() < sharp / 2
    with pytest.raises(AllPairsError, match="softmax"):
        TypeNet(1, 12, 2, activations=["softermax"])


def test_the_compact_model_can_answer_alike_for_an_image_and_its_mirror():
    images = torch.rand(3, 3, 32, 32)
    for mirrored in (False, True):
        model = MODELS["compact"](3, 32, 10, widths=(8, 16), mirrored=mirrored).eval()
        assert torch.allclose(model(images), model(images.flip(3)), atol=1e-6) == mirrored


def test_an_estimate_counts_the_arithmetic_of_one_training_pass():
    task = allpairs.task("pentomino")

    def flops(name, **options):
        return _forward_flops(architecture(name).build(task, options), task, torch.device("cpu"))

    assert flops("dense", widths=[32]) == 2 * (4096 * 32 + 32 * 2)
    assert flops("compact", mirrored=True) == flops("compact") > 0


def test_weight_decay_can_spare_all_but_the_first_layer():
    for optimizer in OPTIMIZERS:
        model = torch.nn.Sequential(torch.nn.Linear(12, 12), torch.nn.Linear(12, 12))
        before = [each.detach().clone() for each in model.parameters()]
        for each in model.parameters():
            each.grad = torch.zeros_like(each)
        phase = Phase(2, 2, optimizer, lr=0.1, weight_decay=0.5, decay_first_only=True)
        Optimizers(phase, model.parameters()).step(lambda: None)
        assert list(map(torch.equal, model.parameters(), before)) == [False, True, True, True]


def test_the_stem_is_two_strided_convolutions():
    torch.manual_seed(0)
    stem, images = fast(1, 32, 2, widths=(4, 8, 8)).trunk.layers[0], torch.rand(2, 1, 32, 40)
    first = functional.conv2d(4 * images, stem.first.view(4, 1, 6, 6), stride=2, padding=4).relu()
    second = stem.second.weight.view(8, 2, 2, 4, 2, 2).permute(0, 3, 4, 1, 5, 2).reshape(8, 4, 4, 4)
    assert torch.allclose(stem(images), functional.conv2d(first, second, stride=2).relu(), atol=1e-4)


@given(st.integers(0, 60), st.integers(0, 60))
def test_more_black_canvas_changes_no_count(wider, taller):
    torch.manual_seed(0)
    model = fast(1, 32, 2, widths=(4, 8, 8))
    model.trunk.types.bias.data.normal_()
    images = functional.pad(torch.rand(1, 1, 16, 16), (32, 32, 32, 32))
    counts = [model.counts(each) for each in (images, functional.pad(images, (0, wider, 0, taller)))]
    assert torch.allclose(*counts, atol=1e-3)


def test_a_patch_embedding_sees_the_last_pixels():
    model = architecture("timm:vit_tiny_patch16_224").build(allpairs.task("4-4"), {"depth": 1})
    images = torch.zeros(2, 1, 76, 76)
    images[1, 0, 75, 75] = 1
    assert not torch.allclose(*model(images))


def test_muon_steps_are_orthogonal_and_padding_changes_nothing():
    torch.manual_seed(0)
    for shape in ((16, 8, 3, 3), (40, 12)):
        weight = torch.nn.Parameter(torch.zeros(shape))
        weight.grad = gradient = torch.randn(shape)
        direction = gradient.clone()
        Muon([weight], lr=1.0, weight_decay=0, momentum=0.95).step()
        singular = torch.linalg.svdvals(weight.detach().flatten(1))
        assert singular.min() > 0.6 and singular.max() < 1.3
        assert functional.cosine_similarity(-weight.flatten(), direction.flatten(), 0) > 0.85
    matrix = torch.randn(1, 8, 20)
    assert torch.allclose(
        orthogonalised(functional.pad(matrix, (0, 9, 0, 5)))[:, :8, :20], orthogonalised(matrix), atol=1e-4
    )


def test_a_repeated_feature_adds_nothing_to_the_agreement():
    torch.manual_seed(0)
    views = torch.randn(20_000, 1, 2) + torch.randn(20_000, 2, 2)  # two directions, each with a correlation of 1/2
    merged = views[..., [0, 0]]
    assert _correlations(views, 0.02, sparse=False) == pytest.approx(1.0, abs=0.05)
    assert _correlations(merged, 0.02, sparse=False) == pytest.approx(0.5, abs=0.05)
    matrix = torch.ones(24, 24) + 0.02 * torch.eye(24)
    assert torch.allclose(_inverse(matrix, 0.02) @ matrix, torch.eye(24), atol=0.05)


def test_vgg_needs_no_adaptive_pool_that_stretches_which_apples_gpus_refuse(monkeypatch):
    pool, sizes = functional.adaptive_avg_pool2d, []
    monkeypatch.setattr(functional, "adaptive_avg_pool2d", lambda maps, size: sizes.append(size) or pool(maps, size))
    with torch.device("meta"):
        assert MODELS["vgg16"](1, 76, 2)(torch.zeros(2, 1, 76, 76)).shape == (2, 2)
    assert set(sizes) <= {1}
