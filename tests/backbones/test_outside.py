"""Backbones from outside the catalogue: a researcher's own module, and the transformers library's."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch import nn

from fer_core.backbones import hf_models, own
from fer_core.backbones.catalog import ONET, backbone_named
from fer_core.backbones.chains import probe
from fer_core.backbones.checkpoints import read_checkpoint
from fer_core.backbones.network import load_blocks
from fer_core.backbones.own import OwnBackbone
from fer_core.backbones.published import WrongWeights
from fer_core.backbones.weights import find_weights
from fer_core.driver.pretrained import Pretrained
from fer_core.errors import UserError
from fer_core.settings.recipe import Recipe
from fer_core.training.fit import Replay
from tests.training.rig import Rig


class Chain(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.Low, self.high = nn.Conv2d(3, width, 3), nn.Sequential(nn.BatchNorm2d(width), nn.ReLU())

    def forward(self, x):
        return self.high(self.Low(x))


class Functional(Chain):
    def forward(self, x):
        return self.high(self.Low(x).tanh()).mean((2, 3))


@pytest.mark.parametrize(("kind", "blocks"), [(Chain, ("Low", "high")), (Functional, ("body",))])
def test_an_own_backbone_computes_what_its_module_does(kind, blocks, capsys):
    backbone, weights = own.describe("mine", OwnBackbone(kind, 32))
    torch.manual_seed(0)
    assert torch.equal(probe(load_blocks(backbone, weights), 32), probe(kind(), 32))
    assert (backbone.blocks, backbone.ends_in_vector, backbone.resizable) == (blocks, kind is Functional, True)
    assert ("it is one block" in capsys.readouterr().err) == (kind is Functional)


def test_an_own_backbones_key_follows_its_code_and_weights_and_nothing_else():
    def zeroed():
        network = Chain()
        nn.init.zeros_(network.Low.weight)
        return network

    builders = [Chain, lambda: Chain(), partial(Chain, 5), zeroed, Functional]
    keys = [Pretrained(*own.describe("mine", OwnBackbone(build, 32))).key for build in builders]
    assert keys[0] == keys[1] and len(set(keys)) == 4


@pytest.mark.parametrize("kind", [Chain, Functional])
def test_an_own_backbone_takes_a_weights_file(kind, tmp_path):
    torch.save({"model": (state := Chain().state_dict())}, tmp_path / "own.pth")
    weights, _ = read_checkpoint(own.describe("mine", OwnBackbone(kind, 32))[0], tmp_path / "own.pth")
    assert (weights["Low.weight" if kind is Chain else "body.Low.weight"] == state["Low.weight"].numpy()).all()


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (OwnBackbone(Chain(), 32), "a function or class"),
        (OwnBackbone(lambda: [Chain()], 32), "must return an nn.Module"),
        (OwnBackbone(lambda: nn.Linear(5, 2), 32), "can't run on a batch of 3 x 32 x 32"),
        (OwnBackbone(Chain, 32, mean=(123, 116, 103)), "from 0 to 1"),
    ],
)
def test_a_mistake_in_an_own_backbone_is_named(spec, message):
    with pytest.raises(UserError, match=message):
        own.describe("mine", spec)


class Dropping(Chain):
    def forward(self, x):
        return nn.functional.dropout(super().forward(x), 0.5, self.training)


class Handwritten(nn.Module):
    """Tied and frozen weights, a lazy layer, NumPy's generator, and `view`."""

    def __init__(self):
        super().__init__()
        self.first, self.second, self.third = nn.Conv2d(3, 3, 3, 2), nn.Conv2d(3, 3, 3, 2), nn.LazyLinear(8)
        self.second.weight = self.first.weight
        self.first.bias = nn.Parameter(torch.tensor(np.random.rand(3)), requires_grad=False)

    def forward(self, x):
        return self.third(self.second(self.first(x)).view(len(x), -1))


def test_what_a_module_does_only_in_training_is_kept():
    assert own.describe("mine", OwnBackbone(Dropping, 32))[0].blocks == ("body",)


def test_a_handwritten_network_trains_as_its_author_wrote_it():
    spec = OwnBackbone(lambda: {"head": Handwritten()}, 32)
    backbone, weights = own.describe("mine", spec)
    assert Pretrained(backbone, weights).key == Pretrained(*own.describe("mine", spec)).key
    rig = Rig(recipe := Recipe("mine", epochs=1), backbone)
    rig.store.values["weights"] = weights
    trained = rig.trainer.fit(recipe, rig.train, Replay(1)).weights
    first, second, bias = (f"own_head.{name}" for name in ("first.weight", "second.weight", "first.bias"))
    assert (trained[first] == trained[second]).all() and (trained[first] != weights[first]).any()
    assert (trained[bias] == weights[bias]).all()


TOKENS = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 16,
    "patch_size": 32,
}
CONFIGS = {
    "dinov2": TOKENS,
    "vit": TOKENS,
    "clip": {"vision_config": TOKENS, "text_config": TOKENS},
    "siglip": {"vision_config": TOKENS, "text_config": TOKENS},
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "convnext": {"num_stages": 2, "hidden_sizes": [8, 16], "depths": [1, 1]},
    "swin": {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1]},
}


@pytest.mark.parametrize("kind", CONFIGS)
def test_a_transformers_model_from_a_generated_file_gives_its_hidden_state(kind, tmp_path):
    import transformers

    model = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **CONFIGS[kind])).eval()
    model.save_pretrained(tmp_path)
    config = (tmp_path / "config.json").read_text()
    blocks = tuple(hf_models._facts(config, 224)["blocks"])
    backbone = replace(ONET, build=partial(hf_models.build, config), blocks=blocks)
    ours = load_blocks(backbone, read_checkpoint(backbone, tmp_path / "model.safetensors")[0])
    expected = probe(getattr(model, "vision_model", model), 224).last_hidden_state
    torch.testing.assert_close(probe(ours, 224), expected)
    assert blocks[:3] == (("body",) if kind == "swin" else ("stem", "block0", "block1"))


@pytest.mark.parametrize("layers", [1, 3])
def test_a_transformers_file_of_another_depth_is_refused(layers):
    import transformers

    def config(**changes):
        return transformers.AutoConfig.for_model("dinov2", **TOKENS | changes)

    state = transformers.AutoModel.from_config(config(num_hidden_layers=layers)).state_dict()
    with pytest.raises(WrongWeights):
        hf_models.build(json.dumps(config().to_dict()), state)


@pytest.mark.services
def test_dinov2_downloads_and_gives_the_librarys_answers():
    import transformers

    backbone = backbone_named("hf/facebook/dinov2-small")
    ours = load_blocks(backbone, read_checkpoint(backbone, find_weights(backbone)[0])[0])
    theirs = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
    torch.testing.assert_close(probe(ours, 126), probe(theirs, 126).last_hidden_state)
    assert (len(backbone.blocks), backbone.size, backbone.resizable) == (14, 224, True)
