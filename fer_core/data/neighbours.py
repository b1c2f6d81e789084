"""Approximate nearest neighbours by inner product, in near-linear time: an inverted file of k-means cells."""

from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

CELL_ROWS = 200
MOST_CELLS = 2048
PROBES = 8  # cells searched for each query
EXACT_ROWS = 1600  # up to here, one cell holds everything
BLOCK = 4_000_000  # products held at once
NOWHERE = -2.0  # the score of a neighbour that doesn't exist

Groups = tuple[np.ndarray, np.ndarray]  # a number for each query, and for each row


class Index:
    """Rows of about unit length. The same rows in the same order give the same answers."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = rows.astype(np.float32, copy=False)
        self._centres = _centres(self._rows, 1 if len(rows) <= EXACT_ROWS else min(len(rows) // CELL_ROWS, MOST_CELLS))
        self._cells = _members(_closest(self._rows, self._centres, 1)[:, 0], len(self._centres))

    def nearest(
        self, queries: np.ndarray, count: int, groups: Groups | None = None, probes: int = PROBES
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each query's `count` best rows and their scores, best first.

        With `groups`, no query is answered by a row of its own group.
        """
        queries = queries.astype(np.float32, copy=False)
        probes = min(probes, len(self._centres))
        found = np.zeros((len(queries) * probes, count), np.int32)
        scores = np.full(found.shape, NOWHERE, np.float32)
        visits = _members(_closest(queries, self._centres, probes).ravel(), len(self._centres))
        for cell, visitors in zip(self._cells, visits, strict=True):
            if not len(cell):
                continue
            for slots in _blocks(visitors, len(cell)):
                products = queries[slots // probes] @ self._rows[cell].T
                if groups is not None:
                    products[groups[0][slots // probes, None] == groups[1][cell]] = NOWHERE
                columns, scores[slots] = best_of(products, count)
                found[slots] = cell[columns]
        columns, best = best_of(scores.reshape(len(queries), probes * count), count)
        return np.take_along_axis(found.reshape(len(queries), probes * count), columns, 1), best


def best_of(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The columns and values of each row's highest scores, which are overwritten. For a few, this beats sorting."""
    rows = np.arange(len(scores))
    columns, values = np.empty((len(rows), count), np.int32), np.empty((len(rows), count), np.float32)
    for rank in range(count):
        columns[:, rank] = best = scores.argmax(1)
        values[:, rank] = scores[rows, best]
        scores[rows, best] = NOWHERE
    return columns, values


def _centres(rows: np.ndarray, count: int) -> np.ndarray:
    if count == 1:
        return np.zeros((1, rows.shape[1]), np.float32)
    sample = rows[np.random.default_rng(0).permutation(len(rows))[: 50 * count]]
    centres = sample[:count]
    for _ in range(5):
        cells = _closest(sample, centres, 1)[:, 0]
        sums = csr_array((np.ones(len(sample), np.float32), (cells, np.arange(len(sample)))), (count, len(sample)))
        centres = sums @ sample
        centres /= np.linalg.norm(centres, axis=1, keepdims=True) + 1e-9
    return centres


def _closest(rows: np.ndarray, centres: np.ndarray, count: int) -> np.ndarray:
    return np.concatenate([best_of(block @ centres.T, count)[0] for block in _blocks(rows, len(centres))])


def _members(cells: np.ndarray, count: int) -> list[np.ndarray]:
    order = np.argsort(cells, kind="stable")
    return [order[start:end] for start, end in pairwise(np.searchsorted(cells[order], np.arange(count + 1)))]


def _blocks(rows: np.ndarray, width: int) -> list[np.ndarray]:
    return np.array_split(rows, 1 + len(rows) * width // BLOCK)
