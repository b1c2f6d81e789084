"""Results with a row per image, such as crops and activations.

On disk they are filed by the data set's own shards, and each entry holds the rows computed so far. So a sweep with
another seed or limit reuses every image that an earlier one used, and computes no image that it doesn't need.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fer_core.store.base import Arrays
from fer_core.store.keys import digest

if TYPE_CHECKING:
    from fer_core.store.disk import DiskCache


@dataclass(frozen=True, eq=False)
class Chunk:
    """Images that are computed, and held in memory, together."""

    ids: np.ndarray
    shards: tuple[tuple[str, int], ...]  # the shards that they lie in: each one's name, and how many of them it has

    @cached_property
    def name(self) -> str:
        return digest(self.ids)

    def key(self, step: str) -> str:
        return f"{step}-{self.name}"

    def entries(self, step: str) -> Iterator[tuple[str, np.ndarray]]:
        """The key of each entry on disk, and the ids of this chunk's images in it."""
        names, counts = zip(*self.shards, strict=True)
        for name, ids in zip(names, np.split(self.ids, np.cumsum(counts)[:-1]), strict=True):
            yield f"{step}-{name}", ids


# Each of these `Arrays` has `ids`, and for each id its `rows` and the `seconds` that the row took.


def read_rows(disk: "DiskCache", step: str, chunk: Chunk) -> list[Arrays]:
    """What the disk has of the chunk's images, in pieces."""
    entries = ((disk.get(key), ids) for key, ids in chunk.entries(step))
    return [_only(entry, ids) for entry, ids in entries if entry is not None]


def write_rows(disk: "DiskCache", step: str, chunk: Chunk, rows: Arrays) -> None:
    for key, ids in chunk.entries(step):
        if len((new := _only(rows, ids))["ids"]):
            old = disk.get(key)
            disk.put(key, new if old is None else joined([old, new], np.union1d(old["ids"], new["ids"])))


def count_cached(disk: "DiskCache", step: str, chunk: Chunk) -> int:
    return sum(int(np.isin(ids, disk.peek(key, "ids")).sum()) for key, ids in chunk.entries(step) if key in disk)


def joined(pieces: Sequence[Arrays], ids: np.ndarray) -> Arrays:
    """The rows of `ids`, in that order."""
    if len(pieces) == 1 and np.array_equal(pieces[0]["ids"], ids):
        return pieces[0]
    channels = max(piece["rows"].shape[-1] for piece in pieces)  # a piece of grey pixels has one
    rows = np.empty((len(ids), *pieces[0]["rows"].shape[1:-1], channels), pieces[0]["rows"].dtype)
    seconds = np.empty(len(ids))
    for piece in pieces:
        wanted, order = np.isin(ids, piece["ids"]), np.argsort(piece["ids"])
        places = order[np.searchsorted(piece["ids"], ids[wanted], sorter=order)]
        rows[wanted], seconds[wanted] = piece["rows"][places], piece["seconds"][places]
    return {"ids": ids, "rows": rows, "seconds": seconds}


def _only(piece: Arrays, ids: np.ndarray) -> Arrays:
    wanted = np.isin(piece["ids"], ids)
    return piece if wanted.all() else {name: array[wanted] for name, array in piece.items()}
