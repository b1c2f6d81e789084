"""A patch's coarse layout in a few numbers, to search by, and the ways in which a copy may lie to its original."""

import math
from functools import cache

import numpy as np

from fer_core.faces.likeness import SIDE, Warps, cosines, settled, unit, warped
from fer_core.faces.patches import FACE, WHOLE

# An orientation is these bits, plus TILT times the number of one of the _TILTS.
MIRRORED, UPSIDE_DOWN, TRANSPOSED, TILT = 1, 2, 4, 8
# Degrees and zoom, near enough for registering to do the rest.
_TILTS = ((0, 1), (20, 1), (-20, 1), (0, 1.25), (15, 1.25), (-15, 1.25), (0, 0.85))
EVERY_WAY = (*range(TILT), *(TILT * tilt + way for tilt in range(1, len(_TILTS)) for way in (0, MIRRORED)))

_REACH = 9
_RADII = np.hypot(*np.mgrid[: _REACH + 1, : _REACH + 1])
_DOWN, _ACROSS = np.nonzero((_RADII > 0) & (_RADII <= _REACH))
SIGNATURE_SIZE = len(_DOWN)
# A face can be settled in a standard place. A whole picture can't, so it gets a softer form, which forgives more.
_SHARPNESS = {WHOLE: 0.5, FACE: 1}


def signatures_of(grey: np.ndarray) -> np.ndarray:
    """Images x views x SIGNATURE_SIZE. Inner products of signatures are correlations of band-passed patches."""
    views = [_low_frequencies(grey[:, WHOLE], WHOLE), _low_frequencies(settled(grey[:, FACE]), FACE)]
    return np.stack(views, 1).astype(np.float16)


def oriented(patches: np.ndarray, orientations: np.ndarray) -> np.ndarray:
    patches = patches.astype(np.float32)
    if (is_tilted := orientations >= TILT).any():
        patches[is_tilted] = warped(patches[is_tilted], _tilts()[orientations[is_tilted] // TILT])
    for bit, changed in ((TRANSPOSED, patches.mT), (UPSIDE_DOWN, patches[:, ::-1]), (MIRRORED, patches[:, :, ::-1])):
        rows = orientations & bit > 0
        patches[rows] = changed[rows]
    return patches


def oriented_signatures(signatures: np.ndarray, orientation: int) -> np.ndarray:
    """The signatures that the `oriented` patches would have."""
    signatures = signatures.astype(np.float32)
    if orientation >= TILT:
        signatures = unit(signatures @ _tilting(orientation // TILT))
    if orientation & TRANSPOSED:
        signatures = signatures[:, np.lexsort((_DOWN, _ACROSS))]
    for bit, frequencies in ((UPSIDE_DOWN, _DOWN), (MIRRORED, _ACROSS)):
        if orientation & bit:
            signatures *= np.where(frequencies % 2, np.float32(-1), np.float32(1))
    return signatures


def _low_frequencies(patches: np.ndarray, view: int) -> np.ndarray:
    window = (np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** _SHARPNESS[view]).astype(np.float32)
    level = patches.astype(np.float32) @ window @ window / window.sum() ** 2
    waves = cosines(_REACH + 1, SIDE) * window
    spectrum = waves @ (patches - level[:, None, None]) @ waves.T
    return unit(spectrum[:, _DOWN, _ACROSS] * _RADII[_DOWN, _ACROSS] ** _SHARPNESS[view])


@cache
def _tilts() -> Warps:
    turns = [(math.cos(math.radians(angle)) / zoom, math.sin(math.radians(angle)) / zoom) for angle, zoom in _TILTS]
    return np.array([[[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]] for cos, sin in turns], np.float32)


@cache
def _tilting(tilt: int) -> np.ndarray:
    """What a tilt does to a whole picture's signature, as a matrix fitted on random smooth patches."""
    waves, radii = cosines(16, SIDE), np.hypot(*np.mgrid[:16, :16])
    patches = waves.T @ (np.random.default_rng(0).normal(0, 100, (500, 16, 16)) / (1 + radii)) @ waves
    before, after = (_low_frequencies(p, WHOLE) for p in (patches, oriented(patches, np.full(500, TILT * tilt))))
    return np.linalg.lstsq(before, after)[0].astype(np.float32)
