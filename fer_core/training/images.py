"""The images that training sees: their ids and labels. Their pixels are in the store."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fer_core.store.keys import digest
from fer_core.store.shards import Chunk


@dataclass(frozen=True, eq=False)
class ImageSet:
    """The images of one data set that some model trains or validates on."""

    chunks: tuple[Chunk, ...]
    labels: np.ndarray
    votes: dict[str, np.ndarray] | None = None  # each class's share of each image's votes

    @cached_property
    def ids(self) -> np.ndarray:
        return np.concatenate([chunk.ids for chunk in self.chunks])

    @cached_property
    def key(self) -> str:
        return digest([chunk.name for chunk in self.chunks])


@dataclass(frozen=True, eq=False)
class Part:
    images: ImageSet
    rows: np.ndarray

    @cached_property
    def ids(self) -> np.ndarray:
        return self.images.ids[self.rows]

    @cached_property
    def labels(self) -> np.ndarray:
        return self.images.labels[self.rows]

    @cached_property
    def votes(self) -> dict[str, np.ndarray]:
        return {name: shares[self.rows] for name, shares in (self.images.votes or {}).items()}

    @cached_property
    def classes(self) -> list[str]:
        return sorted(set(self.labels.tolist()))

    @cached_property
    def key(self) -> str:
        return digest(self.ids, self.labels, self.votes)


def class_numbers(parts: Sequence[Part], classes: Sequence[str]) -> np.ndarray:
    numbers = {name: number for number, name in enumerate(classes)}
    return np.array([numbers[label] for part in parts for label in part.labels.tolist()], np.int64)


def class_shares(parts: Sequence[Part], classes: Sequence[str], soft: bool) -> np.ndarray:
    """Images x classes. With `soft`, an image that has votes spreads them over `classes`; any other has its label."""
    pieces = []
    for part in parts:
        if soft and part.votes:
            shares = np.stack([part.votes.get(name, np.zeros(len(part.rows))) for name in classes], 1)
            pieces.append(shares / shares.sum(1, keepdims=True))
        else:
            pieces.append(class_numbers([part], classes)[:, None] == np.arange(len(classes)))
    return np.concatenate(pieces, dtype=np.float32)
