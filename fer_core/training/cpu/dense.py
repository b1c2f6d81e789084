"""SGD for a dense layer whose weights dwarf its batch, so that a step is mostly memory traffic.

The gradient is never stored: the product that makes it is added straight into the momentum.
"""

from typing import Any

import torch
from torch import nn

LARGE_LAYER_WEIGHTS = 16_000_000


def fuse_large_layers(network: nn.Module, optimizer: torch.optim.Optimizer) -> None:
    """For plain SGD, take the large weights out of the backward pass, and update them after each of its steps."""
    if type(optimizer) is not torch.optim.SGD:
        return
    groups = {weight: group for group in optimizer.param_groups for weight in group["params"]}
    for layer in network.modules():
        # The bias keeps the layer in the backward pass.
        if type(layer) is nn.Linear and layer.bias is not None and layer.weight.numel() >= LARGE_LAYER_WEIGHTS:
            group = groups.get(layer.weight)
            if (
                group
                and layer.bias.requires_grad
                and not (group["nesterov"] or group["dampening"] or group["maximize"])
            ):
                optimizer.register_step_post_hook(_LargeLayer(layer, group).update)


class _LargeLayer:
    def __init__(self, layer: nn.Linear, group: dict[str, Any]) -> None:
        self._weight, self._group = layer.weight.requires_grad_(False), group
        self._momentum = torch.zeros_like(self._weight)
        factors: list[tuple[torch.Tensor, torch.Tensor]] = []  # of each call: the input, and the output's gradient
        self._factors = factors

        def remember(_: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
            if output.requires_grad:
                x = inputs[0].detach()
                output.register_hook(lambda gradient: factors.append((x, gradient)))

        layer.register_forward_hook(remember)

    @torch.no_grad()
    def update(self, *_: object) -> None:
        x, gradient = (torch.cat([f.flatten(0, -2).float() for f in side]) for side in zip(*self._factors, strict=True))
        self._factors.clear()
        self._momentum.addmm_(gradient.T, x, beta=self._group["momentum"])
        self._momentum.add_(self._weight, alpha=self._group["weight_decay"])
        self._weight.add_(self._momentum, alpha=-self._group["lr"])
