import copy

import pytest
import torch
from torch import nn

from fer_core.backbones.network import run_frozen
from fer_core.training.cpu import accelerate
from fer_core.training.cpu.prelu import PooledPReLU


@pytest.mark.parametrize("window", [0, 2, 3])
def test_the_fast_prelu_has_pytorchs_gradients(window):
    x = torch.randn(3, 4, 10, 10).contiguous(memory_format=torch.channels_last).requires_grad_()
    plain = nn.Sequential(nn.PReLU(4), nn.MaxPool2d(window, 2, ceil_mode=True) if window else nn.Identity())
    plain[0].weight.data = torch.tensor([-0.8, 0.0, 0.3, 1.5])
    accelerate(nn.Sequential(fast := copy.deepcopy(plain)))
    assert (type(fast[0]), fast[0].window) == (PooledPReLU, window)
    upstream = torch.randn_like(plain(x))
    torch.testing.assert_close(*(torch.autograd.grad(n(x), (x, n[0].weight), upstream) for n in (fast, plain)))


@pytest.mark.parametrize(("side", "padding", "bias"), [(4, 1, False), (7, 1, True), (10, 0, True), (13, 1, False)])
def test_winograd_has_the_direct_convolutions_values_and_gradients(side, padding, bias):
    plain = nn.Conv2d(64, 80, 3, padding=padding, bias=bias)
    accelerate(fast := copy.deepcopy(plain))
    x = torch.randn(16, 64, side, side, requires_grad=True)
    expected, found = plain(x), fast(x)
    assert not torch.equal(found, expected)  # so the fast path ran
    upstream = torch.randn_like(expected)
    ours, theirs = (
        torch.autograd.grad(y, (x, *n.parameters()), upstream) for y, n in ((found, fast), (expected, plain))
    )
    for value, truth in zip((found, *ours), (expected, *theirs), strict=True):
        assert (value - truth).abs().max() < 2e-4 * truth.std()


def test_a_frozen_winograd_layer_ignores_its_batch_and_notices_new_weights():
    accelerate(layer := nn.Conv2d(64, 64, 3, padding=1, bias=False).requires_grad_(False))
    x = torch.randn(11, 64, 7, 7)

    def run(images):
        return run_frozen([("conv", layer)], images, "fp32", ["conv"])["conv"]

    whole = run(x)
    assert torch.equal(whole[3:], run(x[3:]))
    layer.load_state_dict({"weight": 2 * layer.weight})
    assert torch.equal(run(x), 2 * whole)
