#!/usr/bin/env python3
"""Time one sweep on stock Ray Tune and on ours, from a cold cache, and print JSON last.

Both sides get the same crops, configurations, folds, steps and cores. Neither prunes, and neither runs a final stage.
Faces are found and grouped beforehand.
Ours is the `fer sweep` command from start to exit, so it also pays for reading the data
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

import stock
from common import fer, hardware, parser
from workloads import VGG_IMAGES, VGG_STEPS, VGG_VIEWS, arguments_of, crops_in_memory, plan_of

from fer_core.records.ledger import Ledger

# FER2013's parsed rows and the groups of related images. Stock is given both, in its crops and its splits.
KEPT = ("table", "looks", "relatives", "related")


def run_ours(arguments, home, precision):
    for entry in (home / "cache" / "steps").glob("*"):
        if not entry.name.startswith(KEPT):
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
    command_line.add_argument(
        "--precision", nargs="+", default=["auto"], help="auto is followed by fp32 if it means bf16"
    )
    command_line.add_argument("--ours-only", action="store_true")
    options = command_line.parse_args()
    arguments = arguments_of(options.workload, options.data, options.seed)
    is_sample = options.workload == "vgg-paper"
    result = {"workload": options.workload, "seed": options.seed, "extrapolated": is_sample, "hardware": hardware()}
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["FER_HOME"] = scratch
        os.environ.pop("MLFLOW_TRACKING_URI", None)
        plan = plan_of(arguments)
        data, recipes, sides = crops_in_memory(plan), list(plan.space.grid()), {}
        for precision in options.precision:
            seconds, ledger = run_ours(arguments, Path(scratch), precision)
            if is_sample:
                per_step = fmean(f.cost.own for t in ledger.trials.values() for f in t.folds) / VGG_STEPS
                result["ours_sample"] = {"seconds": seconds, "seconds_per_step": per_step}
                seconds = vgg_in_full(seconds, per_step, ledger.step_counts()["activations"]["milliseconds"] / 1000)
            sides[used := ledger.work[0].precision] = seconds, {t.recipe: t.accuracy for t in ledger.trials.values()}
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
