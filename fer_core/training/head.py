"""The head: the classifier that a sweep puts on a backbone."""

import math

import torch
from torch import nn

GRID_SIDE = 3


class Head(nn.Linear):
    """A linear classifier on a block's output: on the mean of its places or tokens, a coarse grid, or them all."""

    def __init__(self, example: torch.Tensor, classes: int, pooling: str) -> None:
        super().__init__(pool(example, pooling).shape[1], classes)
        self.pooling = pooling

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(pool(input, self.pooling))


class Pool(nn.Module):
    """A head's pooling as a frozen block, so that its far smaller output can be cached."""

    def __init__(self, pooling: str) -> None:
        super().__init__()
        self.pooling = pooling

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return pool(x, self.pooling)


def pool(x: torch.Tensor, pooling: str) -> torch.Tensor:
    if x.ndim == 2:
        return x
    places = x.flatten(2).transpose(1, 2) if x.ndim == 4 else x
    if pooling == "grid":
        places = _on_grid(places)
    return places.mean(1) if pooling == "mean" else places.flatten(1)


def _on_grid(places: torch.Tensor) -> torch.Tensor:
    """Means over the cells of a square map. Tokens ahead of the square, such as a class token, stay as they are."""
    side = math.isqrt(places.shape[1])
    ahead, square = places.split([places.shape[1] - side**2, side**2], 1)
    cells = nn.functional.adaptive_avg_pool2d(square.transpose(1, 2).unflatten(2, (side, side)), min(side, GRID_SIDE))
    return torch.cat([ahead, cells.flatten(2).transpose(1, 2)], 1)
