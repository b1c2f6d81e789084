"""Taking another library's model apart into a chain of blocks."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

_CANT_RUN = (RuntimeError, TypeError, ValueError, AssertionError, NotImplementedError, AttributeError, IndexError)


@torch.no_grad()
def probe(network: nn.Module, side: int) -> torch.Tensor:
    """The network's output, in eval mode, on two fixed images."""
    return network.eval()(torch.linspace(0, 600, 6 * side**2).sin().reshape(2, 3, side, side))


def takes_size(network: nn.Module, side: int) -> bool:
    try:
        return isinstance(probe(network, side), torch.Tensor)
    except _CANT_RUN:
        return False


def gives_same_output(chain: Mapping[str, nn.Module], model: nn.Module, side: int) -> bool:
    try:
        return torch.equal(probe(nn.Sequential(*chain.values()), side), probe(model, side))
    except _CANT_RUN:
        return False


def is_same_network(chain: Mapping[str, nn.Module], model: nn.Module, side: int) -> bool:
    """Whether the blocks, run in order, hold all of the model's weights and compute exactly what it does."""
    weights = {weight for block in chain.values() for weight in block.parameters()}
    return weights == set(model.parameters()) and gives_same_output(chain, model, side)


class Method(nn.Module):
    """One method of a timm model, run with only the parts that it needs."""

    def __init__(self, model: nn.Module, method: str, without: list[str]) -> None:
        super().__init__()
        self.method = method
        self.model = copy.copy(model)
        self.model._modules = {
            name: nn.Identity() if name in without else part for name, part in model._modules.items()
        }
        self.model._parameters = dict.fromkeys(model._parameters) if method == "forward_head" else model._parameters

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return getattr(self.model, self.method)(x)


class HiddenState(nn.Module):
    """A part of a transformers model, with a tensor for its output."""

    def __init__(self, part: nn.Module, **options: Any) -> None:
        super().__init__()
        self.part, self.options = part, options

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output = self.part(x, **self.options)
        return output if isinstance(output, torch.Tensor) else output[0]
