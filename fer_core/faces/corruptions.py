"""Damage done to a 256 px crop before it is resized for the backbone."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import cv2
import numpy as np

from fer_core.faces.crop import CROP_SIDE

Suite = Literal["all", "paper", "none"]


class Corruption(NamedTuple):
    kind: str
    level: float


PAPER_GRID: dict[str, Sequence[float]] = {"noise": range(1, 11), "blur": range(1, 11)}
HARD_SET: dict[str, Sequence[float]] = {
    "heavy noise": (20, 31, 46, 66, 97),  # ImageNet-C's sigmas
    "JPEG": (25, 18, 15, 10, 7),
    "low resolution": (48, 32, 24, 16, 12),
    "lighting": (0.6, 0.4, 0.25, 0.15, 0.08),
    "rotation": (10, 20, 30, 45, 60),
    "eyes hidden": (16, 28, 40, 52, 64),
    "mouth hidden": (16, 28, 40, 52, 64),
}
UNITS = {
    "noise": "sigma, grey levels",
    "blur": "sigma, pixels",
    "heavy noise": "sigma, grey levels",
    "JPEG": "quality",
    "low resolution": "side, pixels",
    "lighting": "brightness",
    "rotation": "degrees",
    "eyes hidden": "band height, pixels",
    "mouth hidden": "band height, pixels",
}
_BANDS = {"eyes hidden": (102, 80), "mouth hidden": (186, 56)}  # centre row and half width


def suite(name: Suite) -> list[Corruption]:
    kinds = {"all": {**PAPER_GRID, **HARD_SET}, "paper": PAPER_GRID, "none": {}}[name]
    return [Corruption(kind, level) for kind, levels in kinds.items() for level in levels]


def corrupted(crop: np.ndarray, corruptions: Sequence[Corruption], seed: int) -> Iterator[np.ndarray]:
    """The crop under each corruption. One draw of noise serves every level, so that the curves are smooth."""
    random = np.random.default_rng(seed)
    direction = random.choice([-1, 1])
    noise = random.standard_normal(crop.shape, np.float32) if any("noise" in c.kind for c in corruptions) else None
    values = crop.astype(np.float32)
    for kind, level in corruptions:
        if noise is not None and "noise" in kind:
            yield cv2.addWeighted(values, 1, noise, level, 0, dtype=cv2.CV_8U)
        else:
            yield _damage(crop, kind, direction * level if kind == "rotation" else level)


def damaged_for_training(crop: np.ndarray, seed: int) -> np.ndarray:
    """The crop at a random point of the paper's grid."""
    grid = suite("paper")
    return next(corrupted(crop, [grid[seed % len(grid)]], seed))


def _damage(crop: np.ndarray, kind: str, level: float) -> np.ndarray:
    whole, size = int(level), (CROP_SIDE, CROP_SIDE)
    if kind == "blur":
        return cv2.GaussianBlur(crop, (4 * whole + 1, 4 * whole + 1), level)
    if kind == "JPEG":
        encoded = cv2.imencode(".jpg", cv2.cvtColor(crop, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, whole])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    if kind == "low resolution":
        return cv2.resize(cv2.resize(crop, (whole, whole), interpolation=cv2.INTER_AREA), size)
    if kind == "lighting":
        return cv2.convertScaleAbs(crop, alpha=level)
    if kind == "rotation":
        matrix = cv2.getRotationMatrix2D(((CROP_SIDE - 1) / 2, (CROP_SIDE - 1) / 2), level, 1)
        return cv2.warpAffine(crop, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    row, half_width = _BANDS[kind]
    hidden = crop.copy()
    hidden[row - whole // 2 : row + whole // 2, CROP_SIDE // 2 - half_width : CROP_SIDE // 2 + half_width] = 128
    return hidden
