"""Augmentation as a pure function of the image and the view, so that frozen layers can be cached exactly.

Views don't depend on the sweep's seed, so sweeps with other seeds share their activations.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fer_core.settings.parts import OwnPart
from fer_core.settings.recipe import Recipe
from fer_core.store.keys import seed_for


@dataclass(frozen=True)
class Augmentation:
    """What is done to a view beyond shifting and mirroring it. `Recipe` says what each field means."""

    rotation: float
    scale: float
    brightness: float
    erasing: float
    own: str = ""  # the version of a sweep file's own augmentation
    own_settings: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class View:
    """One version of every image in a data set."""

    seed: int = 0  # of each image's shift and augmentation
    shifted: bool = False
    mirrored: bool = False
    augmentation: Augmentation | None = None
    damage_seed: int | None = None  # None leaves the crop clean

    def offsets(self, ids: np.ndarray, margin: int) -> np.ndarray:
        """Each image's top and left, from 0 to `margin`."""
        if not self.shifted:
            return np.full((len(ids), 2), margin // 2)
        return np.stack([below(mixed(ids, self.seed + axis), margin + 1) for axis in (0, 1)], 1)


def training_views(recipe: Recipe, own: OwnPart | None = None) -> tuple[View, ...]:
    """Every other view is mirrored. With nothing random, at most two are clean, and the first serves validation too."""
    augmentation = None
    if recipe.is_augmented:
        of_own = (repr(own.code.version), tuple(own.values(recipe).items())) if own else ()
        strengths = map(float, (recipe.rotation, recipe.scale, recipe.brightness, recipe.erasing))
        augmentation = Augmentation(*strengths, *of_own)  # type: ignore[arg-type]

    def view(kind: str, number: int) -> View:
        seed = seed_for(kind, number) if recipe.shift or augmentation else 0
        damage_seed = seed_for("damage", number) if kind == "damaged" else None
        return View(seed, recipe.shift, recipe.flip and number % 2 == 1, augmentation, damage_seed)

    counts = {"clean": recipe.views, "damaged": recipe.damaged_views}
    return tuple(dict.fromkeys(view(kind, number) for kind, count in counts.items() for number in range(count)))


def scoring_views(recipe: Recipe) -> tuple[View, ...]:
    return (View(), View(mirrored=True)) if recipe.flip_average else (View(),)


def view_numbers(ids: np.ndarray, seed: int, epoch: int, views: int) -> np.ndarray:
    """Which view each image shows in an epoch. Images start at different views, so every batch is a mixture."""
    return (below(mixed(ids, seed_for(seed, "phase")), views) + epoch) % views


def mixed(ids: np.ndarray, seed: int) -> np.ndarray:
    """64 random bits for each id, from SplitMix64's mixing function."""
    x = ids ^ np.uint64(seed)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


def below(bits: np.ndarray, count: int) -> np.ndarray:
    return (bits % np.uint64(count)).astype(np.int64)
