"""FER+: ten votes for each FER2013 row, joined by position. Give the path of fer2013new.csv itself.

A row takes the class with the most votes. Ties, and rows voted unknown or not a face, are left out.
"""

from fer_core.data.layouts import fer2013
from fer_core.data.record import Record
from fer_core.data.table import read_table
from fer_core.data.tree import Tree
from fer_core.errors import UserError

NAME = "FER+"
CLASSES = ("neutral", "happiness", "surprise", "sadness", "anger", "disgust", "fear", "contempt")
REJECTS = ("unknown", "nf")


def read(tree: Tree) -> list[Record]:
    if tree.root.name.lower() != "fer2013new.csv":
        return []
    records = fer2013.read(Tree(tree.root.parent))
    if not records:
        raise UserError(f"{tree.root} holds votes but no pixels. Put fer2013.csv in the same folder.")
    rows = list(read_table(tree.root, CLASSES + REJECTS))
    if len(rows) != len(records):
        raise UserError(f"{tree.root} has {len(rows):,} rows and FER2013 has {len(records):,}; they must be equal.")
    for record, (line, cells) in zip(records, rows, strict=True):
        if not all(cells[name].isdecimal() for name in CLASSES + REJECTS):
            raise UserError(f"{tree.root}, row {line}: votes must be whole numbers.")
        (most, name), (next_most, _), *_ = sorted(
            ((int(cells[name]), name) for name in CLASSES + REJECTS), reverse=True
        )
        record.label = name if most > next_most and name in CLASSES else ""
    return [record for record in records if record.label]
