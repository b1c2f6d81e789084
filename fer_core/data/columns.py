"""Which of a table's columns mean what: as the user says, by their names, or by what they hold."""

import re
import shlex
from collections.abc import Iterable, Sequence

from fer_core.data.hints import BOX_ROLES, Hints
from fer_core.data.labels import fold, is_expression, is_number
from fer_core.data.names import SEQUENCE_WORDS, SUBJECT_WORDS, are_expressions, is_plain_split, split_named
from fer_core.data.reading import one_to_one
from fer_core.data.table import HeaderTest, Table, names_image
from fer_core.errors import UserError, not_one_of

Cells = dict[str, str]

MAX_LIKELY_CLASSES = 50
_ID = "(id|no|nr|num|number|code|name|idx|index)?"
# For each role, patterns for a name without its spaces and punctuation. An earlier pattern beats a later one.
_NAMES = {
    "path": (
        "path",
        "(file|image|img|photo|picture|pic|frame|rel|relative|full)?(file)?(path|pth)|(image|img)?filename|file|image",
        "(image|img|photo|picture|pic)(name|file)?|fname",
        "(image|img|photo|file)id",
    ),
    "label": (
        "label",
        "emotion|expression|class",
        f"(true|gt|facial)?(label|emotion|expression|class)(label|s)?{_ID}",
        "category|target|groundtruth|gt",
    ),
    "subject": ("subject", f"(subject|person|participant|identity){_ID}", f"(id)?({'|'.join(SUBJECT_WORDS)}|pid){_ID}"),
    "sequence": ("sequence", f"(id)?({'|'.join(SEQUENCE_WORDS)}){_ID}"),
    "split": ("split", "usage|partition"),
    "yaw": ("yaw",),
}
_SPLIT_LIKE = re.compile(
    rf"(data|dataset|eval|evaluation|official|image)?(split|partition|subset|set|usage|phase)(s|type)?{_ID}(?<!dataset)"
    r"|train(ing)?(or)?(val|valid|validation|test|testing)+(split|set)?"
)
_SPLIT_FLAG = re.compile(r"(is|in|for)?(train|training|test|testing|val|validation|holdout)(set)?")
_EXPRESSION_PHASES = ("onset", "apex", "peak", "offset")
_CORNERS = ("left top right bottom", "x0 y0 x1 y1", "x1 y1 x2 y2", "xmin ymin xmax ymax")
_EXTENTS = tuple(f"{at} {size}" for at in ("x y", "left top", "x1 y1", "xmin ymin") for size in ("width height", "w h"))


def header_tests(hints: Hints) -> list[HeaderTest]:
    """A header has a path and a label column; failing that, one of them and some other column."""

    def has(role: str, names: list[str]) -> bool:
        return hints.columns[role] in names if role in hints.columns else bool(_named(role, names))

    return [
        lambda names: has("path", names) and has("label", names),
        lambda names: (has("path", names) or has("label", names)) and len(list(filter(None, names))) > 1,
    ]


def path_column(table: Table, first_rows: Sequence[Cells], hints: Hints) -> str:
    """The column that names the images, or an empty string."""
    names = [name for name in table.header if name and name not in hints.ignored]
    if "path" in hints.columns:
        return hints.columns["path"] if hints.columns["path"] in names else ""
    if table.embedded:
        return table.embedded
    names = [name for name in names if name not in hints.columns.values()]
    listing = [name for name in names if any(names_image(row[name]) for row in first_rows)]
    found = _named("path", listing) or listing or _named("path", names) or [name for name in names if name == "id"]
    ends = [{row[name].replace("\\", "/").rpartition("/")[2] for name in found} for row in first_rows]
    if any(len(own) > 1 for own in ends):
        raise _several(table, "path", found)
    return max(found, key=lambda name: sum(len(row[name]) for row in first_rows), default="")


def column_roles(table: Table, path: str, rows: Sequence[Cells], hints: Hints) -> dict[str, str]:
    """The column of each role that the table has."""
    for name in (*filter(None, hints.columns.values()), *hints.ignored):
        if name not in table.header:
            raise not_one_of(f"A column of {table}", name, filter(None, table.header))
    roles = {"path": path} | {role: name for role, name in hints.columns.items() if name}
    for role in ("label", "subject", "sequence", "split", "yaw"):
        if role not in hints.columns and role not in hints.levels:
            free = _free(table, roles, hints)
            found = _named(role, free) or (_split_columns(free, rows) if role == "split" else [])
            if role == "label" and found:
                found += _rival_labels(found[0], [name for name in free if name not in found], rows)
            if found := [name for name in found if name == role or any(row[name] for row in rows)]:
                roles[role] = _one_of(table, role, found, rows)
    return roles | _box(table, _free(table, roles, hints), hints)


def named_labels(names: Sequence[str]) -> list[str]:
    return _named("label", names)


def likely_labels(names: Iterable[str], rows: Sequence[Cells]) -> list[str]:
    """The columns that could be labels, going by their values: those that hold expressions, or else any that recur."""
    values = {name: {row.get(name, "") for row in rows} - {""} for name in names if not name.startswith("pred")}
    few = {name: own for name, own in values.items() if 1 < len(own) <= MAX_LIKELY_CLASSES}
    certain = [name for name, own in few.items() if are_expressions(own)]
    return certain or [name for name, own in few.items() if len(own) < len(rows)]


def flag_split(name: str, value: str) -> str:
    """The split that a cell gives in a yes-or-no column such as `is_test`, or an empty string."""
    role = split_named(name) if is_plain_split(re.sub(r"^(is|in|for)[ _]", "", name)) else ""
    if role and fold(value) in ("1", "true", "yes"):
        return role
    if role and fold(value) in ("0", "false", "no"):
        return "test" if role == "train" else "train"
    return ""


def columns_option(role: str, name: str) -> str:
    return f"--columns {shlex.quote(f'{role}={name}')}"


def _free(table: Table, roles: dict[str, str], hints: Hints) -> list[str]:
    return [name for name in table.header if name and name not in roles.values() and name not in hints.ignored]


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name)


def _named(role: str, names: Sequence[str]) -> list[str]:
    if role in names:
        return [role]
    matches = ([name for name in names if re.fullmatch(pattern, _squashed(name))] for pattern in _NAMES[role])
    return next(filter(None, matches), [])


def _rival_labels(label: str, others: Sequence[str], rows: Sequence[Cells]) -> list[str]:
    """The columns that hold expressions, where the one that is named as the label, such as `category`, may be none."""
    values = {row[label] for row in rows}
    if (label == "label" and not _holds_splits(label, rows)) or are_expressions(values):
        return []
    rivals = [name for name in likely_labels(others, rows) if are_expressions({row[name] for row in rows} - {""})]
    return [name for name in rivals if not one_to_one((row[label], row[name]) for row in rows)]


def one_hot(names: Sequence[str], rows: Sequence[Cells], is_declared: bool) -> list[str]:
    """The columns of a table that has one for each class, and a 1 in exactly one of them on every row."""
    flags = [name for name in names if all(row[name] in ("0", "1", "0.0", "1.0") for row in rows)]
    for own in (flags, [name for name in flags if is_expression(name)]):
        is_meant = len(own) > 1 and (is_declared or are_expressions(own))
        if is_meant and all(sum(float(row[name]) for name in own) == 1 for row in rows):
            return own
    return []


def _split_columns(names: Sequence[str], rows: Sequence[Cells]) -> list[str]:
    """Those that hold splits. Failing that, one that is named as if it did, so that its values are refused."""
    holding = [name for name in names if _holds_splits(name, rows)]
    return holding or [name for name in names if _may_hold_splits(name, rows)][:1]


def _may_hold_splits(name: str, rows: Sequence[Cells]) -> bool:
    is_flag = bool(_SPLIT_FLAG.fullmatch(_squashed(name)))
    if not is_flag and not _SPLIT_LIKE.fullmatch(_squashed(name)):
        return False
    values = {fold(row[name]) for row in rows}
    return 1 < len(values) <= (3 if is_flag else MAX_LIKELY_CLASSES) and values.isdisjoint(_EXPRESSION_PHASES)


def _holds_splits(name: str, rows: Sequence[Cells]) -> bool:
    values = {row[name] for row in rows}
    if len(values) > MAX_LIKELY_CLASSES:
        return False
    splits = [flag_split(name, value) or split_named(value) for value in values]
    if _squashed(name) in ("set", "subset", "phase") and any(map(is_plain_split, values)):
        return len(values) > 1
    if _squashed(name) in ("valid", "isvalid"):  # where most rows are valid, it is a mark of quality
        held_out = sum(flag_split(name, row[name]) == "validation" for row in rows)
        if 2 * held_out > len(rows):
            return False
    return len(set(splits) - {""}) > 1 and 2 * splits.count("") < len(splits)


def _one_of(table: Table, role: str, found: list[str], rows: Sequence[Cells]) -> str:
    """Several columns may stand for a role if they sort the rows alike, as a code and its name do."""
    if not all(one_to_one((fold(row[found[0]]), fold(row[name])) for row in rows) for name in found[1:]):
        raise _several(table, role, found)
    worded = [name for name in found if not is_number(rows[0][name])] or found
    said = ({(role == "split" and flag_split(n, row[n])) or fold(row[n]) for n in worded} for row in rows)
    if role in ("label", "split") and any(len(own) > 1 for own in said):
        raise _several(table, role, worded)
    return worded[0]


def _several(table: Table, role: str, names: Sequence[str]) -> UserError:
    options = " or ".join(columns_option(role, name) for name in names)
    return UserError(f"{table}: the columns {' and '.join(names)} could each be the {role}. Choose with {options}")


def _box(table: Table, free: Sequence[str], hints: Hints) -> dict[str, str]:
    """The box's columns, as left and top with either right and bottom or width and height."""
    if "box" in hints.columns:
        return {}
    if given := {role: name for role, name in hints.columns.items() if role in BOX_ROLES}:
        known = {role: role for role in BOX_ROLES if role in free} | given
        for spelling in (_CORNERS[0], _EXTENTS[0], _EXTENTS[2]):
            if set(given) <= set(spelling.split()) <= {role for role, name in known.items() if name}:
                return _box_roles(spelling, [known[role] for role in spelling.split()])
        raise UserError("--columns needs all four of left, top, right, bottom, or of x, y, width, height.")
    names = {_squashed(name): name for name in free}
    if {"x2", "y2", "x3", "y3"} <= names.keys():  # landmarks, whose first two points are no box
        names = {short: name for short, name in names.items() if not re.fullmatch(r"[xy]\d+", short)}
    is_partial = bool(names.keys() & {"box", "bbox"})
    for prefix in ("face", "facebox", "box", "bbox", ""):
        for spelling in (*_CORNERS, *_EXTENTS):
            found = [names[prefix + part] for part in spelling.split() if prefix + part in names]
            if len(found) == 4:
                return _box_roles(spelling, found)
            is_partial |= len(found) == 3
    if is_partial:
        raise UserError(
            f"{table}: a face box needs four columns: left, top, right, bottom or x, y, width, height. Name yours as "
            "in --columns x=A,y=B,width=C,height=D, or read no box with --columns box="
        )
    return {}


def _box_roles(spelling: str, names: Sequence[str]) -> dict[str, str]:
    ends = ("right", "bottom") if spelling in _CORNERS else ("width", "height")
    return dict(zip(("left", "top", *ends), names, strict=True))
