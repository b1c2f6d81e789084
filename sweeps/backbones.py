#!/usr/bin/env python3
"""Past the papers: search the backbone too, with what current practice adds to their recipes.

    sweeps/backbones.py                                           # the synthetic demo, on the onet backbone
    sweeps/backbones.py --data GENKI-4K --outer-folds 4           # CLIP's features against a tuned onet
    sweeps/backbones.py --data GENKI-4K --set damaged_views=2     # train on noise and blur too
    sweeps/backbones.py --data GENKI-4K --backbone timm/resnet18.a1_in1k   # quick, and withstands blur untrained

CLIP was trained on photos from the web, which may include your test images.
To change the search, copy this file and edit it. docs/sweeps.md lists every setting.
"""

from fer_core.api import Recipe, Space, Sweep, Tuning, run

CLIP = Tuning(
    title="a ridge head on CLIP's tokens",
    recipe=Recipe(
        learner="ridge",
        monitor="calibrated-loss",
        last_block="block9",  # middle blocks often transfer better than the last
        pooling="grid",
        shift=False,
        views=2,
    ),
    space=Space(last_block=["block8", "block9", "block10"], pooling=["grid", "flatten"]),
)

RESNET = Tuning(
    title="a ridge head on resnet18's first stage",
    recipe=Recipe(
        learner="ridge",
        monitor="calibrated-loss",
        size=48,  # coarse, shallow features lose the least to blur
        last_block="layer1",
        pooling="flatten",
        shift=False,
        views=2,
    ),
    space=Space(size=[48, 64]),
)

ONET = Tuning(
    title="onet's longer recipe",
    recipe=Recipe(
        lr=2e-3, epochs=12, min_steps=64, views=12, flip_average=True, decay_norms=False, monitor="calibrated-loss"
    ),
    space=Space(lr_scale=[0.5, 1, 2], source_lr_scale=[0.3, 1]),
)

SWEEP = Sweep(
    name="backbones",
    backbone="clip-b32,onet",
    demo=["demo-smiles"],
    # Any other backbone brings a recipe and space of its own.
    tunings={"clip-b32": CLIP, "timm/resnet18.a1_in1k": RESNET, "onet": ONET},
    space=Space(),  # what you list here is searched with every backbone
    trials=10,
    ensemble=5,
)

if __name__ == "__main__":
    run(SWEEP)
