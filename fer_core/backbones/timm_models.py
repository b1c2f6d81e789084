"""Any timm model as a backbone."""

import difflib
import sys
from functools import partial
from typing import TYPE_CHECKING, Any

from fer_core.backbones.backbone import Backbone, State, convolutional_tuning, transformer_tuning
from fer_core.backbones.published import WrongWeights, load_matching
from fer_core.errors import UserError
from fer_core.store.base import pack, unpack
from fer_core.store.keys import code_version, step_key

if TYPE_CHECKING:
    from torch.nn import Module

_STAGE_LISTS = {"blocks": "block", "stages": "stage", "layers": "layer"}


def describe(name: str) -> Backbone:
    from fer_core.store.disk import DiskCache  # which a trainer has no need of

    model = name.removeprefix("timm/")
    key = step_key("backbone", model, code_version("backbones/timm_models.py:_facts"))
    facts = unpack(DiskCache().once(key, lambda: {"facts": pack(_facts(model))})["facts"])  # timm imports slowly
    facts = {fact: tuple(value) if isinstance(value, list) else value for fact, value in facts.items()}
    blocks = facts["blocks"]
    if "block8" in blocks and "top" in blocks and not facts["resizable"]:
        tuning = transformer_tuning(name, blocks)
    else:  # 112 pixels are enough for a face, at a quarter of the cost
        tuning = convolutional_tuning(name, blocks, size=112 if facts["resizable"] and facts["size"] == 224 else 0)
    return Backbone(name=name, architecture=name, build=partial(build, model), tuning=tuning, **facts)


def build(model: str, published: State | None) -> list["Module"]:
    return list(_blocks(model, published).values())


def _facts(model: str) -> dict[str, Any]:
    import timm

    known = timm.list_pretrained()
    if model not in known and model not in {tagged.partition(".")[0] for tagged in known}:
        near = ", ".join(f"timm/{match}" for match in difflib.get_close_matches(model, known, cutoff=0.4))
        raise UserError(f"timm has no pretrained model called {model!r}. The nearest are: {near or '(none)'}.")
    config: Any = timm.get_pretrained_cfg(model)
    return {
        "blocks": list(_blocks(model, None)),
        "size": config.input_size[-1],
        "mean": [255 * mean for mean in config.mean],
        "std": [255 * std for std in config.std],
        "licence": config.license or "see the model's page on Hugging Face",
        "url": f"hf://{config.hf_hub_id}/model.safetensors",
        "resizable": not config.fixed_input_size,
    }


def _blocks(name: str, published: State | None) -> dict[str, "Module"]:
    """The model as a chain of blocks. One that doesn't run as a plain chain stays whole, as the block `body`."""
    import timm
    from timm.models.vision_transformer import VisionTransformer

    from fer_core.backbones.chains import is_same_network

    if ":" in name:  # which timm would take as a place to download from
        raise UserError(f"timm has no model called {name!r}.")
    model: Any = timm.create_model(name, num_classes=0).eval()
    if published is not None and (adapt := getattr(sys.modules[type(model).__module__], "checkpoint_filter_fn", None)):
        try:
            published = adapt(dict(published), model)
        except (KeyError, ValueError, RuntimeError, AssertionError) as error:
            raise WrongWeights(f"timm can't convert it ({error!r})") from None
    load_matching(model, published)
    chain = _transformer_chain(model) if type(model) is VisionTransformer else _children_chain(model)
    return chain if is_same_network(chain, model, model.pretrained_cfg["input_size"][-1]) else {"body": model}


def _children_chain(model: "Module") -> dict[str, "Module"]:
    from torch import nn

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


def _transformer_chain(model: Any) -> dict[str, "Module"]:
    from torch import nn

    from fer_core.backbones.chains import Method

    head = Method(model, "forward_head", ["patch_embed", "norm_pre", "blocks", "norm"])
    return {
        "stem": Method(model, "forward_features", ["blocks", "norm", "fc_norm"]),
        **{f"block{number}": block for number, block in enumerate(model.blocks)},
        "top": nn.Sequential(model.norm, head),
    }
