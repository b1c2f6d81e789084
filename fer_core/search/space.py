"""A search space: every distinct configuration that a sweep may try."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from fer_core.search.branch import Branch, Pick
from fer_core.search.ranges import Range
from fer_core.settings.recipe import Recipe, Schedule


@dataclass(frozen=True)
class SearchSpace:
    branches: Mapping[str, Branch]  # by backbone

    @cached_property
    def main(self) -> Branch:
        return next(iter(self.branches.values()))

    @cached_property
    def starts(self) -> list[Recipe]:
        """The first trials: each backbone's starting recipe, and the first one's under each other schedule."""
        own = [branch.canonical(branch.base) for branch in self.branches.values()]
        return list(dict.fromkeys([*own, *map(self.at_schedule, self.main.schedules)]))

    def at_schedule(self, schedule: Schedule) -> Recipe:
        return self.main.canonical(self.main.base.but(schedule=schedule))

    @property
    def first(self) -> Recipe:
        return self.starts[0]

    def only(self, schedule: Schedule) -> "SearchSpace":
        """The same space for one schedule."""
        return SearchSpace(
            {
                name: replace(branch, base=branch.base.but(schedule=schedule), schedules=(schedule,))
                for name, branch in self.branches.items()
            }
        )

    def walk(self, pick: Pick) -> Recipe:
        """The configuration that a series of choices leads to. A choice's name is BACKBONE/SETTING."""
        backbone = pick("backbone", list(self.branches))
        return self.branches[backbone].walk(lambda name, options: pick(f"{backbone}/{name}", options))

    def picks(self, recipe: Recipe) -> dict[str, Any]:
        own = self.branches[recipe.backbone].picks(recipe)
        return {"backbone": recipe.backbone} | {f"{recipe.backbone}/{name}": value for name, value in own.items()}

    def grid(self) -> Iterator[Recipe]:
        """Every configuration once, the starting recipe first."""
        seen = set()
        for recipe in itertools.chain(self.starts, *(branch.grid() for branch in self.branches.values())):
            if recipe not in seen:
                seen.add(recipe)
                yield recipe

    def size(self, at_most: int) -> int:
        return sum(1 for _ in itertools.islice(self.grid(), at_most))

    def is_ordered(self, choice: str) -> bool:
        """Whether the options of one of `walk`'s choices have a natural order."""
        backbone, _, name = choice.rpartition("/")
        return backbone in self.branches and self.branches[backbone].vocabulary.is_ordered(name)

    def ranges(self) -> list[str]:
        """The settings that are searched over a continuous range."""
        return [name for b in self.branches.values() for name, axis in b.axes.items() if isinstance(axis, Range)]

    def searched(self) -> list[str]:
        """The settings that differ between trials."""
        names = ["backbone"] if len(self.branches) > 1 else []
        for branch in self.branches.values():
            if len(branch.schedules) > 1:
                names.append("schedule")
            if "msptl" in branch.schedules and len(branch.orders or branch.sources) > 1:
                names.append("order")
            names += branch.axes
        return list(dict.fromkeys(names))

    def describe(self) -> dict[str, dict[str, list[Any]]]:
        """The space as plain data. Defaults are left out, so that a release with a new setting still matches it."""
        described = {}
        for name, branch in self.branches.items():
            axes = {setting: [value] for setting, value in branch.base.changes().items()} | dict(branch.axes)
            axes |= {"schedule": branch.schedules, "order": branch.orders or ["any"], "start": [branch.base.key]}
            described[name] = {
                setting: [str(values)] if isinstance(values, Range) else list(values)
                for setting, values in axes.items()
            }
        return described
