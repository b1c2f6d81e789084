"""Recognising a data set from its path. Every reading that fits is made, and `choice` settles between them.

A published set is a module with `NAME` and `read(tree, hints)`, which returns None if the tree isn't its kind.
"""

import re
from collections import Counter, defaultdict
from pathlib import Path

from fer_core.data import choice
from fer_core.data.hints import Hints
from fer_core.data.labels import canonical, fold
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
    tables,
)
from fer_core.data.levels import Levels
from fer_core.data.names import are_expressions, kind_of
from fer_core.data.reading import Reading, counted, one_to_one, some, some_paths
from fer_core.data.table import names_image
from fer_core.data.tree import ARCHIVE, Tree
from fer_core.errors import UserError

PUBLISHED = (affectnet, celeba, ckplus, fer2013, ferplus, genki, jaffe, kdef, rafdb)


def read_data(tree: Tree, hints: Hints) -> Reading:
    """The tree's records, with canonical labels, and notes that account for every file there."""
    _require_data(tree)
    reading = _by_levels(tree, hints) if "label" in hints.levels else _by_evidence(tree, hints)
    if reading.layout != folders.NAME and (paths := [record.path for record in reading.records if record.has_file]):
        levels = Levels(paths, hints.levels)
        levels.apply(reading, levels.roles())
    elif reading.layout != folders.NAME and hints.levels:
        raise UserError(f"--levels has no effect on {tree.root}, whose images are inside a table.")
    _merge_spellings(reading)
    _account_for_the_rest(tree, reading)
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
    _pass_over(tree, reading, files, "--levels takes the labels from the folders")
    return reading


def _by_evidence(tree: Tree, hints: Hints) -> Reading:
    meant = None if hints.no_tables or hints.table else tables.meant_table(tree)
    if meant and tree.root.is_dir():
        return _manifest(tree, meant, hints)
    published, fault = _published(tree, hints)
    if meant and fault:
        raise fault
    if meant and not published:
        return _manifest(tree, meant, hints)
    files = [path for path in tables.table_files(tree) if not any(path in reading.tables for reading in published)]
    found = tables.read_tables(tree, [] if hints.no_tables or (published and hints.about_a_table) else files, hints)
    if hints.about_a_table and not published:
        _asked_for(tree, found)
    readings = [*published, *found.labelled]
    if fault and not found.labelled:
        raise fault
    by_folder, broken = None, [fault for path, fault in found.faults.items() if not tables.is_text(path)]
    if not hints.levels and not hints.picks_a_table:
        by_folder = _by_folder(tree, hints, readings, must_succeed=not readings and not found.unlabelled and not broken)
    if by_folder and all(choice.is_rival(by_folder, reading) for reading in readings):
        readings.append(by_folder)
    if broken:  # it may hold the true labels. Anything can be in a .txt or .json file, so those are passed over
        option = found.labelled[0].option if found.labelled else "--columns none"
        raise UserError(f"{broken[0]}\nTo go on without that table, add {option}") if readings else broken[0]
    if not readings:
        raise _unknown(tree, hints, found)
    for reading in published:
        reading.option = reading.option or _without_rivals(by_folder, found)
    reading = choice.choose(tree, readings)
    for table in found.unlabelled:
        _require_no_other_labels(tree, reading, table)
        _join(reading, table)
    if hints.no_tables or hints.table:
        _pass_over(tree, reading, files, "--columns says so")
    _pass_over(tree, reading, list(found.faults), "unreadable as a table")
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


def _by_folder(tree: Tree, hints: Hints, others: list[Reading], must_succeed: bool) -> Reading | None:
    """The class folders, if any. A doubt about them is dropped only if the labels are plainly elsewhere."""
    try:
        return folders.read(tree, hints)
    except folders.NoLabels:
        if must_succeed:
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
        raise tables.no_label_column(found.unlabelled[0]) if found.unlabelled else tables.no_header(file, hints)
    reading = choice.choose(tree, found.labelled)
    if sheets := [table.source for table in found.unlabelled]:
        reading.notes.append(f"Passed over {some(sheets)}: no label column.")
    _pass_over(tree, reading, tables.table_files(tree), f"{reading.source} is the manifest")
    return reading


def _asked_for(tree: Tree, found: tables.Tables) -> tables.Tables:
    if not found.labelled and not found.unlabelled:
        nothing = UserError(f"--columns fits no table in {tree.root}: none has those columns and lists its images.")
        raise next(iter(found.faults.values()), nothing)
    return found


def _require_no_other_labels(tree: Tree, reading: Reading, table: Reading) -> None:
    """Refuse a table without a known label column if one of its columns could be the labels."""
    labels = {record.path: record.label for record in reading.records}
    rows = [record for record in table.records if record.path in labels]
    names = tables.label_candidates(table)
    if not rows or any(one_to_one((labels[r.path], r.columns.get(name, "")) for r in rows) for name in names):
        return
    is_weak = reading.layout == folders.NAME and kind_of(reading.classes()) != "classes"
    for name in names:
        if is_weak or (reading.layout != "manifest" and are_expressions({r.columns.get(name, "") for r in rows})):
            for record in table.records:
                record.label = record.columns.get(name, "")
            table.source, table.option = f"the column {name} of {table.source}", tables.with_label(table, name)
            raise choice.several_readings(tree, [reading, table], "a table lists the images with other values")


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


def _pass_over(tree: Tree, reading: Reading, files: list[Path], cause: str) -> None:
    if files := sorted(set(files) - set(reading.tables)):
        reading.notes.append(f"Passed over {some_paths(tree, files, 6)}: {cause}.")
        reading.tables += files


def _merge_spellings(reading: Reading) -> None:
    classes, spellings = canonical(reading.classes()), defaultdict(list)
    for spelling, name in classes.items():
        spellings[name].append(spelling)
    changed = {name: own for name, own in sorted(spellings.items()) if len(own) > 1 or fold(own[0]) != name}
    if changed:
        merges = [f"{some([repr(s) for s in own], 8)} as {name}" for name, own in list(changed.items())[:30]]
        rest = f"; and {len(changed) - len(merges):,} more" if len(changed) > len(merges) else ""
        reading.notes.append(f"Spellings: read {'; '.join(merges)}{rest}.")
    for record in reading.records:
        record.label = classes[record.label]


def _account_for_the_rest(tree: Tree, reading: Reading) -> None:
    known = reading.left_out | {record.path for record in reading.records}
    unlisted = [path for path in map(str, tree.images) if path not in known]
    reading.leave_out(tree, unlisted, f"with no label in {reading.source}")
    _pass_over(tree, reading, tables.table_files(tree), "no column names images that are here")
    _pass_over(tree, reading, tree.named(ARCHIVE), "archives aren't unpacked")
    _pass_over(tree, reading, tree.listing.sweeps, "a sweep's results")
    if others := set(tree.others) - set(reading.tables):
        kinds = Counter(re.sub(r".*\d.*\d.*|^$", "other", path.suffix.lower()) for path in others)
        counts = some([f"{kind} {count:,}" for kind, count in kinds.most_common(5)], 5)
        reading.notes.append(f"Skipped {counted(len(others), 'file')} other than images ({counts}).")


def _unknown(tree: Tree, hints: Hints, found: tables.Tables) -> UserError:
    if found.unlabelled:
        return tables.no_label_column(found.unlabelled[0])
    if found.faults:
        return next(iter(found.faults.values()))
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
