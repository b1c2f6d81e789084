"""Finding the image files that a table's cells name."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from fer_core.data.names import split_named
from fer_core.data.record import Role
from fer_core.data.table import names_image
from fer_core.data.tree import Tree
from fer_core.errors import UserError


def locate(table: Path, cells: Sequence[str], tree: Tree, split: Role = "") -> list[str] | None:
    """Each cell's absolute path, or None if the table names no file that exists.

    Paths are absolute or relative to the table. Only if none of them leads to a file are they looked for, below the
    table and then in the whole tree, so a missing image is never replaced by its namesake.
    """
    paths = as_written(table, cells)
    if any(map(os.path.isfile, paths)):
        return paths
    for scope in [tree] if table.parent == tree.root else [Tree(table.parent), tree]:
        found = [_search(table, cell.replace("\\", "/"), scope, split) for cell in cells] if scope.images else []
        if any(found):
            return [own or path for own, path in zip(found, paths, strict=True)]
    return None


def as_written(table: Path, cells: Sequence[str]) -> list[str]:
    folder = str(table.parent)
    return [_as_written(folder, cell.replace("\\", "/")) for cell in cells]


def _as_written(folder: str, cell: str) -> str:
    # Strings, since `Path` would take most of the time that a long table needs.
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(cell)))  # noqa: PTH111, PTH118
    if cell.isascii():
        return path
    # macOS and other systems spell accented file names differently.
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)


def _search(table: Path, cell: str, tree: Tree, split: Role) -> str:
    """The one image whose path ends as the cell does. Its first folders and its extension may differ."""
    written = PurePosixPath(cell)
    parts = (*written.parts[:-1], written.stem if names_image(cell) else written.name)
    endings = [parts, *(("/", *parts[start:]) for start in range(1, len(parts)))]
    found = next(filter(None, map(tree.by_ending.get, endings)), [])
    found = [path for path in found if path.name == written.name] or found
    if len(found) > 1:
        found = [path for path in found if split and split in map(split_named, tree.short(path).split("/"))] or found
    if len(found) > 1:
        raise UserError(
            f"{table} lists {cell}, which could be {tree.short(found[0])} or {tree.short(found[1])}. "
            "Write its paths relative to the table."
        )
    return str(found[0]) if found else ""
