"""A CSV manifest: path and label, and optionally subject, sequence, pose or yaw, split and a face box."""

import math
import os
import re
import unicodedata
from pathlib import Path

from fer_core.data.labels import fold
from fer_core.data.layouts import fer2013
from fer_core.data.record import Box, Record, pose_columns, role_named
from fer_core.data.table import MissingHeader, read_table
from fer_core.data.tree import Tree, lines_of
from fer_core.errors import UserError

NAME = "manifest"
REQUIRED = ("path", "label")
CORNERS, EXTENT = ("left", "top", "right", "bottom"), ("x", "y", "width", "height")
ALIASES = {
    **dict.fromkeys(["file", "filename", "file name", "file_name", "filepath", "image", "image_path"], "path"),
    **dict.fromkeys(["emotion", "expression", "class"], "label"),
    **dict.fromkeys(["subject_id", "subject id", "subjectid", "person", "participant", "identity"], "subject"),
    **dict.fromkeys(["sequence_id", "sequence id", "video", "clip"], "sequence"),
    **dict.fromkeys(["usage", "partition"], "split"),
    **dict(zip(("x1", "y1", "x2", "y2"), CORNERS, strict=True)),
    **dict(zip(("xmin", "ymin", "xmax", "ymax"), CORNERS, strict=True)),
    "w": "width",
    "h": "height",
}


def read(tree: Tree) -> list[Record]:
    file = _find(tree)
    if file is None:
        return []
    records, lines = [], []
    for line, cells in read_table(file, REQUIRED, ALIASES):
        lines.append(line)
        try:
            records.append(_record(file.parent, cells))
        except UserError as error:
            raise UserError(f"{file}, row {line}: {error}") from None
    if not records:
        raise UserError(f"{file} has a header but no rows.")
    for column in ("subject", "sequence"):
        if any(values := [getattr(record, column) for record in records]):
            if not all(values):  # as merged cells export; taken as unknown, those rows would leak across splits
                raise UserError(
                    f"{file}, row {lines[values.index('')]}: the {column} is empty, though other rows have one. "
                    f"Fill it in on every row, with an id of its own for each unknown {column}."
                )
            break
    return records


def _find(tree: Tree) -> Path | None:
    if not tree.root.is_dir():
        return None if fer2013.is_pixel_table(tree.root) else tree.root
    tables = sorted(path for path in tree.root.iterdir() if re.fullmatch(r"(?i)[^.].*\.[ct]sv", path.name))
    found = [path for path in tables if path.stem.lower() == "manifest"] or list(filter(_is_manifest, tables))
    if len(found) > 1:
        raise UserError(f"{tree.root} has several manifests ({', '.join(p.name for p in found)}). Give one's path.")
    return found[0] if found else None


def _is_manifest(path: Path) -> bool:
    """Whether a table of another name lists files that lie beside it."""
    try:
        return any(_locate(path.parent, cells["path"]).is_file() for _, cells in read_table(path, REQUIRED, ALIASES))
    except MissingHeader:
        return False


def _record(folder: Path, cells: dict[str, str]) -> Record:
    for name in (*REQUIRED, "split"):
        if cells.get(name) == "":
            raise UserError(f"the {name} is empty.")
    path = _locate(folder, cells.pop("path"))
    record = Record(str(path), cells.pop("label"), fold(cells.pop("subject", "")), fold(cells.pop("sequence", "")))
    record.split = role_named(cells.pop("split")) if "split" in cells else ""
    record.box = _box(cells) or _landmark_box(path.parent / f"{path.stem}.pts")
    record.columns = {name: fold(value) for name, value in cells.items() if value and name not in CORNERS + EXTENT}
    if "yaw" in record.columns:
        record.columns = pose_columns(_number("yaw", record.columns.pop("yaw"))) | record.columns
    return record


def _locate(folder: Path, written: str) -> Path:
    path = Path(os.path.normpath(folder / Path(written.replace("\\", "/")).expanduser()))
    if written.isascii():
        return path
    # macOS and other systems spell accented file names differently.
    spellings = (Path(unicodedata.normalize(form, str(path))) for form in ("NFC", "NFD"))
    return next((spelling for spelling in (path, *spellings) if spelling.exists()), path)


def _box(cells: dict[str, str]) -> Box | None:
    names = next((names for names in (CORNERS, EXTENT) if set(names) <= set(cells)), None)
    if names is None and cells.keys() & {"box", "bbox", "left", "x"}:
        raise UserError(f"a face box needs four columns: {', '.join(CORNERS)} or {', '.join(EXTENT)}.")
    if names is None or not any(cells[name] for name in names):
        return None
    left, top, third, fourth = (_number(name, cells[name]) for name in names)
    right, bottom = (third, fourth) if names == CORNERS else (left + third, top + fourth)
    if min(right - left, bottom - top) <= 1:
        raise UserError(
            f"the face box is {right - left:g} by {bottom - top:g} pixels. Give {', '.join(names)} in pixels."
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
