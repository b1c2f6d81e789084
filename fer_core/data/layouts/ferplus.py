"""FER+: ten votes for each FER2013 row, joined by position. Give the path of fer2013new.csv itself.

The rule is the majority mode of Microsoft's own reader (microsoft/FERPlus, src/ferplus.py): lone votes are outliers,
and a class needs more than half of the other votes.
"""

from fer_core.data.hints import Hints
from fer_core.data.layouts import fer2013
from fer_core.data.reading import Reading
from fer_core.data.table import read_table
from fer_core.data.tree import Tree
from fer_core.errors import UserError

NAME = "FER+"
CLASSES = {
    "neutral": "neutral",
    "happiness": "happy",
    "surprise": "surprise",
    "sadness": "sad",
    "anger": "angry",
    "disgust": "disgust",
    "fear": "fear",
    "contempt": "contempt",
}
COLUMNS = (*CLASSES, "unknown", "nf")


def read(tree: Tree, hints: Hints) -> Reading | None:
    if tree.root.name.lower() != fer2013.VOTES:
        return None
    pixels = fer2013.read(Tree(tree.folder), hints)
    if not pixels:
        raise UserError(f"{tree.root} holds votes but no pixels. Put fer2013.csv in the same folder.")
    rows, records = list(read_table(tree.root, COLUMNS)), pixels.records
    if len(rows) != len(records):
        raise UserError(f"{tree.root} has {len(rows):,} rows and FER2013 has {len(records):,}; they must be equal.")
    kept, undecided = [], 0
    for record, (line, cells) in zip(records, rows, strict=True):
        if not all(cells[name].isdecimal() for name in COLUMNS):
            raise UserError(f"{tree.root}, row {line}: votes must be whole numbers.")
        votes = {name: count if (count := int(cells[name])) > 1 else 0 for name in COLUMNS}
        winner = max(votes, key=votes.__getitem__)
        if 2 * votes[winner] <= sum(votes.values()):
            undecided += 1
        elif winner in CLASSES:
            total = sum(votes[column] for column in CLASSES)
            record.label = CLASSES[winner]
            record.votes = {name: votes[column] / total for column, name in CLASSES.items()}
            kept.append(record)
    notes = [
        f"Read the votes in {tree.root.name} and the pixels in {pixels.source}, row by row. A label needs more than "
        "half of a row's votes, not counting lone ones.",
        f"Left out {len(rows) - len(kept):,} rows: {undecided:,} without a majority, and "
        f"{len(rows) - len(kept) - undecided:,} voted unknown or not a face.",
    ]
    return Reading(NAME, kept, notes, [tree.root])
