"""Where things are kept, and how a file is written so that a crash can't leave half of it."""

import csv
import json
import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

import platformdirs


def absolute(path: str | os.PathLike[str]) -> Path:
    return Path(path).expanduser().resolve()


def home() -> Path:
    """The folder that holds the cache, downloaded weights, default sweep folders and the MLflow store."""
    return absolute(os.environ.get("FER_HOME") or platformdirs.user_data_dir("fer"))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch file that takes `path`'s place once the block has ended without an error."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def write_json(path: Path, value: Any) -> None:
    write_bytes(path, (json.dumps(value, indent=1) + "\n").encode())


def write_rows(file: TextIO, rows: Iterable[Iterable[object]]) -> None:
    """Write CSV rows in which no cell can run as a spreadsheet formula."""
    csv.writer(file, lineterminator="\n").writerows([_as_text(cell) for cell in row] for row in rows)


def write_csv(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with replacing(path) as scratch, scratch.open("w", newline="", encoding="utf-8", errors="surrogateescape") as file:
        write_rows(file, rows)


def read_csv(path: Path) -> list[dict[str, str]]:
    """A file that `write_csv` wrote."""
    with path.open(newline="", encoding="utf-8", errors="surrogateescape") as file:
        header, *rows = [[_as_written(cell) for cell in row] for row in csv.reader(file)] or [[]]
    return [dict(zip(header, row, strict=False)) for row in rows]


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _is_formula(cell) else cell


def _as_written(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _is_formula(cell: str) -> bool:
    return bool(re.match(r"'*(\s*[=+\-@]|[\t\r])", cell)) and not re.fullmatch(r"[+-][\d.]+", cell)
