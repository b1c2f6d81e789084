"""JAFFE: files named SUBJECT.EXPRESSIONtake.SERIAL, such as KA.AN1.39.tiff."""

from fer_core.data.record import Record
from fer_core.data.tree import Tree

NAME = "JAFFE"
PATTERN = r"([A-Z]{2})[.-](AN|DI|FE|HA|NE|SA|SU)\d\.\d+"


def read(tree: Tree) -> list[Record]:
    matches = [] if tree.has_class_folders() else tree.mostly_named(PATTERN)
    return [Record(str(path), match[2], match[1].upper(), split=tree.split_of(path)) for path, match in matches]
