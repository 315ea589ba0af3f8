"""Winograd's convolution against torch's in float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

from allpairs.models.winograd import WinogradConv2d

sides, widths = st.integers(1, 23), st.sampled_from([64, 128])


@settings(max_examples=12)
@given(
    st.integers(1, 13), sides, sides, widths, widths, st.sampled_from([(3, 1), (5, 1), (5, 2), (3, 2)]), st.booleans()
)
def test_outputs_and_gradients_are_torchs(scenes, height, width, inputs, outputs, shape, channels_last):
    torch.manual_seed(0)
    (kernel, stride), maps = shape, torch.randn(scenes, inputs, height, width)
    layer = WinogradConv2d(inputs, outputs, kernel, stride)
    maps = (maps.contiguous(memory_format=torch.channels_last) if channels_last else maps).requires_grad_()
    exact = [each.detach().double().requires_grad_() for each in (maps, layer.weight)]
    found, expected = layer(maps), functional.conv2d(*exact, None, stride, kernel // 2)
    gradient = torch.randn_like(expected)
    for ours, theirs in zip(
        (found, *torch.autograd.grad(found, (maps, layer.weight), gradient.float())),
        (expected, *torch.autograd.grad(expected, exact, gradient)),
        strict=True,
    ):
        assert ours.shape == theirs.shape
        assert (ours - theirs).abs().max() < 2e-4 * theirs.abs().max()


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (5, 1), (5, 2)])
def test_it_takes_under_a_third_of_the_multiplications(kernel, stride):
    def flops(fused):
        with FlopCounterMode(display=False) as counter, torch.no_grad():
            WinogradConv2d(64, 64, kernel, stride, fused)(torch.zeros(8, 64, 40, 40))
        return counter.get_total_flops()

    assert 0 < 3 * flops(True) < flops(False)


def test_torch_serves_bfloat16_and_refuses_the_wrong_channels():
    layer = WinogradConv2d(64, 64, 3)
    with torch.autocast("cpu", torch.bfloat16):
        assert layer(torch.zeros(1, 64, 4, 4)).dtype == torch.bfloat16
    with pytest.raises(RuntimeError, match="to have 64 channels"):
        layer(torch.zeros(1, 128, 4, 4))
