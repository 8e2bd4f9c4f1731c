"""A ledger as one schema of a PostgreSQL database.

Writers queue on the one row of `ledger_head`, which needs no right to change events. Readers work
in a snapshot, and hold nobody up. No setting or lock outlasts its transaction, so a pooler may give
the session to another client in between.
"""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from itertools import chain, count
from typing import Any

import psycopg
from psycopg import errors

from evalledger.domain.errors import InputError, LedgerError, UnavailableError
from evalledger.store.errors import (
    CommitInDoubt,
    damaged_database,
    ledger_exists,
    no_ledger,
    not_permitted,
    purge_pending,
)
from evalledger.store.postgres_server import Connection, Server
from evalledger.store.recorder import LOCK_TIMEOUT_SECONDS, LedgerRecorder
from evalledger.store.tables import (
    APPEND_ONLY,
    EVIDENCE,
    SET_CHECKPOINT,
    Rows,
    Tables,
    create_statements,
    insertion,
    select_head,
)

_FEWEST_ROWS_TO_COPY = 8
_COPY_TYPES = {int: "int8", str: "text", bytes: "bytea"}
_COLUMN_TYPES = {int: "bigint", str: "text", bytes: "bytea"}
# Bad data and refused statements, which a changed table can cause, and so can much else.
_SUSPICIOUS = ("22", "42")
_KEYS = {f"{table}_pkey" for table in EVIDENCE} | {
    "stored_events_originator_id_originator_version_key"
}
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
# Every query follows an index, and the planner must not think otherwise on the strength of
# statistics from before an import.
_SETTINGS = {
    "lock_timeout": f"'{LOCK_TIMEOUT_SECONDS}s'",
    **dict.fromkeys(
        ("enable_seqscan", "enable_bitmapscan", "enable_mergejoin", "enable_hashjoin", "jit"), "off"
    ),
}
# The keepalives free the lock of a writer whose machine vanished.
_WRITE = """BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL synchronous_commit = on;
    SET LOCAL tcp_keepalives_idle = 30; SET LOCAL tcp_keepalives_interval = 10"""


@lru_cache(maxsize=256)
def _numbered(sql: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql).encode()


class _PostgresTables(Tables):
    """Small writes wait for the next read or the commit, and then travel as one statement."""

    def __init__(self, connection: Connection, opening: str) -> None:
        self._cursor = psycopg.RawCursor(connection)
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
        self._defer("ledger_head", SET_CHECKPOINT, [note])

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


class PostgresLedgerRecorder(LedgerRecorder):
    def __init__(self, url: str) -> None:
        self._server = Server(url)
        self.location = self._server.location
        self._schema = self._server.schema
        settings = {"search_path": f'"{self._schema}", pg_temp', **_SETTINGS}
        self._set = "; ".join(f"SET LOCAL {name} = {value}" for name, value in settings.items())

    @contextmanager
    def _transaction(self, opening: str, *, writes: bool) -> Iterator[Tables]:
        try:
            for is_last_try in (False, True):
                with self._server.get_connection() as connection:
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
        return self._transaction(f"{begin}; {self._set}; {exists}; {_HEAD}", writes=False)

    def writing(self) -> AbstractContextManager[Tables]:
        # Two statements, because one that has waited for a lock still sees the events of before.
        lock = "SELECT FROM ledger_head FOR UPDATE"
        return self._transaction(f"{_WRITE}; {self._set}; {lock}; {_HEAD}", writes=True)

    @contextmanager
    def creating(self) -> Iterator[Tables]:
        lock = f"SELECT pg_advisory_xact_lock(hashtext('evalledger {self._schema}'))"
        with self._transaction(f"{_WRITE}; {self._set}; {lock}", writes=True) as tables:
            # IF NOT EXISTS would ask for the right to create schemas even where there is one.
            if not tables.query("SELECT 1 FROM pg_namespace WHERE nspname = ?", self._schema):
                tables.query(f'CREATE SCHEMA "{self._schema}"')
            elif "ledger_head" in self._columns(tables):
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

    def _columns(self, tables: Tables) -> dict[str, dict[str, str]]:
        """The type of each column of each table in the ledger's schema."""
        found: dict[str, dict[str, str]] = {}
        for table, column, kind in tables.query(
            "SELECT relname, attname, format_type(atttypid, NULL) FROM pg_namespace n"
            " JOIN pg_class c ON c.relnamespace = n.oid JOIN pg_attribute ON attrelid = c.oid"
            " WHERE nspname = ?",
            self._schema,
        ):
            found.setdefault(table, {})[column] = kind
        return found

    def _examine(self, error: psycopg.Error) -> LedgerError | None:
        """One error stands for no ledger, no right to see it, a changed table, and much else."""
        with self._transaction("BEGIN READ ONLY", writes=False) as tables:
            found = self._columns(tables)
            if found.keys().isdisjoint(("ledger_head", "tree_nodes")):
                return no_ledger(self.location)
            if not tables.query("SELECT has_schema_privilege(?::text, 'USAGE')", self._schema)[0][
                0
            ]:
                return not_permitted(self.location, "the role may not use the schema")
        for table, columns in EVIDENCE.items():
            for column, kind in columns.items():
                if found.get(table, {}).get(column) != _COLUMN_TYPES[kind]:
                    return damaged_database(f"{table}.{column} is missing or was altered")
        was_just_created = isinstance(error, errors.UndefinedTable) and "ledger_head" in str(error)
        return no_ledger(self.location) if was_just_created else None

    def _explain(self, error: psycopg.Error) -> LedgerError:
        """Only what shows the evidence to be wrong is called damage."""
        if isinstance(error, errors.InsufficientPrivilege | errors.ReadOnlySqlTransaction):
            return not_permitted(self.location, _cause(error))
        # Writers take turns, so a row in the place of a new one is a row that nobody signed.
        is_planted = isinstance(error, errors.UniqueViolation) and (
            error.diag.constraint_name in _KEYS
        )
        if is_planted or isinstance(error, errors.DataCorrupted | errors.IndexCorrupted):
            return damaged_database(_cause(error))
        if (error.sqlstate or "").startswith(_SUSPICIOUS) and (found := self._examine(error)):
            return found
        return UnavailableError(
            "STORAGE_UNAVAILABLE",
            f"cannot use the ledger at {self.location}: {_cause(error)}",
            "Check the server, the URL and the role's password, then try again.",
        )

    def _scrub(self, patience: float) -> bool:
        """Rewrite the table, since a plain VACUUM frees the space and may leave the bytes."""
        deadline = time.monotonic() + patience
        try:
            while self._rewrite_contents(patience):
                if time.monotonic() >= deadline:
                    raise purge_pending()
                time.sleep(patience / 4)
        except errors.InsufficientPrivilege:
            return False
        except errors.LockNotAvailable as error:
            raise purge_pending() from error
        except psycopg.Error as error:
            raise purge_pending(_cause(error)) from error
        return True

    def _rewrite_contents(self, patience: float) -> int:
        """Returns the number of deleted rows that were kept for older snapshots."""
        details: list[str] = []
        with self._server.get_connection() as connection, closing(connection):
            connection.add_notice_handler(lambda said: details.append(said.message_detail or ""))
            # Unlike VACUUM FULL, this runs in a transaction, and the settings end with that.
            connection.execute(
                f"""BEGIN ISOLATION LEVEL READ COMMITTED;
                SET LOCAL lock_timeout = {int(patience * 1000) + 1};
                CLUSTER VERBOSE "{self._schema}".contents USING contents_pkey; COMMIT""".encode()
            )
        # Only the report says so, in its detail: "N dead row versions cannot be removed yet."
        kept = re.search(r"[0-9]+", "".join(details))
        if kept is None:
            raise purge_pending("the server did not report on the rewrite")
        return int(kept[0])

    def close(self) -> None:
        self._server.close()


def _cause(error: psycopg.Error) -> str:
    """The server's detail is left out, since it can quote a row."""
    return error.diag.message_primary or str(error).partition("\n")[0]
