"""Reaching a PostgreSQL server: what a ledger's URL means, and the connections to it."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.parse import quote, unquote

import psycopg
from psycopg.adapt import PyFormat
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import Conninfo, TransactionStatus

from evalledger.store.errors import bad_location

Connection = psycopg.Connection[Any]

DEFAULT_SCHEMA = "evalledger"
# How long a server that has answered before is given to come back.
RECONNECT_SECONDS = 30.0
_RECONNECT_PAUSE_SECONDS = 0.1
# With any other `@`, libpq would take part of a password for a host or a database, and print it.
_UNAMBIGUOUS = re.compile(r"\w+://(?:[^@/?]*@)?[^@]*")
_SCHEMA_NAME = re.compile(r"[a-z_][a-z0-9_]{0,62}")
_SEARCH_PATH = re.compile(r"search[_-]path=([^\s,]+)")
_UNLESS_SET = {
    "connect_timeout": "10",
    "fallback_application_name": "evalledger",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "keepalives_count": "3",
}


def _parse(url: str) -> tuple[dict[str, Any], str | None]:
    """libpq's settings, and the one parameter that is ours."""
    address, _, query = url.partition("?")
    schema, others = None, []
    for parameter in filter(None, query.split("&")):
        if parameter.startswith("schema="):
            schema = unquote(parameter.removeprefix("schema="))
        else:
            others.append(parameter)
    # libpq's own complaint quotes the URL, so it is neither shown nor chained.
    with suppress(psycopg.Error, UnicodeError):
        settings = conninfo_to_dict(f"{address}?{'&'.join(others)}")
        if _UNAMBIGUOUS.fullmatch(url) and re.fullmatch(r"[0-9,]*", str(settings.get("port", ""))):
            return settings, schema
    raise bad_location("the ledger's URL is malformed, or has a parameter that libpq does not know")


class Server:
    """Connects in the caller's thread, since a pool would report any failure as a timeout."""

    def __init__(self, url: str) -> None:
        given, schema = _parse(url)
        defaults = {
            option.keyword.decode(): option.val.decode(errors="replace")
            for option in Conninfo.get_defaults()
            if option.val
        }
        effective = defaults | given
        if schema is None:
            path = _SEARCH_PATH.search(effective.get("options", ""))
            schema = path[1] if path else DEFAULT_SCHEMA
        if not _SCHEMA_NAME.fullmatch(schema):
            raise bad_location("a schema's name is up to 63 of a-z, 0-9 and _, with no digit first")
        self.schema = schema
        self.location = _location(effective, schema)
        ours = {name: value for name, value in _UNLESS_SET.items() if name not in defaults}
        self._settings: dict[str, Any] = {**ours, **given, "client_encoding": "UTF8"}
        self._idle: list[Connection] = []
        self._has_answered = False

    def _connect(self) -> Connection:
        deadline = time.monotonic() + (RECONNECT_SECONDS if self._has_answered else 0)
        while True:
            try:
                connection = psycopg.connect(autocommit=True, **self._settings)
                # A pooler greets with a process ID of its own. Behind it, a prepared statement
                # would stay on a session that the next client is given.
                serving = connection.execute("SELECT pg_backend_pid()", prepare=False).fetchone()
                if serving != (connection.info.backend_pid,):
                    connection.prepare_threshold = None
                # COPY looks dumpers up by type, and would otherwise find one written in Python.
                adapters = connection.adapters
                adapters.register_dumper(bytes, adapters.get_dumper(bytes, PyFormat.BINARY))
            except psycopg.OperationalError:
                if time.monotonic() >= deadline:
                    raise
                time.sleep(_RECONNECT_PAUSE_SECONDS)
            else:
                self._has_answered = True
                return connection

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        """One that is left inside a transaction is closed, which rolls the transaction back."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = self._connect()
        try:
            yield connection
        finally:
            if connection.pgconn.transaction_status == TransactionStatus.IDLE:
                self._idle.append(connection)
            else:
                if connection.broken:
                    self.close()  # Whatever ended this one has probably ended the others.
                connection.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


def _location(settings: dict[str, str], schema: str) -> str:
    """The same for every role and password, so that a swap is noticed under any of them."""
    host = quote(settings.get("host") or settings.get("hostaddr", ""), safe=",")
    database = quote(settings.get("dbname") or settings.get("user", ""), safe="")
    if service := settings.get("service"):
        database = quote(settings.get("dbname", ""), safe="")
        return f"postgresql://{host}/{database}?service={quote(service)}&schema={schema}"
    return f"postgresql://{host}:{settings.get('port', '')}/{database}?schema={schema}"
