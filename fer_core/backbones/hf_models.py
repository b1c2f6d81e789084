"""Any vision model of the transformers library as a backbone. No code from a model's repository is run."""

import importlib.util
import itertools
import json
from functools import partial
from typing import TYPE_CHECKING, Any

from fer_core.backbones.backbone import Backbone, State, convolutional_tuning, transformer_tuning
from fer_core.backbones.published import WrongWeights
from fer_core.errors import UserError
from fer_core.store.base import pack, unpack
from fer_core.store.keys import code_version, step_key

if TYPE_CHECKING:
    from torch.nn import Module

USUAL_SIZE = 224


def describe(name: str) -> Backbone:
    from fer_core.backbones.weights import from_hub  # which a trainer has no need of
    from fer_core.store.disk import DiskCache

    repository = name.removeprefix("hf/")
    _require_transformers()
    try:
        files = [from_hub(f"{repository}/{file}") for file in ("config.json", "preprocessor_config.json")]
        config, processor = (json.loads(file.read_bytes()) for file in files)
        mean, std = (tuple(255 * value for value in processor[fact]) for fact in ("image_mean", "image_std"))
    except Exception as error:
        cause = str(error).strip().splitlines()[0]
        raise UserError(f"{repository} couldn't be read from Hugging Face as a vision model: {cause}") from None
    size = _side(processor.get("crop_size") or processor.get("size")) or USUAL_SIZE
    text = json.dumps(config, sort_keys=True)
    key = step_key("backbone", text, size, code_version("backbones/hf_models.py:_facts"))
    facts = unpack(DiskCache().once(key, lambda: {"facts": pack(_facts(text, size))})["facts"])  # slow to import
    blocks = tuple(facts["blocks"])
    if facts["has_tokens"]:
        tuning = transformer_tuning(name, blocks, pooling="grid")
    else:
        tuning = convolutional_tuning(name, blocks, size=112 if facts["resizable"] and size == USUAL_SIZE else 0)
    return Backbone(
        name=name,
        architecture="hf",
        config=text,
        build=partial(build, text),
        blocks=blocks,
        size=size,
        mean=mean,
        std=std,
        licence="see the model's page on Hugging Face",
        tuning=tuning,
        url=f"hf://{repository}/model.safetensors",
        resizable=facts["resizable"],
        ends_in_vector=False,
    )


def build(config: str, published: State | None) -> list["Module"]:
    return list(_blocks(config, published).values())


def _require_transformers() -> None:
    if importlib.util.find_spec("transformers") is None:
        raise UserError("hf/ backbones need the transformers library. In the checkout, run: pip install '.[hf]'")


def _side(size: Any) -> int | None:
    return size.get("height") or size.get("shortest_edge") if isinstance(size, dict) else size


def _facts(config: str, size: int) -> dict[str, Any]:
    from torch import nn

    from fer_core.backbones.chains import probe, takes_size

    blocks = _blocks(config, None)
    network = nn.Sequential(*blocks.values())
    if not takes_size(network, size):
        raise UserError(f"A {json.loads(config)['model_type']} model can't turn {size}-pixel images into features.")
    has_tokens = probe(network, size).ndim == 3
    return {"blocks": list(blocks), "resizable": takes_size(network, size // 2), "has_tokens": has_tokens}


def _blocks(config: str, published: State | None) -> dict[str, "Module"]:
    """What comes before the model's list of layers is `stem`, and a last norm that its hidden state passes is `top`.

    A model that doesn't run as such a chain stays whole, as the block `body`.
    """
    from torch import nn

    from fer_core.backbones.chains import HiddenState, gives_same_output

    model = _model(json.loads(config), published)
    parts = [part for child in model.children() for part in _open(child)]
    for place, layers in enumerate(parts):
        if not isinstance(layers, nn.ModuleList):
            continue
        for options, top in itertools.product(({}, {"attention_mask": None}), (parts[place + 1 :][:1], [])):
            chain: dict[str, nn.Module] = {"stem": nn.Sequential(*map(HiddenState, parts[:place]))}
            chain |= {f"block{number}": HiddenState(layer, **options) for number, layer in enumerate(layers)}
            if top:
                chain["top"] = top[0]
            if gives_same_output(chain, HiddenState(model), _own_size(model)):
                return chain
    return {"body": HiddenState(model)}


def _own_size(model: Any) -> int:
    """DINOv2 states 518, at which a pass is slow, and takes any size."""
    size = getattr(model.config, "image_size", None)
    return size if isinstance(size, int) and size <= 512 else USUAL_SIZE


def _open(part: "Module") -> list["Module"]:
    """An encoder's own children, or else the part itself."""
    from torch import nn

    children = list(part.children())
    is_encoder = not isinstance(part, nn.ModuleList) and any(isinstance(child, nn.ModuleList) for child in children)
    return children if is_encoder else [part]


def _model(facts: dict[str, Any], published: State | None) -> Any:
    _require_transformers()
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        config = transformers.CONFIG_MAPPING[facts["model_type"]].from_dict(facts)
        config = getattr(config, "vision_config", config)
        kind: Any = transformers.MODEL_MAPPING[type(config)]
    except KeyError:
        raise UserError(f"transformers has no model of the type {facts.get('model_type')!r}.") from None
    if published is None:
        model = kind(config).float()
    else:
        options = {"dtype": torch.float32, "output_loading_info": True, "ignore_mismatched_sizes": True}
        model, loaded = kind.from_pretrained(None, config=config, state_dict=dict(published), **options)
        absent = [*loaded["missing_keys"], *(mismatch[0] for mismatch in loaded["mismatched_keys"])]
        if missing := sorted(name for name in absent if "pooler" not in name and "mask_token" not in name):
            raise WrongWeights(f"it has no {missing[0]} of the right shape")
        own = {name.partition(".")[0] for name in model.state_dict()}
        if extra := sorted(name for name in loaded["unexpected_keys"] if name.partition(".")[0] in own):
            raise WrongWeights(f"it is another network, with tensors that have no place, such as {extra[0]}")
    return getattr(model, "vision_model", model).eval()
