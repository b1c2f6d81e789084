"""PyTorch's fused optimisers copy a channels-last weight, its gradient and its state to and fro in every step.

Their updates treat each value alone, so they are given the weight's memory as a flat tensor instead.
"""

import torch


def flatten_weights(optimizer: torch.optim.Optimizer) -> None:
    pairs = []
    for group in optimizer.param_groups:
        for number, weight in enumerate(group["params"] if group.get("fused") else ()):
            if not weight.is_contiguous() and weight.is_contiguous(memory_format=torch.channels_last):
                group["params"][number] = flat = _flat(weight.detach())
                pairs.append((weight, flat))

    def hand_over(*_: object) -> None:
        for weight, flat in pairs:
            flat.grad, weight.grad = None if weight.grad is None else _flat(weight.grad), None

    if pairs:
        optimizer.register_step_pre_hook(hand_over)


def _flat(x: torch.Tensor) -> torch.Tensor:
    return x.permute(0, 2, 3, 1).reshape(-1)
