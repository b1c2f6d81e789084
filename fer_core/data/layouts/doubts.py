"""Tables that give no reading of their own, but may hold the true labels."""

from fer_core.data import choice
from fer_core.data.columns import Cells, likely_labels, named_labels
from fer_core.data.labels import canonical, is_number
from fer_core.data.layouts import (
    folders,
    manifest,
    tables,
)
from fer_core.data.names import are_expressions, kind_of
from fer_core.data.reading import Reading, one_to_one, some
from fer_core.data.tree import Tree
from fer_core.errors import UserError


def require_no_doubts(tree: Tree, reading: Reading, found: tables.Tables) -> None:
    if found.broken:
        option = found.labelled[0].option if found.labelled else "--columns none"
        raise UserError(f"{found.broken[0]}\nTo go on without that table, add {option}")
    _require_no_lost_labels(tree, reading, found)
    for table in found.unlabelled:
        _require_no_other_labels(tree, reading, table)


def _is_guess(reading: Reading) -> bool:
    """Whether the labels are folders' names that could as well be people's."""
    return reading.layout == folders.NAME and kind_of(reading.classes()) != "classes"


def _require_no_lost_labels(tree: Tree, reading: Reading, found: tables.Tables) -> None:
    """Refuse to guess beside a table that has other labels, even one whose images weren't found."""
    classes = set(canonical(reading.classes()).values())
    for path, rows in found.unplaced.items() if _is_guess(reading) else ():
        if (labels := _labels_in(rows, classes)) and classes.isdisjoint(canonical(labels).values()):
            raise UserError(
                f"{path} has labels ({some(labels)}), but no column that names images in {tree.root}. Give it a "
                f"column `path`, relative to the table, or take the labels from {reading.source} with {reading.option}"
            )


def _labels_in(rows: list[Cells], folders: set[str]) -> set[str]:
    """A table with a row for each folder may label them, as people or clips. One that only names codes doesn't."""
    names = list(rows[0]) if rows else []
    labels = named_labels(names)
    for key in names:
        if folders <= set(canonical(row[key] for row in rows).values()):
            labels = labels or likely_labels(names, rows)
            if all(map(is_number, folders)):
                labels = [name for name in labels if not one_to_one((row[key], row[name]) for row in rows)]
            break
    return {row[name] for row in rows for name in labels}


def _require_no_other_labels(tree: Tree, reading: Reading, table: Reading) -> None:
    """Refuse a table without a known label column if one of its columns could be the labels."""
    labels = {record.path: record.label for record in reading.records}
    rows = [record for record in table.records if record.path in labels]
    if not rows or reading.layout == manifest.NAME:
        return
    cells = {name: [record.columns.get(name, "") for record in rows] for name in tables.label_candidates(table)}
    alike = [name for name, own in cells.items() if one_to_one(zip((labels[r.path] for r in rows), own, strict=True))]
    expressions = [name for name, own in cells.items() if are_expressions(set(own))]
    rivals = [] if alike else expressions
    if _is_guess(reading):
        rivals = expressions or ([] if alike else list(cells))
    if rivals:
        for record in table.records:
            record.label = record.columns.get(rivals[0], "")
        table.source, table.option = f"the column {rivals[0]} of {table.source}", tables.with_label(table, rivals[0])
        raise choice.several_readings(tree, [reading, table], "a table lists the images with other values")
