"""FER2013: a CSV file, compressed or not, whose rows hold a class code, 48 x 48 grey pixels and a usage."""

import hashlib
import re
import shlex
from pathlib import Path

import numpy as np

from fer_core.data.hints import Hints
from fer_core.data.names import split_named
from fer_core.data.reading import Reading, some_paths
from fer_core.data.record import Record
from fer_core.data.table import NOT_DELIMITED, open_tables, read_table
from fer_core.data.tree import Tree
from fer_core.errors import UserError, not_one_of
from fer_core.store.base import Arrays, pack, unpack
from fer_core.store.disk import DiskCache
from fer_core.store.keys import code_version, step_key

NAME = "FER2013"
COLUMNS = ("emotion", "pixels")
CLASSES = dict(zip("0123456", ("angry", "disgust", "fear", "happy", "sad", "surprise", "neutral"), strict=True))
SIDE = 48
VOTES = "fer2013new.csv"


def read(tree: Tree, hints: Hints) -> Reading | None:
    names = r"(fer2013|icml_face_data)(\.csv)?\.(csv|bz2|gz|xz|zip)" if tree.root.is_dir() else ".*"
    files = [path for path in tree.named(names) if path.suffix.lower() not in NOT_DELIMITED]
    if not files or not open_tables(file := files[0], [set(COLUMNS).issubset]):
        return None
    with file.open("rb") as stream:
        content = hashlib.file_digest(stream, "sha256").hexdigest()
    code = code_version("data/layouts/fer2013.py", "data/table.py", "data/formats.py", "data/names.py")
    table = DiskCache().once(step_key("table", content, code), lambda: _parse(file))
    records = [
        Record(f"{file}#{row}", label, split=split, cropped=True, pixels=table["pixels"][row])
        for row, (label, split) in enumerate(unpack(table["rows"]))
    ]
    notes = [f"Read FER2013's codes, pixels and usage from {tree.short(file)}."]
    if files[1:]:
        notes.append(f"Passed over {some_paths(tree, files[1:])}: another copy of FER2013, going by the name.")
    if votes := tree.named(re.escape(VOTES)):
        notes.append(f"Passed over {some_paths(tree, votes)}: give its own path for the FER+ labels.")
    option = f"give the path {shlex.quote(str(file))}"
    return Reading(NAME, records, notes, [*files, *votes], source=tree.short(file), option=option)


def _parse(path: Path) -> Arrays:
    pixels, rows = [], []
    for line, cells in read_table(path, COLUMNS):
        try:
            if cells["emotion"] not in CLASSES:
                raise UserError(f"emotion must be 0 to 6, not {cells['emotion']!r}.")
            if not (split := split_named(cells.get("usage", ""))) and "usage" in cells:
                raise not_one_of("usage", cells["usage"], ["Training", "PublicTest", "PrivateTest"])
            rows.append((CLASSES[cells["emotion"]], split))
            pixels.append(_pixels(cells["pixels"]))
        except UserError as error:
            raise UserError(f"{path}, row {line}: {error}") from None
    if not rows:
        raise UserError(f"{path} has a header but no rows.")
    return {"pixels": np.stack(pixels), "rows": pack(rows)}


def _pixels(text: str) -> np.ndarray:
    try:
        values = np.fromstring(text, np.int64, sep=" ").reshape(SIDE, SIDE)
        if values.min() >= 0 and values.max() <= 255:
            return values.astype(np.uint8)
    except ValueError:
        pass
    raise UserError(f"pixels must be {SIDE * SIDE} numbers from 0 to 255; found {len(text.split())} values.")
