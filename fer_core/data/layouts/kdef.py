"""KDEF: files named by session, person, expression and angle, such as AF01ANFL.JPG."""

from fer_core.console import say
from fer_core.data.record import Record, pose_columns
from fer_core.data.tree import Tree

NAME = "KDEF"
PATTERN = r"[AB]([FM]\d\d)(AF|AN|DI|HA|NE|SA|SU)(FL|HL|S|HR|FR)(\.|$)"
YAW = {"FL": -90, "HL": -45, "S": 0, "HR": 45, "FR": 90}


def read(tree: Tree) -> list[Record]:
    matches = [] if tree.has_class_folders() else tree.mostly_named(PATTERN)
    if matches and (misnamed := sorted(set(tree.images) - {path for path, _ in matches})):
        say(f"KDEF: left out, as their names give no expression: {', '.join(path.name for path in misnamed[:10])}")
    return [
        Record(
            str(path),
            match[2],
            subject=match[1].upper(),  # the same person sat for sessions A and B
            split=tree.split_of(path),
            columns={**pose_columns(YAW[match[3].upper()]), "angle": match[3].upper()},
        )
        for path, match in matches
    ]
