"""Recognising a data set from its path. Every reading that fits is made, and `choice` settles between them.

A published set is a module with `NAME` and `read(tree, hints)`, which returns None if the tree isn't its kind.
"""

from pathlib import Path

from fer_core.console import counted
from fer_core.data import choice
from fer_core.data.hints import Hints
from fer_core.data.layouts import (
    affectnet,
    celeba,
    ckplus,
    fer2013,
    ferplus,
    folders,
    genki,
    jaffe,
    kdef,
    rafdb,
    roboflow,
    tables,
)
from fer_core.data.layouts.accounts import account_for_the_rest, merge_spellings, pass_over
from fer_core.data.layouts.doubts import require_no_doubts
from fer_core.data.levels import Levels
from fer_core.data.reading import Reading, some, some_paths
from fer_core.data.table import names_image
from fer_core.data.tree import ARCHIVE, Tree
from fer_core.errors import UserError

PUBLISHED = (affectnet, celeba, ckplus, fer2013, ferplus, genki, jaffe, kdef, rafdb)


def read_data(tree: Tree, hints: Hints) -> Reading:
    """The tree's records, with canonical labels, and notes that account for every file there."""
    _require_data(tree)
    if "label" in hints.levels:
        reading = _by_levels(tree, hints)
    elif not tree.root.is_dir():
        reading = _one_file(tree, hints)
    elif not hints.no_tables and not hints.table and (file := tables.manifest_in(tree)):
        reading = _manifest(tree, file, hints)
    else:
        reading = _by_evidence(tree, hints)
    if reading.layout != folders.NAME and (paths := [record.path for record in reading.records if record.has_file]):
        levels = Levels(paths, hints.levels)
        levels.apply(reading, levels.roles())
    elif reading.layout != folders.NAME and hints.levels:
        raise UserError(f"--levels has no effect on {tree.root}, whose images are inside a table.")
    roboflow.keep_versions_together(reading)
    merge_spellings(reading)
    account_for_the_rest(tree, reading)
    return reading


def _require_data(tree: Tree) -> None:
    if not tree.root.exists():
        raise UserError(f"There is no file or folder at {tree.root}.")
    if tree.root in tree.listing.sweeps:
        raise UserError(f"{tree.root} is a sweep's folder of results, not a data set. Give the folder of images.")
    if tree.root.is_file() and names_image(tree.root.name):
        raise UserError(f"{tree.root} is one image. Give a folder of images, or a table that lists them.")
    if tree.root.is_file() and tree.root.suffix.lower() != ".zip" and tree.named(ARCHIVE):  # FER2013 is read zipped
        raise UserError(f"{tree.root} is an archive. Unpack it, and give the folder.")


def _by_levels(tree: Tree, hints: Hints) -> Reading:
    reading = folders.read(tree, hints)
    if not reading or not reading.records:
        raise UserError(f"--levels takes the labels from folders, and {tree.root} has no folders of images.")
    files = tables.table_files(tree)
    if hints.about_a_table:
        for table in _asked_for(tree, tables.read_tables(tree, files, hints)).unlabelled:
            _join(reading, table)
    pass_over(tree, reading, files, "--levels takes the labels from the folders")
    return reading


def _one_file(tree: Tree, hints: Hints) -> Reading:
    published, fault = _published(tree, hints)
    if fault:
        raise fault
    return published[0] if published else _manifest(tree, tree.root, hints)


def _by_evidence(tree: Tree, hints: Hints) -> Reading:
    """Weigh the published sets, the tables and the class folders that a folder holds against each other."""
    published, fault = _published(tree, hints)
    files = sorted(set(tables.table_files(tree)).difference(*(reading.tables for reading in published)))
    found = tables.read_tables(tree, [] if hints.no_tables or (published and hints.about_a_table) else files, hints)
    if fault and not found.labelled:
        raise fault
    if hints.about_a_table and not published:
        _asked_for(tree, found)
    readings = [*published, *found.labelled]
    by_folder = None if hints.levels or hints.picks_a_table else _by_folder(tree, hints, readings, found)
    if by_folder and all(choice.is_rival(by_folder, reading) for reading in readings):
        readings.append(by_folder)
    if not readings:
        raise _unknown(tree, hints, found)
    for reading in published:
        reading.option = reading.option or _without_rivals(by_folder, found)
    reading = choice.choose(tree, readings)
    require_no_doubts(tree, reading, found)
    for table in found.unlabelled:
        _join(reading, table)
    pass_over(tree, reading, list(found.faults), "unreadable as a table")
    if hints.no_tables or hints.table:
        pass_over(tree, reading, files, "--columns says so")
    return reading


def _published(tree: Tree, hints: Hints) -> tuple[list[Reading], UserError | None]:
    """The published sets that the tree holds. One that lacks its labels is no fault if a table has them."""
    readings, fault = [], None
    for layout in (affectnet, celeba) if hints.about_a_table else PUBLISHED:
        try:
            if (reading := layout.read(tree, hints)) and reading.records:
                reading.source = reading.source or layout.NAME
                readings.append(reading)
        except UserError as error:
            fault = error
    return readings, fault


def _by_folder(tree: Tree, hints: Hints, others: list[Reading], found: tables.Tables) -> Reading | None:
    """The class folders, if any. A doubt about them is dropped only if the labels are plainly elsewhere."""
    try:
        return folders.read(tree, hints)
    except folders.NoLabels:
        if not (others or found.unlabelled or found.broken):
            raise
    except UserError as doubt:
        images = list(map(str, tree.images))
        if not others:
            raise
        if not any(choice.covers(reading, images) for reading in others):
            partial = f"{others[0].source} labels only {len(others[0].records):,} of the {len(images):,} images"
            raise UserError(f"{doubt}\n{partial}. To use just those: {others[0].option or '--levels ignore'}") from None
    return None


def _manifest(tree: Tree, file: Path, hints: Hints) -> Reading:
    """The user chose this table, so nothing competes with it."""
    if hints.no_tables:
        raise UserError(f"--columns none reads no table, and {file} is one. Give a folder.")
    found = tables.read_tables(tree, [file], hints, is_meant=True)
    if not found.labelled:
        raise _unknown(tree, hints, found) if found.unlabelled or found.faults else tables.no_header(file, hints)
    reading = choice.choose(tree, found.labelled)
    if sheets := [table.source for table in found.unlabelled]:
        reading.notes.append(f"Passed over {some(sheets)}: no label column.")
    pass_over(tree, reading, tables.table_files(tree), f"{reading.source} is the manifest")
    return reading


def _asked_for(tree: Tree, found: tables.Tables) -> tables.Tables:
    if not found.labelled and not found.unlabelled:
        nothing = UserError(f"--columns fits no table in {tree.root}: none has those columns and lists its images.")
        raise next(iter(found.faults.values()), nothing)
    return found


def _join(reading: Reading, table: Reading) -> None:
    paths = {record.path for record in reading.records}
    if any(record.path in paths for record in table.records):
        reading.notes += table.notes
        choice.take_over(reading, table)
    else:
        reading.notes.append(f"Passed over {table.source}: no label column, and none of the labelled images.")
        reading.tables += table.tables


def _without_rivals(by_folder: Reading | None, found: tables.Tables) -> str:
    options = ["--columns none"] if found.labelled else []
    if by_folder:
        options.append(by_folder.option.replace("label", "ignore"))
    return " ".join(options) or "give its own folder"


def _unknown(tree: Tree, hints: Hints, found: tables.Tables) -> UserError:
    if found.unlabelled and not found.broken:
        return tables.no_label_column(found.unlabelled[0])
    if found.faults:
        return (found.broken or list(found.faults.values()))[0]
    if hints.levels:
        return UserError(f"No table in {tree.root} has labels, so --levels must name a level `label`.")
    if archives := tree.named(ARCHIVE):
        return UserError(f"{tree.root} has no labelled images but an archive: {some_paths(tree, archives)}. Unpack it.")
    files = tables.table_files(tree)
    passed = f" No column of {some_paths(tree, files)} names images that are there." if files else ""
    return UserError(
        f"No labels were found in {tree.root}, which has {counted(len(tree.images), 'image')}.{passed} Give a folder "
        "with one subfolder per class, a table with the columns path and label, or one of "
        f"{', '.join(layout.NAME for layout in PUBLISHED)} as downloaded."
    )
