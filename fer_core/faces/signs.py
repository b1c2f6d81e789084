"""Likeness to a patch of which only signs are known: those of its lowest cosine frequencies.

For patches in register, the share of one's detail that has the other's signs, less the share that hasn't, estimates
their correlation. The patch is brought into register by Gauss-Newton steps on the frequencies whose signs are wrong.
"""

import cv2
import numpy as np

from fer_core.faces.likeness import (
    AFFINE,
    COARSE,
    FINE,
    MARGIN,
    MEDIUM,
    RIGID,
    SIDE,
    cosines,
    effects_of,
    undone,
    unit,
    unmoved,
)

_MIDDLE, _REACH = SIDE - 2 * MARGIN, 20
_WAVES = cosines(_REACH + 1, _MIDDLE)
_RADII = np.hypot(*np.mgrid[: _REACH + 1, : _REACH + 1]).ravel()
_KEPT = np.flatnonzero((_RADII > 0) & (_RADII <= _REACH))
SIGN_COUNT = len(_KEPT)
# Each stage's band, motions and steps, and the agreement that earns a pair the next stage.
_STAGES = ((COARSE, RIGID, 2, 0.6), (MEDIUM, RIGID, 4, 0.6), (FINE, AFFINE, 4, -1))


def spectrum(patches: np.ndarray) -> np.ndarray:
    return _transform(FINE.middle(patches.astype(np.float32)))


def likeness_to_signs(patches: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """`signs` holds 1 or -1 for each frequency of `spectrum`. Hopeless pairs score 0."""
    scores, rows = np.zeros(len(patches), np.float32), np.arange(len(patches))
    patches = patches.astype(np.float32)
    warps, seen = unmoved(len(patches)), spectrum(patches)
    for band, motions, steps, least in _STAGES:
        gain = band.gain(np.pi * _RADII[_KEPT] / _MIDDLE).astype(np.float32)
        effects = _transform(effects_of(FINE, patches, motions)) * gain
        for _ in range(steps):
            warps = undone(warps, _step(seen * gain, effects, signs), motions)
            seen = _transform(FINE.sample(patches, warps, cv2.INTER_CUBIC if band is FINE else cv2.INTER_LINEAR))
        agreement = np.vecdot(seen * gain, signs) / (np.abs(seen) @ gain + 0.1)
        if not (kept := agreement >= least).any():
            return scores
        rows, patches, signs, warps, seen = (each[kept] for each in (rows, patches, signs, warps, seen))
    scores[rows] = agreement[kept]
    return scores


def _step(seen: np.ndarray, effects: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """How much of each motion would explain the wrong signs. The right ones hold it back a little."""
    direction, is_wrong = unit(seen), seen * signs < 0
    effects = effects - (effects @ direction[:, :, None]) * direction[:, None]  # losing contrast is no gain
    curvature = (effects * np.where(is_wrong, np.float32(1), np.float32(0.1))[:, None]) @ effects.mT
    slope = effects @ (seen * is_wrong)[:, :, None]
    return np.linalg.solve(curvature + np.eye(effects.shape[1], dtype=np.float32), slope)[..., 0]


def _transform(middles: np.ndarray) -> np.ndarray:
    halfway = (middles.reshape(-1, _MIDDLE) @ _WAVES.T).reshape(-1, _MIDDLE, _REACH + 1)
    return (_WAVES @ halfway).reshape(*middles.shape[:-1], -1).take(_KEPT, axis=-1)
