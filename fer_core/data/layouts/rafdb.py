"""RAF-DB: a list of names and codes, with original photos, aligned crops, or both. Its repack has folders 1 to 7."""

from fer_core.data.record import Record, role_named
from fer_core.data.tree import Tree, lines_of
from fer_core.errors import UserError

NAME = "RAF-DB"
PATTERN = r"((train|test)_\d+)(_aligned)?\."
CLASSES = dict(zip("1234567", ("surprise", "fear", "disgust", "happy", "sad", "angry", "neutral"), strict=True))


def read(tree: Tree) -> list[Record]:
    matches = tree.mostly_named(PATTERN)
    lists = sorted(tree.named(r"list_par?tition_label\.txt"), key=lambda path: "compound" in path.parts)
    if not lists:
        is_repack = all(path.parent.name in CLASSES and match[3] for path, match in matches)
        return [_record(str(path), match[1], path.parent.name) for path, match in matches] if is_repack else []
    # An original photo may hold several faces, so the owners' aligned crop wins where there is one.
    ours = [(path, match) for path, match in matches if path.is_relative_to(lists[0].parent.parent)] or matches
    paths = {match[1]: path for path, match in sorted(ours, key=lambda pair: bool(pair[1][3]))}
    records = []
    for number, words in lines_of(lists[0]):
        name = words[0].partition(".")[0]
        if len(words) != 2 or words[1] not in CLASSES or not name.startswith(("train_", "test_")):
            raise UserError(f"{lists[0]}, line {number}: expected a name like train_00001.jpg and a code from 1 to 7.")
        records.append(_record(str(paths.get(name, tree.root / "Image" / "original" / words[0])), name, words[1]))
    return records


def _record(path: str, name: str, code: str) -> Record:
    is_aligned = path.rpartition(".")[0].endswith("_aligned")
    return Record(path, CLASSES[code], split=role_named(name.partition("_")[0]), cropped=is_aligned)
