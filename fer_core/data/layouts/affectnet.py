"""AffectNet. The current release has a file with each image's code; the older one has two tables with face boxes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fer_core.data.hints import Hints
from fer_core.data.layouts import tables
from fer_core.data.reading import Reading, some_paths
from fer_core.data.record import Record
from fer_core.data.table import open_tables
from fer_core.data.tree import Tree
from fer_core.errors import UserError

NAME = "AffectNet"
CLASSES = dict(
    zip("01234567", ("neutral", "happy", "sad", "surprise", "fear", "disgust", "angry", "contempt"), strict=True)
)
REJECTS = ("8", "9", "10")  # none, uncertain, no face
PATH_COLUMN = "subdirectory_filepath"


def read(tree: Tree, hints: Hints) -> Reading | None:
    reading = _older(tree, hints) or (None if hints.about_a_table else _current(tree))
    if reading is None:
        return None
    if odd := [record for record in reading.records if record.label not in (*CLASSES, *REJECTS)]:
        raise UserError(f"AffectNet's expressions are 0 to 10, and {odd[0].path} has {odd[0].label!r}.")
    rejected = [record.path for record in reading.records if record.label in REJECTS]
    reading.leave_out(tree, rejected, "coded as no expression, uncertain or no face")
    reading.records = [record for record in reading.records if record.label in CLASSES]
    for record in reading.records:
        record.label = CLASSES[record.label]
    return reading


def _current(tree: Tree) -> Reading | None:
    files = [path for path in tree.named(r".+_exp\.npy") if path.parent.name == "annotations"]
    if not files:
        return None
    images = {(path.parts[:-2], path.stem): path for path in tree.images}
    records = []
    for file in files:
        stem = file.name[: -len("_exp.npy")]
        image = images.get((file.parts[:-2], stem)) or file.parent.with_name("images") / f"{stem}.jpg"
        records.append(Record(str(image), _code(file)))
    return Reading(NAME, records, ["Read AffectNet's expression codes from annotations/*_exp.npy."], files)


def _code(file: Path) -> str:
    try:
        return str(int(np.load(file).item()))
    except (ValueError, EOFError):
        raise UserError(f"{file} should hold one expression code.") from None


def _older(tree: Tree, hints: Hints) -> Reading | None:
    files = tree.named(r"(training|validation)\.csv")
    headers = [table.header for file in files for table in open_tables(file, [lambda names: PATH_COLUMN in names])]
    if not headers or "label" in hints.columns:
        return None
    unused = ("facial_landmarks",) if all("facial_landmarks" in header for header in headers) else ()
    own = replace(hints, columns={"path": PATH_COLUMN} | hints.columns, ignored=(*hints.ignored, *unused))
    # The tables are in a folder of their own, beside that of the images.
    is_apart = not tree.root.is_dir() and tree.folder.name.lower().endswith("file_lists")
    found = tables.read_tables(Tree(tree.folder.parent) if is_apart else tree, files, own, is_meant=True).labelled
    if len(found) != 1:
        raise UserError(f"{tree.root} should hold one training.csv and one validation.csv, with expressions.")
    reading = replace(found[0], layout=NAME, option="")
    if guessed := tree.named(r"automatically_annotated\.csv"):
        reading.notes.append(f"Passed over {some_paths(tree, guessed)}: its labels are a model's predictions.")
        reading.tables += guessed
    return reading
