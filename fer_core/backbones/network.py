"""Building and running blocks: precision, input conventions and the frozen part."""

import contextlib
import random
import warnings
from collections import OrderedDict
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np
import torch
from torch import nn

from fer_core.backbones.backbone import Backbone, Precision, State

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

# Arrays from the store are read-only. They are wrapped without a copy, and only ever read.
warnings.filterwarnings("ignore", "The given NumPy array is not writable")


def named_blocks(backbone: Backbone, published: State | None = None) -> nn.Sequential:
    # A saved model may keep only the first blocks.
    return nn.Sequential(OrderedDict(zip(backbone.blocks, backbone.build(published), strict=False)))


def load_blocks(backbone: Backbone, weights: Mapping[str, np.ndarray], start: int = 0) -> nn.Sequential:
    """The blocks from `start` on, in eval mode. They hold `weights`, which have their own names, without a copy."""
    blocks = named_blocks(backbone)[start:] if backbone.blocks[start:] else nn.Sequential()
    has_ties = len(list(blocks.named_parameters(remove_duplicate=False))) > len(list(blocks.parameters()))
    blocks.load_state_dict(as_tensors(weights), assign=not has_ties)  # which would untie them
    return blocks.eval().requires_grad_(False)


def best_precision(device: torch.device) -> Precision:
    """bf16 where the hardware does it natively. Elsewhere it is slower than fp32."""
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def autocast(device: torch.device, precision: Precision) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


@contextlib.contextmanager
def seeded(seed: int = 0) -> Iterator[None]:
    """With all three global generators at `seed`, and afterwards as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]):
        seed_generators(seed)
        yield
    random.setstate(python)
    np.random.set_state(numpy)


def seed_generators(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


def as_tensors(arrays: Mapping[str, np.ndarray]) -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array) for name, array in arrays.items()}


def channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x.contiguous()


class Normalise(nn.Module):
    """From 8-bit images x height x width x (1 or 3) channels to the backbone's input."""

    mean: torch.Tensor
    std: torch.Tensor

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(backbone.mean, dtype=torch.float32), persistent=False)
        self.register_buffer("std", torch.tensor(backbone.std, dtype=torch.float32), persistent=False)

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        rows = pixels.expand(-1, -1, -1, 3).flatten(2).float()  # whole rows vectorise; three channels don't
        width = pixels.shape[2]
        rows.sub_(self.mean.repeat(width)).div_(self.std.repeat(width))
        return rows.unflatten(2, (width, 3)).permute(0, 3, 1, 2)


class FlattenWidthFirst(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 3, 2, 1).flatten(1)


@torch.no_grad()
def run_frozen(
    blocks: Iterable[tuple[str, nn.Module]], x: torch.Tensor, precision: Precision, keep: Collection[str]
) -> dict[str, torch.Tensor]:
    """The outputs of the blocks named in `keep`, each image's the same whatever it is batched with.

    Kernels sum in an order that depends on the batch's size, so every pass is padded to one size. Each block's output
    is rounded to the precision that the cache stores, so a pass may start from any cached block.
    """
    blocks, size = list(blocks), 64 if x.is_cuda else 8
    outputs: dict[str, list[torch.Tensor]] = {name: [] for name in keep}
    with autocast(x.device, precision):
        for chunk in x.split(size):
            count = len(chunk)
            chunk = channels_last(torch.cat([chunk, chunk[:1].expand(size - count, *chunk.shape[1:])]))
            for name, block in blocks:
                chunk = channels_last(block(chunk).to(DTYPES[precision]))
                if name in outputs:
                    outputs[name].append(chunk[:count].clone())  # the next block may work in place
    return {name: channels_last(torch.cat(chunks)) for name, chunks in outputs.items()}
