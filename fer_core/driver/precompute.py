"""Which crops and frozen activations a plan's trials may ask for."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fer_core.driver.plan import Plan
from fer_core.driver.subset import Subset
from fer_core.search.ranges import Range
from fer_core.settings.recipe import Recipe
from fer_core.training.job import Cut, Job
from fer_core.training.views import View, scoring_views


class Crops(NamedTuple):
    subset: Subset
    recipe: Recipe  # only its backbone, input and size matter
    damage_seed: int | None


@dataclass(frozen=True, eq=False)
class Activations:
    """The outputs at one cut of one network, on every set and view that needs them."""

    network: Recipe  # only its backbone, input and size matter
    cut: Cut
    readers: dict[tuple[Subset, View], Recipe]  # with a recipe that makes the view


def possible_recipes(plan: Plan, earlier: Iterable[Recipe] = ()) -> list[Recipe]:
    """The trials where they are known in advance, and otherwise a recipe for each way of feeding the network.

    `earlier` are the trials so far, as an earlier run may have had a larger budget.
    """
    recipes = list(earlier)
    for search in plan.searches:
        recipes += search.baselines
        if plan.options.search == "grid" or search.budget <= len(search.baselines):
            others = (recipe for recipe in search.space.grid() if recipe not in search.baselines)
            recipes += itertools.islice(others, search.budget - len(search.baselines))
            continue
        for branch in search.space.branches.values():
            axes = {name: axis for name, axis in branch.axes.items() if branch.vocabulary.settings[name].feeds_cache}
            axes = {name: axis for name, axis in axes.items() if not isinstance(axis, Range)}  # computed on the way
            points = (dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values()))
            recipes += [branch.base.but(**point) for point in points]
    return list(dict.fromkeys(recipes))


def crops_for(plan: Plan, job: Job, recipes: Sequence[Recipe]) -> dict[tuple[str, Subset], Crops]:
    """By step and set."""
    wanted = dict.fromkeys(
        Crops(subset, _network(recipe), view.damage_seed)
        for subset, recipe in _readers(plan, job, recipes)
        for view in job.training_views(recipe)
    )
    return {(job.pixel_step(crops.recipe, crops.damage_seed), crops.subset): crops for crops in wanted}


def activations_for(plan: Plan, job: Job, recipes: Sequence[Recipe], pooled: bool = False) -> list[Activations]:
    """Deepest first, since a deep cut saves the most work and usually takes the least room.

    With `pooled`, a trial that trains only a head needs just its pooled features, and those come before all others.
    """
    found: dict[tuple[Recipe, Cut], Activations] = {}
    for subset, recipe in _readers(plan, job, recipes):
        if cuts := [cut for cut in job.cuts(recipe) if pooled or not cut.pooling]:
            place = _network(recipe), cuts[-1]
            readers = found.setdefault(place, Activations(*place, {})).readers
            readers |= {(subset, view): recipe for view in (*job.training_views(recipe), *scoring_views(recipe))}

    def rank(own: Activations) -> tuple[bool, int]:
        return not own.cut.pooling, -job.backbones[own.network.backbone].blocks.index(own.cut.block)

    return sorted(found.values(), key=rank)


def _readers(plan: Plan, job: Job, recipes: Sequence[Recipe]) -> Iterator[tuple[Subset, Recipe]]:
    schedules = set(plan.space.main.schedules)
    for recipe in recipes:
        yield plan.target, recipe
        for source in plan.sources.values():
            if "tl" in schedules:
                yield source.subset, recipe
            if schedules & {"ptl", "msptl"}:
                yield source.subset, job.source_recipe(recipe)


def _network(recipe: Recipe) -> Recipe:
    return Recipe(recipe.backbone, input=recipe.input, size=recipe.size)
