"""The few pixels of an image by which it is compared with others."""

import cv2
import numpy as np

from fer_core.faces.crop import TIGHT_EYE_LINE, TIGHT_FACE_SIZE, Face, Framing, crop_face
from fer_core.faces.likeness import SIDE

WHOLE, FACE = 0, 1  # the views
COLOUR_SIDE = 10
PATCHES = np.dtype([("grey", np.uint8, (2, SIDE, SIDE)), ("colour", np.uint8, (COLOUR_SIDE, COLOUR_SIDE, 3))])
_TIGHT = Framing(width=1 / TIGHT_FACE_SIZE, eye_line=TIGHT_EYE_LINE)  # so that a detected face matches a ready crop


def patches_of(image: np.ndarray, face: Face) -> bytes:
    """One `PATCHES` item: the whole image and its face in grey, and the face's colours."""
    whole = tight = _shrunk(image, SIDE)
    if face.found in ("detected", "given"):
        tight = _shrunk(crop_face(image, face, _TIGHT), SIDE)
    views = [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (whole, tight)]
    return b"".join(part.tobytes() for part in (*views, _shrunk(tight, COLOUR_SIDE)))


def _shrunk(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, (side, side), interpolation=cv2.INTER_AREA if len(image) > side else cv2.INTER_CUBIC)
