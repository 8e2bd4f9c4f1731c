"""A ledger as one schema of a PostgreSQL database.

Writers queue on the one row of `ledger_head`, which needs no right to change events. Readers work
in a snapshot, and hold nobody up.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from itertools import chain, count
from typing import Any

import psycopg
from eventsourcing.postgres import PostgresApplicationRecorder
from psycopg import errors
from psycopg.rows import tuple_row

from evalledger.domain.errors import InputError, LedgerError, UnavailableError
from evalledger.store.postgres_server import Connection, Server
from evalledger.store.recorder import (
    CommitInDoubt,
    LedgerRecorder,
    damaged_database,
    ledger_exists,
    no_ledger,
    not_permitted,
    purge_pending,
)
from evalledger.store.tables import (
    APPEND_ONLY,
    TABLES,
    Rows,
    Tables,
    create_statements,
    insertion,
    select_head,
)

_FEWEST_ROWS_TO_COPY = 8
_COPY_TYPES = {int: "int8", str: "text", bytes: "bytea"}
# Bad data, a broken constraint, a missing table or column, and corrupt pages.
_DAMAGE = ("21", "22", "23", "42", "XX001", "XX002")
_GUARDS = [
    "CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN RAISE EXCEPTION ''the ledger is append-only''; END'",
    *(
        f"CREATE TRIGGER append_only BEFORE {' OR '.join(verbs)} OR TRUNCATE ON {table}"
        " EXECUTE FUNCTION refuse_change()"
        for table, verbs in APPEND_ONLY.items()
    ),
    # ANALYZE would keep samples of the text in the catalogue, out of the reach of an erasure.
    "ALTER TABLE contents ALTER salted SET STATISTICS 0",
]
_HEAD = select_head("checkpoint::bytea")
_WRITE = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on"


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


class _PostgresTables(Tables):
    """Small writes wait for the next read or the commit, and then travel as one statement."""

    def __init__(self, connection: Connection, opening: str) -> None:
        self._cursor = psycopg.RawCursor(connection, row_factory=tuple_row)
        self._waiting: dict[str, tuple[str, Sequence[Any]]] = {}
        self._head: Rows | None = None
        self._cursor.execute(opening.encode(), prepare=False)
        if opening.endswith(_HEAD):
            while self._cursor.nextset():
                pass
            self._head = self._cursor.fetchall()

    def head(self) -> Rows:
        head, self._head = self._head, None
        return super().head() if head is None else head

    def query(self, sql: str, *parameters: Any) -> Rows:
        self.flush()
        self._cursor.execute(_numbered(sql), parameters, binary=True)
        return [] if self._cursor.rownumber is None else self._cursor.fetchall()

    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None:
        if len(rows) >= _FEWEST_ROWS_TO_COPY:
            with self._cursor.copy(f"COPY {table} FROM STDIN (FORMAT BINARY)".encode()) as copy:
                copy.set_types([_COPY_TYPES[type(value)] for value in rows[0]])
                for row in rows:
                    copy.write_row(row)
        elif rows:
            into, values = insertion(table, rows)
            self._defer(table, f"INSERT {into}", values)

    def set_checkpoint(self, note: bytes) -> None:
        self._defer("ledger_head", "UPDATE ledger_head SET checkpoint = ?", [note])

    def _defer(self, table: str, sql: str, parameters: Sequence[Any]) -> None:
        # The parts of one statement do not see each other's rows.
        if table in self._waiting:
            self.flush()
        self._waiting[table] = sql, parameters

    def flush(self) -> None:
        if self._waiting:
            statements, parameters = zip(*self._waiting.values(), strict=True)
            self._waiting.clear()
            parts = ",".join(f"w{n} AS ({sql})" for n, sql in enumerate(statements[:-1]))
            sql = f"WITH {parts} {statements[-1]}" if parts else statements[-1]
            self._cursor.execute(_numbered(sql), list(chain(*parameters)))

    def as_bytes(self, column: str) -> str:
        return f"{column}::bytea"


class PostgresLedgerRecorder(LedgerRecorder, PostgresApplicationRecorder):
    datastore: Server

    def __init__(self, url: str) -> None:
        super().__init__(Server(url))
        self.location = self.datastore.location
        self._schema = self.datastore.schema
        self._path = f'SET LOCAL search_path = "{self._schema}", pg_temp'

    @contextmanager
    def _transaction(self, opening: str, *, writes: bool) -> Iterator[Tables]:
        try:
            for is_last_try in (False, True):
                with self.datastore.get_connection() as connection:
                    try:
                        tables = _PostgresTables(connection, opening)
                    except psycopg.Error:
                        # The server may have dropped the connection while it lay idle.
                        if connection.broken and not is_last_try:
                            continue
                        raise
                    yield tables
                    tables.flush()
                    self._end(connection, writes=writes)
                    return
        except psycopg.Error as error:
            raise self._explain(error) from error

    def _end(self, connection: Connection, *, writes: bool) -> None:
        try:
            connection.commit()
        except psycopg.Error as error:
            if not connection.broken:
                raise
            if writes:
                raise CommitInDoubt(self.location, _cause(error), can_be_settled=True) from error

    def reading(self) -> AbstractContextManager[Tables]:
        begin = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY"
        # This takes no snapshot, so none can be older than a ledger that is just being created.
        exists = "LOCK ledger_head IN ACCESS SHARE MODE"
        return self._transaction(f"{begin}; {self._path}; {exists}; {_HEAD}", writes=False)

    def writing(self) -> AbstractContextManager[Tables]:
        # Two statements, because one that has waited for a lock still sees the events of before.
        lock = "SELECT FROM ledger_head FOR UPDATE"
        return self._transaction(f"{_WRITE}; {self._path}; {lock}; {_HEAD}", writes=True)

    @contextmanager
    def creating(self) -> Iterator[Tables]:
        lock = f"SELECT pg_advisory_xact_lock(hashtext('evalledger {self._schema}'))"
        with self._transaction(f"{_WRITE}; {self._path}; {lock}", writes=True) as tables:
            # IF NOT EXISTS would ask for the right to create schemas even where there is one.
            if not tables.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                tables.query(f'CREATE SCHEMA "{self._schema}"')
            elif "ledger_head" in self._present(tables):
                raise ledger_exists(self.location)
            try:
                for statement in (*create_statements("bytea", "bigint"), *_GUARDS):
                    tables.query(statement)
            except (errors.DuplicateTable, errors.DuplicateFunction) as error:
                raise InputError(
                    "SCHEMA_IN_USE",
                    f"{self.location} holds something else: {_cause(error)}",
                    "Give the ledger a schema of its own, with ?schema=NAME.",
                ) from error
            except errors.InvalidSchemaName as error:
                raise not_permitted(self.location, "the role may not use the schema") from error
            yield tables

    def _present(self, tables: Tables) -> dict[str, bool]:
        """The tables in the ledger's schema, each with whether the role may use that schema."""
        rows = tables.query(
            "SELECT relname, has_schema_privilege(n.oid, 'USAGE') FROM pg_namespace n"
            " JOIN pg_class c ON c.relnamespace = n.oid WHERE nspname = ?",
            self._schema,
        )
        return dict(rows)

    def _explain(self, error: psycopg.Error) -> LedgerError:
        if isinstance(error, errors.UndefinedTable):
            # The same error stands for no ledger, for no right to see it, and for a lost table.
            with self._transaction("BEGIN READ ONLY", writes=False) as tables:
                present = self._present(tables)
            if not all(present.values()):
                return not_permitted(self.location, "the role may not use the schema")
            was_just_created = present.keys() >= set(TABLES)
            if was_just_created or present.keys().isdisjoint(("ledger_head", "tree_nodes")):
                return no_ledger(self.location)
        if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            return not_permitted(self.location, _cause(error))
        if (error.sqlstate or "").startswith(_DAMAGE):
            return damaged_database(_cause(error))
        return UnavailableError(
            "STORAGE_UNAVAILABLE",
            f"cannot use the ledger at {self.location}: {_cause(error)}",
            "Check the server, the URL and the role's password, then try again.",
        )

    def _scrub(self, patience: float) -> bool:
        """Rewrite the table, since a plain VACUUM frees the space and may leave the bytes."""
        deadline = time.monotonic() + patience
        try:
            while kept := self._rewrite_contents(patience):
                if time.monotonic() >= deadline:
                    raise purge_pending()
                time.sleep(patience / 4)
        except errors.LockNotAvailable as error:
            raise purge_pending() from error
        except psycopg.Error as error:
            raise purge_pending(_cause(error)) from error
        return kept is not None

    def _rewrite_contents(self, patience: float) -> int | None:
        """The number of deleted rows kept for older snapshots, or None if the role may not."""
        details: list[str] = []
        with self.datastore.get_connection() as connection, closing(connection):
            connection.add_notice_handler(lambda said: details.append(said.message_detail or ""))
            connection.execute(f"SET lock_timeout = {int(patience * 1000) + 1}".encode())
            connection.execute(f'VACUUM (FULL, VERBOSE) "{self._schema}".contents'.encode())
        # Only the report says so, in its detail: "N dead row versions cannot be removed yet."
        kept = re.search(r"[0-9]+", "".join(details))
        return int(kept[0]) if kept else None

    def close(self) -> None:
        self.datastore.close()


def _cause(error: psycopg.Error) -> str:
    """The server's detail is left out, since it can quote a row."""
    return error.diag.message_primary or str(error).partition("\n")[0]
