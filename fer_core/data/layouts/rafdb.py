"""RAF-DB: a list of names and codes, with original photos, aligned crops, or both. Its repack has folders 1 to 7."""

from pathlib import Path

from fer_core.data.hints import Hints
from fer_core.data.names import is_plain_split, split_named
from fer_core.data.reading import Reading, some_paths
from fer_core.data.record import Record
from fer_core.data.tree import Tree, lines_of
from fer_core.errors import UserError

NAME = "RAF-DB"
PATTERN = r"((train|test)_\d+)(_aligned)?\."
CLASSES = dict(zip("1234567", ("surprise", "fear", "disgust", "happy", "sad", "angry", "neutral"), strict=True))
_SPLITS = "A split folder gives the split, or else the file's name does."


def read(tree: Tree, hints: Hints) -> Reading | None:
    matches = tree.mostly_named(PATTERN)
    lists = sorted(tree.named(r"list_par?tition_label\.txt"), key=lambda path: "compound" in path.parts)
    if not lists:
        if not matches or not all(path.parent.name in CLASSES and match[3] for path, match in matches):
            return None
        records = [_record(tree, path, match[1], path.parent.name) for path, match in matches]
        return Reading(NAME, records, [f"The folders 1 to 7 are RAF-DB's codes for expressions. {_SPLITS}"])
    # An original photo may hold several faces, so the owners' aligned crop wins where there is one.
    ours = [(path, match) for path, match in matches if path.is_relative_to(lists[0].parent.parent)] or matches
    paths = {match[1]: path for path, match in sorted(ours, key=lambda pair: bool(pair[1][3]))}
    reading = Reading(NAME, [], [f"Read RAF-DB's labels from {tree.short(lists[0])}. {_SPLITS}"], lists)
    for number, words in lines_of(lists[0]):
        name = words[0].partition(".")[0]
        if len(words) != 2 or words[1] not in CLASSES or not name.startswith(("train_", "test_")):
            raise UserError(f"{lists[0]}, line {number}: expected a name like train_00001.jpg and a code from 1 to 7.")
        path = paths.get(name, tree.folder / "Image" / "original" / words[0])
        reading.records.append(_record(tree, path, name, words[1]))
    if lists[1:]:
        reading.notes.append(f"Passed over {some_paths(tree, lists[1:])}: one list is read, the basic one if any.")
    twins = {path for path, match in matches if paths.get(match[1]) != path}
    reading.leave_out(tree, twins, "that another folder has too, aligned where possible")
    return reading


def _record(tree: Tree, path: Path, name: str, code: str) -> Record:
    folders = filter(is_plain_split, reversed(path.parts[len(tree.folder.parts) : -1]))
    split = split_named(next(folders, name.partition("_")[0]))
    return Record(str(path), CLASSES[code], split=split, cropped=path.stem.endswith("_aligned"))
