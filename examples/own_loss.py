#!/usr/bin/env python3
"""Does a loss and an augmentation of your own help? The first trial has neither, and the report compares the winner.

examples/own_loss.py                              # on synthetic faces; add --data for yours
examples/own_loss.py --set epsilon=0.5,4          # their settings work as the built-in ones do
"""

import torch
from torch.nn.functional import cross_entropy

from fer_core.api import Recipe, Space, Sweep, Tuning, run


def poly(logits: torch.Tensor, labels: torch.Tensor, *, epsilon: float = 1.0) -> torch.Tensor:
    """Poly-1, from Leng et al., "PolyLoss", ICLR 2022. Each keyword-only parameter is a setting."""
    losses = cross_entropy(logits, labels, reduction="none")
    return losses + epsilon * (1 - torch.exp(-losses))


def hide_band(image: torch.Tensor, *, band: float = 0.2) -> torch.Tensor:
    """One image, as 3 x height x width bytes. The sweep seeds the generators for each image and view."""
    height = round(band * image.shape[1])
    top = int(torch.randint(image.shape[1] - height + 1, ()))
    image[:, top : top + height] = 128
    return image


SPACE = Space(loss=["cross-entropy", "poly"], epsilon=[1, 2], augmentation=["none", "hide-band"], band=[0.1, 0.2])
SWEEP = Sweep(
    name="own-loss",
    backbone="onet",
    losses={"poly": poly},
    augmentations={"hide-band": hide_band},
    tunings={"onet": Tuning(Recipe(lr=2e-3, freeze="conv1", epochs=4, views=4), SPACE)},
)

if __name__ == "__main__":
    run(SWEEP)
