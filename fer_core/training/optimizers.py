"""Learning rates by block, and their course over time."""

import math
from typing import Any

import torch
from torch import nn

from fer_core.training.job import Stage

WARM_UP_SHARE = 0.25


def optimizer_of(network: nn.Sequential, stage: Stage, loss: nn.Module | None) -> torch.optim.Optimizer:
    """Every parameter of `network`, whose children are the trainable blocks and then the head, gets a rate.

    A `loss` with parameters of its own learns at the head's rate.
    """
    recipe = stage.recipe
    rate = recipe.lr * recipe.lr_scale
    rates = [rate * recipe.lr_decay**depth for depth in reversed(range(len(network) - 1))]
    by_rule: dict[tuple[float, float], dict[torch.Tensor, None]] = {}
    for block, own_rate in zip(
        [*network, loss or nn.Identity()], rates + 2 * [rate * recipe.head_lr_mult], strict=True
    ):
        for parameter in (parameter for parameter in block.parameters() if parameter.requires_grad):
            decay = recipe.weight_decay if recipe.decay_norms or parameter.ndim > 1 else 0.0
            by_rule.setdefault((own_rate, decay), {})[parameter] = None
    groups: list[dict[str, Any]] = [
        {"params": list(parameters), "lr": lr, "weight_decay": decay} for (lr, decay), parameters in by_rule.items()
    ]
    if own := stage.own_parts.get("optimizer"):
        return own.code.load()(groups, **own.values(recipe))
    if recipe.optimizer == "sgd":
        return torch.optim.SGD(groups, momentum=recipe.momentum, fused=True)
    return torch.optim.AdamW(groups, betas=(float(recipe.momentum), 0.999), fused=True)


def one_cycle(step: int, steps: int) -> float:
    """The share of the peak rate: a straight rise for the first quarter, then half a cosine down to nothing."""
    progress = (step + 0.5) / steps
    if progress < WARM_UP_SHARE:
        return progress / WARM_UP_SHARE
    return (1 + math.cos(math.pi * (progress - WARM_UP_SHARE) / (1 - WARM_UP_SHARE))) / 2
