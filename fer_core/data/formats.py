"""Each table format's cells as text, through the library that reads it."""

import csv
import gzip
import io
import itertools
import json
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import indexed_bzip2

from fer_core.data.images import SUFFIXES
from fer_core.data.labels import fold
from fer_core.errors import UserError

MAX_ROWS = 2_000_000
_OPENERS: dict[str, Callable[..., IO[Any]]] = {
    ".bz2": lambda path, _: indexed_bzip2.open(str(path), parallelization=0),  # eight times as fast as Python's own
    ".gz": gzip.open,
    ".xz": lzma.open,
}

Row = tuple[int, list[str]]  # its number as an editor shows it, and its cells


@contextmanager
def faults_of(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        advice = "Save it as UTF-8." if "json" in path.suffix else "In a spreadsheet, save it as 'CSV UTF-8'."
        raise UserError(f"{path} isn't UTF-8 text. {advice}") from None
    except RecursionError:
        raise UserError(f"{path} can't be read: it is nested too deeply.") from None
    except (
        csv.Error,
        EOFError,
        OSError,
        ValueError,
        RuntimeError,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
    ) as error:
        raise UserError(f"{path} can't be read: {error}") from None


def too_long(path: Path) -> UserError:
    return UserError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit.")


def open_text(path: Path) -> IO[str]:
    if path.suffix.lower() != ".zip":
        return io.TextIOWrapper(_OPENERS.get(path.suffix.lower(), open)(path, "rb"), "utf-8-sig", newline="")
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if "__MACOSX" not in name]
        tables = [name for name in names if name.endswith(".csv")]
        if len(tables) != 1 or any(Path(name).suffix.lower() in SUFFIXES for name in names):
            raise UserError(f"{path} is an archive. Unpack it, and give the folder.")
        return io.TextIOWrapper(archive.open(tables[0]), "utf-8-sig", newline="")


def text_rows(path: Path, delimiter: str, skipped: int, width: int) -> Iterator[Row]:
    _require_few_lines(path, skipped)
    with open_text(path) as file:
        reader = csv.reader(itertools.islice(file, skipped, None), delimiter=delimiter, skipinitialspace=True)
        lines_read = 0
        for cells in reader:
            line, is_long, lines_read = skipped + lines_read + 1, reader.line_num > lines_read + 1, reader.line_num
            if is_long and any(cell.partition("\n")[2].count(delimiter) >= width - 1 for cell in cells):
                raise UserError(f"{path}, row {line}: a quote is opened and runs on into the next rows.")
            yield line, cells


def sheets(path: Path) -> list[tuple[str, list[list[str]]]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            found = [book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names]
            grids = [(sheet.name, sheet.to_python(skip_empty_area=False)) for sheet in found]
    except CalamineError as error:
        raise UserError(f"{path} can't be read: {error}") from None
    return [(name, [list(map(_text, row)) for row in grid]) for name, grid in grids]


def json_rows(path: Path) -> tuple[list[str], list[Row]]:
    """The names and rows of JSON Lines, of a JSON list of objects, or of one object whose keys are the rows."""
    with open_text(path) as file:
        if path.suffix.lower() != ".json":
            _require_few_lines(path, 0)
            objects = [(number, _json_line(path, number, line)) for number, line in enumerate(file, 1) if line.strip()]
        elif isinstance(whole := json.load(file), dict):
            objects = list(enumerate(_json_objects(whole), 1))
        else:
            objects = list(enumerate(whole, 1)) if isinstance(whole, list) else []
    rows = [(number, dict(_flat(row))) for number, row in objects if isinstance(row, dict)]
    names = list(dict.fromkeys(name for _, row in rows for name in row))
    return names, [(number, [row.get(name, "") for name in names]) for number, row in rows]


class Parquet:
    """A Parquet file, with the class names and image files that Hugging Face's `datasets` puts in one."""

    def __init__(self, path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        self._path, self._file = path, pq.ParquetFile(path)
        schema = self._file.schema_arrow
        self.names: list[str] = [name for name in schema.names if not name.startswith("__index_level_")]
        binary = (pa.binary(), pa.large_binary())
        holders = [f.name for f in schema if f.type in binary or (pa.types.is_struct(f.type) and "bytes" in _keys(f))]
        self.embedded: str = min(holders, key=lambda name: fold(name) not in ("image", "img"), default="")
        features = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {}).get("features", {})
        self._classes = {n: dict(enumerate(f["names"])) for n, f in features.items() if "names" in f}

    def rows(self) -> Iterator[Row]:
        if self._file.metadata.num_rows > MAX_ROWS:
            raise too_long(self._path)
        batches = self._file.iter_batches(256, columns=self.names)
        for number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield number, [self._cell(name, row[name]) for name in self.names]

    def images(self) -> list[bytes | None]:
        batches = self._file.iter_batches(256, columns=[self.embedded])
        cells = (cell for batch in batches for cell in batch.column(0).to_pylist())
        return [cell["bytes"] if isinstance(cell, dict) else cell for cell in cells]

    def _cell(self, name: str, value: Any) -> str:
        if isinstance(value, dict) and "bytes" in value:
            return _text(value.get("path"))
        if name in self._classes and isinstance(value, int):
            return self._classes[name].get(value, "")  # -1 stands for a label that is withheld
        return _text(value)


def _keys(field: Any) -> list[str]:
    return [child.name for child in field.type]


def _require_few_lines(path: Path, skipped: int) -> None:
    """Counting lines is some hundred times quicker than parsing them. Packed files are counted as they are parsed."""
    if path.suffix.lower() not in (*_OPENERS, ".zip"):
        with path.open("rb") as file:
            if sum(block.count(b"\n") for block in iter(lambda: file.read(1 << 20), b"")) - skipped > MAX_ROWS:
                raise too_long(path)


def _json_objects(whole: dict[str, Any]) -> list[dict[str, Any]]:
    """The rows of an object that holds columns, or lists of images, or else a row under each key."""
    if all(isinstance(whole.get(key), list) for key in ("images", "annotations", "categories")):
        return _coco_objects(whole)
    columns = {
        k: dict(enumerate(v)) if isinstance(v, list) else v for k, v in whole.items() if isinstance(v, list | dict)
    }
    paths = [k for k, v in columns.items() if len(v) > 1 and all(map(_is_image_name, v.values()))]
    if len(paths) == 1 < len(columns) and all(v.keys() == columns[paths[0]].keys() for v in columns.values()):
        return [{k: v[row] for k, v in columns.items()} for row in columns[paths[0]]]
    lists = {k: v for k, v in whole.items() if isinstance(v, list) and v and _holds_image_name(v[0])}
    if lists and not any(map(_is_image_name, whole)):
        items = ((k, item if isinstance(item, dict) else {"path": item}) for k, v in lists.items() for item in v)
        return [({"key": k} if len(lists) > 1 else {}) | item for k, item in items]
    return [{"key": k} | (v if isinstance(v, dict) else {"value": v}) for k, v in whole.items()]


def _coco_objects(whole: dict[str, Any]) -> list[dict[str, Any]]:
    try:
        files = {image["id"]: image["file_name"] for image in whole["images"]}
        classes = {category["id"]: category["name"] for category in whole["categories"]}
        return [
            {"file_name": files[face["image_id"]], "category": classes[face["category_id"]]}
            | dict(zip(("x", "y", "width", "height"), face.get("bbox") or (), strict=False))
            for face in whole["annotations"]
        ]
    except (KeyError, TypeError) as error:
        raise ValueError(f"it is incomplete as a COCO file ({error})") from None


def _is_image_name(value: Any) -> bool:
    return isinstance(value, str) and value[value.rfind(".") :].lower() in SUFFIXES


def _holds_image_name(item: Any) -> bool:
    return any(map(_is_image_name, item.values() if isinstance(item, dict) else [item]))


def _json_line(path: Path, number: int, line: str) -> dict[str, Any]:
    try:
        row = json.loads(line)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, row {number}: not JSON ({error.msg}). Each line must be one object.") from None
    if not isinstance(row, dict):
        raise UserError(f'{path}, row {number}: each line must be one object, like {{"path": ..., "label": ...}}.')
    return row


def _flat(row: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in row.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{key}_")
        else:
            yield fold(prefix + key), _text(value)


def _text(value: Any) -> str:
    if value is None or isinstance(value, bytes) or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
