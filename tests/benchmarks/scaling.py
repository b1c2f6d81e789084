#!/usr/bin/env python3
"""SIMULATED scaling: sleeping folds on logical slots of one machine, through the real tuner and ledger.

Also the highest rates of the driver and of the store, which are what limit a large cluster.
"""

import argparse
import json
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from fer_core.records.ledger import Ledger
from fer_core.runtime.cache import ClusterStore
from fer_core.runtime.resources import Request
from fer_core.runtime.session import ray_session
from fer_core.runtime.tuner import run_trials
from fer_core.runtime.workers import Context
from fer_core.store.disk import DiskCache
from tests.search.fakes import dispatcher_of, header, space_of, success

FOLDS = 3


@dataclass
class Sleeper:
    context: Context
    seconds: float
    outcomes: dict  # by lr_scale

    def __call__(self, recipe, outer, fold):
        started = time.time()
        time.sleep(self.seconds)
        return replace(self.outcomes[recipe.lr_scale], seconds=time.time() - started)


def sweep(trials, seconds):
    """The wall time, and the folds' ledger events."""
    outcomes = {scale: success(1 / (1 + abs(scale - 40))) for scale in range(1, 101)}
    space, started = space_of(lr_scale=list(outcomes), head_lr_mult=list(range(1, 21))), time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, Ledger.writing(Path(folder), header(FOLDS)) as ledger:
        sleeper = Sleeper(Context(None, None, Request(1, 0)), seconds, outcomes)
        run_trials(dispatcher_of(ledger, space, trials, "tpe", False), sleeper)
    return time.perf_counter() - started, [fold for trial in ledger.trials.values() for fold in trial.folds]


def store_rates():
    with tempfile.TemporaryDirectory() as folder:
        store, rates = ClusterStore.start(DiskCache(Path(folder)), 10**9), {}
        store.take_counters()
        for name, count, size in (("small_steps_per_s", 500, 1000), ("gigabytes_per_s", 10, 10**8)):
            started = time.perf_counter()
            for number in range(count):
                store.once(f"fold-{size}-{number}", lambda size=size: {"x": np.ones(size, np.uint8)})
            rates[name] = round((count if size < 10**6 else count * size / 1e9) / (time.perf_counter() - started), 2)
    return rates


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, nargs="+", default=[1, 4, 32])
    parser.add_argument("--fold-seconds", type=float, default=10)
    parser.add_argument("--trials-per-slot", type=int, default=3)
    options = parser.parse_args()
    result = {"simulated": True, "fold_seconds": options.fold_seconds, "efficiency": {}}
    for slots in options.slots:
        with ray_session(cpus=slots):
            wall, folds = sweep(slots * options.trials_per_slot, options.fold_seconds)
        ideal = options.trials_per_slot * FOLDS * options.fold_seconds
        span = max(f.time for f in folds) - min(f.time - f.seconds for f in folds)
        result["efficiency"][slots] = {
            "from_first_fold": round(ideal / span, 3),
            "with_start_up": round(ideal / wall, 3),
        }
    with ray_session(cpus=2):
        times = sorted(fold.time for fold in sweep(200, 0)[1])
        result["driver_folds_per_s"] = round(len(times) / (times[-1] - times[0]), 1)
        result["store"] = store_rates()
    print(json.dumps(result))


if __name__ == "__main__":
    main()
