"""Small facts about single images, kept in SQLite so that any subset of a data set can reuse them."""

import contextlib
import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping

from fer_core.store.disk import cache_folder

MAX_ROWS = 1_000_000


def recall(keys: Iterable[str]) -> dict[str, bytes]:
    """The facts that are known and undamaged."""
    known = {}
    with _database() as database:
        for key in keys:
            for value, checksum in database.execute("SELECT value, checksum FROM memo WHERE key = ?", (key,)):
                if isinstance(value, bytes) and zlib.crc32(value) == checksum:
                    known[key] = value
    return known


def remember(facts: Mapping[str, bytes]) -> None:
    with _database() as database:
        rows = [(key, value, zlib.crc32(value)) for key, value in facts.items()]
        database.executemany("INSERT OR REPLACE INTO memo VALUES (?, ?, ?)", rows)
        database.execute("DELETE FROM memo WHERE rowid <= (SELECT max(rowid) FROM memo) - ?", (MAX_ROWS,))


@contextlib.contextmanager
def _database() -> Iterator[sqlite3.Connection]:
    path = cache_folder() / "memo.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    create = "CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB, checksum INTEGER)"
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        try:
            database.execute(create)
        except sqlite3.DatabaseError:
            path.unlink(missing_ok=True)
    # The memo is disposable: after any fault in it, the caller goes on with what was read so far.
    with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
        try:
            with database:
                database.execute(create)
                yield database
        except sqlite3.DatabaseError:
            path.unlink(missing_ok=True)
