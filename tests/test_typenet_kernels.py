"""TypeNet's kernels against torch's own operations in float64."""

import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import allpairs
from allpairs.models.layers import paper_norm_2d
from allpairs.models.typenet import TypeNet
from allpairs.models.typenet.elu_norm import EluNorm
from allpairs.models.typenet.histograms import SPATIAL, histograms
from allpairs.models.typenet.softmax import SummedSoftmax

shapes = st.tuples(st.integers(2, 3), st.sampled_from([16, 48]), st.integers(1, 11), st.integers(1, 11))
dtypes = st.sampled_from([torch.float32, torch.bfloat16])
TOLERANCE = {torch.float32: 2e-5, torch.bfloat16: 2e-2}


def noise(shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def assert_close(found, expected, tolerance):
    assert found.shape == expected.shape
    assert (found - expected).abs().max() <= tolerance * max(expected.abs().max(), 0.1)


def assert_same_function(fused, oracle, maps):
    ours, exact = maps.clone().requires_grad_(), maps.double().requires_grad_()
    found, expected = fused(ours.clone(memory_format=torch.channels_last)), oracle(exact)
    gradient = noise(found.shape, 1).to(found.dtype)
    found.backward(gradient)
    expected.backward(gradient.double())
    assert_close(found, expected, TOLERANCE[found.dtype])
    assert_close(ours.grad, exact.grad, TOLERANCE[maps.dtype])


@given(shapes, dtypes, st.booleans(), st.sampled_from([0.01, None]))
def test_elu_and_batch_norm(shape, dtype, training, momentum):
    norm = paper_norm_2d(shape[1], momentum=momentum).train(training)
    norm.running_mean.copy_(noise(shape[1]))
    norm.num_batches_tracked += 2
    exact, maps = copy.deepcopy(norm).double(), (2 * noise((8, *shape[1:]))).to(dtype)
    assert_same_function(lambda x: EluNorm.apply(x, norm), lambda x: exact(functional.elu(x)), maps)
    for found, expected in zip(norm.buffers(), exact.buffers(), strict=True):
        assert_close(found, expected, 1e-5)


def test_batch_norm_keeps_a_small_variance_beside_a_large_mean():
    norm, maps = paper_norm_2d(16, momentum=None), 100 + 0.01 * noise((2, 16, 40, 40))
    EluNorm.apply(maps.clone(memory_format=torch.channels_last), norm)
    assert torch.allclose(norm.running_var.double(), maps.double().var((0, 2, 3)), rtol=1e-3, atol=0)


@given(shapes, dtypes, st.integers(1, 3), st.sampled_from([1, 200]))
def test_summed_softmax(shape, dtype, branches, scale):
    scenes, types, *sides = shape
    logits = (scale * noise((scenes, branches * types, *sides))).to(dtype)
    assert_same_function(
        lambda x: SummedSoftmax.apply(x, types), lambda x: x.unflatten(1, (-1, types)).softmax(2).sum(1), logits
    )


ORACLES = {
    "identity": lambda x: x,
    "max5": lambda x: functional.max_pool2d(functional.max_pool2d(x, 3, 1, 1), 3, 1, 1),
    "max3": lambda x: functional.max_pool2d(x, 3, 1, 1),
    "max3-strided": lambda x: functional.max_pool2d(x, 3, 2, 1),
    "average3-strided": lambda x: functional.avg_pool2d(x, 3, 2, 1),
}


@pytest.mark.parametrize("fused", [True, False])
@given(
    shapes,
    dtypes,
    st.lists(st.sampled_from(list(SPATIAL)), min_size=1, max_size=3),
    st.lists(st.integers(1, 4), min_size=1, max_size=2),
    st.booleans(),
)
def test_histograms(fused, shape, dtype, spatial, regions, ties):
    def oracle(x):
        parts = [functional.adaptive_avg_pool2d(ORACLES[name](x), grid) for name in spatial for grid in regions]
        return torch.cat([each.flatten(1) for each in parts], 1)

    maps = (noise(shape).round() if ties else noise(shape)).to(dtype if fused else torch.float32)
    assert_same_function(lambda x: histograms(x, spatial, regions, fused), oracle, maps)


def scenes(count=12):
    batch = allpairs.task("2-4", size=40).batch(count)
    return torch.tensor(batch.images)[:, None] / 255, torch.tensor(batch.labels)


def narrow(**options):
    torch.manual_seed(0)
    return TypeNet(1, 40, 2, **{"width": 16, "types": 16} | options)


def logits_and_gradients(model, images, labels):
    logits = model(images)
    return [logits, *torch.autograd.grad(functional.cross_entropy(logits.float(), labels), model.parameters())]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"regions": [1, 2], "attention": True},
        {"residual": True, "anneal": 4.0},
        {"activations": ["identity", "softmax"]},
        {"width": 12},
        {"types": 12},
    ],
    ids=str,
)
def test_the_fused_model_is_the_same_function(options):
    images, labels = scenes()
    images = images + 0.1 * noise(images.shape)  # a flat background is all ties, which rounding would decide
    found = logits_and_gradients(narrow(**options), images, labels)
    expected = logits_and_gradients(narrow(**options, fused=False).double(), images.double(), labels)
    for ours, exact in zip(found, expected, strict=True):
        assert_close(ours, exact, 5e-3)


def test_bfloat16_gives_nearly_the_same_gradients():
    exact = logits_and_gradients(narrow(), *scenes(32))
    with torch.autocast("cpu", torch.bfloat16):
        rounded = logits_and_gradients(narrow(), *scenes(32))
    for one, other in zip(exact, rounded, strict=True):
        assert functional.cosine_similarity(one.flatten(), other.flatten(), 0) > 0.9


def test_threads_do_not_change_the_kernels_result(monkeypatch):
    alone = logits_and_gradients(narrow(), *scenes())
    monkeypatch.setattr(torch, "get_num_threads", lambda: 5)
    assert all(map(torch.equal, alone, logits_and_gradients(narrow(), *scenes())))


@pytest.mark.parametrize("value", [torch.nan, torch.inf])
@pytest.mark.parametrize("bfloat16", [False, True])
@pytest.mark.parametrize("name", ["early.0.0.weight", "last.0.weight", "branches.1.weight"])
def test_a_diverged_weight_shows_in_the_logits(name, bfloat16, value):
    model = narrow()
    model.get_parameter(name).data[3, 0] = value
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        assert not model(scenes()[0]).isfinite().any()


def test_calls_that_the_kernels_cannot_serve_go_to_torch():
    model, (images, _) = narrow().eval(), scenes(3)
    with torch.inference_mode():
        expected = model(images[..., :37, :33]).clone()
    images = images[..., :37, :33]
    assert_close(torch.compile(model, backend="eager", fullgraph=True)(images), expected, 1e-4)
    assert_close(torch.vmap(model)(images[:, None])[:, 0], expected, 1e-4)
    assert model(images[:0]).shape == (0, 2)
    assert model.to("meta")(images.to("meta")).shape == (3, 2)
