#!/usr/bin/env python3
"""One configuration of a workload over several seeds: the stock loop's accuracy, and ours in fp32 and in bf16.

It runs without Ray, on one core. On a processor without bf16, that side is simulated: operands and results are rounded
to bf16, and the sums between them are fp32, as in hardware that has it.
"""

import contextlib
import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import stock
import torch
from common import parser
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from workloads import arguments_of, crops_in_memory, plan_of, subsets_of

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from fer_core.backbones.network import best_precision
from fer_core.driver.precompute import activations_for
from fer_core.store.base import MemoryStore
from fer_core.training.trainer import Trainer
from tests.training.rig import cache_activations, store_pixels

CONFIGURATIONS = {
    "freeze-grid": {"freeze": "layer3", "lr_scale": 2.0},
    "stage-order": {"order": "posed>muxspace>fer2013", "lr_scale": 1.0},
}


class Bf16OnFp32Kernels(TorchDispatchMode):
    """PyTorch's own fallback is ten to twenty times slower than fp32."""

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        is_product = function.overloadpacket.__name__ in ("convolution", "convolution_backward", "mm", "addmm")
        if not is_product or arguments[0].dtype != torch.bfloat16:
            return function(*arguments, **keywords or {})
        result = function(*tree_map_only(torch.Tensor, torch.Tensor.float, arguments), **keywords or {})
        return tree_map_only(torch.Tensor, torch.Tensor.bfloat16, result)


def our_scores(plan, recipe, data, precision):
    job, store = plan.job(precision), MemoryStore()
    store.values |= plan.weights
    for name, subset in subsets_of(plan).items():
        store_pixels(store, job.pixel_step(recipe), subset.images, data[name]["pixels"])
    trainer, (wanted,) = Trainer(job, store), activations_for(plan, job, [recipe])
    for subset, view in wanted.readers:
        cache_activations(trainer, recipe, subset.images, view, [wanted.cut])
    histories = [trainer.fit(recipe, *fold).history for fold in plan.folds[0]]
    return [history.curves["val_accuracy"][history.best - 1] for history in histories]


def main():
    command_line = parser(__doc__)
    command_line.add_argument("workload", choices=CONFIGURATIONS)
    command_line.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = command_line.parse_args()
    torch.set_num_threads(1)
    is_simulated = best_precision(torch.device("cpu")) != "bf16"
    for seed in options.seeds:
        plan = plan_of(arguments_of(options.workload, options.data, seed))
        recipe, data = replace(plan.space.first, **CONFIGURATIONS[options.workload]), crops_in_memory(plan)
        scores = {"fp32": our_scores(plan, recipe, data, "fp32")}
        with Bf16OnFp32Kernels() if is_simulated else contextlib.nullcontext():
            scores["simulated bf16" if is_simulated else "bf16"] = our_scores(plan, recipe, data, "bf16")
        scores["stock"] = [accuracy for accuracy, _ in stock.folds_of(recipe, data, seed)]
        means = {side: round(fmean(folds), 4) for side, folds in scores.items()}
        print(json.dumps({"workload": options.workload, "seed": seed, **means, "folds": scores}), flush=True)


if __name__ == "__main__":
    main()
