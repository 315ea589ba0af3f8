"""Winograd's convolution against torch's in float64."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from allpairs.models import MODELS
from allpairs.models.winograd import MOST_THREADS, WinogradConv2d, with_winograd

GEOMETRIES = [(3, 1, 1), (5, 1, 2), (5, 2, 2)]
sides, widths = st.integers(1, 23), st.sampled_from([64, 128])


@pytest.fixture(autouse=True, scope="module")
def few_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(MOST_THREADS)
    yield
    torch.set_num_threads(before)


def both(*arguments, **options):
    torch.manual_seed(0)
    layer = nn.Conv2d(*arguments, **options)
    return with_winograd(deepcopy(layer)), layer.double()


def assert_close(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() < 2e-4 * theirs.abs().max()


@settings(max_examples=15)
@given(st.integers(1, 13), sides, sides, widths, widths, st.sampled_from(GEOMETRIES), st.booleans(), st.booleans())
def test_outputs_and_gradients_are_torchs(scenes, height, width, inputs, outputs, geometry, bias, channels_last):
    def passes(layer, maps):
        result = layer(maps.requires_grad_())
        return result, *torch.autograd.grad(result.sin().sum(), (maps, *layer.parameters()))

    ours, theirs = both(inputs, outputs, *geometry, bias=bias)
    maps = torch.randn(scenes + 100 // (height * width), inputs, height, width)
    maps = maps.contiguous(memory_format=torch.channels_last) if channels_last else maps
    found, expected = passes(ours, maps.clone()), passes(theirs, maps.double())
    assert_close(found, expected)
    assert found[0].is_contiguous() or channels_last


def test_a_gradient_penalty_is_torchs():
    def passes(layer, maps):
        (gradient,) = torch.autograd.grad(layer(maps.requires_grad_()).sin().sum(), maps, create_graph=True)
        return torch.autograd.grad(gradient.square().sum(), (maps, layer.weight))

    (ours, theirs), maps = both(64, 64, 5, 2, 2), torch.randn(2, 64, 9, 10)
    assert_close(passes(ours, maps.clone()), passes(theirs, maps.double()))


@pytest.mark.parametrize("geometry", GEOMETRIES)
def test_it_takes_under_a_third_of_the_multiplications(geometry):
    def flops(layer):
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            layer.float()(torch.zeros(8, 64, 40, 40))
        return counter.get_total_flops()

    ours, theirs = map(flops, both(64, 64, *geometry))
    assert 0 < 3 * ours < theirs


@pytest.mark.parametrize("options", [{"groups": 2}, {"dilation": 2}, {"padding": 0}, {"padding_mode": "reflect"}])
def test_other_convolutions_are_left_alone(options):
    assert type(with_winograd(nn.Conv2d(128, 128, 3, **{"padding": 1} | options))) is nn.Conv2d


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace])
def test_a_baseline_can_still_be_scripted_and_traced(convert):
    model, images = MODELS["convnet"](1, 16, 2).eval(), torch.rand(4, 1, 16, 16)
    assert sum(isinstance(each, WinogradConv2d) for each in model.modules()) == 3
    assert_close([model(images)], [convert(model)(images)])


def test_torch_serves_bfloat16_and_refuses_the_wrong_channels():
    layer, _ = both(64, 64, 3, 1, 1)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(torch.zeros(7, 64, 4, 4)).dtype == torch.bfloat16
    with pytest.raises(RuntimeError, match="to have 64 channels"):
        layer(torch.zeros(7, 128, 4, 4))
