"""Which pixels and frozen activations a plan's trials may ask for."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fer_core.driver.plan import Material, Plan
from fer_core.training.job import ImageSet, Job
from fer_core.training.recipe import Recipe
from fer_core.training.views import View, scoring_views, training_views


@dataclass(frozen=True, eq=False)
class Cut:
    """The outputs of one frozen block, on every image set and view that needs them."""

    recipe: Recipe  # only its backbone, input and size matter
    block: str  # or BLOCK/POOLING
    layers: list[tuple[ImageSet, View]]


class PixelShard(NamedTuple):
    material: Material
    rows: list[int]
    recipe: Recipe  # only its backbone, input and size matter
    damage_seed: int | None


def pixels_needed(plan: Plan, job: Job) -> dict[str, PixelShard]:
    readers = dict.fromkeys(
        (material, _network(recipe), view.damage_seed)
        for material, recipe in _readers(plan, job)
        for view in training_views(recipe, job.seed)
    )
    return {
        key: PixelShard(material, rows, recipe, damage)
        for material, recipe, damage in readers
        for key, rows in zip(job.pixel_keys(material.images, recipe, damage), material.shards, strict=True)
    }


def cuts_needed(plan: Plan, job: Job, pooled: bool = False) -> list[Cut]:
    """Deepest first, since a deep cut saves the most work and usually takes the least room.

    With `pooled`, a trial that trains only a head needs just its pooled features, and those come before all others.
    """
    layers: dict[tuple[int, str, Recipe], dict[tuple[ImageSet, View], None]] = {}
    for material, recipe in _readers(plan, job):
        blocks = job.backbones[recipe.backbone].blocks
        if depth := recipe.depths(blocks)[0]:
            cut = depth, (pooled and recipe.pooled_cut(blocks)) or blocks[depth - 1], _network(recipe)
            views = (*training_views(recipe, job.seed), *scoring_views(recipe))
            layers.setdefault(cut, {}).update(dict.fromkeys((material.images, view) for view in views))
    order = sorted(layers, key=lambda cut: ("/" not in cut[1], -cut[0]))
    return [Cut(recipe, block, list(layers[depth, block, recipe])) for depth, block, recipe in order]


def _readers(plan: Plan, job: Job) -> Iterator[tuple[Material, Recipe]]:
    schedules = set(plan.space.main.schedules)
    for recipe in dict.fromkeys(plan.possible_recipes()):
        yield plan.target, recipe
        for source in plan.sources.values():
            if "tl" in schedules:
                yield source.material, recipe
            if schedules & {"ptl", "msptl"}:
                yield source.material, job.source_recipe(recipe)


def _network(recipe: Recipe) -> Recipe:
    return Recipe(recipe.backbone, recipe.input, recipe.size)
