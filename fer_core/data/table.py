"""Tables as people and programs save them: delimited text, workbooks, JSON Lines and Parquet."""

import csv
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fer_core.data import formats
from fer_core.data.formats import MAX_ROWS, Row
from fer_core.data.images import SUFFIXES
from fer_core.data.labels import fold
from fer_core.errors import UserError

FILE_NAME = r".*\.(([ct]sv|txt)(\.(gz|bz2|xz))?|xlsx|xlsm|xls|ods|jsonl|ndjson|json|parquet)"
JSON, WORKBOOKS = (".jsonl", ".ndjson", ".json"), (".xlsx", ".xlsm", ".xls", ".ods")
NOT_DELIMITED = (*JSON, *WORKBOOKS, ".parquet")
MAX_LINES_ABOVE_HEADER = 20

HeaderTest = Callable[[list[str]], bool]


@dataclass(frozen=True, eq=False)
class Table:
    path: Path
    header: list[str]  # in lower case; a table without a header has 1, 2, 3 and so on
    body: Callable[[], Iterable[Row]]
    sheet: str = ""
    delimiter: str = ""
    embedded: str = ""  # the column that holds image files
    images: Callable[[], list[bytes | None]] = field(default=list)  # those files, one for each row

    def __str__(self) -> str:
        return f"{self.path}, sheet {self.sheet}" if self.sheet else str(self.path)

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's number and its stripped cells by column. Blank rows and repeats of the header are skipped."""
        header = self.header
        if repeated := [name for name in header if name and header.count(name) > 1]:
            raise UserError(f"{self}: two columns stand for {repeated[0]!r}. Rename one.")
        with formats.faults_of(self.path):
            for count, (line, raw) in enumerate(self.body()):
                cells = [cell.strip() for cell in raw]
                if count >= MAX_ROWS:
                    raise formats.too_long(self.path)
                if any(cells[len(header) :]):
                    advice = f"Quote cells that hold {self.delimiter!r}." if self.delimiter else "Name every column."
                    raise UserError(f"{self}, row {line}: more cells than columns. {advice}")
                is_header = bool(cells) and fold(cells[0]) == header[0] and _names(cells)[: len(header)] == header
                if (any(cells) or self.embedded) and not is_header:
                    yield line, {n: cell for n, cell in itertools.zip_longest(header, cells, fillvalue="") if n}


def open_tables(path: Path, tests: Sequence[HeaderTest], by_content: bool = False) -> list[Table]:
    """The file's table, or one for each sheet, leaving out those in which no header is found.

    The header is the first line that passes the first of the `tests` that any line passes, and its separator is the
    file's. Failing that, `by_content` takes the line above the first that names an image.
    """
    with formats.faults_of(path):
        if path.suffix.lower() == ".parquet":
            parquet = formats.Parquet(path)
            return [Table(path, _names(parquet.names), parquet.rows, "", "", fold(parquet.embedded), parquet.images)]
        if path.suffix.lower() in JSON:
            names, rows = formats.json_rows(path)
            return [Table(path, names, lambda: rows)] if names else []
        if path.suffix.lower() in WORKBOOKS:
            sheets = (_sheet(path, name, rows, tests, by_content) for name, rows in formats.sheets(path))
            return [table for table in sheets if table]
        return _text(path, tests, by_content)


def read_table(path: Path, required: Iterable[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """The rows of a table whose columns are known."""
    for table in open_tables(path, [set(required).issubset]):
        if set(required) <= set(table.header):
            return table.rows()
    raise UserError(f"{path} needs a header with the columns {', '.join(required)}.")


def plain_list(path: Path) -> Table:
    """A text file with one image's name on each line."""
    return Table(path, ["path"], lambda: ((line, cells[:1]) for line, cells in formats.text_rows(path, "\t", 0, 1)))


def names_image(cell: str) -> bool:
    return "." in cell and cell[cell.rfind(".") :].strip().lower() in SUFFIXES


def _text(path: Path, tests: Sequence[HeaderTest], by_content: bool) -> list[Table]:
    with formats.open_text(path) as file:
        lines = [file.readline(100_000) for _ in range(MAX_LINES_ABOVE_HEADER)]
    delimiters = ",;\t| " if ".txt" in path.name.lower() else ",;\t|"
    grids = {
        d: [next(csv.reader([line], delimiter=d, skipinitialspace=True), []) for line in lines] for d in delimiters
    }
    found = _find_header(grids, tests, by_content)
    if found is None:
        return []
    delimiter, skipped, header = found
    return [Table(path, header, lambda: formats.text_rows(path, delimiter, skipped, len(header)), "", delimiter)]


def _sheet(path: Path, name: str, rows: list[list[str]], tests: Sequence[HeaderTest], by_content: bool) -> Table | None:
    found = _find_header({"": rows[:MAX_LINES_ABOVE_HEADER]}, tests, by_content)
    if found is None:
        return None
    _, skipped, header = found
    return Table(path, header, lambda: enumerate(rows[skipped:], skipped + 1), name)


def _find_header(
    grids: dict[str, list[list[str]]], tests: Sequence[HeaderTest], by_content: bool
) -> tuple[str, int, list[str]] | None:
    """The separator, the number of lines above the first row, and the columns' names."""
    lines = [(number, delimiter, cells) for delimiter, grid in grids.items() for number, cells in enumerate(grid)]
    lines.sort(key=lambda line: line[0])
    listing = [line for line in lines if any(map(names_image, line[2]))]
    above = [line for line in lines if not listing or line[0] < listing[0][0]]
    for test in tests:
        for number, delimiter, cells in above:
            if test(_names(cells)):
                return delimiter, number + 1, _names(cells)
    if not by_content or not listing:
        return None
    first = [line for line in listing if line[0] == listing[0][0]]
    number, delimiter, cells = max(first, key=lambda line: (len(line[2]) > 1, line[1] != " ", len(line[2])))
    previous = next((row for row in reversed(grids[delimiter][:number]) if any(row)), [])
    if len(previous) >= len(cells) and not re.match(r"\s*#", previous[0]):
        return delimiter, number, _names(previous)
    return delimiter, number, [str(column) for column in range(1, len(cells) + 1)]


def _names(cells: Iterable[str]) -> list[str]:
    return [fold(cell) for cell in cells]
