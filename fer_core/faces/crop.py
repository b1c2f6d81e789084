"""From a photo and a face in it to the 256 px crop, and from there to a backbone's pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np

from fer_core.data.record import Box

CROP_SIDE = 256
Point = tuple[float, float]

# Medians over MTCNN's detections, in face sizes: the square root of the box's area.
EYE_GAP, EYES_TO_MOUTH, EYES_ABOVE_BOX_CENTRE = 0.405, 0.42, 0.127
# The same for FER2013's tight crops, in image heights.
TIGHT_FACE_SIZE, TIGHT_EYE_LINE = 0.935, 0.393


@dataclass(frozen=True)
class Face:
    found: Literal["detected", "given", "cropped", "none"]
    box: Box
    landmarks: tuple[Point, ...] = ()  # eyes, nose, mouth corners; left to right in the image
    confidence: float = 0

    @property
    def size(self) -> float:
        left, top, right, bottom = self.box
        return math.sqrt(max(0, right - left) * max(0, bottom - top))

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Face":
        return cls(plain["found"], tuple(plain["box"]), tuple(map(tuple, plain["landmarks"])), plain["confidence"])


@dataclass(frozen=True)
class Framing:
    aligned: bool = True
    grey: bool = False
    width: float = 1.28  # of the crop, in face sizes
    eye_line: float = 0.40  # from the top, as a share of the crop

    @classmethod
    def of(cls, input_variant: str, grey: bool = False) -> "Framing":
        return cls(aligned=input_variant != "unaligned", grey=grey or input_variant == "grey")


@dataclass(frozen=True)
class CropShapes:
    """The sizes of image that are taken as tight face crops. The default is what is too small to be anything else."""

    sides: tuple[int, int] = (24, 64)  # the range of the longer side
    aspects: tuple[float, float] = (3 / 4, 4 / 3)  # the range of width over height

    @classmethod
    def covering(cls, sizes: Sequence[tuple[int, int]]) -> "CropShapes":
        sides, aspects = [max(size) for size in sizes], [width / height for width, height in sizes]
        return cls((min(sides), max(sides)), (min(aspects), max(aspects))) if sizes else cls()

    def include(self, width: int, height: int) -> bool:
        return (
            self.sides[0] <= max(width, height) <= self.sides[1]
            and self.aspects[0] <= width / height <= self.aspects[1]
        )


def is_face_crop(width: int, height: int) -> bool:
    return CropShapes().include(width, height)


def crop_face(image: np.ndarray, face: Face, framing: Framing) -> np.ndarray:
    """The face at a standard scale and place. Where the photo ends, its edge is repeated."""
    height, width = image.shape[:2]
    if face.found == "none":
        crop = _warp(image, (width / 2, height / 2), min(width, height), 0, 0.5)
    else:
        eyes, size, angle = _pose(face, framing.aligned)
        crop = _warp(image, eyes, size * framing.width, angle, framing.eye_line)
    return cv2.cvtColor(cv2.cvtColor(crop, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB) if framing.grey else crop


def resize_crop(crop: np.ndarray, side: int) -> np.ndarray:
    while len(crop) >= 2 * side:
        crop = cv2.resize(crop, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)  # halving has a fast path
    return cv2.resize(crop, (side, side), interpolation=cv2.INTER_AREA if side < len(crop) else cv2.INTER_LINEAR)


def _pose(face: Face, aligned: bool) -> tuple[Point, float, float]:
    """The point between the eyes, the face's size, and its tilt in degrees."""
    left, top, right, bottom = face.box
    if face.found == "cropped":
        return ((left + right) / 2, top + TIGHT_EYE_LINE * (bottom - top)), TIGHT_FACE_SIZE * face.size, 0
    if not (aligned and face.landmarks):
        return ((left + right) / 2, (top + bottom) / 2 - EYES_ABOVE_BOX_CENTRE * face.size), face.size, 0
    points = np.array(face.landmarks)
    eyes, gap = points[:2].mean(0), points[1] - points[0]
    # The eyes draw together as a head turns, so they alone would blow up a profile.
    size = max(math.hypot(*gap) / EYE_GAP, 0.95 * math.dist(eyes, points[3:].mean(0)) / EYES_TO_MOUTH)
    return (eyes[0], eyes[1]), size, math.degrees(math.atan2(gap[1], gap[0]))


def _warp(image: np.ndarray, anchor: Point, side: float, angle: float, anchor_height: float) -> np.ndarray:
    x, y = anchor
    shrink = max(1, min(round(side / CROP_SIDE), *image.shape[:2]))
    if shrink > 1:  # a warp samples points, so average first or fine detail turns into noise
        whole = image[: image.shape[0] // shrink * shrink, : image.shape[1] // shrink * shrink]
        image = cv2.resize(whole, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        x, y, side = x / shrink, y / shrink, side / shrink
    x, y = x - 0.5, y - 0.5  # OpenCV puts pixel centres on whole numbers
    matrix = cv2.getRotationMatrix2D((x, y), angle, CROP_SIDE / side)
    matrix[:, 2] = matrix[:, 2] + (CROP_SIDE / 2 - 0.5 - x, CROP_SIDE * anchor_height - 0.5 - y)
    return cv2.warpAffine(image, matrix, (CROP_SIDE, CROP_SIDE), borderMode=cv2.BORDER_REPLICATE)
