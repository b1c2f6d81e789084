"""JAFFE: files named SUBJECT.EXPRESSIONtake.SERIAL, such as KA.AN1.39.tiff."""

from fer_core.data.hints import Hints
from fer_core.data.levels import in_class_folders
from fer_core.data.reading import Reading
from fer_core.data.record import Record
from fer_core.data.tree import Tree

NAME = "JAFFE"
PATTERN = r"([A-Z]{2})[.-](AN|DI|FE|HA|NE|SA|SU)\d\.\d+"


def read(tree: Tree, hints: Hints) -> Reading | None:
    matches = tree.mostly_named(PATTERN)
    if not matches or (not hints.levels and in_class_folders(path for path, _ in matches)):
        return None
    records = [Record(str(path), match[2], match[1].upper()) for path, match in matches]
    return Reading(NAME, records, ["JAFFE's file names give the label and the subject."], source="JAFFE's file names")
