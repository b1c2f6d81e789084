"""The values to try for each setting, and the checks that refuse a bad one before any work starts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import pydantic

from fer_core.backbones.backbone import Backbone
from fer_core.errors import UserError, not_one_of
from fer_core.search.ranges import Range
from fer_core.settings.declare import POSITIVE, Setting
from fer_core.settings.parts import OwnParts
from fer_core.settings.recipe import PARTS, Recipe


def parse_overrides(overrides: Sequence[str]) -> dict[str, list[str]]:
    """Read `--set NAME=VALUE[,VALUE...]` options."""
    parsed: dict[str, list[str]] = {}
    for override in overrides:
        name, equals, values = override.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise UserError(f"--set takes NAME=VALUE or NAME=VALUE,VALUE,... and not {override!r}.")
        if name in parsed:
            raise UserError(f"--set {name} is given twice. List its values once, with commas.")
        parsed[name] = [value.strip() for value in values.split(",")]
    return parsed


@dataclass(frozen=True)
class Vocabulary:
    """The settings that exist for one backbone of one sweep, and the values that they can take."""

    backbone: Backbone
    sources: tuple[str, ...]
    own_parts: OwnParts

    @cached_property
    def settings(self) -> dict[str, Setting]:
        return self.own_parts.settings()

    @cached_property
    def _blocks(self) -> dict[str, tuple[str, ...]]:
        return {"freeze": ("none", *self.backbone.blocks), "last_block": (*self.backbone.blocks, "all")}

    def is_ordered(self, name: str) -> bool:
        return name in self._blocks or (name in self.settings and self._is_number(name))

    def is_idle(self, name: str, recipe: Recipe) -> bool:
        """Whether a setting has no effect on `recipe`."""
        setting = self.settings[name]
        if setting.learner not in ("", recipe.learner):
            return True
        return setting.idle is not None and setting.idle(recipe, self.backbone.depths(recipe))

    def checked(self, axes: Mapping[str, Any]) -> dict[str, Sequence[Any]]:
        """The axes with their values typed, distinct and in their natural order. All faults are reported together."""
        checked: dict[str, Sequence[Any]] = {}
        faults = []
        for name, values in axes.items():
            try:
                if name not in self.settings:
                    raise not_one_of("A setting", name, self.settings)
                if any(isinstance(value, str) and ".." in value for value in _listed(values)) and self._is_number(name):
                    checked[name] = self._range(name, *_listed(values))
                    continue
                if isinstance(values, str) or not isinstance(values, Sequence) or not values:
                    raise UserError(f"{name} needs a list of one or more values, not {values!r}.")
                typed = list(dict.fromkeys(self._value(name, value) for value in values))
                position = self._blocks[name].index if name in self._blocks else None
                checked[name] = sorted(typed, key=position) if self.is_ordered(name) else typed
            except UserError as error:
                faults.append(str(error))
        if faults:
            raise UserError("\n".join(faults))
        return checked

    def _is_number(self, name: str) -> bool:
        return self.settings[name].type in (int, float)

    def _range(self, name: str, text: str, *others: object) -> Range:
        if others:
            raise UserError(f"{name} takes a list of values or one range, and not both.")
        if name in ("size", "damaged_views"):
            raise UserError(f"Each value of {name} needs crops of its own, so list a few in place of a range.")
        low, high = (self._value(name, end.strip()) for end in text.split("..", 1))
        if low >= high:
            raise UserError(f"A range goes from low to high, unlike {name}={text}.")
        return Range.between(low, high, low > 0 and (self.settings[name].rule is POSITIVE or high >= 10 * low))

    def _value(self, name: str, value: Any) -> Any:
        setting, backbone = self.settings[name], self.backbone
        if name == "order":
            return self._order(str(value))
        if name in PARTS:
            return self._choice(
                name, value, [*self.own_parts.choices(name), *(["ridge"] if name == "optimizer" else [])]
            )
        if choices := self._blocks.get(name) or get_args(setting.type):
            return self._choice(name, value, choices)
        try:
            value = pydantic.TypeAdapter(setting.type).validate_python(value)
        except pydantic.ValidationError:
            wanted = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}[setting.type]
            raise UserError(f"{name} must be {wanted}, not {value!r}.") from None
        if setting.rule and not setting.rule.holds(value):
            raise UserError(f"{name} must be {setting.rule.text}, not {value:g}.")
        if name == "size" and value not in (0, backbone.size) and not backbone.resizable:
            raise UserError(f"{backbone.name} only takes size={backbone.size}.")
        return value

    def _choice(self, name: str, value: Any, choices: Sequence[str]) -> str:
        spelling = str(value) if str(value) in choices else str(value).lower().replace("gray", "grey")
        if spelling not in choices:
            raise not_one_of(f"{name} for {self.backbone.name}" if name in self._blocks else name, value, choices)
        if name == "schedule" and spelling != "direct" and not self.sources:
            raise UserError(f"schedule={spelling} needs at least one --source.")
        return "all" if name == "last_block" and spelling == self.backbone.blocks[-1] else spelling

    def _order(self, order: str) -> str:
        stages = [stage.strip() for stage in order.split(">")]
        for stage in stages:
            if stage not in self.sources:
                raise not_one_of("A stage in order", stage, self.sources)
        if len(set(stages)) < len(stages):
            raise UserError(f"order={order} repeats a source.")
        return ">".join(stages)


def _listed(values: Any) -> Sequence[Any]:
    return values if isinstance(values, list | tuple) else [values]
