"""The frozen part of a network: its blocks, and their outputs as the cache keeps them."""

import time
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import nn

from fer_core.backbones.backbone import Backbone, Precision
from fer_core.backbones.network import Normalise, load_blocks, run_frozen
from fer_core.store.base import Arrays
from fer_core.training.arrays import ShardedArray, to_rows
from fer_core.training.cpu import accelerate
from fer_core.training.loader import Loader
from fer_core.training.views import View


def ready_blocks(backbone: Backbone, weights: Arrays, device: torch.device | str, start: int = 0) -> nn.Sequential:
    """The backbone's blocks from `start` on, on `device`, in eval mode."""
    blocks = load_blocks(backbone, weights, start).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    accelerate(blocks)
    return blocks


def view_of(
    pixels: Arrays,
    view: View,
    backbone: Backbone,
    size: int,
    own_augmentation: Callable[..., torch.Tensor] | None,
    device: torch.device,
) -> torch.Tensor:
    """The network's input for one view of a chunk's stored pixels."""
    ids, stored, normalise = pixels["ids"], ShardedArray([pixels["rows"]]), Normalise(backbone).to(device)
    slots = np.arange(len(ids))[None]
    return next(
        Loader(stored, slots, ids, [view], size, normalise, own_augmentation, [], "fp32", device).in_order(0, len(ids))
    )


def outputs_at(
    blocks: nn.Sequential, x: torch.Tensor, precision: Precision, taps: Sequence[tuple[str, nn.Module | None]]
) -> Mapping[int, Arrays]:
    """By position in `taps`: a block's output, put through any pooling, and the seconds per image so far."""
    named = list(blocks.named_children())
    depths = [[name for name, _ in named].index(block) + 1 for block, _ in taps]
    results, start, started = {}, 0, time.perf_counter()
    for position in sorted(range(len(taps)), key=depths.__getitem__):
        (block, pooling), depth = taps[position], depths[position]
        if depth > start:
            x, start = run_frozen(named[start:depth], x, precision, [block])[block], depth
        output = x if pooling is None else run_frozen([("pool", pooling)], x, precision, ["pool"])["pool"]
        rows = to_rows(output)
        results[position] = {"rows": rows, "seconds": np.full(len(x), (time.perf_counter() - started) / len(x))}
    return results
