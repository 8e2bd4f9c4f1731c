"""Connections to a SQLite file, including one on a disk where nothing can be written."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from eventsourcing.sqlite import SQLiteConnection, SQLiteConnectionPool

from evalledger.store.recorder import LOCK_TIMEOUT_SECONDS

# SQLite cannot be interrupted while it waits, so a long wait is made of short ones.
SHORT_WAIT_SECONDS = 0.2
# The defaults of these depend on how SQLite was built.
_PRAGMAS = (
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
    "PRAGMA trusted_schema = OFF; PRAGMA journal_size_limit = 67108864"
)


def primary_code(error: Exception) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def when_free(execute: Callable[[str], object], sql: str) -> None:
    deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
    while True:
        try:
            execute(sql)
        except sqlite3.OperationalError as error:
            if primary_code(error) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
        else:
            return


def connect(path: Path, options: str, first: str = "") -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?{options}",
        uri=True,
        timeout=SHORT_WAIT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    try:
        when_free(connection.executescript, first + _PRAGMAS)
    except BaseException:
        connection.close()
        raise
    return connection


def beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _revision(path: Path) -> dict[Path, tuple[int, ...]]:
    """What any write changes: the size and time of the file, and of its log unless empty."""
    revision: dict[Path, tuple[int, ...]] = {}
    for file in (path, beside(path, "-wal")):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:
                revision[file] = (status.st_ino, status.st_size, status.st_mtime_ns)
    return revision


class Pool(SQLiteConnectionPool):
    """The stock pool creates a missing file."""

    def _create_connection(self) -> SQLiteConnection:
        # Unlike `mode=ro`, this removes its side files when the last connection closes.
        return SQLiteConnection(connect(Path(self.db_name), "mode=rw"), max_age=None)


@contextmanager
def without_side_files(path: Path) -> Iterator[sqlite3.Connection]:
    """For reading from read-only media or a full disk. With no locks, it watches for a writer."""
    before = _revision(path)
    # `immutable` ignores the log. In exclusive mode the log's index is built in memory.
    options, first = "immutable=1", ""
    if beside(path, "-wal") in before:
        options = f"mode=ro&vfs={'win32' if os.name == 'nt' else 'unix'}-none"
        first = "PRAGMA locking_mode = EXCLUSIVE;"
    try:
        with closing(connect(path, options, first)) as connection:
            yield connection
    finally:
        if _revision(path) != before:
            raise sqlite3.OperationalError("it was written to while it was read")
