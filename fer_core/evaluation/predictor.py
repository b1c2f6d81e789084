"""A saved model at work on raw photos."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fer_core.backbones.network import as_tensors
from fer_core.data.images import Photo, decode
from fer_core.data.record import Box
from fer_core.data.scan import read_file
from fer_core.evaluation.classifier import Classifier, Crops
from fer_core.evaluation.model_files import DETECTOR, read_model
from fer_core.faces.crop import Face, crop_face, is_face_crop
from fer_core.faces.detector import Detector


@dataclass(frozen=True)
class Prediction:
    face: int  # 0 is the dominant face
    label: str
    probability: float
    probabilities: dict[str, float]
    box: Box  # left, top, right, bottom, in pixels of the upright photo


class Predictor:
    def __init__(self, folder: Path, trust_code: bool = False) -> None:
        self.spec, weights = read_model(folder, trust_code)
        self.classifier = Classifier(self.spec.members, weights)
        detector = {name.removeprefix(DETECTOR): value for name, value in weights.items() if name.startswith(DETECTOR)}
        self._detector = Detector(as_tensors(detector))

    @property
    def classes(self) -> tuple[str, ...]:
        return self.spec.classes

    def predict(self, photo: Photo | str | os.PathLike[str], cropped: bool | None = None) -> list[Prediction]:
        """A prediction for each face in a file, a file's bytes, or an 8-bit RGB array; none if it has no face.

        `cropped` says whether it is a tight face crop. By default it is if it has the shape of those in training.
        """
        image = decode(photo if isinstance(photo, bytes | np.ndarray) else read_file(str(Path(photo).expanduser())))
        faces = self.faces(image, cropped)
        if not faces:
            return []
        rows = self.probabilities(lambda framing: (crop_face(image, face, framing) for face in faces)).tolist()
        return [
            Prediction(
                number, self.classes[row.index(max(row))], max(row), dict(zip(self.classes, row, strict=True)), face.box
            )
            for number, (face, row) in enumerate(zip(faces, rows, strict=True))
        ]

    def probabilities(self, crops: Crops) -> np.ndarray:
        """Faces x classes."""
        return self.spec.blend.probabilities(list(self.classifier.logits(crops)))

    def faces(self, image: np.ndarray, cropped: bool | None = None) -> list[Face]:
        height, width = image.shape[:2]
        if cropped is None:
            cropped = is_face_crop(width, height) or self.spec.crop_shapes.include(width, height)
        if cropped:
            return [Face("cropped", (0, 0, width, height))]
        return self._detector.every_face(image)
