"""Learning rates by block, and their course over time."""

import math

import torch
from torch import nn

from fer_core.training.recipe import Recipe

WARM_UP_SHARE = 0.25


class Updater:
    """Every parameter of `network`, whose children are the trainable blocks and then the head, gets a rate."""

    def __init__(self, network: nn.Sequential, recipe: Recipe) -> None:
        *blocks, head = network
        rate = recipe.lr * recipe.lr_scale
        self._rates = [rate * recipe.lr_decay**depth for depth in reversed(range(len(blocks)))]
        self._rates.append(rate * recipe.head_lr_mult)
        groups = [{"params": list(block.parameters())} for block in (*blocks, head)]
        self._optimizer = (
            torch.optim.SGD(groups, rate, recipe.momentum, weight_decay=recipe.weight_decay, fused=True)
            if recipe.optimizer == "sgd"
            else torch.optim.AdamW(groups, rate, (recipe.momentum, 0.999), weight_decay=recipe.weight_decay, fused=True)
        )

    def step(self, loss: torch.Tensor, rate_factor: float) -> None:
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * rate_factor
        loss.backward()
        self._optimizer.step()
        self._optimizer.zero_grad()


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate: a straight rise for the first quarter, then half a cosine down to nothing."""
    progress = (step + 0.5) / steps
    if progress < WARM_UP_SHARE:
        return progress / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
