"""KDEF: files named by session, person, expression and angle, such as AF01ANFL.JPG."""

from fer_core.data.hints import Hints
from fer_core.data.levels import in_class_folders
from fer_core.data.reading import Reading
from fer_core.data.record import Record, pose_columns
from fer_core.data.tree import Tree

NAME = "KDEF"
PATTERN = r"[AB]([FM]\d\d)(AF|AN|DI|HA|NE|SA|SU)(FL|HL|S|HR|FR)(\.|$)"
YAW = {"FL": -90, "HL": -45, "S": 0, "HR": 45, "FR": 90}


def read(tree: Tree, hints: Hints) -> Reading | None:
    matches = tree.images_named(PATTERN)
    if not matches or (not hints.levels and in_class_folders(path for path, _ in matches)):
        return None
    # The download has a folder for each sitting, and beside those, averaged faces and contact sheets.
    is_download = all(path.parent.name.upper() == path.name[:4].upper() for path, _ in matches)
    if not is_download and 2 * len(matches) <= len(tree.images):
        return None
    records = [
        Record(
            str(path),
            match[2],
            subject=match[1].upper(),  # the same person sat for sessions A and B
            columns={**pose_columns(YAW[match[3].upper()]), "angle": match[3].upper()},
        )
        for path, match in matches
    ]
    note = "KDEF's file names give the label, the subject and the angle."
    reading = Reading(NAME, records, [note], source="KDEF's file names")
    if is_download:
        reading.leave_out(tree, set(tree.images) - {path for path, _ in matches}, "not named as KDEF's photos are")
    return reading
