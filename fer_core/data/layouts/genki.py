"""GENKI-4K: line N of the labels describes image N, with a smile flag and yaw, pitch and roll in radians."""

import math
from pathlib import Path

from fer_core.data.hints import Hints
from fer_core.data.reading import Reading
from fer_core.data.record import Record, pose_columns
from fer_core.data.tree import Tree, lines_of
from fer_core.errors import UserError

NAME = "GENKI-4K"


def read(tree: Tree, hints: Hints) -> Reading | None:
    if lists := tree.named(r"GENKI-4K_Images\.txt"):
        labels = lists[0].with_name("GENKI-4K_Labels.txt")
        names = [Path(words[0]).name for _, words in lines_of(lists[0])]
    elif (found := tree.named(r"labels\.txt")) and (matches := tree.mostly_named(r"file(\d{4})\.")):
        labels = found[0]
        last = max(int(match[1]) for _, match in matches)
        names = [f"file{number:04}.jpg" for number in range(1, max(last, len(lines_of(labels))) + 1)]
    else:
        return None
    lines = lines_of(labels)
    if len(lines) != len(names):
        raise UserError(f"{labels} has {len(lines):,} lines for {len(names):,} images, so they can't be paired.")
    paths = {path.stem: path for path in tree.images}
    files = (paths.get(name.partition(".")[0]) or labels.parent / "files" / name for name in names)
    records = [
        _record(file, words, f"{labels}, line {number}") for file, (number, words) in zip(files, lines, strict=True)
    ]
    note = f"Read GENKI-4K's smiles and poses from {tree.short(labels)}, whose lines are in the images' order."
    return Reading(NAME, records, [note], [labels, *lists], source=tree.short(labels))


def _record(path: Path, words: list[str], where: str) -> Record:
    try:
        label = {"1": "smile", "0": "non-smile"}[words[0]]
        return Record(str(path), label, columns=pose_columns(math.degrees(float(words[1]))) if words[1:] else {})
    except (KeyError, ValueError):
        raise UserError(f"{where}: expected 0 or 1, then three angles, but found {' '.join(words)!r}.") from None
