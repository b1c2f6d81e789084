"""What a set's images look like, and the search for pairs that look alike."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fer_core.data.neighbours import PROBES, Groups, Index, best_of
from fer_core.faces.crop import Face
from fer_core.faces.likeness import STACK, likeness, unit
from fer_core.faces.patches import FACE, WHOLE
from fer_core.faces.signatures import (
    EVERY_WAY,
    MIRRORED,
    TRANSPOSED,
    UPSIDE_DOWN,
    oriented,
    oriented_signatures,
    signatures_of,
)

ORIENTATIONS = {WHOLE: EVERY_WAY, FACE: (0, MIRRORED)}  # the detector has set a face upright already
PAIRS_AFFORDED = 50_000  # per view; a small set can try more candidates for each image
LEAST_SIGNATURE_SCORE = 0.4
FACE_ALLOWANCE = 0.1  # by which a face may be less alike than its whole picture
SAME_PLACE = 0.15
BEYOND_DOUBT = 0.99
MOST_THREADS = 4


class Pairs(NamedTuple):
    """Each first image, once put in the orientation, may show what its second does in that view."""

    first: np.ndarray
    second: np.ndarray
    view: np.ndarray
    orientation: np.ndarray

    @classmethod
    def of_faces(cls, first: np.ndarray, second: np.ndarray) -> "Pairs":
        return cls(first, second, np.full(len(first), FACE), np.zeros(len(first), int))

    @classmethod
    def joined(cls, parts: list["Pairs"]) -> "Pairs":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, chosen: np.ndarray) -> "Pairs":
        return Pairs(*(column[chosen] for column in self))


@dataclass(frozen=True, eq=False)
class Looks:
    grey: np.ndarray  # images x views x SIDE x SIDE
    signatures: np.ndarray  # images x views x SIGNATURE_SIZE: the coarse layout, to search by
    tones: np.ndarray  # the colours of skin and hair, which neither expression nor pose changes much
    places: np.ndarray  # see `place_of`

    @classmethod
    def of(cls, patches: np.ndarray, places: np.ndarray) -> "Looks":
        grey = np.ascontiguousarray(patches["grey"])
        return cls(grey, by_stack(signatures_of, grey), by_stack(_tones, patches["colour"]), places)

    def __len__(self) -> int:
        return len(self.grey)

    def take(self, rows: np.ndarray) -> "Looks":
        return Looks(*(array[rows] for array in vars(self).values()))

    def likeness(self, pairs: Pairs, least: float = 0.8) -> np.ndarray:
        """Pairs whose coarse layouts correlate less than `least` get no closer look, and score 0."""

        def compare(first: np.ndarray, second: np.ndarray, view: np.ndarray, orientation: np.ndarray) -> np.ndarray:
            return likeness(oriented(self.grey[first, view], orientation), self.grey[second, view], least)

        return judge(pairs, compare, self.places, self.places)

    def traits(self) -> tuple[np.ndarray, np.ndarray]:
        return traits_of(self.signatures, self.tones)


class Gallery:
    """Signatures among which others can look for their likes."""

    def __init__(self, signatures: np.ndarray) -> None:
        self._indexes = {view: Index(signatures[:, view]) for view in ORIENTATIONS}
        self._size = len(signatures)

    def candidates(self, signatures: np.ndarray, groups: Groups | None = None) -> Pairs:
        """The few most promising pairs of each of these images, in each view, outside its group."""
        count = int(np.clip(PAIRS_AFFORDED // max(self._size, len(signatures)), 2, 8))
        return Pairs.joined([self.nearest(signatures, view, count, groups) for view in ORIENTATIONS])

    def nearest(self, signatures: np.ndarray, view: int, count: int, groups: Groups | None = None) -> Pairs:
        def search(way: int) -> tuple[np.ndarray, np.ndarray]:
            return self._indexes[view].nearest(
                oriented_signatures(signatures[:, view], way), count, groups, _probes(way)
            )

        rows, scores = map(np.hstack, zip(*on_threads(search, ORIENTATIONS[view]), strict=True))
        columns, best = best_of(scores, count)
        first, rank = np.nonzero(best > LEAST_SIGNATURE_SCORE)
        chosen = columns[first, rank]
        return Pairs(
            first, rows[first, chosen], np.full(len(first), view), np.array(ORIENTATIONS[view])[chosen // count]
        )


def traits_of(signatures: np.ndarray, tones: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How each face's shape and its tones depart from the usual ones among these, as unit rows."""
    shapes, tones = signatures[:, FACE].astype(np.float32), tones.astype(np.float32)
    return unit(shapes - shapes.mean(0)), unit((tones - tones.mean(0)) / (tones.std(0) + np.float32(0.01)))


def place_of(face: Face, width: int, height: int) -> tuple[float, float]:
    """A sure face's distance from the picture's centre, in shares of its sides."""
    left, top, right, bottom = face.box
    if face.confidence < 0.95:
        return np.nan, np.nan
    return (left + right) / (2 * width) - 0.5, (top + bottom) / (2 * height) - 0.5


def judge(
    pairs: Pairs, compare: Callable[..., np.ndarray], first_places: np.ndarray, second_places: np.ndarray
) -> np.ndarray:
    """The pairs' scores. Strangers before one fixed camera make alike pictures, so their faces have a veto.

    Faces in different places have none: the detector may choose another face in each copy of a group photo.
    """
    scores = by_stack(compare, *pairs)
    places = first_places[pairs.first] * np.where(pairs.orientation[:, None] & MIRRORED, (-1, 1), 1)
    coincide = (np.abs(places - second_places[pairs.second]) < SAME_PLACE).all(1)
    is_upright = pairs.orientation & (UPSIDE_DOWN | TRANSPOSED) == 0
    doubted = np.flatnonzero(coincide & is_upright & (pairs.view == WHOLE) & (scores > 0.5) & (scores < BEYOND_DOUBT))
    faces = pairs.take(doubted)._replace(
        view=np.full(len(doubted), FACE), orientation=pairs.orientation[doubted] & MIRRORED
    )
    scores[doubted] = np.minimum(scores[doubted], by_stack(compare, *faces) + FACE_ALLOWANCE)
    return scores


def by_stack(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    starts = range(0, len(arrays[0]), STACK)
    results = on_threads(lambda start: function(*(array[start : start + STACK] for array in arrays)), starts)
    return np.concatenate(results) if results else np.zeros(0, np.float32)


def on_threads(function: Callable[[int], Any], items: Iterable[int]) -> list[Any]:
    """NumPy and OpenCV let go of the interpreter, and each item is computed alone, so the count changes no result."""
    with ThreadPoolExecutor(min(MOST_THREADS, os.cpu_count() or 1)) as threads:
        return list(threads.map(function, items))


def _probes(orientation: int) -> int:
    return PROBES if orientation in (0, MIRRORED) else 2  # the others are rare, and many


def _tones(colours: np.ndarray) -> np.ndarray:
    """The hue of the skin, the hair and the face's edges, and their brightness against the skin's."""
    logs = np.log(colours.astype(np.float32) + 8)
    regions = [logs[:, 2:8, 2:8], logs[:, :1, 2:8], logs[:, 1:5, [0, 9]], logs[:, 3:5, 2:8], logs[:, 6:9, [1, 8]]]
    red, green, blue = np.stack([np.median(each.reshape(len(logs), -1, 3), 1) for each in regions]).T
    return np.hstack([green[:, :1], green[:, 1:] - green[:, :1], red - green, blue - green]).astype(np.float16)
