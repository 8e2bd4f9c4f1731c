"""A ledger as a private folder with one SQLite file, in WAL mode, synced at every commit."""

import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from typing import Any

from eventsourcing.persistence import ConnectionUnavailableError
from eventsourcing.sqlite import (
    SQLiteApplicationRecorder,
    SQLiteConnection,
    SQLiteConnectionPool,
    SQLiteDatastore,
)

from evalledger.domain.errors import InputError, LedgerError, UnavailableError
from evalledger.store.files import cannot_write, staged, write_file
from evalledger.store.recorder import LedgerRecorder, damaged_database, ledger_exists, no_ledger
from evalledger.store.tables import Rows, Tables, create_statements

FILE_NAME = "ledger.sqlite"
# A large import is one commit, and other writers wait for it.
_LOCK_TIMEOUT_SECONDS = 600
_MAX_CONNECTIONS = 64
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CONSTRAINT)
_APPEND_ONLY = [
    f"CREATE TRIGGER {table}_no_{verb.lower()} BEFORE {verb} ON {table}"
    " BEGIN SELECT RAISE(ABORT, 'the ledger is append-only'); END"
    for table, verbs in [
        ("stored_events", ("UPDATE", "DELETE")),
        ("tree_nodes", ("UPDATE", "DELETE")),
        ("contents", ("UPDATE",)),
    ]
    for verb in verbs
]


class _SQLiteTables(Tables):
    def __init__(self, cursor: sqlite3.Cursor) -> None:
        self._cursor = cursor

    def query(self, sql: str, *parameters: Any) -> Rows:
        return self._cursor.execute(sql, parameters).fetchall()

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if rows:
            marks = ",".join("?" * len(rows[0]))
            self._cursor.executemany(f"INSERT INTO {table} VALUES ({marks})", rows)

    def as_bytes(self, column: str) -> str:
        return f"CAST({column} AS BLOB)"


def _connect(path: Path, options: str) -> sqlite3.Connection:
    connection = sqlite3.connect(
        f"{path.as_uri()}?{options}",
        uri=True,
        timeout=_LOCK_TIMEOUT_SECONDS,
        isolation_level=None,
        check_same_thread=False,
    )
    # The defaults of these depend on how SQLite was built.
    connection.executescript(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
        "PRAGMA trusted_schema = OFF; PRAGMA journal_size_limit = 67108864"
    )
    return connection


class _Pool(SQLiteConnectionPool):
    """The stock pool creates a missing file, and cannot open one on read-only media."""

    def _create_connection(self) -> SQLiteConnection:
        path = Path(self.db_name)
        if not path.is_file():
            raise no_ledger(str(path.parent))
        log = path.with_name(f"{path.name}-wal")
        if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
            # Unlike `mode=ro`, this removes its side files when the last connection closes.
            options = "mode=rw"
        elif log.exists() and log.stat().st_size:
            options = "mode=ro"
        else:
            # This ignores the write-ahead log, so it is safe only when there is none.
            options = "immutable=1"
        return SQLiteConnection(_connect(path, options), max_age=None)


class SQLiteLedgerRecorder(LedgerRecorder, SQLiteApplicationRecorder):
    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._path = self._folder / FILE_NAME
        self.location = str(self._folder)
        datastore = SQLiteDatastore(str(self._path), originator_id_type="text")
        datastore.pool = _Pool(db_name=str(self._path), max_overflow=_MAX_CONNECTIONS)
        super().__init__(datastore)
        # Threads queue here, where they wake at once; SQLite's own wait polls.
        self._writer = threading.Lock()

    def construct_create_table_statements(self) -> list[str]:
        return [*create_statements("BLOB", "INTEGER", "WITHOUT ROWID"), *_APPEND_ONLY]

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Tables]:
        pool = self.datastore.pool
        try:
            connection = pool.get_connection()
            try:
                with connection.cursor() as cursor:
                    cursor.execute(begin)
                    yield _SQLiteTables(cursor)
                    connection.commit()
            except BaseException:
                connection.rollback()
                raise
            finally:
                pool.put_connection(connection)
        except (sqlite3.Error, ConnectionUnavailableError) as error:
            raise self._explain(error) from error

    def _explain(self, error: Exception) -> LedgerError:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in _DAMAGE or str(error).startswith(("no such ", "Could not decode")):
            return damaged_database(str(error).partition(" with text ")[0])
        return UnavailableError(
            "STORAGE_UNAVAILABLE",
            f"cannot use the ledger at {self.location}: {error}",
            "Check the free space and the permissions, then try again.",
        )

    def reading(self) -> AbstractContextManager[Tables]:
        return self._transaction("BEGIN")

    @contextmanager
    def writing(self) -> Iterator[Tables]:
        with self._writer, self._transaction("BEGIN IMMEDIATE") as tables:
            yield tables

    @contextmanager
    def creating(self) -> Iterator[Tables]:
        self._prepare_folder()
        try:
            with staged(self._path, replace=False) as draft:
                draft.touch(0o600)
                with closing(_connect(draft, "mode=rw")) as connection:
                    connection.execute("BEGIN")
                    for statement in self.create_table_statements:
                        connection.execute(statement)
                    yield _SQLiteTables(connection.cursor())
                    connection.commit()
                    connection.execute("PRAGMA journal_mode = WAL")
        except FileExistsError:
            raise ledger_exists(self.location) from None
        except sqlite3.Error as error:
            raise self._explain(error) from error

    def _prepare_folder(self) -> None:
        if self._path.exists():
            raise ledger_exists(self.location)
        try:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            ours = (".gitignore", ".evalledger-", FILE_NAME)
            if any(not path.name.startswith(ours) for path in self._folder.iterdir()):
                raise InputError(
                    "FOLDER_IN_USE",
                    f"{self._folder} holds other files",
                    "A ledger makes its folder private and git-ignored, so give it a new one.",
                )
            self._folder.chmod(0o700)
        except OSError as error:
            raise cannot_write(self._folder, error) from error
        write_file(self._folder / ".gitignore", b"*\n")

    def purge(self) -> None:
        # `secure_delete` has zeroed the pages; older copies of them remain in the log.
        try:
            with closing(_connect(self._path, "mode=rw")) as connection:
                busy, _, _ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except sqlite3.Error as error:
            raise self._explain(error) from error
        if busy:
            raise UnavailableError(
                "PURGE_PENDING",
                "the erasure is recorded, but a reader still holds the old pages",
                "Run the same command again when the reader has finished.",
            )

    def close(self) -> None:
        self.datastore.close()
