"""Learning rates by block, their course over time, and the updates.

The updates go through PyTorch's functional optimisers, because its optimiser classes spend seconds on importing the
compiler in every new worker.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from fer_core.training.recipe import Recipe

WARM_UP_SHARE = 0.25
LARGE_LAYER_WEIGHTS = 16_000_000


class Updater:
    """Every parameter of `network`, whose children are the trainable blocks and then the head, gets a rate."""

    def __init__(self, network: nn.Sequential, recipe: Recipe) -> None:
        *blocks, head = network
        rate = recipe.lr * recipe.lr_scale
        rates = [rate * recipe.lr_decay**depth for depth in reversed(range(len(blocks)))] + [rate * recipe.head_lr_mult]
        self._groups: list[tuple[_Group | _LargeLayer, float]] = []
        for block, rate in zip((*blocks, head), rates, strict=True):
            large = [layer for layer in block.modules() if recipe.optimizer == "sgd" and _is_large(layer)]
            self._groups += [(_LargeLayer(layer, recipe), rate) for layer in large]
            self._groups.append((_Group([p for p in block.parameters() if p.requires_grad], recipe), rate))

    def step(self, loss: torch.Tensor, rate_factor: float) -> None:
        loss.backward()
        with torch.no_grad():
            for group, rate in self._groups:
                group.update(rate * rate_factor)


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate: a straight rise for the first quarter, then half a cosine down to nothing."""
    progress = (step + 0.5) / steps
    if progress < WARM_UP_SHARE:
        return progress / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2


class _Group:
    def __init__(self, parameters: Sequence[torch.Tensor], recipe: Recipe) -> None:
        self._recipe = recipe
        self._state = {
            p: (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros(()))
            if recipe.optimizer == "adamw"
            else (torch.zeros_like(p),)
            for p in parameters
        }

    def update(self, rate: float) -> None:
        used = [p for p in self._state if p.grad is not None]
        if not used:
            return
        gradients: list[Any] = [p.grad for p in used]
        first, *rest = ([*column] for column in zip(*map(self._state.get, used), strict=True))
        recipe = self._recipe
        common: dict[str, Any] = {"lr": rate, "weight_decay": recipe.weight_decay, "maximize": False, "fused": True}
        if recipe.optimizer == "adamw":
            betas: dict[str, Any] = {"beta1": recipe.momentum, "beta2": 0.999}
            adamw(used, gradients, first, rest[0], [], rest[1], amsgrad=False, eps=1e-8, **betas, **common)
        else:
            buffers = first if recipe.momentum else [None] * len(used)
            sgd(used, gradients, buffers, momentum=recipe.momentum, dampening=0, nesterov=False, **common)
        for parameter in used:
            parameter.grad = None


class _LargeLayer:
    """SGD for a dense layer whose weights dwarf its batch, so that a step is mostly memory traffic.

    The gradient is never stored: the product that makes it is added straight into the momentum.
    """

    def __init__(self, layer: Any, recipe: Recipe) -> None:
        self._weight, self._recipe = layer.weight.requires_grad_(False), recipe
        self._momentum = torch.zeros_like(self._weight)
        factors: list[torch.Tensor] = []  # the layer's input, then its output's gradient
        self._factors = factors

        def remember(_: nn.Module, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
            if output.requires_grad:
                factors[:] = [inputs[0].detach()]
                output.register_hook(factors.append)

        layer.register_forward_hook(remember)

    def update(self, rate: float) -> None:
        x, gradient = (factor.flatten(0, -2).float() for factor in self._factors)
        self._momentum.addmm_(gradient.T, x, beta=self._recipe.momentum).add_(
            self._weight, alpha=self._recipe.weight_decay
        )
        self._weight.add_(self._momentum, alpha=-rate)


def _is_large(layer: nn.Module) -> bool:
    return (
        type(layer) is nn.Linear
        and layer.bias is not None  # which keeps the layer in the backward pass
        and layer.weight.numel() >= LARGE_LAYER_WEIGHTS
        and not layer.weight.is_cuda
    )
