"""What training code asks of a store, and the simplest store that does it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

Arrays = dict[str, np.ndarray]


class Store(Protocol):
    """Results are shared between trials, so callers must treat the arrays as read-only."""

    def fetch(self, keys: Sequence[str]) -> list[Arrays]:
        """The results of steps that were computed before the trials started."""

    def once(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        """The step's result, computed here unless someone has done it or is doing it."""


class MemoryStore:
    """A store in this process, for running a trial as a plain function."""

    def __init__(self) -> None:
        self.values: dict[str, Arrays] = {}

    def fetch(self, keys: Sequence[str]) -> list[Arrays]:
        return [self.values[key] for key in keys]

    def once(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if key not in self.values:
            self.values[key] = compute()
        return self.values[key]


def pack(value: object) -> np.ndarray:
    """Plain data as an array, to sit beside a step's other arrays."""
    return np.frombuffer(json.dumps(value).encode(), np.uint8)


def unpack(array: np.ndarray) -> Any:
    return json.loads(array.tobytes())
