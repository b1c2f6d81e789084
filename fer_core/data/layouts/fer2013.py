"""FER2013: a CSV file, compressed or not, whose rows hold a class code, 48 x 48 grey pixels and a usage."""

import hashlib
from pathlib import Path

import numpy as np

from fer_core.data.record import Record, role_named
from fer_core.data.table import MissingHeader, read_table
from fer_core.data.tree import Tree
from fer_core.errors import UserError
from fer_core.store.base import Arrays, pack, unpack
from fer_core.store.disk import DiskCache
from fer_core.store.keys import code_version, step_key

NAME = "FER2013"
COLUMNS = ("emotion", "pixels")
CLASSES = dict(zip("0123456", ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"), strict=True))
SIDE = 48


def read(tree: Tree) -> list[Record]:
    tables = tree.named(r"(fer2013|icml_face_data)(\.csv)?\.(csv|bz2|gz|xz|zip)") if tree.root.is_dir() else tree.files
    if not tables or not is_pixel_table(tables[0]):
        return []
    with tables[0].open("rb") as file:
        content = hashlib.file_digest(file, "sha256").hexdigest()
    key = step_key("table", content, code_version("data/layouts/fer2013.py", "data/table.py"))
    table = DiskCache().once(key, lambda: _parse(tables[0]))
    return [
        Record(f"{tables[0]}#{row}", label, split=split, cropped=True, pixels=table["pixels"][row])
        for row, (label, split) in enumerate(unpack(table["rows"]))
    ]


def is_pixel_table(path: Path) -> bool:
    try:
        return next(read_table(path, COLUMNS), None) is not None
    except MissingHeader:
        return False


def _parse(path: Path) -> Arrays:
    pixels, rows = [], []
    for line, cells in read_table(path, COLUMNS):
        try:
            if cells["emotion"] not in CLASSES:
                raise UserError(f"emotion must be 0 to 6, not {cells['emotion']!r}.")
            rows.append((CLASSES[cells["emotion"]], role_named(cells["usage"]) if "usage" in cells else ""))
            pixels.append(_pixels(cells["pixels"]))
        except UserError as error:
            raise UserError(f"{path}, row {line}: {error}") from None
    return {"pixels": np.stack(pixels), "rows": pack(rows)}


def _pixels(text: str) -> np.ndarray:
    try:
        values = np.fromstring(text, np.int64, sep=" ").reshape(SIDE, SIDE)
        if values.min() >= 0 and values.max() <= 255:
            return values.astype(np.uint8)
    except ValueError:
        pass
    raise UserError(f"pixels must be {SIDE * SIDE} numbers from 0 to 255; found {len(text.split())} values.")
