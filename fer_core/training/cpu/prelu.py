"""PReLU, alone or with max pooling, with a backward pass several times faster than PyTorch's own on a CPU."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional


def use_pooled_prelu(network: nn.Module) -> None:
    """Each PReLU in a `Sequential` takes the fast path, and takes over any pooling of MTCNN's kind that follows it."""
    for layers in [module for module in network.modules() if type(module) is nn.Sequential]:
        for number, layer in enumerate(layers):
            if type(layer) is nn.PReLU and layer.num_parameters > 1:
                layer.__class__ = PooledPReLU
                after = layers[number + 1] if number + 1 < len(layers) else None
                is_in_block = layers is not network  # whose own children are blocks, each with an output of its own
                if type(after) is nn.MaxPool2d and is_in_block and _is_mtcnns(after):
                    layer.window, layers[number + 1] = after.kernel_size, nn.Identity()  # type: ignore[assignment]


def _is_mtcnns(pool: nn.MaxPool2d) -> bool:
    return type(pool.kernel_size) is int and (pool.stride, pool.padding, pool.dilation, pool.ceil_mode) == (2, 0, 1, 1)


class PooledPReLU(nn.PReLU):
    """PReLU, then max pooling over `window` with stride 2. A window of 0 doesn't pool."""

    window = 0

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if torch.is_grad_enabled() and input.requires_grad and input.ndim == 4:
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
