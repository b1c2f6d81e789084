"""The part of a search space that belongs to one backbone."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fer_core.errors import UserError
from fer_core.search.axes import Vocabulary
from fer_core.search.ranges import Range
from fer_core.settings.recipe import PARTS, Recipe, Schedule
from fer_core.settings.spelling import settings_text, with_learner
from fer_core.settings.tuning import Tuning

Pick = Callable[[str, Sequence[Any]], Any]  # given a choice's name and its options, returns one of them
# The settings on which it depends whether another has an effect.
DECIDING = ("learner", "freeze", "last_block", "steps", *PARTS)
STOP = ">"  # ends a chain of source stages; no source's name holds this character


@dataclass(frozen=True)
class Branch:
    vocabulary: Vocabulary
    base: Recipe  # the starting recipe, which lies on every axis
    title: str  # of the starting recipe
    axes: Mapping[str, Sequence[Any]]  # the searched settings, apart from the schedule and order
    schedules: tuple[Schedule, ...]
    orders: tuple[str, ...]  # empty stands for every ordered subset of the sources
    ignored: tuple[str, ...] = ()  # settings that were asked for, and have no effect on any of its configurations

    @classmethod
    def of(cls, vocabulary: Vocabulary, tuning: Tuning, overrides: Mapping[str, Any]) -> "Branch":
        start, stages = _start(vocabulary, tuning.recipe)
        axes = vocabulary.checked({**tuning.space, **overrides})
        if "ridge" in axes.get("optimizer", ()) and "epochs" not in axes and start["learner"] != "ridge":
            axes.setdefault("penalties", [start["epochs"]])
        axes = with_learner(axes, [start["learner"]])
        if "epochs" in axes:  # a length that is asked for is exact
            axes.setdefault("min_steps", [0])
            if "epochs" in overrides and "steps" not in overrides and start["steps"]:
                axes["steps"] = [0]
            if "epochs" in overrides and 0 not in axes.get("steps", [start["steps"]]):
                raise UserError("epochs has no effect while steps is set. Set one of them.")
        schedules, orders = _schedules(axes.pop("schedule", ()), axes.pop("order", ()), vocabulary.sources)
        axes |= {name: axis.including(start[name]) for name, axis in axes.items() if isinstance(axis, Range)}
        idle = _always_idle(vocabulary, start, axes, schedules)
        axes = {name: values for name, values in axes.items() if name not in idle}
        changed = {name: _nearest(start[name], values) for name, values in axes.items() if start[name] not in values}
        schedule = stages.get("schedule", "msptl")  # what the recipe leaves unstated is the paper's
        order = stages.get("order", ">".join(vocabulary.sources))
        if schedule not in schedules and "schedule" in stages:
            changed["schedule"] = schedules[0]
        if orders and order not in orders and "order" in stages:
            changed["order"] = orders[0]
        base = Recipe(vocabulary.backbone.name).but(**start | changed)
        base = base.but(
            schedule=schedule if schedule in schedules else schedules[0],
            order=order if order in orders or not orders else orders[0],
        )
        title = f"{tuning.title} with {settings_text(changed)}" if changed else tuning.title
        searched = {name: values for name, values in axes.items() if len(values) > 1}
        return cls(
            vocabulary, base, title, searched, schedules, orders, tuple(name for name in idle if name in overrides)
        )

    @property
    def sources(self) -> tuple[str, ...]:
        return self.vocabulary.sources

    def canonical(self, recipe: Recipe) -> Recipe:
        """The recipe with each setting that has no effect on it reset, so that equal work has one name."""
        backbone = self.vocabulary.backbone
        depths = backbone.depths(recipe)
        only_head = depths.frozen == depths.kept
        # A source stage would then train nothing but a head that is thrown away.
        schedule = "direct" if only_head and recipe.schedule != "tl" and "direct" in self.schedules else recipe.schedule
        recipe = recipe.but(schedule=schedule, order=recipe.order if schedule == "msptl" else "")
        reset: dict[str, Any] = {}
        for name, options in self.axes.items():
            setting, value = self.vocabulary.settings[name], recipe.values[name]
            if self.vocabulary.is_idle(name, recipe):
                reset[name] = self.base.values[name]
            elif name == "freeze" and only_head:
                reset[name] = next(b for b in options if ("none", *backbone.blocks).index(b) >= depths.kept)
            elif setting.ceiling and (ceiling := setting.ceiling(recipe)) and value >= ceiling:
                reset[name] = next(option for option in (self.base.values[name], *options) if option >= ceiling)
        return recipe.but(**reset) if reset else recipe

    def walk(self, pick: Pick) -> Recipe:
        values = {name: pick(name, options) for name, options in self.axes.items()}
        starts: list[str] = [name for name in self.schedules if name != "msptl"]
        if "msptl" in self.schedules:
            starts += [f"msptl>{order}" for order in self.orders or self.sources]
        schedule, _, order = pick("stages", starts).partition(">")
        while order and not self.orders and (unused := [name for name in self.sources if name not in order.split(">")]):
            if (following := pick(f"after {order}", [STOP, *unused])) == STOP:
                break
            order += f">{following}"
        return self.canonical(self.base.but(**values, schedule=schedule, order=order))

    def picks(self, recipe: Recipe) -> dict[str, Any]:
        """The answers with which `walk` arrives at `recipe`."""
        stages = recipe.stages
        first = recipe.order if self.orders or not stages else stages[0]
        chain = {f"after {'>'.join(stages[:count])}": name for count, name in enumerate([*stages[1:], STOP], 1)}
        return dict(recipe.values) | chain | {"stages": f"msptl>{first}" if first else recipe.schedule}

    def grid(self) -> Iterator[Recipe]:
        """The stages change fastest, and short chains come first, so trials seldom wait for a shared stage."""
        ranges = {name: axis for name, axis in self.axes.items() if isinstance(axis, Range)}
        for point in _points(self.base, {name: axis for name, axis in self.axes.items() if name not in ranges}):
            for schedule in self.schedules:
                for order in self.every_order() if schedule == "msptl" else [""]:
                    staged = self.canonical(point.but(schedule=schedule, order=order))
                    read = {name: axis for name, axis in ranges.items() if not self.vocabulary.is_idle(name, staged)}
                    yield from map(self.canonical, _points(staged, read)) if read else [staged]

    def every_order(self) -> Iterator[str]:
        if self.orders:
            return iter(self.orders)
        lengths = range(1, len(self.sources) + 1)
        return (">".join(order) for length in lengths for order in itertools.permutations(self.sources, length))


def _points(recipe: Recipe, axes: Mapping[str, Sequence[Any]]) -> Iterator[Recipe]:
    return (recipe.but(**dict(zip(axes, values, strict=True))) for values in itertools.product(*axes.values()))


def _start(vocabulary: Vocabulary, recipe: Recipe) -> tuple[dict[str, Any], dict[str, Any]]:
    """The starting recipe's checked values, and apart from those, any schedule and order that it states."""
    if recipe.backbone not in ("", vocabulary.backbone.name):
        raise UserError(
            f"The recipe for {vocabulary.backbone.name} names the backbone {recipe.backbone}. Leave it out."
        )
    stated = {name: [value] for name, value in recipe.changes().items() if name != "backbone"}
    checked = vocabulary.checked(stated)
    values = {name: value for name, (value,) in with_learner(checked, [recipe.learner]).items()}
    values |= {name: checked[name][0] for name in checked.keys() & {"epochs"}}  # should descent be chosen after all
    stages: dict[str, Any] = {name: values.pop(name) for name in ("schedule", "order") if name in values}
    if "order" in stages and stages.setdefault("schedule", "msptl") != "msptl":
        raise UserError("A recipe's order has no effect unless its schedule is msptl.")
    if stages.get("schedule") == "ptl" and len(vocabulary.sources) == 1:
        stages["schedule"] = "msptl"
    return {name: setting.default for name, setting in vocabulary.settings.items()} | values, stages


def _always_idle(
    vocabulary: Vocabulary, start: Mapping[str, Any], axes: Mapping[str, Sequence[Any]], schedules: Sequence[str]
) -> list[str]:
    """Those of `axes` that have no effect on any configuration."""
    deciding = {name: axes[name] for name in DECIDING if name in axes} | {"schedule": schedules}
    points = (dict(zip(deciding, values, strict=True)) for values in itertools.product(*deciding.values()))
    recipes = [Recipe().but(**{**start, **point}) for point in points]
    return [name for name in axes if all(vocabulary.is_idle(name, recipe) for recipe in recipes)]


def _schedules(
    stated: Sequence[Schedule], orders: Sequence[str], sources: Sequence[str]
) -> tuple[tuple[Schedule, ...], tuple[str, ...]]:
    every: list[Schedule] = ["msptl"] if orders else ["msptl", "direct", "tl", "ptl"] if sources else ["direct"]
    schedules = stated or every
    if orders and "msptl" not in schedules:
        raise UserError("order has no effect unless schedule includes msptl.")
    if len(sources) == 1 and "msptl" in schedules:  # with one source, PTL is MSPTL
        schedules = [schedule for schedule in schedules if schedule != "ptl"]
    return tuple(schedules), tuple(orders)


def _nearest(value: Any, options: Sequence[Any]) -> Any:
    if isinstance(value, str | bool):
        return options[0]
    if min(value, *options) < 0:
        return min(options, key=lambda option: abs(option - value))
    return min(options, key=lambda option: abs(math.log((option + 1e-12) / (value + 1e-12))))
