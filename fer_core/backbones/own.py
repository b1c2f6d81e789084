"""A researcher's own network as a backbone."""

import copy
from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from fer_core.backbones.backbone import Backbone, State
from fer_core.backbones.published import load_matching
from fer_core.console import say
from fer_core.errors import UserError
from fer_core.settings.tuning import Tuning, default_tuning
from fer_core.store.base import Arrays
from fer_core.store.user_code import Shipped

if TYPE_CHECKING:
    from torch.nn import Module

RESERVED = ("none", "all", "head", "detector")


@dataclass(frozen=True)
class OwnBackbone:
    """`build` returns a module whose children, run in order, turn images into features. Each child is a block.

    It is called once, on the driver and under a fixed seed, and may load any weights.
    """

    build: Callable[[], Any]
    size: int  # of the square RGB input
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)  # on the 0 to 1 scale, as torchvision gives them
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    tuning: Tuning | None = None
    licence: str = "the user's own network, on its own terms"


def describe(name: str, own: OwnBackbone) -> tuple[Backbone, Arrays]:
    """The record, whose builder carries the network's code and structure, and the weights."""
    from torch import nn

    from fer_core.backbones.chains import probe, takes_size

    if len(own.mean) != 3 or len(own.std) != 3 or not all(0 <= value <= 1 for value in (*own.mean, *own.std)):
        raise UserError(f"{name}'s mean and std each take three numbers from 0 to 1.")
    blocks = _blocks(name, own)
    network = nn.Sequential(OrderedDict(blocks))
    ends_in_vector, resizable = probe(network, own.size).ndim == 2, takes_size(network, own.size + 32)
    weights = {key: value.detach().contiguous().numpy() for key, value in network.state_dict().items()}
    network.load_state_dict({key: value.to("meta") for key, value in network.state_dict().items()}, assign=True)
    red, green, blue = ((255 * mean, 255 * std) for mean, std in zip(own.mean, own.std, strict=True))
    backbone = Backbone(
        name=name,
        architecture="own",
        build=partial(build, Shipped.of(network, f"The backbone {name}")),
        blocks=tuple(blocks),
        size=own.size,
        mean=(red[0], green[0], blue[0]),
        std=(red[1], green[1], blue[1]),
        licence=own.licence,
        tuning=own.tuning or default_tuning(name, ["none", *list(blocks)[: -1 : max(1, len(blocks) // 4)]]),
        resizable=resizable,
        ends_in_vector=ends_in_vector,
    )
    return backbone, weights


def build(code: Shipped, published: State | None) -> list["Module"]:
    import torch

    network = code.load()
    if published is not None:
        empty = {name: torch.empty_like(value, device="cpu") for name, value in network.state_dict().items()}
        network.load_state_dict(empty, assign=True)
        load_matching(network, published)
    return list(network)


def code_of(backbone: Backbone) -> Shipped | None:
    """The user's code that a backbone needs, if any."""
    return backbone.build.args[0] if backbone.architecture == "own" and isinstance(backbone.build, partial) else None


def _blocks(name: str, own: OwnBackbone) -> dict[str, "Module"]:
    import torch
    from torch import nn

    from fer_core.backbones.chains import is_same_network, probe

    if isinstance(own.build, nn.Module):
        raise UserError(f"Give {name} a function or class that makes the network, so that every run starts alike.")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        model = copy.deepcopy(own.build())
    if isinstance(model, Mapping | nn.ModuleDict):
        model = nn.Sequential(OrderedDict(model.items()))
    if not isinstance(model, nn.Module):
        raise UserError(f"{name}'s builder must return an nn.Module or a dict of them, not {type(model).__name__}.")
    try:
        output = probe(model.cpu().float(), own.size)
    except RuntimeError as error:
        raise UserError(f"{name} can't run on a batch of 3 x {own.size} x {own.size} images: {error}") from error
    if not isinstance(output, torch.Tensor) or output.ndim not in (2, 3, 4):
        raise UserError(f"{name} must return one tensor: a vector, tokens or a map for each image.")
    blocks = dict(model.named_children())
    if not is_same_network(blocks, model, own.size):
        say(f"{name} does more than run its children in order, so it is one block, `body`, frozen or tuned whole.")
        return {"body": model}
    if taken := [block for block in blocks if block in RESERVED]:
        raise UserError(f"A block of {name} can't be called {taken[0]!r}. Rename it; the sweep adds its own head.")
    return blocks
