"""How alike two grey patches are, once one has been moved onto the other.

Strangers share the coarse layout of a face, so fine detail decides. Detail only agrees when it is in register, so
each pair is first aligned by Lucas and Kanade's method, from coarse to fine. Everything works on stacks of patches.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

SIDE = 40
MARGIN = 5  # px that aren't compared: a turned or cropped copy has something else there
STACK = 128  # patches at once; OpenCV can't sample an image of more than 32,767 rows
MOST_STRETCH = 0.45

Warps = np.ndarray  # n x 3 x 3, in pixels from the patch's centre

# Each motion moves the compared points by about a pixel.
AFFINE = (np.eye(9)[:6].reshape(6, 3, 3) * (0.1, 0.1, 1)).astype(np.float32)
RIGID = np.stack([AFFINE[0] + AFFINE[4], AFFINE[1] - AFFINE[3], AFFINE[2], AFFINE[5]])  # shift, turn, scale


@dataclass(frozen=True)
class Band:
    """The detail between two Gaussian blurs, given in pixels, kept at every `step`th pixel."""

    sharp: float
    blurred: float
    step: int = 1

    def of(self, patches: np.ndarray) -> np.ndarray:
        sharp, blurred = (_filtered(patches.astype(np.float32, copy=False), blur) for blur in self._blurs)
        return sharp - blurred

    def gain(self, radians_per_pixel: np.ndarray) -> np.ndarray:
        sharp, blurred = (np.exp(-0.5 * (sigma * radians_per_pixel) ** 2) for sigma in (self.sharp, self.blurred))
        return sharp - blurred

    def middle(self, images: np.ndarray) -> np.ndarray:
        edge = MARGIN // self.step
        return images[:, edge:-edge, edge:-edge].reshape(len(images), -1)

    def sample(self, images: np.ndarray, warps: Warps, interpolation: int = cv2.INTER_LINEAR) -> np.ndarray:
        """The middle of each image, seen through its warp."""
        return _sample(images, warps[:, :2] / self.step, self.points, interpolation)

    @cached_property
    def points(self) -> np.ndarray:
        edge = MARGIN // self.step
        return _grid(self._centres[edge:-edge] - (SIDE - 1) / 2)

    @cached_property
    def _centres(self) -> np.ndarray:
        return np.arange(0, SIDE, self.step) + (self.step - 1) / 2

    @cached_property
    def _blurs(self) -> list[np.ndarray]:
        distances = self._centres[:, None] - np.arange(SIDE)
        weights = [np.exp(-0.5 * (distances / sigma) ** 2).round(6) for sigma in (self.sharp, self.blurred)]
        return [(each / each.sum(1, keepdims=True)).astype(np.float32) for each in weights]


COARSE, MEDIUM, FINE = Band(1.6, 5, step=2), Band(0.9, 2.5), Band(0.65, 1.2)


def likeness(first: np.ndarray, second: np.ndarray, least: float) -> np.ndarray:
    """The correlation of each pair's fine detail, or 0 where even the coarse layouts correlate less than `least`."""
    scores = np.zeros(len(first), np.float32)
    rows, warps = register(first, second, least)
    if len(rows):
        moved = FINE.sample(FINE.of(second[rows]), warps, cv2.INTER_CUBIC)
        scores[rows] = np.vecdot(unit(FINE.middle(FINE.of(first[rows]))), unit(moved))
    return scores


def register(first: np.ndarray, second: np.ndarray, least: float) -> tuple[np.ndarray, Warps]:
    """The pairs whose coarse layouts can be brought to correlate by `least`, and the warps that move their seconds."""
    warps, correlations = _align(COARSE, COARSE.of(first), COARSE.of(second), unmoved(len(first)), steps=5)
    rows = np.flatnonzero(correlations >= least)
    if not len(rows):
        return rows, warps[rows]
    return rows, _align(MEDIUM, MEDIUM.of(first[rows]), MEDIUM.of(second[rows]), warps[rows], steps=3)[0]


def settled(patches: np.ndarray) -> np.ndarray:
    """Face patches, moved to lie closest to a schematic face. Copies that were framed apart end up alike."""
    warps, _ = _align(COARSE, COARSE.of(_schematic_face()), COARSE.of(patches), unmoved(len(patches)), 7, RIGID)
    return warped(patches, warps)


def warped(patches: np.ndarray, warps: Warps) -> np.ndarray:
    points = _grid(np.arange(SIDE) - (SIDE - 1) / 2)
    return _sample(patches.astype(np.float32), warps[:, :2], points, cv2.INTER_CUBIC).reshape(patches.shape)


def unit(rows: np.ndarray) -> np.ndarray:
    """Rows of length 1. A blank patch's rounding errors stay near 0, so it is like nothing."""
    return rows / (np.sqrt(np.vecdot(rows, rows))[..., None] + np.float32(0.01))


def cosines(count: int, side: int) -> np.ndarray:
    """The first rows of the cosine transform's matrix."""
    waves = np.cos(np.pi * np.arange(count)[:, None] * (np.arange(side) + 0.5) / side)
    return (waves / np.linalg.norm(waves, axis=1, keepdims=True)).astype(np.float32)


def effects_of(band: Band, images: np.ndarray, motions: np.ndarray) -> np.ndarray:
    """How the middle of each image changes under each motion."""
    down, across = (band.middle(slope) for slope in np.gradient(images, axis=(1, 2)))
    flows = motions[:, :2] @ band.points / band.step
    return across[:, None] * flows[:, 0] + down[:, None] * flows[:, 1]


def undone(warps: Warps, amounts: np.ndarray, motions: np.ndarray) -> Warps:
    """The warps after taking back so much of each motion, unless that would distort a patch beyond any copy."""
    moved = warps - warps @ (amounts.clip(-2, 2) @ motions.reshape(-1, 9)).reshape(-1, 3, 3)
    is_modest = (np.abs(moved - unmoved(1))[:, :2] <= (MOST_STRETCH, MOST_STRETCH, SIDE / 5)).all((1, 2))
    return np.where(is_modest[:, None, None], moved, warps)


def unmoved(count: int) -> Warps:
    return np.tile(np.eye(3, dtype=np.float32), (count, 1, 1))


def _align(
    band: Band, fixed: np.ndarray, moving: np.ndarray, warps: Warps, steps: int, motions: np.ndarray = AFFINE
) -> tuple[Warps, np.ndarray]:
    """Inverse compositional steps. `fixed` may be one image for all."""
    middle = band.middle(fixed)
    length = np.sqrt(np.vecdot(middle, middle))[:, None] + np.float32(0.01)
    target = middle / length
    effects = effects_of(band, fixed / length[:, :, None], motions)
    effects -= (effects @ target[:, :, None]) * target[:, None]  # a change of contrast is no motion
    inverse = np.linalg.inv(effects @ effects.mT + np.float32(1e-3) * np.eye(len(motions), dtype=np.float32))
    for _ in range(steps):
        seen = unit(band.sample(moving, warps))
        amounts = (inverse @ (effects @ seen[:, :, None]))[..., 0] / np.maximum(np.vecdot(seen, target), 0.5)[:, None]
        warps = undone(warps, amounts, motions)
    return warps, np.vecdot(unit(band.sample(moving, warps)), target)


def _sample(images: np.ndarray, maps: np.ndarray, points: np.ndarray, interpolation: int) -> np.ndarray:
    count, side = images.shape[:2]
    xs, ys = ((maps[:, axis] @ points + np.float32((side - 1) / 2)).clip(0, side - 1) for axis in (0, 1))
    if interpolation == cv2.INTER_CUBIC:  # it reaches further, and must not read the next image in the stack
        images, ys, side = np.pad(images, ((0, 0), (2, 2), (0, 0)), "edge"), ys + 2, side + 4
    ys += np.arange(0, count * side, side, dtype=np.float32)[:, None]
    return cv2.remap(images.reshape(count * side, -1), xs, ys, interpolation, borderMode=cv2.BORDER_REPLICATE)


def _filtered(patches: np.ndarray, blur: np.ndarray) -> np.ndarray:
    return blur @ (patches.reshape(-1, SIDE) @ blur.T).reshape(len(patches), SIDE, -1)


def _grid(offsets: np.ndarray) -> np.ndarray:
    xs, ys = np.meshgrid(offsets, offsets)
    return np.stack([xs.ravel(), ys.ravel(), np.ones(xs.size)]).astype(np.float32)


def _schematic_face() -> np.ndarray:
    """Dark eyes and mouth, and a light nose, cheeks and forehead, where a tight crop has them."""
    down, across = (np.mgrid[:SIDE, :SIDE] + 0.5) / SIDE
    blobs = [  # distance from the midline, height, width, depth, brightness
        (0.19, 0.385, 0.09, 0.06, -70),
        (0, 0.79, 0.13, 0.05, -45),
        (0, 0.47, 0.05, 0.12, 25),
        (0.22, 0.57, 0.09, 0.07, 20),
        (0, 0.17, 0.22, 0.09, 25),
        (0, 0.5, 0.33, 0.5, 90),
    ]
    return np.sum(
        [b * np.exp(-0.5 * (((abs(across - 0.5) - x) / w) ** 2 + ((down - y) / d) ** 2)) for x, y, w, d, b in blobs], 0
    )[None]
