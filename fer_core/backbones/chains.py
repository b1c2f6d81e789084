"""Taking another library's model apart into a chain of blocks."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from fer_core.backbones.network import seeded

CANT_RUN = (RuntimeError, TypeError, ValueError, AssertionError, NotImplementedError, AttributeError, IndexError)


@torch.no_grad()
def probe(network: nn.Module, side: int) -> torch.Tensor:
    """The network's output, in eval mode, on two fixed images."""
    return network.eval()(_images(side))


def takes_size(network: nn.Module, side: int) -> bool:
    try:
        return isinstance(probe(network, side), torch.Tensor)
    except CANT_RUN:
        return False


def gives_same_output(chain: Mapping[str, nn.Module], model: nn.Module, side: int) -> bool:
    try:
        return torch.equal(probe(nn.Sequential(*chain.values()), side), probe(model, side))
    except CANT_RUN:
        return False


def is_same_network(chain: Mapping[str, nn.Module], model: nn.Module, side: int) -> bool:
    """Whether the blocks, run in order, hold all of the model's weights and compute exactly what it does."""
    weights = {weight for block in chain.values() for weight in block.parameters()}
    return weights == set(model.parameters()) and gives_same_output(chain, model, side)


@torch.no_grad()
def trains_the_same(chain: Mapping[str, nn.Module], model: nn.Module, side: int) -> bool:
    """Whether the blocks also do what the model does only in training, such as dropout, and share no weight."""
    outputs = []
    for network in (nn.Sequential(*chain.values()), model):
        with seeded():
            outputs.append(copy.deepcopy(network).train()(_images(side)))
    counted = sum(len(list(block.parameters())) for block in chain.values())
    return isinstance(outputs[1], torch.Tensor) and torch.equal(*outputs) and counted == len(list(model.parameters()))


@torch.no_grad()
def takes_channels_last(network: nn.Sequential, side: int) -> bool:
    x = _images(side)
    try:
        for block in copy.deepcopy(network).eval().to(memory_format=torch.channels_last):
            x = block(x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x)
    except RuntimeError:
        return False
    return True


def keep_contiguous(network: nn.Sequential) -> None:
    """Make every block's input, and every layer's output, contiguous."""
    for block in network:
        block.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())
    for layer in network.modules():
        layer.register_forward_hook(lambda _, __, output: output.contiguous() if torch.is_tensor(output) else output)


def with_empty_weights(network: nn.Sequential, device: torch.device) -> nn.Sequential:
    """A copy whose state dict's tensors hold nothing yet. Tied weights stay tied."""
    empty: dict[int, Any] = {}
    for value in network.state_dict(keep_vars=True).values():
        blank = torch.empty_like(value, device=device)
        empty[id(value)] = nn.Parameter(blank, value.requires_grad) if isinstance(value, nn.Parameter) else blank
    return copy.deepcopy(network, empty)


def _images(side: int) -> torch.Tensor:
    return torch.linspace(0, 600, 6 * side**2).sin().reshape(2, 3, side, side)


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
