#!/usr/bin/env python3
"""Search with a network of your own.

examples/own_backbone.py --out tiny               # on synthetic faces; add --data for yours
fer predict tiny PHOTO --trust-code
"""

from torch import Tensor, nn

from fer_core.api import OwnBackbone, Recipe, Space, Sweep, Tuning, run


class Residual(nn.Module):
    """Halves the map's side."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.reduce = nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())
        self.refine = nn.Sequential(nn.Conv2d(outputs, outputs, 3, 1, 1), nn.BatchNorm2d(outputs), nn.ReLU())

    def forward(self, x: Tensor) -> Tensor:
        x = self.reduce(x)
        return x + self.refine(x)


def tiny() -> dict[str, nn.Module]:
    """The blocks, in order. Load any pretrained weights here; the sweep adds the classifier."""
    return {"low": Residual(3, 16), "middle": Residual(16, 32), "high": Residual(32, 64)}


SWEEP = Sweep(
    name="own-backbone",
    backbone="tiny",
    backbones={"tiny": OwnBackbone(tiny, size=48)},
    tunings={
        "tiny": Tuning(Recipe(lr=3e-3, epochs=8, pooling="flatten"), Space(freeze=["none", "low"], lr_scale=[1, 3]))
    },
)

if __name__ == "__main__":
    run(SWEEP)
