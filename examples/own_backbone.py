#!/usr/bin/env python3
"""Search with a network of your own.

examples/own_backbone.py --out tiny               # on synthetic faces; add --data for yours
fer predict tiny PHOTO --trust-code
"""

from facenet_pytorch import ONet
from torch import Tensor, nn

from fer_core.api import OwnBackbone, Recipe, Space, Sweep, Tuning, run


class Gate(nn.Module):
    """Squeeze and excitation: weighs each channel by what the whole map holds."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weigh = nn.Sequential(nn.Linear(channels, 16), nn.ReLU(), nn.Linear(16, channels), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.weigh(x.mean((2, 3)))[:, :, None, None]


def tiny() -> dict[str, nn.Module]:
    """The blocks, in order: a face detector's pretrained layers, and then a new one. The sweep adds the classifier."""
    net = ONet(pretrained=True)
    return {
        "low": nn.Sequential(net.conv1, net.prelu1, net.pool1),
        "high": nn.Sequential(net.conv2, net.prelu2, net.pool2, net.conv3, net.prelu3, net.pool3),
        "gate": Gate(64),
    }


SWEEP = Sweep(
    name="own-backbone",
    backbone="tiny",
    backbones={"tiny": OwnBackbone(tiny, size=48, mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))},
    tunings={"tiny": Tuning(Recipe(lr=4e-3, pooling="flatten"), Space(freeze=["none", "low"], lr_scale=[1, 3]))},
)

if __name__ == "__main__":
    run(SWEEP)
