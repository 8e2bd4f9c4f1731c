"""A ledger as a private folder with one SQLite file, in WAL mode, synced at every commit.

A backup is the same file on its own, under any other name.
"""

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError, LedgerError, UnavailableError
from evalledger.store.errors import (
    CommitInDoubt,
    damaged_database,
    ledger_exists,
    no_ledger,
    not_permitted,
    purge_pending,
)
from evalledger.store.files import (
    DRAFT_PREFIX,
    LEDGER_FILE,
    cannot_write,
    staged,
    sweep,
    write_file,
)
from evalledger.store.recorder import LedgerRecorder
from evalledger.store.sqlite_connections import (
    SHORT_WAIT_SECONDS,
    Pool,
    beside,
    building,
    checkpoint_if_due,
    connect,
    empty_log,
    primary_code,
    when_free,
    without_side_files,
)
from evalledger.store.tables import (
    APPEND_ONLY,
    EVIDENCE,
    Rows,
    Tables,
    create_statements,
    insertion,
)

_MAGIC = b"SQLite format 3\0"
_ROWS_PER_INSERT = 125
# Where they stand among an insertion's values. `sqlite3` binds a bytearray much faster than bytes.
_BLOBS = {
    table: [slice(at, None, len(types)) for at, kind in enumerate(types.values()) if kind is bytes]
    for table, types in EVIDENCE.items()
}
_CORRUPTION = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_TABLE = f"(?:{'|'.join(EVIDENCE)})"
_COLUMN = f"(?:{'|'.join(column for columns in EVIDENCE.values() for column in columns)})"
# Evidence that is gone or unreadable, or an unsigned row in the place of a new one.
_DAMAGE = re.compile(
    rf"no such table: {_TABLE}$|no such column: (?:[ec]\.)?{_COLUMN}$"
    rf"|Could not decode to UTF-8 column '{_COLUMN}'|UNIQUE constraint failed: {_TABLE}\."
)
_NO_ROOM_FOR_SIDE_FILES = (
    sqlite3.SQLITE_CANTOPEN,
    sqlite3.SQLITE_IOERR_SHMOPEN,
    sqlite3.SQLITE_IOERR_SHMSIZE,
)
_GUARDS = [
    f"CREATE TRIGGER {table}_no_{verb.lower()} BEFORE {verb} ON {table}"
    " BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
    for table, verbs in APPEND_ONLY.items()
    for verb in verbs
]
# `secure_delete` zeroes a deleted row, but not the copies left when it moved between pages. It does
# zero a freed page. Unlike VACUUM, this frees every page of content without a temporary file.
_REWRITE_CONTENTS = (
    "CREATE TABLE kept (notification_id, salted)",
    "INSERT OR FAIL INTO kept SELECT * FROM contents",
    "DELETE FROM contents",
    "INSERT OR FAIL INTO contents SELECT * FROM kept",
    "DELETE FROM kept",
    "DROP TABLE kept",
)


class _SQLiteTables(Tables):
    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self._cursor = cursor

    def query(self, sql: str, *parameters: Any) -> Rows:
        return self._cursor.execute(sql, parameters).fetchall()

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        # Twice as fast as `executemany`. With OR FAIL, no page is copied to a temporary file.
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            into, values = insertion(table, rows[start : start + _ROWS_PER_INSERT])
            for column in _BLOBS.get(table, ()):
                values[column] = map(bytearray, values[column])
            self._cursor.execute(f"INSERT OR FAIL {into}", values)

    def as_bytes(self, column: str) -> str:
        return f"CAST({column} AS BLOB)"


def _take_snapshot(cursor: sqlite3.Cursor) -> Tables:
    cursor.execute("BEGIN")
    # A transaction takes its snapshot, and may have to wait, only at its first read.
    when_free(cursor.execute, "PRAGMA schema_version")
    return _SQLiteTables(cursor)


class SQLiteLedgerRecorder(LedgerRecorder):
    def __init__(self, place: Path) -> None:
        place = place.resolve()
        is_file = os.path.isfile(place)  # noqa: PTH113 - this form never raises
        self.is_backup = is_file and place.name != LEDGER_FILE
        self._path = place if is_file else place / LEDGER_FILE
        self._folder = self._path.parent
        self.location = str(self._path if self.is_backup else self._folder)
        self._pool = Pool(self._path)
        self._is_writable = False
        # Threads queue here, where they wake at once; SQLite's own wait polls.
        self._writer = threading.Lock()

    def _can_write(self) -> bool:
        """Raises where there is no ledger."""
        if not self._is_writable:
            try:
                if not self._path.is_file() or (self.is_backup and not self._is_database()):
                    raise no_ledger(self.location)
            except OSError as error:
                raise not_permitted(self.location, error.strerror) from error
            places = (self._path, self._folder)
            self._is_writable = not self.is_backup and all(os.access(p, os.W_OK) for p in places)
        return self._is_writable

    def _is_database(self) -> bool:
        with self._path.open("rb") as file:
            return file.read(len(_MAGIC)) == _MAGIC

    @contextmanager
    def reading(self) -> Iterator[Tables]:
        try:
            with ExitStack() as stack:
                yield self._begin_reading(stack)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _begin_reading(self, stack: ExitStack) -> Tables:
        try:
            if self._can_write():
                pooled = self._pool.take()
                stack.callback(self._pool.give_back, pooled)
                return _take_snapshot(stack.enter_context(closing(pooled.cursor())))
            if all(beside(self._path, suffix).exists() for suffix in ("-wal", "-shm")):
                shared = stack.enter_context(closing(connect(self._path, "mode=ro")))
                return _take_snapshot(shared.cursor())
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) not in _NO_ROOM_FOR_SIDE_FILES:
                raise
        return _take_snapshot(stack.enter_context(without_side_files(self._path)).cursor())

    def _end(self, connection: sqlite3.Connection) -> None:
        try:
            connection.commit()
        except sqlite3.Error as error:
            # The commit is then whole in the log, where recovery after a crash would find it.
            if error.sqlite_errorcode == sqlite3.SQLITE_IOERR_FSYNC:
                raise CommitInDoubt(self.location, str(error)) from error
            raise

    def _explain(self, error: Exception) -> LedgerError:
        """Only what shows the evidence to be wrong is called damage."""
        if self.is_backup and str(error) == "no such table: ledger_head":
            return no_ledger(self.location)
        if primary_code(error) in _CORRUPTION or _DAMAGE.match(str(error)):
            return damaged_database(str(error).partition(" with text ")[0])
        return UnavailableError(
            "STORAGE_UNAVAILABLE",
            f"cannot use the ledger at {self.location}: {error}",
            "Check the free space and the permissions, then try again.",
        )

    @contextmanager
    def writing(self) -> Iterator[Tables]:
        if not self._can_write():
            cause = "it is a backup, which `copy` restores" if self.is_backup else "it is read-only"
            raise not_permitted(self.location, cause)
        try:
            with self._writer:
                connection = self._pool.take()
                try:
                    cursor = connection.cursor()
                    when_free(cursor.execute, "BEGIN IMMEDIATE")
                    yield _SQLiteTables(cursor)
                    self._end(connection)
                    checkpoint_if_due(self._path, cursor)
                finally:
                    self._pool.give_back(connection)
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def _filling(self, draft: Path) -> Iterator[Tables]:
        try:
            with building(draft, self._folder) as connection:
                for statement in (*create_statements("BLOB", "INTEGER", "WITHOUT ROWID"), *_GUARDS):
                    connection.execute(statement)
                yield _SQLiteTables(connection.cursor())
        except sqlite3.Error as error:
            raise self._explain(error) from error

    @contextmanager
    def creating(self) -> Iterator[Tables]:
        is_new = self._prepare_folder()
        try:
            with staged(self._path, replace=False, own=True, private=True) as draft:
                with self._filling(draft) as tables:
                    yield tables
                write_file(self._folder / ".gitignore", b"*\n")
        except FileExistsError:
            raise ledger_exists(self.location) from None
        except BaseException:
            if is_new:
                with suppress(OSError):
                    self._folder.rmdir()
            raise

    def _prepare_folder(self) -> bool:
        """Returns whether the folder had to be made."""
        if self.is_backup:
            raise _folder_in_use(f"{self.location} is a file")
        try:
            is_new = not self._folder.exists()
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            names = {path.name for path in self._folder.iterdir()} - {".gitignore"}
            if self._path.exists():
                raise ledger_exists(self.location)
            # That includes the write-ahead log of a deleted ledger, which SQLite would apply.
            if others := [name for name in names if not name.startswith(DRAFT_PREFIX)]:
                raise _folder_in_use(f"{self._folder} holds other files, such as {min(others)}")
            self._folder.chmod(0o700)
        except OSError as error:
            raise cannot_write(self._folder, error) from error
        return is_new

    def _scrub(self, patience: float) -> bool:
        sweep(self._folder)
        # First too, so that the table is not rewritten while a reader stands in the way.
        self._empty_log(patience)
        try:
            with self.writing() as tables:
                for statement in _REWRITE_CONTENTS:
                    tables.query(statement)
        except UnavailableError as error:
            raise purge_pending(error.message) from error
        self._empty_log(patience)
        return True

    def _empty_log(self, patience: float) -> None:
        """Older copies of every page remain in the write-ahead log."""
        deadline = time.monotonic() + patience
        try:
            while not empty_log(self._path):
                if time.monotonic() > deadline:
                    raise purge_pending()
                time.sleep(SHORT_WAIT_SECONDS)
        except sqlite3.Error as error:
            raise purge_pending(str(error)) from error

    def close(self) -> None:
        self._pool.close()


@contextmanager
def creating_backup(path: Path) -> Iterator[Tables]:
    """Like `creating`, for a file on its own. It replaces an earlier backup once it is whole."""
    beside_it = SQLiteLedgerRecorder(path.absolute().parent)
    with staged(path.absolute(), private=True) as draft, beside_it._filling(draft) as tables:
        yield tables


def _folder_in_use(problem: str) -> InputError:
    hint = "A ledger makes its folder private and git-ignored, so give it a new one."
    return InputError("FOLDER_IN_USE", problem, hint)
