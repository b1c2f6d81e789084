"""A researcher's own network as a backbone."""

from collections import OrderedDict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from fer_core.backbones.backbone import Backbone, State
from fer_core.backbones.published import load_matching
from fer_core.console import say
from fer_core.errors import UserError
from fer_core.settings.tuning import default_tuning
from fer_core.store.base import Arrays
from fer_core.store.user_code import Shipped

if TYPE_CHECKING:
    from torch.nn import Module, Sequential

RESERVED = ("none", "all", "head", "detector")
CONTIGUOUS = "contiguous"  # the `config` of a network that fails on channels-last tensors, as `view` does


@dataclass(frozen=True)
class OwnBackbone:
    """`build` returns a module whose children, run in order, turn images into features. Each child is a block.

    It is called once, on the driver and under a fixed seed, and may load any weights.
    """

    build: Callable[[], Any]
    size: int  # of the square RGB input
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)  # on the 0 to 1 scale, as torchvision gives them
    std: tuple[float, float, float] = (0.229, 0.224, 0.225)
    licence: str = "the user's own network, on its own terms"


def describe(name: str, own: OwnBackbone) -> tuple[Backbone, Arrays]:
    """The record, whose builder carries the network's code and structure, and the weights."""
    import torch

    from fer_core.backbones import chains
    from fer_core.backbones.network import seeded

    if len(own.mean) != 3 or len(own.std) != 3 or not all(0 <= value <= 1 for value in (*own.mean, *own.std)):
        raise UserError(f"{name}'s mean and std each take three numbers from 0 to 1.")
    with seeded():
        network = _network(name, own)
    blocks = tuple(dict(network.named_children()))
    config = "" if chains.takes_channels_last(network, own.size) else CONTIGUOUS
    code = Shipped.of(chains.with_empty_weights(network, torch.device("meta")), f"The backbone {name}")
    red, green, blue = ((255 * mean, 255 * std) for mean, std in zip(own.mean, own.std, strict=True))
    backbone = Backbone(
        name=name,
        architecture="own",
        config=config,
        build=partial(build, code, config),
        blocks=blocks,
        fixed=tuple(key for key, parameter in network.named_parameters() if not parameter.requires_grad),
        size=own.size,
        mean=(red[0], green[0], blue[0]),
        std=(red[1], green[1], blue[1]),
        licence=own.licence,
        tuning=default_tuning(name, ["none", *blocks[: -1 : max(1, len(blocks) // 4)]]),
        resizable=chains.takes_size(network, own.size + 32),
        ends_in_vector=chains.probe(network, own.size).ndim == 2,
    )
    return backbone, {key: value.detach().contiguous().numpy().copy() for key, value in network.state_dict().items()}


def build(code: Shipped, config: str, published: State | None) -> list["Module"]:
    import torch

    from fer_core.backbones.chains import keep_contiguous, with_empty_weights

    network = with_empty_weights(code.load(), torch.device("cpu"))
    if published is not None:
        is_whole = list(dict(network.named_children())) == ["body"]
        load_matching(network, {f"body.{key}" if is_whole else _renamed(key): v for key, v in published.items()})
    if config == CONTIGUOUS:
        keep_contiguous(network)
    return list(network)


def code_of(backbone: Backbone) -> Shipped | None:
    """The user's code that a backbone needs, if any."""
    return backbone.build.args[0] if backbone.architecture == "own" and isinstance(backbone.build, partial) else None


def _network(name: str, own: OwnBackbone) -> "Sequential":
    import torch
    from torch import nn

    from fer_core.backbones import chains

    if isinstance(own.build, nn.Module):
        raise UserError(f"Give {name} a function or class that makes the network, so that every run starts alike.")
    model = own.build()
    if isinstance(model, Mapping | nn.ModuleDict):
        model = nn.Sequential(OrderedDict(model.items()))
    if not isinstance(model, nn.Module):
        raise UserError(f"{name}'s builder must return an nn.Module or a dict of them, not {type(model).__name__}.")
    try:
        output = chains.probe(model.cpu().float(), own.size)
    except chains.CANT_RUN as error:
        raise UserError(f"{name} can't run on a batch of 3 x {own.size} x {own.size} images: {error}") from error
    if not isinstance(output, torch.Tensor) or output.ndim not in (2, 3, 4):
        raise UserError(f"{name} must return one tensor: a vector, tokens or a map for each image.")
    blocks = {_renamed(block): child for block, child in model.named_children()}
    if not (chains.is_same_network(blocks, model, own.size) and chains.trains_the_same(blocks, model, own.size)):
        say(f"{name} does more than run its children in order, so it is one block, `body`, frozen or tuned whole.")
        blocks = {"body": model}
    return nn.Sequential(OrderedDict(blocks))


def _renamed(name: str) -> str:
    """A block, or a weight in it, gets a prefix if the sweep has a use for its name."""
    return f"own_{name}" if name.partition(".")[0] in RESERVED else name
