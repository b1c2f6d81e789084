"""What a set's images look like, and the search for pairs that look alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fer_core.data.neighbours import PROBES, Groups, Index, best_of
from fer_core.faces.crop import Face
from fer_core.faces.likeness import SIDE, STACK, cosines, likeness, settled, unit
from fer_core.faces.patches import FACE, WHOLE

# An orientation's bits mean: mirrored, upside down, transposed. The detector only finds upright faces.
ORIENTATIONS = {WHOLE: 8, FACE: 2}
PAIRS_AFFORDED = 50_000  # per view; a small set can try more candidates for each image
LEAST_SIGNATURE_SCORE = 0.4
FACE_ALLOWANCE = 0.1  # by which a face may be less alike than its whole picture
SAME_PLACE = 0.15

_DOWN, _ACROSS = np.nonzero((np.hypot(*np.mgrid[:10, :10]) <= 9) & (np.arange(100).reshape(10, 10) > 0))
_TRANSPOSED = np.lexsort((_DOWN, _ACROSS))
SIGNATURE_SIZE = len(_DOWN)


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
        return cls(grey, by_stack(_signatures, grey), by_stack(_tones, patches["colour"]), places)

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
        answers = [
            self._indexes[view].nearest(_turned(signatures[:, view], way), count, groups, PROBES if way < 2 else 2)
            for way in range(ORIENTATIONS[view])
        ]
        rows, scores = map(np.hstack, zip(*answers, strict=True))
        columns, best = best_of(scores, count)
        first, rank = np.nonzero(best > LEAST_SIGNATURE_SCORE)
        chosen = columns[first, rank]
        return Pairs(first, rows[first, chosen], np.full(len(first), view), chosen // count)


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
    places = first_places[pairs.first] * np.where(pairs.orientation[:, None] & 1, (-1, 1), 1)
    coincide = (np.abs(places - second_places[pairs.second]) < SAME_PLACE).all(1)
    is_upright = pairs.orientation < ORIENTATIONS[FACE]
    doubted = np.flatnonzero(coincide & is_upright & (pairs.view == WHOLE) & (scores > 0.5))
    faces = pairs.take(doubted)._replace(view=np.full(len(doubted), FACE))
    scores[doubted] = np.minimum(scores[doubted], by_stack(compare, *faces) + FACE_ALLOWANCE)
    return scores


def oriented(patches: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    bits = orientations[:, None, None]
    patches = np.where(bits & 4, patches.mT, patches)
    patches = np.where(bits & 2, patches[:, ::-1], patches)
    return np.where(bits & 1, patches[:, :, ::-1], patches)


def by_stack(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    starts = range(0, len(arrays[0]), STACK)
    results = [function(*(array[start : start + STACK] for array in arrays)) for start in starts]
    return np.concatenate(results) if results else np.zeros(0, np.float32)


def _signatures(grey: np.ndarray) -> np.ndarray:
    """A face can be settled in a standard place. A whole picture can't, so it gets a form that forgives more."""
    faces = settled(grey[:, FACE])
    return np.stack([_low_frequencies(grey[:, WHOLE], 0.5), _low_frequencies(faces, 1)], 1).astype(np.float16)


def _low_frequencies(patches: np.ndarray, sharpness: float) -> np.ndarray:
    window = (np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** sharpness).astype(np.float32)
    level = patches.astype(np.float32) @ window @ window / window.sum() ** 2
    waves = cosines(10, SIDE) * window
    spectrum = waves @ (patches - level[:, None, None]) @ waves.T
    return unit(spectrum[:, _DOWN, _ACROSS] * np.hypot(_DOWN, _ACROSS) ** sharpness)


def _turned(signatures: np.ndarray, orientation: int) -> np.ndarray:
    """The signatures that the `oriented` patches would have."""
    if orientation & 4:
        signatures = signatures[:, _TRANSPOSED]
    flips = _DOWN * (orientation >> 1 & 1) + _ACROSS * (orientation & 1)
    return signatures.astype(np.float32) * np.where(flips % 2, -1, 1).astype(np.float32)


def _tones(colours: np.ndarray) -> np.ndarray:
    """The hue of the skin, the hair and the face's edges, and their brightness against the skin's."""
    logs = np.log(colours.astype(np.float32) + 8)
    regions = [logs[:, 2:8, 2:8], logs[:, :1, 2:8], logs[:, 1:5, [0, 9]], logs[:, 3:5, 2:8], logs[:, 6:9, [1, 8]]]
    red, green, blue = np.stack([np.median(each.reshape(len(logs), -1, 3), 1) for each in regions]).T
    return np.hstack([green[:, :1], green[:, 1:] - green[:, :1], red - green, blue - green]).astype(np.float16)
