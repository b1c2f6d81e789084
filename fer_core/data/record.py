"""The one record that every reader yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

from fer_core.errors import not_one_of

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels of the upright image
Role = Literal["", "train", "validation", "test"]

FRONTAL_DEGREES = 15
ROLES: dict[str, Role] = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev", "publictest"], "validation"),
    **dict.fromkeys(["test", "testing", "privatetest"], "test"),
}


@dataclass(slots=True, eq=False)
class Record:
    path: str  # absolute; a row of a pixel table is FILE#ROW
    label: str
    subject: str = ""
    sequence: str = ""  # unique within its subject
    split: Role = ""
    box: Box | None = None  # which face is meant
    cropped: bool = False  # the image is already a tight face crop
    columns: dict[str, str] = field(default_factory=dict)  # pose, and anything else to filter or report by
    pixels: np.ndarray | None = None  # for images that have no file of their own

    def photo(self) -> bytes | np.ndarray:
        """The image in a form that can travel to a machine which can't see its file."""
        return Path(self.path).read_bytes() if self.pixels is None else self.pixels


def role_named(name: str) -> Role:
    if name.casefold() not in ROLES:
        raise not_one_of("split", name, ["train", "validation", "test"])
    return ROLES[name.casefold()]


def pose_columns(yaw_degrees: float) -> dict[str, str]:
    return {"pose": "frontal" if abs(yaw_degrees) <= FRONTAL_DEGREES else "non-frontal"}
