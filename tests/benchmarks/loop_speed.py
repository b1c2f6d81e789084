#!/usr/bin/env python3
"""Our training loop against a plain PyTorch one, on a GPU if there is one. Needs only PyTorch and NumPy.

Pixels are generated and weights are random, so only the times mean anything.
"""

import argparse
import copy
import json
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import stock
import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from fer_core.backbones.catalog import BACKBONES
from fer_core.backbones.network import best_precision
from fer_core.settings.recipe import Recipe
from fer_core.training.job import Cut
from tests.training.rig import Rig


def main():
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--backbone", choices=["onet", "alexnet", "vgg16"], default="vgg16" if device.type == "cuda" else "onet"
    )
    parser.add_argument("--images", type=int, default=4000 if device.type == "cuda" else 400)
    options = parser.parse_args()
    backbone = BACKBONES[options.backbone]
    result = {"device": torch.cuda.get_device_name() if device.type == "cuda" else "cpu", "backbone": backbone.name}
    for freeze in ("none", backbone.blocks[-3]):
        recipe = Recipe(backbone.name, freeze=freeze, optimizer="sgd", batch_size=64, epochs=3, views=3)
        cuts = [Cut(freeze)] if freeze != "none" else []
        rig = Rig(recipe, None, best_precision(device), device, 10**10, options.images, cuts)
        images = rig.train.images
        data = {"pixels": rig.pixels[images], "labels": np.unique(images.labels, return_inverse=True)[1]}
        data |= {"size": backbone.size, "mean": backbone.mean, "std": backbone.std}
        width = 256 if backbone.name == "onet" else 4096
        seconds = {}
        for turn in (1, 2):  # the first warms up; reading a score at the end synchronises the device
            started = time.perf_counter()
            rig.fold(replace(recipe, lr_scale=turn))
            seconds["ours_s"], started = time.perf_counter() - started, time.perf_counter()
            blocks = copy.deepcopy(rig.trainer.pretrained(backbone.name)).to(memory_format=torch.contiguous_format)
            blocks = dict(blocks.requires_grad_().named_children())
            stock.train_stage(blocks, width, recipe, data, rig.train.rows, rig.validation.rows, 3, recipe.lr, 0, device)
            seconds["stock_s"] = time.perf_counter() - started
        result[f"freeze={freeze}"] = seconds | {"ratio": seconds["stock_s"] / seconds["ours_s"]}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
