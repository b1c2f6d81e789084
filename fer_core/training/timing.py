"""Measuring a trainer's device and networks."""

import time
from collections.abc import Callable, Sequence
from typing import get_args

import torch

from fer_core.backbones.backbone import Precision
from fer_core.backbones.network import best_precision, run_frozen
from fer_core.settings.recipe import Pooling
from fer_core.training.hardware import BlockFacts, Hardware
from fer_core.training.head import pool
from fer_core.training.trainer import Trainer

MATRIX_SIDE = 1024


def inspect(
    trainer: Trainer, networks: Sequence[tuple[str, int]], precision: Precision | None, timed: bool
) -> Hardware:
    """`networks` are backbones' names, each with an input size. Unless `timed`, every time is left at 0."""
    precision = precision or best_precision(trainer.device)
    found: dict[tuple[str, int], list[BlockFacts]] = {}
    loading: dict[str, float] = {}
    for backbone, size in networks:
        started = time.perf_counter()
        blocks = list(trainer.pretrained(backbone).named_children())
        loading.setdefault(backbone, time.perf_counter() - started)
        x = torch.zeros(
            (64 if trainer.device.type == "cuda" else 8) if timed else 1, 3, size, size, device=trainer.device
        )
        found[backbone, size] = facts = []
        for name, block in blocks:
            seconds = [
                _seconds(run_frozen, [(name, block)], x, own, []) / len(x) if timed else 0
                for own in (precision, "fp32")
            ]
            x = block(x)
            pooled = {pooling: pool(x[:1], pooling).numel() for pooling in get_args(Pooling)}
            facts.append(BlockFacts(pooled, sum(weight.numel() for weight in block.parameters()), *seconds))
    matrix = torch.ones(MATRIX_SIDE, MATRIX_SIDE, device=trainer.device)
    product_seconds = _seconds(torch.mm, matrix, matrix) / MATRIX_SIDE**3 if timed else 0
    return Hardware(trainer.device.type, precision, found, loading, product_seconds)


def _seconds(function: Callable[..., object], *arguments: object) -> float:
    """The quicker of two calls, as the first prepares its kernels."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        function(*arguments)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        times.append(time.perf_counter() - started)
    return min(times)
