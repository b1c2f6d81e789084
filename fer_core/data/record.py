"""The one record that every reader yields."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np

Box = tuple[float, float, float, float]  # left, top, right, bottom, in pixels of the upright image
Role = Literal["", "train", "validation", "test"]

FRONTAL_DEGREES = 15


@dataclass(slots=True, eq=False)
class Record:
    path: str  # absolute; an image inside a table is FILE#ROW
    label: str
    subject: str = ""
    sequence: str = ""  # unique within its subject
    split: Role = ""
    box: Box | None = None  # which face is meant
    cropped: bool = False  # the image is already a tight face crop
    columns: dict[str, str] = field(default_factory=dict)  # pose, and anything else to filter or report by
    pixels: np.ndarray | None = None  # for an image that a table holds as numbers
    embedded: bytes | None = None  # for an image file that a table holds
    votes: dict[str, float] | None = None  # each class's share of the annotators' votes; the shares sum to 1
    doubt: str = ""  # the table's row, and why its label seems to be no class

    def photo(self) -> bytes | np.ndarray:
        """The image in a form that can travel to a machine which can't see its file."""
        if self.pixels is not None:
            return self.pixels
        return Path(self.path).read_bytes() if self.embedded is None else self.embedded

    @property
    def has_file(self) -> bool:
        return self.pixels is None and self.embedded is None


def pose_columns(yaw_degrees: float) -> dict[str, str]:
    return {"pose": "frontal" if abs(yaw_degrees) <= FRONTAL_DEGREES else "non-frontal"}
