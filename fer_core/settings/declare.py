"""How a setting is declared. Its checks, its place in a search space and its row in the manual all follow from that."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Rule(NamedTuple):
    text: str  # completes "NAME must be ..."
    holds: Callable[[float], bool]


POSITIVE = Rule("above 0", lambda value: 0 < value < math.inf)
NOT_NEGATIVE = Rule("0 or more", lambda value: 0 <= value < math.inf)
SHARE = Rule("at least 0 and below 1", lambda value: 0 <= value < 1)
FINITE = Rule("finite", math.isfinite)


def between(least: float, most: float) -> Rule:
    return Rule(f"from {least:,} to {most:,}", lambda value: least <= value <= most)


class Depths(NamedTuple):
    """How a recipe divides its backbone."""

    frozen: int  # blocks
    kept: int  # blocks, frozen or not
    pools: bool  # the last kept block may give a map or tokens, which the head must pool


@dataclass(frozen=True)
class Setting:
    default: Any
    help: str
    rule: Rule | None = None  # for numbers
    feeds_cache: bool = False  # it decides which crops or activations a trial reads
    reaches_sources: bool = False  # source stages take it from the trial, and not from the starting recipe
    idle: Callable[[Any, Depths], bool] | None = None  # whether it has no effect on a recipe
    ceiling: Callable[[Any], int | None] | None = None  # the value above which all values do the same, if any
    type: Any = None  # from the field's annotation
    learner: str = ""  # the only learner that reads it, from the class that declares it


def setting(default: Any, help: str, rule: Rule | None = None, **facts: Any) -> Any:
    """A dataclass field that carries its `Setting`."""
    return field(default=default, metadata={"setting": Setting(default, help, rule, **facts)})
