"""Augmentation as a pure function of the seed, the image and the epoch, so that frozen layers can be cached exactly."""

from dataclasses import dataclass

import numpy as np

from fer_core.store.keys import seed_for
from fer_core.training.recipe import Recipe


@dataclass(frozen=True)
class View:
    """One version of every image in a data set."""

    shift_seed: int | None = None  # None is the central crop
    mirrored: bool = False
    damage_seed: int | None = None  # None leaves the crop clean

    def offsets(self, ids: np.ndarray, margin: int) -> np.ndarray:
        """Each image's top and left, from 0 to `margin`."""
        if self.shift_seed is None:
            return np.full((len(ids), 2), margin // 2)
        return np.stack([_uniform(ids, self.shift_seed + axis, margin + 1) for axis in (0, 1)], 1)


def training_views(recipe: Recipe, seed: int) -> tuple[View, ...]:
    """Every other view is mirrored. Without shifts, at most two are clean, and the first serves validation too."""
    views = (
        View(
            seed_for(seed, "view", number) if recipe.shift else None,
            recipe.flip and number % 2 == 1,
            seed_for(seed, "damage", number) if number >= recipe.views else None,
        )
        for number in range(recipe.views + recipe.damaged_views)
    )
    return tuple(dict.fromkeys(views))


def scoring_views(recipe: Recipe) -> tuple[View, ...]:
    return (View(), View(mirrored=True)) if recipe.flip_average else (View(),)


def view_numbers(ids: np.ndarray, seed: int, epoch: int, views: int) -> np.ndarray:
    """Which view each image shows in an epoch. Images start at different views, so every batch is a mixture."""
    return (_uniform(ids, seed_for(seed, "phase"), views) + epoch) % views


def _uniform(ids: np.ndarray, seed: int, count: int) -> np.ndarray:
    """A number below `count` for each id, from SplitMix64's mixing function."""
    x = ids ^ np.uint64(seed)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((x ^ (x >> np.uint64(31))) % np.uint64(count)).astype(np.int64)
