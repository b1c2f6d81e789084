#!/usr/bin/env python3
"""Time one sweep on stock Ray Tune and on ours, from a cold cache, and print JSON last.

Both sides get the same crops, configurations, folds, steps and cores. Neither prunes, and neither runs a final stage.
Faces are found beforehand. Ours is the `fer sweep` command from start to exit, so it also pays for reading the data
and cropping; stock starts its clock with the crops in memory and PyTorch imported.
"""

import json
import os
import shutil
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import numpy as np
import stock
from common import fer, hardware, parser, sets

from fer_core.cli.sweep import sweep_command, sweep_named
from fer_core.driver.options import Options
from fer_core.driver.plan import make_plan
from fer_core.faces.crop import Framing
from fer_core.faces.prepare import crop_shard, locate_faces, map_on_cores
from fer_core.models.catalog import stored_side
from fer_core.search.ledger import Ledger

RESNET = ["vgg_face", "--backbone", "timm/resnet18.a1_in1k", "--train-limit", 1000]
FLIPS = {"size": 112, "shift": "false", "batch_size": 64, "epochs": 3, "lr": 1e-3}
# vgg-paper is a sample: 171 images make folds of two full batches, with the whole job's share of validation.
VGG_IMAGES, VGG_VIEWS, VGG_STEPS = 171, 2, 20


def workloads(data, few):
    """With `few`, each grid shrinks to two configurations, to compare accuracy over seeds."""
    sources = [option for name in ("posed", "muxspace", "fer2013") for option in ("--source", data / name)]
    orders = (
        {"order": "fer2013,posed>muxspace", "lr_scale": 1}
        if few
        else {"schedule": "direct,msptl", "lr_scale": "0.3,1,3"}
    )
    return {
        "freeze-grid": [*RESNET, *sets(**FLIPS, freeze="layer3,layer4", lr_scale="2" if few else "0.2,0.5,1,2,5,10")],
        "unfrozen": [*RESNET, *sets(**FLIPS, freeze="none", lr_scale="1,2")],
        "stage-order": [
            *("msptl", "--backbone", "onet", "--train-limit", 240, *sources, "--source-limit", "fer2013:4000"),
            *sets(freeze="conv1", epochs=4, views=4, source_epochs=4, source_lr_scale=1, **orders),
        ],
        "vgg-paper": [
            *("vgg_face", "--backbone", "vgg16", "--train-limit", VGG_IMAGES),
            *sets(freeze="conv5", weight_decay=5e-4, lr_scale="1,3", views=VGG_VIEWS, steps=VGG_STEPS),
        ],
    }


def crops_in_memory(plan):
    """The stock side's data. Finding the faces here also leaves them in the memo for our side."""
    recipe, backbone = plan.space.first, plan.space.main.backbone
    size, job = recipe.size or backbone.size, plan.job("fp32")
    locate_faces(plan.target.dataset, plan.splits[0].test, map_on_cores)
    materials = {"target": plan.target} | {name: source.material for name, source in plan.sources.items()}
    result = {}
    for name, material in materials.items():
        faces = locate_faces(material.dataset, material.rows, map_on_cores)
        photos = [(material.dataset.records[row].photo(), faces[row]) for row in material.rows]
        pixels = crop_shard(photos, Framing.of(recipe.input), stored_side(size))["rows"]
        result[name] = {
            "pixels": np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:3], 3))),
            "labels": np.unique(material.images.labels, return_inverse=True)[1],
            "folds": [(a.rows, b.rows) for a, b in (plan.folds[0] if name == "target" else [job.sources[name]])],
            **{"size": size, "mean": backbone.mean, "std": backbone.std, "is_source": name != "target"},
        }
    return result


def run_ours(arguments, home, precision):
    for entry in (home / "cache" / "steps").glob("*"):
        if not entry.name.startswith("table"):  # FER2013's parsed rows, which stock has in memory too
            entry.unlink()
    shutil.rmtree(home / "sweep", ignore_errors=True)
    (home / "mlflow.db").unlink(missing_ok=True)
    return fer("sweep", *arguments, "--precision", precision, "--out", home / "sweep"), Ledger(home / "sweep")


def vgg_in_full(seconds, fold_seconds_per_step, activation_seconds=0):
    """Scale the sample up to 4,000 images with 10 views and a plain one, and 12 rates x 4 folds x 1,000 steps."""
    activations = activation_seconds * 4000 * 11 / (VGG_IMAGES * (VGG_VIEWS + 1))
    return seconds + (activations + 48_000 * fold_seconds_per_step) / os.cpu_count()


def main():
    command_line = parser(__doc__)
    command_line.add_argument("workload", choices=["freeze-grid", "vgg-paper", "stage-order", "unfrozen"])
    command_line.add_argument("--seed", type=int, default=0)
    command_line.add_argument("--few", action="store_true", help="run two configurations only")
    command_line.add_argument(
        "--precision", nargs="+", default=["auto"], help="auto is followed by fp32 if it means bf16"
    )
    command_line.add_argument("--ours-only", action="store_true")
    options = command_line.parse_args()
    name, *arguments = map(str, workloads(options.data.resolve(), options.few)[options.workload])
    arguments += [
        "--data",
        str(options.data.resolve() / "genki4k"),
        "--folds",
        "4",
        "--no-final",
        "--seed",
        str(options.seed),
    ]
    is_sample = options.workload == "vgg-paper"
    result = {"workload": options.workload, "seed": options.seed, "extrapolated": is_sample, "hardware": hardware()}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FER_HOME"] = scratch
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        parsed = sweep_command.make_context("sweep", [name, *arguments]).params
        plan = make_plan(sweep_named(parsed.pop("name")), Options(**parsed))
        data, recipes, sides = crops_in_memory(plan), list(plan.space.grid()), {}
        for precision in options.precision:
            seconds, ledger = run_ours([name, *arguments], Path(scratch), precision)
            if is_sample:
                per_step = fmean(f["cost"]["own"] for t in ledger.trials.values() for f in t.folds) / VGG_STEPS
                result["ours_sample"] = {"seconds": seconds, "seconds_per_step": per_step}
                seconds = vgg_in_full(seconds, per_step, ledger.step_counts()["activations"]["milliseconds"] / 1000)
            sides[used := ledger.work[0]["precision"]] = seconds, {t.recipe: t.mean() for t in ledger.trials.values()}
            options.precision += ["fp32"] * (precision == "auto" and used == "bf16")
        if not options.ours_only:
            sides["stock"] = run_stock(recipes, data, options.seed, scratch, is_sample)
    ours = next(iter(sides))
    result |= {"trials": len(recipes), "precision": ours}
    for side, (seconds, scores) in sides.items():
        label = "ours" if side == ours else side if side == "stock" else f"ours_{side}"
        result[f"{label}_s"] = round(seconds, 1)
        result[f"{label}_accuracy"] = {"best": max(scores.values()), "mean": fmean(scores.values())} if scores else None
    if "stock" in sides:
        result |= {
            "ratio" if side == ours else f"ratio_{side}": round(sides["stock"][0] / sides[side][0], 2)
            for side in sides
            if side != "stock"
        }
    print(json.dumps(result))


def run_stock(recipes, data, seed, scratch, is_sample):
    if is_sample:  # one fold of one epoch, which is two steps
        data["target"]["folds"] = data["target"]["folds"][:1]
        recipes = [replace(recipe, steps=2) for recipe in recipes]
    started = time.perf_counter()
    reports = stock.sweep(recipes, data, seed, scratch)
    seconds = time.perf_counter() - started
    if is_sample:
        return vgg_in_full(seconds, fmean(report["fold_seconds"] for report in reports.values()) / 2), {}
    return seconds, {recipe: report["accuracy"] for recipe, report in reports.items()}


if __name__ == "__main__":
    main()
