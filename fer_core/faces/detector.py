"""MTCNN, tried in a chain from cheap to stubborn. Each photo is handled alone, so its batch can't change the answer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import torch

from fer_core.data.record import Box
from fer_core.faces.crop import Face

SMALLEST_FACE = 20  # px, at the size that MTCNN sees
LONGEST_SIDE = 1024  # px; larger photos are reduced for detection


@dataclass(frozen=True)
class Attempt:
    smallest: float  # the smallest face to look for, as a share of the short side
    short_side: int = LONGEST_SIDE
    thresholds: tuple[float, float, float] = (0.6, 0.7, 0.7)
    margin: float = 0  # added around the photo, for faces that fill it
    equalise: bool = False
    degrees: float = 0


LARGE_FACES = Attempt(smallest=0.33, short_side=256)
ALL_FACES = Attempt(smallest=0)
_STUBBORN = Attempt(smallest=0.15, short_side=256, thresholds=(0.4, 0.5, 0.8), margin=0.2)
CHAIN = (
    LARGE_FACES,
    ALL_FACES,
    _STUBBORN,
    replace(_STUBBORN, equalise=True),
    replace(_STUBBORN, degrees=35, thresholds=(0.6, 0.7, 0.95)),
    replace(_STUBBORN, degrees=-35, thresholds=(0.6, 0.7, 0.95)),
)


class Detector:
    def __init__(self, weights: Mapping[str, torch.Tensor] | None = None) -> None:
        self._weights = weights

    def dominant(self, image: np.ndarray, box: Box | None = None) -> Face:
        """The face in `box`, or else the largest confident one. Failing that, the box itself, or no face."""
        if box is not None:
            return self._in_box(image, box)
        for attempt in CHAIN:
            face = max(self._attempt(image, attempt), key=_prominence, default=None)
            # A face below the size that was looked for was found by luck, and a larger one may have been missed.
            if face and (attempt is not LARGE_FACES or face.size >= attempt.smallest * min(image.shape[:2])):
                return face
        return Face("none", (0, 0, image.shape[1], image.shape[0]))

    def every_face(self, image: np.ndarray) -> list[Face]:
        """The dominant face, exactly as training finds it, and then the others."""
        first = self.dominant(image)
        if first.found == "none":
            return []
        others = [face for face in self._attempt(image, ALL_FACES) if face.confidence > 0.9]
        return [first, *sorted((f for f in others if _overlap(f.box, first.box) < 0.3), key=_prominence, reverse=True)]

    def _in_box(self, image: np.ndarray, box: Box) -> Face:
        given = Face("given", box)
        left, top = (max(0, int(edge - given.size / 2)) for edge in box[:2])
        right, bottom = (max(0, int(edge + given.size / 2)) for edge in box[2:])
        for attempt in CHAIN[:3]:
            faces = [_moved(face, left, top) for face in self._attempt(image[top:bottom, left:right], attempt)]
            face = max(faces, key=lambda face: _overlap(face.box, box), default=None)
            if face and _overlap(face.box, box) > 0.3:
                return face
        return given

    def _attempt(self, image: np.ndarray, attempt: Attempt) -> list[Face]:
        height, width = image.shape[:2]
        if min(height, width) < SMALLEST_FACE:
            return []
        scale = min(1, attempt.short_side / min(height, width), LONGEST_SIDE / max(height, width))
        short_side = min(height, width) * scale
        if short_side <= SMALLEST_FACE:
            return []
        seen, to_seen = _prepare(image, scale, attempt)
        mtcnn = self._mtcnn
        mtcnn.min_face_size, mtcnn.thresholds = max(SMALLEST_FACE, attempt.smallest * short_side), attempt.thresholds
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # its layers are too small to gain from more, and the count changes the rounding
        try:
            boxes, confidences, landmarks = mtcnn.detect(seen, landmarks=True)
        except (RuntimeError, ValueError, IndexError):  # raised when a candidate box lies wholly outside the image
            return []
        finally:
            torch.set_num_threads(threads)
        if boxes is None:
            return []
        back = cv2.invertAffineTransform(to_seen)
        return [_face(*found, back, scale) for found in zip(boxes, confidences, landmarks, strict=True)]

    @cached_property
    def _mtcnn(self) -> Any:
        from facenet_pytorch import MTCNN  # takes seconds, and cropped data never needs it

        mtcnn = MTCNN()
        if self._weights is not None:
            mtcnn.load_state_dict(self._weights)
        return mtcnn.eval().to(memory_format=torch.channels_last)


def _prepare(image: np.ndarray, scale: float, attempt: Attempt) -> tuple[np.ndarray, np.ndarray]:
    """What MTCNN is shown, and the affine map from the photo to it."""
    if scale < 1:
        image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    if attempt.equalise:
        image = cv2.cvtColor(cv2.equalizeHist(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)), cv2.COLOR_GRAY2RGB)
    height, width = image.shape[:2]
    margin = round(attempt.margin * min(height, width))
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), attempt.degrees, 1)
    matrix[:, 2] += margin
    if margin or attempt.degrees:
        image = cv2.warpAffine(image, matrix, (width + 2 * margin, height + 2 * margin), borderValue=(128, 128, 128))
    return image, matrix * (scale, scale, 1)


def _face(box: np.ndarray, confidence: float, landmarks: np.ndarray, back: np.ndarray, scale: float) -> Face:
    corners = box.astype(float).reshape(2, 2)
    centre, *points = np.vstack([corners.mean(0), landmarks.astype(float)]) @ back[:, :2].T + back[:, 2]
    half = (corners[1] - corners[0]) / (2 * scale)
    left, top, right, bottom = (round(float(edge), 2) for edge in (*(centre - half), *(centre + half)))
    marks = tuple((round(float(x), 2), round(float(y), 2)) for x, y in points)
    return Face("detected", (left, top, right, bottom), marks, float(confidence))


def _moved(face: Face, dx: float, dy: float) -> Face:
    left, top, right, bottom = face.box
    landmarks = tuple((x + dx, y + dy) for x, y in face.landmarks)
    return replace(face, box=(left + dx, top + dy, right + dx, bottom + dy), landmarks=landmarks)


def _prominence(face: Face) -> float:
    return face.size * face.confidence**4  # a doubtful patch of background mustn't beat a smaller, certain face


def _overlap(first: Box, second: Box) -> float:
    """Intersection over union."""
    shared = (max(first[0], second[0]), max(first[1], second[1]), min(first[2], second[2]), min(first[3], second[3]))
    both, one, other = (Face("given", box).size ** 2 for box in (shared, first, second))
    return both / (one + other - both)
