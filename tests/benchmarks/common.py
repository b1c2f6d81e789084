"""What the benchmarks share."""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path


def parser(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = os.environ.get("FER_BENCHMARK_DATA") or Path(__file__).resolve().parents[3] / "shared" / "data"
    parser.add_argument("--data", type=Path, default=Path(default), help="holds genki4k, fer2013, posed and muxspace")
    return parser


def fer(*arguments, fails=False):
    """The command's seconds, from its start to its exit."""
    started = time.perf_counter()
    done = subprocess.run([Path(sys.executable).with_name("fer"), *map(str, arguments)], capture_output=True, text=True)
    assert (done.returncode != 0) == fails, done.stderr
    return time.perf_counter() - started


def sets(**settings):
    """Options for a grid over exactly these settings. Norms and biases decay, as they do on the stock side."""
    settings = {"lr_scale": 1, "head_lr_mult": 1, "lr_decay": 1, "weight_decay": 0.01, "decay_norms": "true"} | settings
    return ["--search", "grid", "--no-prune", *(f"--set={name}={values}" for name, values in settings.items())]


def hardware():
    import torch

    facts = torch.cpu.get_capabilities()
    return f"{os.cpu_count()} cores of {facts['cpu_name']}, {'with' if facts.get('avx512_bf16') else 'no'} bf16"
