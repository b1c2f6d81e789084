"""A sweep file's own losses, augmentations and optimisers, and the settings that they bring."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from fer_core.errors import UserError
from fer_core.settings.declare import FINITE, Depths, Setting
from fer_core.settings.recipe import PARTS, SETTINGS, Recipe
from fer_core.store.user_code import Shipped, is_users

_TYPES = {kind.__name__: kind for kind in (bool, int, float, str)}


@dataclass(frozen=True)
class OwnPart:
    kind: str  # the setting that names it: loss, augmentation or optimizer
    name: str
    code: Shipped
    settings: Mapping[str, tuple[type, Any]]  # its keyword-only parameters, each with its type and default

    @classmethod
    def of(cls, kind: str, name: str, function: Callable[..., Any]) -> "OwnPart":
        if name != name.lower() or "," in name or name in (*PARTS[kind], "ridge"):
            raise UserError(f"The {kind} {name!r} needs another name: in lower case, without commas, and not built in.")
        if not callable(function):
            raise UserError(f"The {kind} {name} must be a function or something else to call, not {function!r}.")
        if inspect.isclass(function) and kind != "optimizer":
            raise UserError(f"The {kind} {name} is a class. Give an instance of it, as in {function.__name__}().")
        is_own = inspect.isroutine(function) or inspect.isclass(function)
        parameters = inspect.signature(function).parameters if is_own and is_users(function.__module__) else {}
        settings = {p.name: _setting(f"The {kind} {name}", p) for p in parameters.values() if p.kind == p.KEYWORD_ONLY}
        return cls(kind, name, Shipped.of(function, f"The {kind} {name}", kind != "augmentation"), settings)

    def values(self, recipe: Recipe) -> dict[str, Any]:
        return {name: recipe.values[name] for name in self.settings}

    def is_used(self, recipe: Recipe) -> bool:
        return recipe.values[self.kind] == self.name and SETTINGS[self.kind].learner in ("", recipe.learner)


@dataclass(frozen=True)
class OwnParts:
    parts: tuple[OwnPart, ...] = ()

    def choices(self, kind: str) -> list[str]:
        return [*PARTS[kind], *(part.name for part in self.parts if part.kind == kind)]

    def used_by(self, recipe: Recipe) -> dict[str, OwnPart]:
        """By kind."""
        return {part.kind: part for part in self.parts if part.is_used(recipe)}

    def settings(self) -> dict[str, Setting]:
        """The built-in settings, and then the parts' own. One of those has no effect unless its part is in use."""
        own: dict[str, Setting] = {}
        for part in self.parts:
            for name, (kind, default) in part.settings.items():
                readers = [other for other in self.parts if name in other.settings]
                if name in SETTINGS:
                    raise UserError(f"The {part.kind} {part.name} has a setting {name}, which is built in. Rename it.")
                if any(reader.settings[name] != (kind, default) for reader in readers):
                    raise UserError(f"{' and '.join(r.name for r in readers)} share {name}, so give it one default.")
                own[name] = Setting(
                    default,
                    f"a setting of the {part.kind} {part.name}",
                    FINITE if kind is float else None,
                    feeds_cache=any(reader.kind == "augmentation" for reader in readers),
                    idle=partial(_is_unread, readers),
                    type=kind,
                )
        return SETTINGS | own


def _is_unread(readers: list[OwnPart], recipe: Recipe, _: Depths) -> bool:
    return not any(reader.is_used(recipe) for reader in readers)


def _setting(title: str, parameter: inspect.Parameter) -> tuple[type, Any]:
    if type(parameter.default) not in _TYPES.values() or parameter.name == "backbone":
        raise UserError(f"{title} has the setting {parameter.name}, whose default must be a number, a bool or text.")
    kind = _TYPES.get(getattr(parameter.annotation, "__name__", str(parameter.annotation)), type(parameter.default))
    return kind, kind(parameter.default)
