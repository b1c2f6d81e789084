"""The head. It is apart from `models/`, so that a change to it leaves cached activations valid."""

import torch
from torch import nn


class Head(nn.Linear):
    """A linear classifier on a block's output: on the mean over places or tokens, or on all of them side by side."""

    def __init__(self, example: torch.Tensor, classes: int, pooling: str) -> None:
        super().__init__(pool(example, pooling).shape[1], classes)
        self.pooling = pooling

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(pool(input, self.pooling))


def pool(x: torch.Tensor, pooling: str) -> torch.Tensor:
    if x.ndim == 2:
        return x
    places = x.flatten(2).transpose(1, 2) if x.ndim == 4 else x
    return places.mean(1) if pooling == "mean" else places.flatten(1)
