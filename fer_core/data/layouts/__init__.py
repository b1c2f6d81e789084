"""Recognising a data set from its path.

A layout is a module with `NAME` and `read(tree)`, which returns records, or nothing if the tree isn't its kind.
"""

from pathlib import Path

from fer_core.data.labels import canonical
from fer_core.data.layouts import ckplus, fer2013, ferplus, folders, genki, jaffe, kdef, manifest, rafdb
from fer_core.data.record import Record
from fer_core.data.tree import Tree
from fer_core.errors import UserError

LAYOUTS = (ferplus, manifest, fer2013, genki, rafdb, ckplus, jaffe, kdef, folders)  # the first that fits is used


def read_records(path: Path) -> tuple[str, list[Record]]:
    """The layout's name, and its records with canonical labels."""
    if not path.exists():
        raise UserError(f"There is no file or folder at {path}.")
    tree = Tree.at(path)
    for layout in LAYOUTS:
        if records := layout.read(tree):
            classes = canonical(record.label for record in records)
            for record in records:
                record.label = classes[record.label]
            return layout.NAME, records
    raise UserError(
        f"{path} isn't in a layout that can be read ({len(tree.images):,} possible images found). Give a folder with "
        "one subfolder per class, a CSV manifest with the columns path and label, or one of "
        f"{', '.join(layout.NAME for layout in LAYOUTS if layout not in (manifest, folders))} as downloaded."
    )
