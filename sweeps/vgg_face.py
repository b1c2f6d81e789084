#!/usr/bin/env python3
"""Smile detection by tuning VGG-face's dense layers: Guo et al., FG 2018, doi 10.1109/FG.2018.00107.

    sweeps/vgg_face.py                                        # the synthetic demo, on the onet backbone
    sweeps/vgg_face.py --data GENKI-4K --outer-folds 4        # the paper's protocol; it reports 95.38%
    sweeps/vgg_face.py --data GENKI-4K --set input=grey       # or unaligned: the paper's other inputs

To change the search, copy this file and edit it. docs/sweeps.md lists every setting.
"""

from fer_core.api import Recipe, Space, Sweep, Tuning, run

PAPER = Tuning(
    title="the paper's recipe",
    recipe=Recipe(
        freeze="conv5",
        optimizer="sgd",
        lr=1e-3,
        momentum=0.9,
        weight_decay=5e-4,
        head_std=0.01,  # a variance of 1e-4
        batch_size=64,
        steps=1000,
        lr_schedule="plateau",
        monitor="accuracy",
        views=10,  # the paper draws a new crop every time; ten per image let the convolutions be cached
    ),
    space=Space(
        lr_scale=[0.1, 0.3, 1, 3, 10],
        head_lr_mult=[1, 10],
        lr_decay=[0.5, 1],
        weight_decay=[5e-5, 5e-4, 5e-3],
        freeze=["conv4", "conv5", "fc6"],
        source_lr_scale=[0.3, 1],
    ),
)

SWEEP = Sweep(
    name="vgg_face",
    backbone="vgg-face",
    demo=["demo-smiles"],
    tunings={"vgg-face": PAPER, "vgg16": PAPER},  # any other backbone brings a recipe and space of its own
    space=Space(),  # what you list here is searched with every backbone
)

if __name__ == "__main__":
    run(SWEEP)
