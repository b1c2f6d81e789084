"""Finding copies of one photo, including copies that were saved again or resized."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fer_core.data.scan import THUMBNAIL_SIDE, Scan

NEIGHBOURS = 8  # enough to chain any number of copies together, and keeps video frames from costing n squared
COARSE_TOLERANCE = 3  # grey levels, on a 4 x 4 version, where compression noise has averaged out


def copy_groups(scans: Sequence[Scan]) -> np.ndarray:
    """A group number for each image, equal for copies of one photo."""
    distinct = sorted({scan.digest: scan for scan in scans}.values(), key=lambda scan: scan.digest)
    thumbnails = np.frombuffer(b"".join(scan.thumbnail for scan in distinct), np.uint8).reshape(len(distinct), -1)
    short_sides = np.array([min(scan.width, scan.height) for scan in distinct])
    coarse = thumbnails.reshape(-1, 4, THUMBNAIL_SIDE // 4, 4, THUMBNAIL_SIDE // 4).mean((2, 4)).reshape(-1, 16)
    _, near = KDTree(coarse).query(coarse, NEIGHBOURS + 1, p=np.inf, distance_upper_bound=COARSE_TOLERANCE)
    pairs = [
        (first, second)
        for first, column in zip(*np.nonzero(near < len(distinct)), strict=True)
        if (second := near[first, column]) != first
        and _same_photo(thumbnails[first], thumbnails[second], min(short_sides[first], short_sides[second]))
    ]
    group_of = dict(zip((scan.digest for scan in distinct), _components(len(distinct), pairs), strict=True))
    return np.array([group_of[scan.digest] for scan in scans])


def join_groups(*memberships: Sequence[Hashable | None]) -> np.ndarray:
    """Group numbers such that rows which share a value in any of `memberships` stay together. None joins nothing."""
    pairs: list[tuple[int, int]] = []
    for membership in memberships:
        first: dict[Hashable, int] = {}
        pairs += [(first.setdefault(value, row), row) for row, value in enumerate(membership) if value is not None]
    return _components(len(memberships[0]), pairs)


def join_pairs(groups: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """`groups`, with those of each pair of rows made one."""
    return _components(groups.max() + 1, groups[pairs])[groups]


def _same_photo(first: np.ndarray, second: np.ndarray, short_side: int) -> bool:
    """Compression spreads a small error everywhere, while another expression changes a few cells a lot.

    A small image has fewer pixels per cell to average that error over, so it gets more slack.
    """
    difference = np.abs(first.astype(np.int16) - second)
    slack = 4 + 16 * THUMBNAIL_SIDE / short_side
    return bool(difference.max() <= slack and difference.mean() <= 0.1 * min(first.std(), second.std()))


def _components(count: int, pairs: Sequence[tuple[int, int]] | np.ndarray) -> np.ndarray:
    edges = np.array(pairs, np.int64).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges), bool), (edges[:, 0], edges[:, 1])), shape=(count, count))
    return connected_components(graph, directed=False)[1]
