"""What training one stage yields."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import median_high

import numpy as np

from fer_core.store.base import Arrays, pack, unpack


class Diverged(Exception):
    """The recipe itself is at fault, so another try would end the same way."""


@dataclass
class History:
    """A learner passes through a series of models, one per epoch or per penalty, and validation picks one."""

    curves: dict[str, list[float]] = field(default_factory=dict)  # one value per model
    best: int = 0  # the model that was picked, counted from 1
    decays: list[int] = field(default_factory=list)  # the epochs after which the rate fell
    images_drawn: int = 0

    def add(self, **values: float) -> None:
        for name, value in values.items():
            if not math.isfinite(value):
                raise Diverged(f"diverged: {name} was {value} in epoch {len(self.curves.get(name, [])) + 1}")
            self.curves.setdefault(name, []).append(value)


@dataclass(frozen=True)
class Cost:
    """In seconds."""

    own: float
    frozen: float  # what the cached blocks would have taken
    sources: float  # all of the stages before


@dataclass(frozen=True, eq=False)
class Fit:
    key: str
    classes: list[str]
    history: History
    cost: Cost
    logits: np.ndarray  # validation images x classes; see `Picker`
    weights: Arrays  # of the trained blocks and the head; a fold keeps none

    def as_arrays(self) -> Arrays:
        facts = {"key": self.key, "classes": self.classes, "history": asdict(self.history), "cost": asdict(self.cost)}
        return {"facts": pack(facts), "logits": self.logits} | self.weights

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Fit":
        facts, weights = unpack(arrays["facts"]), {name: value for name, value in arrays.items() if "." in name}
        history, cost = History(**facts["history"]), Cost(**facts["cost"])
        return cls(facts["key"], facts["classes"], history, cost, arrays["logits"], weights)


@dataclass(frozen=True)
class Replay:
    """How to train without validation images: as the folds did, by their medians."""

    best: int  # the epoch, or the penalty, to end at
    decays: tuple[int, ...] = ()  # the epochs after which the rate falls tenfold

    @classmethod
    def median_of(cls, folds: Sequence[History]) -> "Replay":
        """The median best epoch, and the median epoch of each fall in the rate. One that never came counts as last."""
        best, most = median_high(fold.best for fold in folds), max(len(fold.decays) for fold in folds)
        decays = (median_high([*fold.decays, *[best] * most][nth] for fold in folds) for nth in range(most))
        return cls(best, tuple(decay for decay in decays if decay < best))
