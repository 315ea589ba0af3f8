import copy

import pytest
import torch
from conftest import python
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

import allpairs
from allpairs.kernels.floats import as_floats
from allpairs.models.counting import fast
from allpairs.models.optional import threads_lent_to
from allpairs.models.sparse.linear import InkLinear
from allpairs.models.sparse.sampled import sampled_rows
from allpairs.nn import SparseTrunk

SCENES = torch.from_numpy(as_floats(allpairs.task("4-4").batch(50).images))


def model_with_votes(**options):
    torch.manual_seed(0)
    model = fast(1, 76, 2, sparse=True, **options)
    model.trunk.first_bias.data.normal_(), model.head.votes.data.normal_()
    return model


def sums_and_gradients(model, images):
    model.zero_grad()
    sums = model.trunk(images)
    sum((each * torch.linspace(-1, 2, each.numel()).view_as(each)).sum() for each in sums).backward()
    return [*sums, *(each.grad for each in (model.trunk.first, model.trunk.first_bias, *model.trunk.layers))]


def assert_close(ours, theirs):
    for mine, other in zip(ours, theirs, strict=True):
        assert (mine - other).norm() <= 2e-3 * other.norm()  # a ReLU at zero may fall either way


@given(
    st.tuples(st.integers(1, 5), st.just(1), st.integers(1, 45), st.integers(1, 45)),
    st.sampled_from([0, 0.02, 0.2, 1]),
    st.sampled_from([((32, 32), (0,)), ((32, 32, 64), (1, 1)), ((64, 32, 32, 96), (2, 0, 1))]),
    st.integers(1, 3),
)
def test_the_kernels_agree_with_torch(shape, ink, layout, threads):
    model = model_with_votes(widths=layout[0], depths=layout[1], types=32)
    images, model.trunk._threads = torch.randn(shape) * (torch.rand(shape) < ink), threads
    assert_close(sums_and_gradients(model, images), sums_and_gradients(copy.deepcopy(model).double(), images.double()))


def test_a_batch_of_several_chunks_agrees_with_torch():
    model = model_with_votes()
    model.trunk._threads = 2
    assert_close(sums_and_gradients(model, SCENES), sums_and_gradients(model, SCENES.clone().requires_grad_()))


def test_the_kernels_stay_in_bounds_on_a_processor_without_wide_vectors(tmp_path, monkeypatch):
    for name, value in (("BOUNDSCHECK", "1"), ("CPU_NAME", "generic"), ("CACHE_DIR", str(tmp_path))):
        monkeypatch.setenv(f"NUMBA_{name}", value)
    script = """if True:
        from unittest import mock
        import torch
        with mock.patch("llvmlite.binding.get_host_cpu_features", dict):
            from allpairs.nn import CountingNet
        model = CountingNet()
        for images in (torch.rand(2, 1, 17, 24), torch.zeros(1, 1, 8, 8)):
            (counts := model.counts(images)).sum().backward()
            print(torch.allclose(counts, model.counts(images.requires_grad_()), atol=1e-3))
    """
    assert python("-c", script).split() == ["True", "True"]


def test_symbols_count_the_same_on_any_canvas():
    model = model_with_votes()
    assert torch.equal(model.counts(SCENES[:4]), model.counts(functional.pad(SCENES[:4], (16, 5, 8, 33))))


@pytest.mark.filterwarnings("ignore")
def test_saliency_tracing_and_empty_batches_work():
    model, images = model_with_votes().eval(), SCENES[:2].clone().requires_grad_()
    model(images)[:, 1].sum().backward()
    assert images.grad.abs().sum() > 0 and model(SCENES[:0]).shape == (0, 2)
    exported = torch.export.export(model, (SCENES[:2],)).module()
    assert torch.allclose(exported(SCENES[2:4]), model(SCENES[2:4]), atol=1e-2)


def test_torch_gets_its_threads_back():
    model, cpu = model_with_votes(), torch.device("cpu")
    torch.set_num_threads(2)
    try:
        with pytest.raises(KeyError), threads_lent_to(model, cpu), threads_lent_to(model, cpu):
            assert (model.trunk._threads, torch.get_num_threads()) == (2, 1)
            raise KeyError
        assert (model.trunk._threads, torch.get_num_threads()) == (1, 2)
    finally:
        torch.set_num_threads(1)


@given(st.integers(0, 5), st.sampled_from([8, 100, 256]), st.sampled_from([0, 0.01, 0.03, 0.5]), st.integers(0, 99))
def test_a_linear_layer_that_skips_black_is_torchs(scenes, pixels, inked, seed):
    torch.manual_seed(seed)
    ours, torchs = InkLinear(pixels, 7), torch.nn.Linear(pixels, 7)
    torchs.load_state_dict(ours.state_dict())
    images, weights = torch.randn(scenes, pixels) * (torch.rand(scenes, pixels) < inked), torch.randn(scenes, 7)
    for layer in (ours, torchs):
        (layer(images) * weights).sum().backward()
    assert torch.allclose(ours(images), torchs(images), atol=1e-5)
    assert torch.allclose(ours.weight.grad, torchs.weight.grad, atol=1e-5)
    assert torch.allclose(ours.bias.grad, torchs.bias.grad, atol=1e-5)


def test_pentomino_scenes_need_no_whole_product(monkeypatch):
    images = torch.tensor(allpairs.task("pentomino").batch(50).images).flatten(1) / 255
    layer = InkLinear(4096, 32)
    expected = images @ layer.weight.T + layer.bias
    monkeypatch.delattr(torch.nn.Linear, "forward")
    assert torch.allclose(layer(images), expected, atol=1e-5)


def test_scenes_of_another_size_are_refused_and_not_read_out_of_bounds():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        InkLinear(64, 4)(torch.eye(128))


@given(st.lists(st.floats(0, 100, width=32), min_size=1, max_size=60))
def test_sampling_keeps_the_large_gradients_and_makes_up_for_the_small(sizes):
    sizes = torch.tensor(sizes).double()
    rows, weights = sampled_rows(sizes)
    assert set((sizes > 1.001 * sizes.mean()).nonzero()[:, 0].tolist()) <= set(rows.tolist())
    assert len(rows) and abs((sizes[rows] * weights).sum() - sizes.sum()) <= 0.501 * sizes.mean()


def test_a_sampled_gradient_is_right_on_average_and_changes_no_output():
    torch.manual_seed(0)
    trunk, images = SparseTrunk(), torch.tensor(allpairs.task("1-4", 30).batch(12).images)[:, None] / 255
    pulls = torch.randn(12, 64) * torch.logspace(-1.5, 0, 12)[:, None]

    def passes(order):
        counts = trunk(images[order])[1]
        return counts, torch.cat(
            [each.flatten() for each in torch.autograd.grad(counts, trunk.parameters(), pulls[order])]
        )

    counts, exact = passes(torch.arange(12))
    trunk.sampled = True
    assert torch.equal(passes(torch.arange(12))[0], counts)
    estimates = torch.stack([passes(torch.randperm(12))[1] for _ in range(100)])
    assert (estimates[0] - exact).norm() > 0.1 * exact.norm() > (estimates.mean(0) - exact).norm()
