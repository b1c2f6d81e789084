"""Any timm model as a backbone."""

import copy
import difflib
import sys
from typing import Any

import timm
import torch
from timm.models.vision_transformer import VisionTransformer
from torch import nn

from fer_core.errors import UserError
from fer_core.models.architectures import State, load_all
from fer_core.models.catalog import Backbone

_STAGE_LISTS = {"blocks": "block", "stages": "stage", "layers": "layer"}


def describe(name: str) -> Backbone:
    model_name = name.removeprefix("timm/")
    known = timm.list_pretrained()
    if model_name not in known and model_name not in {tagged.partition(".")[0] for tagged in known}:
        near = ", ".join(f"timm/{match}" for match in difflib.get_close_matches(model_name, known, cutoff=0.4))
        raise UserError(f"timm has no pretrained model called {model_name!r}. The nearest are: {near or '(none)'}.")
    config: Any = timm.get_pretrained_cfg(model_name)
    red, green, blue = ((255 * mean, 255 * std) for mean, std in zip(config.mean, config.std, strict=True))
    return Backbone(
        name,
        name,
        tuple(blocks(name, None)),
        config.input_size[-1],
        (red[0], green[0], blue[0]),
        (red[1], green[1], blue[1]),
        config.license or "see the model's page on Hugging Face",
        f"hf://{config.hf_hub_id}/model.safetensors",
        resizable=not config.fixed_input_size,
    )


def blocks(architecture: str, published: State | None) -> dict[str, nn.Module]:
    """The model as a chain of blocks. One that doesn't run as a plain chain stays whole, as the block `body`."""
    model: Any = timm.create_model(architecture.removeprefix("timm/"), num_classes=0).eval()
    if published is not None:
        adapt = getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)
        load_all(model, adapt(published, model) if adapt else published)
    chain = _transformer_chain(model) if type(model) is VisionTransformer else _children_chain(model)
    probe = torch.linspace(-1, 1, 3 * (side := model.pretrained_cfg["input_size"][-1]) ** 2).reshape(1, 3, side, side)
    with torch.no_grad():
        try:
            is_chain = torch.equal(nn.Sequential(*chain.values()).eval()(probe), model(probe))
        except (RuntimeError, TypeError, ValueError, AssertionError, NotImplementedError):
            is_chain = False
    every_weight = set(model.parameters()) == {weight for block in chain.values() for weight in block.parameters()}
    return chain if is_chain and every_weight else {"body": model}


def _children_chain(model: nn.Module) -> dict[str, nn.Module]:
    chain: dict[str, list[nn.Module]] = {}
    for name, child in model.named_children():
        if name in _STAGE_LISTS:
            chain |= {f"{_STAGE_LISTS[name]}{number}": [stage] for number, stage in enumerate(child.children())}
        elif name.startswith("layer"):
            chain[name] = [child]
        elif chain and not list(child.parameters()):
            chain[next(reversed(chain))].append(child)
        else:
            chain.setdefault("top" if set(chain) - {"stem"} else "stem", []).append(child)
    return {name: nn.Sequential(*modules) for name, modules in chain.items()}


class _Method(nn.Module):
    """One method of a model, run with only the parts that it needs."""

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


def _transformer_chain(model: VisionTransformer) -> dict[str, nn.Module]:
    head = _Method(model, "forward_head", ["patch_embed", "norm_pre", "blocks", "norm"])
    return {
        "stem": _Method(model, "forward_features", ["blocks", "norm", "fc_norm"]),
        **{f"block{number}": block for number, block in enumerate(model.blocks)},
        "top": nn.Sequential(model.norm, head),
    }
