"""Faster ways to run some layers on CPUs. They change results by rounding alone. `accelerate` applies them all."""

import torch
from torch import nn

from fer_core.training.cpu.dense import fuse_large_layers
from fer_core.training.cpu.flat import flatten_weights
from fer_core.training.cpu.prelu import use_pooled_prelu
from fer_core.training.cpu.winograd import use_winograd


def accelerate(network: nn.Module, optimizer: torch.optim.Optimizer | None = None) -> None:
    """Change `network` in place, if it is on a CPU. Its weights keep their names."""
    if any(parameter.device.type != "cpu" for parameter in network.parameters()):
        return
    use_winograd(network)
    use_pooled_prelu(network)
    if optimizer is not None:
        fuse_large_layers(network, optimizer)
        if type(optimizer) in (torch.optim.SGD, torch.optim.AdamW):
            flatten_weights(optimizer)
