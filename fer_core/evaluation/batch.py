"""Predicting many files on all cores, with annotated copies if wanted."""

import os
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from fer_core.data.images import UnreadableImage, decode
from fer_core.data.scan import read_file
from fer_core.errors import UserError
from fer_core.evaluation.model_files import read_model
from fer_core.evaluation.predictor import Prediction, Predictor
from fer_core.faces.prepare import map_on_cores

FILES_PER_CALL = 24


def predict_files(
    model: Path, files: Sequence[Path], copies: Path | None, cropped: bool | None, trust_code: bool
) -> Iterator[tuple[Path, list[Prediction] | str]]:
    """Each file's faces, or why it can't be read, in order. Annotated copies keep the files' folder structure."""
    read_model(model, trust_code)  # refuses a bad or untrusted model before any output
    targets: list[Path | None] = [None] * len(files)
    if copies:
        root = os.path.commonpath([file.absolute().parent for file in files])
        targets = [copies / f"{os.path.relpath(file, root)}.annotated.jpg" for file in files]
        if not all(target and target.resolve().is_relative_to(copies) for target in targets):
            raise UserError("With --annotate, give paths without '..' in them.")
    pairs = list(zip(files, targets, strict=True))
    work = ((model, pairs[start : start + FILES_PER_CALL], cropped) for start in range(0, len(pairs), FILES_PER_CALL))
    return zip(files, (result for _, results in map_on_cores(_predict, work) for result in results), strict=True)


def _predict(
    model: Path, pairs: Sequence[tuple[Path, Path | None]], cropped: bool | None
) -> list[list[Prediction] | str]:
    results: list[list[Prediction] | str] = []
    for file, copy in pairs:
        try:
            image = decode(read_file(str(file)))
        except UnreadableImage as error:
            results.append(str(error))
            continue
        results.append(faces := _predictor(model).predict(image, cropped))
        if copy:
            copy.parent.mkdir(parents=True, exist_ok=True)
            _annotated(image, faces).save(copy, quality=90)
    return results


def _annotated(image: np.ndarray, faces: Sequence[Prediction]) -> Image.Image:
    picture = Image.fromarray(image)
    draw = ImageDraw.Draw(picture)
    for face in faces:
        left, top, right, _ = face.box
        size = max(10, round((right - left) / 8))
        text, corner = f"{face.label} {face.probability:.0%}", (max(0, left), max(0, top - 1.2 * size))
        draw.rectangle(face.box, outline="#1f5fa8", width=max(1, size // 6))
        draw.rectangle(draw.textbbox(corner, text, font_size=size), "#1f5fa8")
        draw.text(corner, text, "white", font_size=size)
    return picture


@cache
def _predictor(model: Path) -> Predictor:
    return Predictor(model, trust_code=True)
