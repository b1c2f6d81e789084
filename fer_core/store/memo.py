"""Small facts about single images, kept in SQLite so that any subset of a data set can reuse them."""

import contextlib
import sqlite3
import zlib
from collections.abc import Callable, Iterable, Mapping

from fer_core.store.disk import cache_folder

MAX_ROWS = 1_000_000
LOCK_SECONDS = 60


def recall(keys: Iterable[str]) -> dict[str, bytes]:
    """The facts that are known and undamaged."""
    known = {}

    def read(database: sqlite3.Connection) -> None:
        for key in keys:
            for value, checksum in database.execute("SELECT value, checksum FROM memo WHERE key = ?", (key,)):
                if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                    known[key] = value

    _attempt(read)
    return known


def remember(facts: Mapping[str, bytes]) -> None:
    def write(database: sqlite3.Connection) -> None:
        rows = [(key, value, zlib.crc32(value)) for key, value in facts.items()]
        database.executemany("INSERT OR REPLACE INTO memo VALUES (?, ?, ?)", rows)
        database.execute("DELETE FROM memo WHERE rowid <= (SELECT max(rowid) FROM memo) - ?", (MAX_ROWS,))

    if facts:
        _attempt(write)


def _attempt(action: Callable[[sqlite3.Connection], None]) -> None:
    """After any fault the caller goes on without the memo. Only a damaged one is deleted, never a busy or full one."""
    path = cache_folder() / "memo.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=LOCK_SECONDS)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)")
            action(database)
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            path.unlink(missing_ok=True)
