"""PReLU, alone or with max pooling, with a backward pass several times faster than PyTorch's own on a CPU."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional


class PooledPReLU(nn.PReLU):
    """PReLU, then max pooling over `window` with stride 2, as MTCNN's networks have it. A window of 0 doesn't pool."""

    def __init__(self, channels: int, window: int = 0) -> None:
        super().__init__(channels)
        self.window = window

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() and input.requires_grad and not input.is_cuda:
            return _PooledPReLU.apply(input, self.weight.to(input.dtype), self.window)
        output = super().forward(input)
        return functional.max_pool2d(output, self.window, 2, ceil_mode=True) if self.window else output


class _PooledPReLU(torch.autograd.Function):
    """Only the places that win the pooling get a gradient, so the backward pass works on those alone."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, slopes: torch.Tensor, window: int) -> torch.Tensor:
        output, places = functional.prelu(x, slopes), None
        if window:
            output, places = functional.max_pool2d(output, window, 2, ceil_mode=True, return_indices=True)
        ctx.window = window
        ctx.save_for_backward(x, slopes, places)
        return output

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, None]:
        x, slopes, places = ctx.saved_tensors
        winners = _by_place(x) if places is None else _by_place(x).gather(1, _by_place(places))
        upstream = _by_place(gradient).contiguous()
        positive = torch.ops.aten.threshold_backward(upstream, winners, 0)
        negative = upstream - positive
        downstream = positive.addcmul_(negative, slopes).unflatten(1, gradient.shape[2:]).permute(0, 3, 1, 2)
        if places is not None:
            window = [ctx.window] * 2
            downstream = torch.ops.aten.max_pool2d_with_indices_backward(downstream, x, window, 2, 0, 1, True, places)
        return downstream, negative.mul_(winners).sum((0, 1)), None


def _by_place(x: torch.Tensor) -> torch.Tensor:
    """Images x places x channels, which for a channels-last tensor is no copy."""
    return x.permute(0, 2, 3, 1).flatten(1, 2)
