"""The rows of a data set that some model trains or validates on."""

import itertools
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fer_core.data.dataset import Dataset
from fer_core.data.splits import Rows
from fer_core.faces.prepare import SHARD_BYTES, SHARD_IMAGES, shards_of
from fer_core.faces.relatives import Relatives
from fer_core.store.keys import digest
from fer_core.store.shards import Chunk
from fer_core.training.images import ImageSet, Part


@dataclass(frozen=True, eq=False)
class Subset:
    dataset: Dataset  # the whole of it, whatever the seed and the limits
    relatives: Relatives
    rows: Rows

    @cached_property
    def chunks(self) -> dict[Chunk, Rows]:
        """The rows in runs of about a shard's size. Each run lies in whole shards of the data set."""
        dataset, is_used = self.dataset, np.isin(np.arange(len(self.dataset)), self.rows)
        runs: list[list[tuple[str, Rows]]] = []
        images = size = 0
        for shard in map(np.array, shards_of(dataset, range(len(dataset)))):
            if len(rows := shard[is_used[shard]]):
                if not runs or images + len(rows) > SHARD_IMAGES or size > SHARD_BYTES:
                    runs.append([])
                    images = size = 0
                runs[-1].append((digest(dataset.ids[shard]), rows))
                images, size = images + len(rows), size + sum(dataset.scans[row].file_bytes for row in rows)
        chunks = {}
        for run in runs:
            rows = np.concatenate([own for _, own in run])
            chunks[Chunk(dataset.ids[rows], tuple((name, len(own)) for name, own in run))] = rows
        return chunks

    @cached_property
    def images(self) -> ImageSet:
        votes = [self.dataset.records[row].votes or {} for row in self.rows]
        classes = sorted(set(itertools.chain.from_iterable(votes)))
        shares = {name: np.array([own.get(name, 0) for own in votes], np.float32) for name in classes}
        return ImageSet(tuple(self.chunks), self.dataset.labels[self.rows], shares or None)

    def part(self, rows: Rows) -> Part:
        return Part(self.images, np.searchsorted(self.rows, rows))
