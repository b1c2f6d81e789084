"""What one worker's device is, and how large and how quick each network is on it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fer_core.backbones.backbone import Precision


@dataclass(frozen=True)
class BlockFacts:
    values: Mapping[str, int]  # in its output for one image, by pooling; `flatten` is all of them
    weights: int
    seconds: float  # for one image, forward, in the sweep's precision
    fp32_seconds: float


@dataclass(frozen=True)
class Hardware:
    device: str
    precision: Precision
    blocks: Mapping[tuple[str, int], Sequence[BlockFacts]]  # by backbone and input size
    loading_seconds: Mapping[str, float]  # for a new worker to build each backbone
    product_seconds: float  # for one multiplication within a large product of fp32 matrices
