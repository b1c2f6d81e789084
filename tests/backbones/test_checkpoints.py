"""Weights files as training scripts save them."""

import argparse
import collections
import pathlib

import numpy as np
import pytest
import torch

from fer_core.backbones.catalog import ONET, backbone_named
from fer_core.backbones.checkpoints import read_checkpoint
from fer_core.backbones.weights import find_weights
from fer_core.errors import UserError
from tests.support import fer

STATE = torch.load(find_weights(ONET)[0])
OTHER = {name: value + 1 for name, value in STATE.items()}


class AttributeDict(dict):
    pass


def under(prefix, state=STATE):
    return {prefix + name: value for name, value in state.items()}


def read(tmp_path, content, backbone=ONET, **settings):
    torch.save(content, tmp_path / "own.pth", **settings)
    return read_checkpoint(backbone, tmp_path / "own.pth")


EXTRAS = {
    "args": argparse.Namespace(lr=0.1, out=pathlib.Path("runs")),
    "hyper_parameters": AttributeDict(lr=0.1),
    "best": np.float64(0.9),
    "losses": collections.defaultdict(list, {"train": [1.0]}),
    "optimizer": {"state": {0: {"exp_avg": torch.zeros(3)}}, "param_groups": [{"lr": 0.1}]},
}


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (STATE, ""),
        (under("module."), "module."),
        ({"model_state_dict": STATE, "epoch": 3}, "model_state_dict/"),
        ({"state_dict": under("model.") | {"criterion.weight": torch.ones(2)}}, "state_dict/model."),
        ({"net": {"weights": under("_orig_mod.module.backbone.")}}, "net/weights/_orig_mod.module.backbone."),
        ({"state_dict": STATE, **EXTRAS}, "state_dict/"),
        ({"model_ema": OTHER, "model": STATE}, "model/"),
    ],
)
def test_a_wrapped_checkpoint_gives_the_plain_ones_weights(tmp_path, content, place):
    expected, _ = read_checkpoint(ONET, find_weights(ONET)[0])
    weights, found = read(tmp_path, content)
    assert found == place and weights.keys() == expected.keys()
    assert all(np.array_equal(value, expected[name]) for name, value in weights.items())


def test_the_format_of_old_pytorch_and_half_precision_load(tmp_path):
    half = {name: value.half() for name, value in STATE.items()}
    weights, _ = read(tmp_path, {"model": half, "args": argparse.Namespace()}, _use_new_zipfile_serialization=False)
    assert np.array_equal(weights["conv1.0.weight"], half["conv1.weight"].float())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"teacher": STATE, "student": OTHER}, "two onet networks, at 'teacher/' and 'student/'"),
        (STATE | {"conv5.weight": torch.zeros(4, 4, 3, 3)}, "another network.*conv5.weight"),
        ({"epoch": 3}, "holds no state dict"),
        (torch.nn.Linear(2, 2), "holds no state dict"),
    ],
)
def test_what_is_ambiguous_or_foreign_is_refused(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("other", ["resnet34", "seresnet18"])
def test_a_larger_network_of_the_same_family_is_refused(tmp_path, other):
    import timm

    with pytest.raises(UserError, match=r"it is another network, with \d+ tensors that have no place"):
        read(tmp_path, {"model": timm.create_model(other).state_dict()}, backbone_named("timm/resnet18.a1_in1k"))


def test_a_dry_run_refuses_a_bad_file_as_a_real_run_does(tmp_path):
    torch.save({"conv1.weight": torch.zeros(1)}, tmp_path / "own.pth")
    log = fer("sweep", "vgg_face", "--weights", tmp_path / "own.pth", "--dry-run", fails=True).stderr
    assert "doesn't hold weights for onet" in log
