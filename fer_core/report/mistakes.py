"""The faces that a report shows on request."""

from pathlib import Path
from typing import Any

import cv2

from fer_core.data.dataset import Selection, load
from fer_core.data.images import UnreadableImage, decode
from fer_core.errors import UserError
from fer_core.faces.crop import Framing, crop_face, resize_crop
from fer_core.faces.prepare import locate_faces, map_on_cores
from fer_core.files import read_csv
from fer_core.records.ledger import Ledger

SHOWN = 16


def worst_mistakes(ledger: Ledger) -> list[tuple[bytes, str]]:
    """The test faces that the winner got wrong most confidently, as JPEG images with captions."""
    if ledger.final is None:
        raise UserError("--faces shows test images, and this sweep hasn't been tested yet.")
    data = ledger.header.data
    how: dict[str, Any] = {"cropped": data.cropped, "columns": data.columns, "levels": data.levels}
    dataset = load(Selection(Path(data.path), data.kept_classes, data.where, **how))
    numbers = {record.path: number for number, record in enumerate(dataset.records)}
    rows = read_csv(ledger.folder / "predictions.csv")
    wrong = [row for row in rows if row["label"] != row["prediction"] and row["path"] in numbers]
    wrong = sorted(wrong, key=lambda row: -float(row["probability"]))[:SHOWN]
    faces, shown = locate_faces(dataset, [numbers[row["path"]] for row in wrong], map_on_cores), []
    for row in wrong:
        record, face = dataset.records[numbers[row["path"]]], faces[numbers[row["path"]]]
        try:
            image = decode(record.photo())
        except UnreadableImage as error:
            raise UserError(f"Can't read {record.path}: {error}") from None
        jpeg = cv2.imencode(".jpg", resize_crop(crop_face(image, face, Framing()), 128)[..., ::-1])[1].tobytes()
        shown.append((jpeg, f"{row['label']}, taken for {row['prediction']} ({float(row['probability']):.0%})"))
    return shown
