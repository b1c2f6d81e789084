"""A table with a row for each image: its path or its bytes, its label, and optionally a subject, split and box."""

import itertools
import math
import re
from collections import Counter, defaultdict
from pathlib import Path

from fer_core.console import counted
from fer_core.data.columns import Cells, column_roles, flag_split, one_hot, path_column
from fer_core.data.hints import Hints
from fer_core.data.labels import MAX_LABEL_LENGTH, fold
from fer_core.data.locate import as_written, locate
from fer_core.data.names import is_plain_split, split_named, splits_named
from fer_core.data.nonlabels import nonlabels
from fer_core.data.reading import Reading, some
from fer_core.data.record import Box, Record, Role, pose_columns
from fer_core.data.table import Table
from fer_core.data.tree import Tree, lines_of
from fer_core.errors import UserError, not_one_of

NAME = "manifest"
_MISSING = {"", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "#REF!", "#VALUE!", "#NAME?"}
_FIRST_ROWS = 50


def read(table: Table, tree: Tree, hints: Hints, is_meant: bool) -> Reading | None:
    """The table's rows, without labels if it has no label column. None if it lists no image of the `tree`.

    A table that `is_meant` as the data is read even then, so that its missing files are listed.
    """
    path = path_column(table, [cells for _, cells in itertools.islice(table.rows(), _FIRST_ROWS)], hints)
    if not path:
        return None
    numbered = list(table.rows())
    if not numbered and is_meant:
        raise UserError(f"{table} has a header but no rows.")
    lines, rows = [line for line, _ in numbered], [cells for _, cells in numbered]
    split = split_of(table, tree)
    records = _images(table, [cells[path] for cells in rows], path, tree, split, is_meant)
    if not records:
        return None
    roles = column_roles(table, path, rows, hints)
    if "label" not in roles and "label" not in hints.levels:
        _add_one_hot_label(table, rows, roles, hints)
    splits = _splits(roles["split"], rows) if "split" in roles else {}
    has_points = not tree.root.is_dir() or tree.has_landmarks
    kept = [name for name in rows[0] if name not in hints.ignored and _is_kept(name, roles, table)]
    for line, cells, record in zip(lines, rows, records, strict=True):
        try:
            _fill(record, cells, roles, splits, kept)
            if record.box is None and has_points and record.has_file:
                record.box = _landmark_box(Path(record.path).with_suffix(".pts"))
        except UserError as error:
            raise UserError(f"{table}, row {line}: {error}") from None
    name = f"{tree.short(table.path)} (sheet {table.sheet})" if table.sheet else tree.short(table.path)
    reading = Reading(NAME, records, [_describe(name, roles, kept, hints)], [table.path], source=name)
    reading.columns = {column: role for role, column in roles.items()}
    _require_ids(table, records, lines, roles)
    if "label" in roles:
        _doubt_labels(table, records, lines)
        _leave_out_unlabelled(reading, table, lines, split)
    return reading


def split_of(table: Table, tree: Tree) -> Role:
    """The split that a table's sheet, name or folder stands for."""
    *folders, name = tree.short(table.path).split("/")
    names = [table.sheet, name.partition(".")[0], *filter(is_plain_split, reversed(folders))]
    return next(filter(None, map(split_named, names)), "")


def _images(table: Table, cells: list[str], column: str, tree: Tree, split: Role, is_meant: bool) -> list[Record]:
    files = table.images() if column == table.embedded else []
    if any(files):
        return [Record(f"{table.path}#{row}", "", embedded=file or b"") for row, file in enumerate(files)]
    paths = locate(table.path, cells, tree, split)
    return [Record(path, "") for path in paths or (as_written(table.path, cells) if is_meant else [])]


def _add_one_hot_label(table: Table, rows: list[Cells], roles: dict[str, str], hints: Hints) -> None:
    free = [name for name in rows[0] if name not in roles.values() and name not in hints.ignored]
    if names := one_hot(free, rows, is_declared=table.path.name == "_classes.csv"):  # as Roboflow exports it
        roles["label"] = f"whichever of {some(names)} is 1"
        for cells in rows:
            cells[roles["label"]] = next(name for name in names if float(cells[name]))


def _is_kept(name: str, roles: dict[str, str], table: Table) -> bool:
    return name not in roles.values() or name in (roles.get("yaw"), table.embedded)


def _splits(column: str, rows: list[Cells]) -> dict[str, Role]:
    names = {value: flag_split(column, value) or value for value in {cells[column] for cells in rows}}
    roles = splits_named(set(names.values()))
    return {value: roles[name] for value, name in names.items()}


def _fill(record: Record, cells: Cells, roles: dict[str, str], splits: dict[str, Role], kept: list[str]) -> None:
    if record.has_file and not cells[roles["path"]]:
        raise UserError("the path is empty.")
    if "label" in roles:
        record.label = _label(cells[roles["label"]])
    if "subject" in roles:
        record.subject = _id(cells[roles["subject"]])
    if "sequence" in roles:
        record.sequence = _id(cells[roles["sequence"]])
    if "split" in roles:
        value = cells[roles["split"]]
        if not splits[value]:
            problem = not_one_of("split", value, ["train", "validation", "test"]) if value else "the split is empty."
            raise UserError(f"{problem} If the column {roles['split']} is no split, add --columns split=")
        record.split = splits[value]
    if "left" in roles:
        record.box = _box(cells, roles)
    record.columns = {name: fold(cells[name]) for name in kept if cells[name]}
    if "yaw" in roles and "pose" not in cells and cells[roles["yaw"]] not in _MISSING:
        record.columns |= pose_columns(_number("yaw", cells[roles["yaw"]]))


def _id(cell: str) -> str:
    """pandas writes 7 as 7.0 in a table where some cell was once empty."""
    return fold(cell.removesuffix(".0") if cell[:-2].isdecimal() else cell)


def _label(cell: str) -> str:
    if len(cell) > MAX_LABEL_LENGTH:
        raise UserError(f"the label has {len(cell):,} characters, and the limit is {MAX_LABEL_LENGTH}.")
    if re.fullmatch(r"""\[(["'\d].*)?\]|\{["'].*\}""", cell):
        raise UserError(f"the label is a list, {cell}. Each row needs one class.")
    return "" if cell in _MISSING else cell


def _describe(name: str, roles: dict[str, str], kept: list[str], hints: Hints) -> str:
    """The roles as `--columns` would give them, so that the user can change one."""
    sentence = f"Read {name} with {', '.join(f'{role}={column}' for role, column in roles.items())}"
    if others := [column for column in kept if column not in roles.values()]:
        sentence += f"; other columns kept: {some(others, 12)}"
    if hints.ignored:
        sentence += f"; ignored: {some(hints.ignored, 12)}"
    return f"{sentence}."


def _require_ids(table: Table, records: list[Record], lines: list[int], roles: dict[str, str]) -> None:
    for role in ("subject", "sequence"):
        if any(values := [getattr(record, role) for record in records]):
            if not all(values):  # as merged cells export; taken as unknown, those rows would leak across splits
                raise UserError(
                    f"{table}, row {lines[values.index('')]}: the {role} is empty, though other rows have one. "
                    f"Fill it in on every row, with an id of its own for each unknown {role}. "
                    f"If the column {roles[role]} is no {role}, add --columns {role}="
                )
            break


def _doubt_labels(table: Table, records: list[Record], lines: list[int]) -> None:
    """Nothing is refused yet, since the user's selection may leave these rows out."""
    problems = nonlabels(Counter(record.label for record in records if record.label))
    for line, record in zip(lines, records, strict=True):
        if record.label in problems:
            record.doubt = f"{table}, row {line}: the label {record.label!r} {problems[record.label]}"


def _leave_out_unlabelled(reading: Reading, table: Table, lines: list[int], split: Role) -> None:
    """Contests withhold a whole split's labels. Any other gap is a mistake."""
    labelled: dict[Role, bool] = defaultdict(bool)
    for record in reading.records:
        labelled[record.split or split] |= bool(record.label)
    for line, record in zip(lines, reading.records, strict=True):
        if not record.label and (labelled[record.split or split] or not (record.split or split)):
            raise UserError(f"{table}, row {line}: the label is empty, or stands for a missing value.")
    if withheld := [record.path for record in reading.records if not record.label]:
        reading.notes.append(f"Left out {counted(len(withheld), 'row')} of {reading.source}: a split without labels.")
        reading.left_out.update(withheld)
        reading.records = [record for record in reading.records if record.label]


def _box(cells: Cells, roles: dict[str, str]) -> Box | None:
    is_extent = "right" not in roles
    names = [roles[role] for role in ("left", "top", *(("width", "height") if is_extent else ("right", "bottom")))]
    if all(cells[name] in _MISSING for name in names):
        return None
    left, top, third, fourth = (_number(name, cells[name]) for name in names)
    right, bottom = (left + third, top + fourth) if is_extent else (third, fourth)
    if min(right - left, bottom - top) <= 1:
        raise UserError(
            f"the face box is {right - left:g} by {bottom - top:g} pixels. Give {', '.join(names)} in pixels, or read "
            "no box with --columns box="
        )
    return left, top, right, bottom


def _landmark_box(file: Path) -> Box | None:
    """300W says which face is meant with 68 points beside the image. They stop at the brows, so add a forehead."""
    if not file.exists():
        return None
    points = [words for _, words in lines_of(file) if len(words) == 2 and not words[0].endswith(":")]
    if len(points) < 3:
        raise UserError(f"{file} holds no landmarks.")
    xs, ys = ([_number(str(file), point[axis]) for point in points] for axis in (0, 1))
    return min(xs), min(ys) - 0.25 * (max(ys) - min(ys)), max(xs), max(ys)


def _number(name: str, text: str) -> float:
    if name != "yaw" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise UserError(f"{name} is {text!r}, whose comma could mark thousands or decimals. Write it without one.")
    try:
        if math.isfinite(value := float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-").rstrip("°"))):
            return value
    except ValueError:
        pass
    raise UserError(f"{name} must be a number, not {text!r}.")
