"""CSV files as people and spreadsheets save them."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from fer_core.data.labels import fold
from fer_core.errors import UserError

MAX_LINES_ABOVE_HEADER = 20
MAX_ROWS = 2_000_000
_OPENERS: dict[str, Callable[..., IO[Any]]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}


class MissingHeader(UserError):
    pass


def read_table(
    path: Path, required: Collection[str], aliases: Mapping[str, str] | None = None
) -> Iterator[tuple[int, dict[str, str]]]:
    """Yield each row's line number and its stripped cells by lower-case column name. Blank rows are skipped.

    The header is the first line that has the `required` columns, and its separator is the file's.
    An alias stands in for a column only where the column's own name is absent.
    """
    try:
        with io.TextIOWrapper(_open(path), "utf-8-sig", newline="") as file:
            header_line, delimiter, header = _find_header(path, file, required, aliases or {})
            reader, lines_read = csv.reader(file, delimiter=delimiter, skipinitialspace=True), 0
            for cells in reader:
                line, cells = header_line + lines_read + 1, [cell.strip() for cell in cells]
                is_long, lines_read = reader.line_num > lines_read + 1, reader.line_num
                if is_long and any(cell.partition("\n")[2].count(delimiter) >= len(header) - 1 for cell in cells):
                    raise UserError(f"{path}, row {line}: a quote is opened and runs on into the next rows.")
                if line > MAX_ROWS:
                    raise UserError(f"{path} has more than {MAX_ROWS:,} rows, which is the limit.")
                if any(cells[len(header) :]):
                    raise UserError(
                        f"{path}, row {line}: more cells than columns. Quote cells that hold {delimiter!r}."
                    )
                if any(cells) and fold(cells[0]) not in (header[0] or None, *required):
                    yield (
                        line,
                        {name: cell for name, cell in itertools.zip_longest(header, cells, fillvalue="") if name},
                    )
    except UnicodeDecodeError:
        raise UserError(f"{path} isn't UTF-8 text. In a spreadsheet, save it as 'CSV UTF-8'.") from None
    except (csv.Error, EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} can't be read: {error}") from None


def _open(path: Path) -> IO[bytes]:
    if path.suffix.lower() != ".zip":
        return _OPENERS.get(path.suffix.lower(), open)(path, "rb")
    with zipfile.ZipFile(path) as archive:
        tables = [name for name in archive.namelist() if name.endswith(".csv") and "__MACOSX" not in name]
        if len(tables) != 1:
            raise UserError(f"{path} is an archive. Unpack it, and give the folder.")
        return archive.open(tables[0])


def _find_header(
    path: Path, file: IO[str], required: Collection[str], aliases: Mapping[str, str]
) -> tuple[int, str, list[str]]:
    first = ""
    for number in range(1, MAX_LINES_ABOVE_HEADER + 1):
        line = file.readline(100_000)
        first = first or line.strip()
        for delimiter in ",;\t|":
            names = [fold(name) for name in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]
            names = [name if aliases.get(name) in names else aliases.get(name, name) for name in names]
            if set(required) <= set(names):
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise UserError(f"{path}, row {number}: two columns stand for {repeated[0]!r}. Rename one.")
                return number, delimiter, names
    raise MissingHeader(f"{path} needs a header with the columns {' and '.join(required)}. It starts: {first[:80]!r}")
