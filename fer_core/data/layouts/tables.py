"""Every table under a path that lists its images. Tables that are parts of one, by split or by shard, are joined."""

import itertools
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from operator import methodcaller
from pathlib import Path

from fer_core.data.columns import Cells, columns_option, header_tests, likely_labels
from fer_core.data.hints import Hints
from fer_core.data.labels import fold
from fer_core.data.layouts import manifest
from fer_core.data.names import is_plain_split, split_named, without_split
from fer_core.data.reading import Reading, some, some_paths
from fer_core.data.table import FILE_NAME, Table, open_tables, plain_list
from fer_core.data.tree import Tree
from fer_core.errors import UserError, not_one_of

MAX_TEXTS_IN_A_FOLDER = 20  # more .txt or .json files than this describe one image each
_GENERIC = re.compile(r"((labels?|list|ids?|names?|meta(data)?|annotations?|gt|info) ?)*")

Members = list[tuple[Table, Reading]]


@dataclass
class Tables:
    labelled: list[Reading] = field(default_factory=list)
    unlabelled: list[Reading] = field(default_factory=list)  # they list images, and no column is known to be a label
    unplaced: dict[Path, list[Cells]] = field(default_factory=dict)  # the first rows of those that name no image here
    faults: dict[Path, UserError] = field(default_factory=dict)

    @property
    def broken(self) -> list[UserError]:
        """The faults of files that must be tables. Anything can be in a .txt or .json file."""
        return [fault for path, fault in self.faults.items() if not _is_text(path)]


def table_files(tree: Tree) -> list[Path]:
    """The files that may be tables of the whole set, which those that go with one image are not."""
    files = tree.named(FILE_NAME)
    texts = Counter(path.parent for path in files if _is_text(path))
    return [
        path
        for path in files
        if not _is_text(path)
        or _is_manifest(path)
        or (texts[path.parent] <= MAX_TEXTS_IN_A_FOLDER and path.stem not in tree.by_stem)
    ]


def manifest_in(tree: Tree) -> Path | None:
    """The one table named `manifest`, if it lies at the top, above every image."""
    found = [path for path in tree.named(FILE_NAME) if _is_manifest(path) and not _is_text(path)]
    rest = [*map(str, tree.images), *map(str, found)] if found else []
    found = [path for path in found if all(map(methodcaller("startswith", f"{path.parent}{os.sep}"), rest))]
    return found[0] if len(found) == 1 else None


def read_tables(tree: Tree, files: Collection[Path], hints: Hints, is_meant: bool = False) -> Tables:
    found, parts = Tables(), defaultdict(list)
    for path in files:
        try:
            tables = _chosen_sheet(open_tables(path, header_tests(hints), by_content=True), hints)
            if not tables and not is_meant and path.suffix.lower() == ".txt" and _names_only_a_split(path):
                tables = [plain_list(path)]
            if not tables and not is_meant and not _is_text(path):
                found.unplaced[path] = _first_rows(path)
            for table in tables:
                if reading := manifest.read(table, tree, hints, is_meant and len(tables) == 1):
                    parts[_family(table, tree), has_labels(reading)].append((table, reading))
                else:
                    found.unplaced[path] = [cells for _, cells in itertools.islice(table.rows(), 1000)]
        except UserError as error:
            if is_meant:
                raise
            found.faults[path] = error
    for is_labelled, members in _families(parts, tree):
        (found.labelled if is_labelled else found.unlabelled).extend(_joined(members, tree))
    for path in (reading.tables[0] for reading in found.labelled if not reading.records):
        found.faults[path] = UserError(f"{path}: every label is empty.")
    found.labelled = [reading for reading in found.labelled if reading.records]
    return _chosen_table(tree, found, files, hints.table) if hints.table else found


def has_labels(reading: Reading) -> bool:
    return "label" in reading.columns.values()


def label_candidates(reading: Reading) -> list[str]:
    rows = [record.columns for record in reading.records]
    return likely_labels(dict.fromkeys(name for row in rows for name in row), rows)


def no_label_column(reading: Reading) -> UserError:
    names = label_candidates(reading) or sorted({name for record in reading.records for name in record.columns})
    options = " or ".join(columns_option("label", name) for name in names[:3])
    advice = f"Say which it is, as in {options}" if names else "Add a column named label."
    return UserError(f"{reading.source} lists images, but has no column that is known to be the label. {advice}")


def no_header(path: Path, hints: Hints) -> UserError:
    needed = " and ".join(hints.columns.get(role, role) for role in ("path", "label"))
    return UserError(
        f"{path} needs a header with the columns {needed}, and rows that name images. If its columns have other "
        "names, give them as in --columns path=file,label=mood"
    )


def with_label(reading: Reading, column: str) -> str:
    """The option that takes the labels from a column of this table."""
    _, roles = shlex.split(reading.option)
    return f"--columns {shlex.quote(f'{roles},label={column}')}"


def _first_rows(path: Path) -> list[Cells]:
    """Of a file in which no header is known, and which may be no table at all."""
    try:
        tables = open_tables(path, [lambda names: len(names) > 1])
        return [cells for table in tables[:1] for _, cells in itertools.islice(table.rows(), 1000)]
    except UserError:
        return []


def _names_only_a_split(path: Path) -> bool:
    """As `test.txt` and `train_labels.csv` do, and `test_errors.csv` doesn't."""
    name = path.name.partition(".")[0]
    return bool(split_named(name) and _GENERIC.fullmatch(without_split(name)))


def _families(parts: dict[tuple[tuple[str, ...], bool], Members], tree: Tree) -> list[tuple[bool, Members]]:
    """Tables that are named for different splits are parts of one, even if their names or formats differ otherwise."""
    families = [(is_labelled, members) for (_, is_labelled), members in parts.items()]
    labelled = [member for is_labelled, members in families if is_labelled for member in members]
    splits = {manifest.split_of(table, tree) for table, _ in labelled} - {""}
    names = [without_split(table.path.name.partition(".")[0]) for table, _ in labelled]
    if len(splits) == len(labelled) > 1 and all(map(_GENERIC.fullmatch, names)):
        return [(True, labelled), *(family for family in families if not family[0])]
    return families


def _is_text(path: Path) -> bool:
    return path.suffix.lower() in (".txt", ".json")


def _is_manifest(path: Path) -> bool:
    return path.stem.lower() == "manifest"


def _chosen_table(tree: Tree, found: Tables, files: Collection[Path], name: str) -> Tables:
    """Only the named table, with its other parts."""
    names = {fold(tree.short(path)): path for path in files}
    if name not in names:
        raise not_one_of(f"A table in {tree.root}", name, map(tree.short, files))
    if fault := found.faults.get(names[name]):
        raise fault
    labelled, unlabelled = ([r for r in own if names[name] in r.tables] for own in (found.labelled, found.unlabelled))
    return Tables(labelled, unlabelled)


def _chosen_sheet(tables: list[Table], hints: Hints) -> list[Table]:
    chosen = [table for table in tables if not hints.sheet or fold(table.sheet) == hints.sheet]
    if not chosen and any(table.sheet for table in tables):
        raise not_one_of(f"A sheet of {tables[0].path}", hints.sheet, [table.sheet for table in tables if table.sheet])
    return chosen


def _family(table: Table, tree: Tree) -> tuple[str, ...]:
    """What the parts of one table share. Images inside tables can't be told apart by path, so their folder counts."""
    *folders, name = tree.short(table.path).split("/")
    place = [folder for folder in folders if not is_plain_split(folder)] if table.embedded else []
    sheet = without_split(table.sheet)
    return (*place, without_split(name.partition(".")[0]), table.path.suffix.lower(), sheet)


def _joined(members: Members, tree: Tree) -> list[Reading]:
    """One reading of all the parts, or a reading of each if they are versions that list the same images."""
    splits = [manifest.split_of(table, tree) for table, _ in members]
    listed = [{(split, r.path) for r in part.records} for split, (_, part) in zip(splits, members, strict=True)]
    readings = [reading for _, reading in members]
    for table, reading in members:
        reading.named_split = manifest.split_of(table, tree) if _names_only_a_split(table.path) else ""
        sheet = f",sheet={table.sheet}" if table.sheet else ""
        reading.option = columns_option("table", f"{tree.short(table.path)}{sheet}")
    if len(members) == 1 or len(set().union(*listed)) < sum(map(len, listed)) or (any(splits) and not all(splits)):
        return readings
    whole = Reading(manifest.NAME, [], source=some([reading.source for reading in readings]))
    for split, part in zip(splits, readings, strict=True):
        for record in part.records:
            record.split = record.split or split
        whole.records += part.records
        whole.tables += part.tables
        whole.left_out |= part.left_out
        whole.columns |= part.columns
        whole.notes += part.notes[1:]
    roles = dict.fromkeys(part.notes[0].removeprefix(f"Read {part.source} ") for part in readings)
    whole.notes[:0] = [f"Read {whole.source} as one table, {described}" for described in roles]
    if all(splits) and "split" not in whole.columns.values():
        whole.notes.append("Each table's name, sheet or folder gives its split.")
    _require_same_roles(members, tree)
    whole.option = columns_option("table", tree.short(members[0][0].path))
    return [whole]


def _require_same_roles(members: Members, tree: Tree) -> None:
    for role in ("subject", "sequence"):
        lacking = [table.path for table, part in members if part.records and role not in part.columns.values()]
        if lacking and any(role in part.columns.values() for _, part in members):
            raise UserError(
                f"{some_paths(tree, lacking)} has no {role} column, unlike the other tables in {tree.folder}. "
                f"Add one, or use none with --columns {role}="
            )
