"""The sweeps that are compared with stock Ray Tune, and their data as the stock side wants it."""

import numpy as np
from common import sets

from fer_core.backbones.backbone import stored_side
from fer_core.cli.sweep import sweep_command
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.driver.sweep import sweep_named
from fer_core.faces.crop import Framing
from fer_core.faces.prepare import crop_shard

RESNET = ["vgg_face", "--backbone", "timm/resnet18.a1_in1k", "--train-limit", 1000]
FLIPS = {"size": 112, "shift": "false", "batch_size": 64, "epochs": 3, "lr": 1e-3}
# vgg-paper is a sample: 171 images make folds of two full batches, with the whole job's share of validation.
VGG_IMAGES, VGG_VIEWS, VGG_STEPS = 171, 2, 20


def arguments_of(workload, data, seed):
    """What follows `fer sweep`."""
    data = data.resolve()
    sources = [option for name in ("posed", "muxspace", "fer2013") for option in ("--source", data / name)]
    stages = {"source_epochs": 4, "source_lr_scale": 1, "schedule": "direct,msptl"}
    own = {
        "freeze-grid": [*RESNET, *sets(**FLIPS, freeze="layer3,layer4", lr_scale="0.2,0.5,1,2,5,10")],
        "unfrozen": [*RESNET, *sets(**FLIPS, freeze="none", lr_scale="1,2")],
        "stage-order": [
            *("msptl", "--backbone", "onet", "--train-limit", 240, *sources, "--source-limit", "fer2013:4000"),
            *sets(freeze="conv1", epochs=4, views=4, lr_scale="0.3,1,3", **stages),
        ],
        "vgg-paper": [
            *("vgg_face", "--backbone", "vgg16", "--train-limit", VGG_IMAGES),
            *sets(freeze="conv5", weight_decay=5e-4, lr_scale="1,3", views=VGG_VIEWS, steps=VGG_STEPS),
        ],
    }[workload]
    return list(map(str, [*own, "--data", data / "genki4k", "--folds", 4, "--no-final", "--seed", seed]))


def plan_of(arguments):
    options = sweep_command.make_context("sweep", list(arguments)).params
    return make_plan(sweep_named(options.pop("name")), Options(**options))


def subsets_of(plan):
    return {"target": plan.target} | {name: source.subset for name, source in plan.sources.items()}


def crops_in_memory(plan):
    """The stock side's data. Planning has found the faces, and left them in the memo for our side."""
    recipe, backbone = plan.space.first, plan.space.main.vocabulary.backbone
    size, job = recipe.size or backbone.size, plan.job("fp32")
    result = {}
    for name, subset in subsets_of(plan).items():
        photos = [(subset.dataset.records[row].photo(), subset.relatives.faces[row]) for row in subset.rows.tolist()]
        pixels = crop_shard(photos, Framing.of(recipe.input), stored_side(size))["rows"]
        result[name] = {
            "pixels": np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:3], 3))),
            "labels": np.unique(subset.images.labels, return_inverse=True)[1],
            "folds": [(a.rows, b.rows) for a, b in (plan.folds[0] if name == "target" else [job.sources[name]])],
            **{"size": size, "mean": backbone.mean, "std": backbone.std, "is_source": name != "target"},
        }
    return result
