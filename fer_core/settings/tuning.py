"""A starting recipe, and the values to search around it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fer_core.settings.recipe import Recipe

# The values to try for each setting, as in Space(lr_scale=[1, 3]). One value fixes a setting.
Space = dict[str, Sequence[Any]]


@dataclass(frozen=True)
class Tuning:
    """A recipe, which is always the first trial, and the space around it."""

    recipe: Recipe
    space: Space = field(default_factory=dict)
    title: str = "the default recipe"


def default_tuning(backbone: str, depths: Sequence[str], **changes: Any) -> Tuning:
    """AdamW for one cycle, with `changes`; and a search of its rates and of `depths`, the blocks to freeze through."""
    # Without the floor on steps, a small set leaves direct tuning undertrained, and any source stage looks like a gain.
    recipe = Recipe(label_smoothing=0.1, min_steps=64, decay_norms=False).but(**changes)
    space = Space(
        lr_scale=[0.25, 0.5, 1, 2, 4],
        head_lr_mult=[1, 5],
        lr_decay=[0.7, 1],
        source_lr_scale=[0.3, 1],
        freeze=depths,
        weight_decay=[recipe.weight_decay, 10 * recipe.weight_decay],
    )
    return Tuning(recipe, space, f"{backbone}'s default recipe")
