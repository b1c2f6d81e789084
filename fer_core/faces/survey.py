"""What a data set holds, in figures and as a contact sheet."""

import io
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from fer_core.data.dataset import Dataset
from fer_core.faces.crop import Face, Framing
from fer_core.faces.prepare import crop_shard
from fer_core.faces.relatives import Relatives

TILE, TILES_ACROSS, MOST_CLASSES = 96, 12, 40


def survey(dataset: Dataset, relatives: Relatives) -> dict[str, Any]:
    records, faces = dataset.records, relatives.faces
    copies = _same_faces(dataset, relatives.copies)
    conflicts = [rows for rows in copies if len({records[row].label for row in rows}) > 1]
    files = Counter((scan.file_digest or scan.digest, r.box) for scan, r in zip(dataset.scans, records, strict=True))
    sizes = np.bincount(relatives.groups("subject"))
    no_face = sorted(records[row].path for row, face in faces.items() if face.found == "none")
    return {
        "layout": dataset.layout,
        "images": len(dataset),
        "classes": dataset.class_counts(),
        "subjects": len(dataset.subjects()),
        "splits": dict(sorted(Counter(record.split for record in records if record.split).items())),
        "poses": dict(sorted(Counter(r.columns["pose"] for r in records if "pose" in r.columns).items())),
        "faces": dict(sorted(Counter(face.found for face in faces.values()).items())),
        "no_face": len(no_face),
        "unreadable": len(dataset.unreadable),
        "duplicates": len(copies),
        "identical_files": sum(count > 1 for count in files.values()),
        "label_conflicts": len(conflicts),
        "groups": len(sizes),
        "largest_group": int(sizes.max()),
        "grouped_images": int(sizes[sizes > 1].sum()),
        "notes": list(dataset.notes),
        "group_notes": list(relatives.notes),
        "fingerprint": dataset.fingerprint,
        "no_face_files": no_face,
        "unreadable_files": dataset.unreadable,
        "duplicate_files": sorted(sorted(records[row].path for row in rows) for rows in copies),
        "related_files": sorted(sorted(records[row].path for row in rows) for rows in _sets(relatives.groups("image"))),
        "conflicting_files": sorted(sorted(records[row].path for row in rows) for rows in conflicts),
    }


def contact_sheet(dataset: Dataset, faces: Mapping[int, Face]) -> bytes:
    """A JPEG with a row of crops for each class, and one for images in which no face was found."""
    strips = [(name, np.flatnonzero(dataset.labels == name).tolist()) for name in dataset.class_counts()][:MOST_CLASSES]
    strips.append(("no face found", [row for row, face in faces.items() if face.found == "none"]))
    strips = [(name, rows) for name, rows in strips if rows]
    caption = 22
    sheet = Image.new("RGB", (TILE * TILES_ACROSS, (TILE + caption) * len(strips)), "white")
    for number, (name, rows) in enumerate(strips):
        top = number * (TILE + caption)
        ImageDraw.Draw(sheet).text((4, top + 3), f"{name} ({len(rows):,})", "black", font_size=14)
        photos = [(dataset.records[row].photo(), faces[row]) for row in rows[:TILES_ACROSS]]
        strip = np.hstack(list(crop_shard(photos, Framing(grey=dataset.grey), TILE)["rows"]))
        sheet.paste(Image.fromarray(strip.squeeze()), (0, top + caption))
    sheet.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def _sets(groups: np.ndarray) -> list[list[int]]:
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    return [rows for rows in members.values() if len(rows) > 1]


def _same_faces(dataset: Dataset, copies: np.ndarray) -> list[list[int]]:
    """The sets of copies, parted where their boxes mark different faces in the picture."""
    sets = []
    for rows in _sets(copies):
        faces: list[list[int]] = []
        for row in rows:
            if same := next((face for face in faces if _mark_one_face(dataset, face[0], row)), None):
                same.append(row)
            else:
                faces.append([row])
        sets += [face for face in faces if len(face) > 1]
    return sets


def _mark_one_face(dataset: Dataset, *rows: int) -> bool:
    """Whether each of two rows' boxes holds the other's centre. A row with no box may mean any face."""
    boxes = [
        np.reshape(box, (2, 2)) / (dataset.scans[row].width, dataset.scans[row].height)
        for row in rows
        if (box := dataset.records[row].box)
    ]
    return all(((low <= box.mean(0)) & (box.mean(0) <= high)).all() for low, high in boxes for box in boxes)
