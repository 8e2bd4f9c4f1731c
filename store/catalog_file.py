"""Where a machine keeps the catalog of one ledger, so that any change to it shows.

It is a SQLite file in the home folder. `pages` holds the catalog in parts, and one *seal*: the
extent of the log that they describe and the digest of every part, under a secret kept beside the
keys. So a part that is edited, deleted or put back from an older file does not match the seal, and
a whole older file is merely behind. `rows` holds what was worked out from one stream. Each is
authenticated with that stream's head, and one that is missing or wrong is worked out again.

Nothing here raises for the file's sake but `Doubt`, and a failed write is not reported.
"""

import hmac
import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from hashlib import blake2b, sha256
from typing import Any

import orjson

from evalledger.domain.entries import Head
from evalledger.domain.errors import LedgerError
from evalledger.domain.proofs.merkle import EMPTY_ROOT
from evalledger.store.home import Home
from evalledger.store.sqlite_connections import beside, checkpoint_if_due, connect, primary_code
from evalledger.store.tables import PAGE_SIZE
from evalledger.store.tip import Extent

_SEAL = "seal"
_TAG_SIZE = 32
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS pages (name PRIMARY KEY, body);
    CREATE TABLE IF NOT EXISTS rows (kind, stream, body, PRIMARY KEY (kind, stream))"""
# A crash may then spoil the file, which costs one reading of the log.
_NO_WAITING_FOR_DISK = "PRAGMA synchronous = OFF"
_FAULTS = (sqlite3.Error, OSError, LedgerError)

# The kind of a row and its stream; then the head that it was worked out at, and its bytes.
NewRows = dict[tuple[str, str], tuple[Head, bytes]]


class Doubt(Exception):
    """The catalog cannot be relied on. It says nothing against the ledger."""


def _digest(body: bytes) -> str:
    return sha256(body).hexdigest()


class CatalogFile:
    """It reads one state of the file, from `open` until `save` or `close`."""

    def __init__(self, home: Home, location: str, version: Callable[[], str]) -> None:
        self._home = home
        self._path = home.catalog_path(location)
        self._version = version
        self._connection: sqlite3.Connection | None = None
        self._signer = blake2b()
        self._seal: bytes | None = None
        self._digests: dict[str, str] = {}
        self.extent = Extent(0, EMPTY_ROOT)

    def _use_secret(self, secret: bytes) -> None:
        key = sha256(secret + self._version().encode()).digest()
        self._signer = blake2b(key=key, digest_size=_TAG_SIZE)

    def _tag(self, subject: bytes, body: bytes) -> bytes:
        signer = self._signer.copy()
        signer.update(b"%b\n%b" % (subject, body))
        return signer.digest()

    def _opened(self, subject: bytes, tagged: bytes | None) -> bytes | None:
        tag, body = (tagged or b"")[:_TAG_SIZE], (tagged or b"")[_TAG_SIZE:]
        return body if hmac.compare_digest(tag, self._tag(subject, body)) else None

    def _query(self, sql: str, *parameters: object) -> list[Any]:
        try:
            return self._connection.execute(sql, parameters).fetchall() if self._connection else []
        except sqlite3.Error as error:
            raise Doubt from error

    def _body(self, name: str) -> bytes | None:
        rows = self._query("SELECT CAST(body AS BLOB) FROM pages WHERE name = ?", name)
        return rows[0][0] if rows else None

    def open(self) -> None:
        """Raises `Doubt` unless the file holds a catalog that this machine and version sealed."""
        try:
            self._use_secret(self._home.catalog_secret(create=False))
            self._connection = connect(self._path, "mode=rw")
            self._connection.executescript(f"{_NO_WAITING_FOR_DISK}; BEGIN")
        except _FAULTS as error:
            raise Doubt from error
        self._seal = self._body(_SEAL)
        if (seal := self._opened(_SEAL.encode(), self._seal)) is None:
            raise Doubt
        size, root, self._digests = orjson.loads(seal)
        self.extent = Extent(size, bytes.fromhex(root))

    @property
    def names(self) -> Iterable[str]:
        return self._digests

    def page(self, name: str) -> Any:
        """None where the seal says that there is no such page."""
        if name not in self._digests:
            return None
        if (body := self._body(name)) is None or _digest(body) != self._digests[name]:
            raise Doubt
        return orjson.loads(body)

    def rows(self, kind: str, heads: Mapping[str, Head]) -> Iterator[tuple[str, bytes]]:
        """The rows that were worked out at these heads."""
        names: Sequence[str] = list(heads)
        for start in range(0, len(names), PAGE_SIZE):
            some = names[start : start + PAGE_SIZE]
            for stream, tagged in self._query(
                "SELECT stream, CAST(body AS BLOB) FROM rows"
                f" WHERE kind = ? AND stream IN ({','.join('?' * len(some))})",
                kind,
                *some,
            ):
                if stream in heads and (
                    body := self._opened(_subject(kind, heads[stream]), tagged)
                ):
                    yield stream, body

    def can_be_saved(self) -> bool:
        folder = self._path.parent
        with suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
        return os.access(folder, os.W_OK)

    def save(self, extent: Extent, pages: Mapping[str, Any], rows: NewRows) -> None:
        """Write what changed. Where the file was never opened, these are all the pages."""
        is_new = self._connection is None
        for _ in range(2 if is_new else 1):
            try:
                self._write(self._connection or self._create(), extent, pages, rows)
            except sqlite3.Error as error:
                if primary_code(error) != sqlite3.SQLITE_BUSY:
                    self.drop()
                    continue
            except (Doubt, *_FAULTS):
                pass
            return

    def _create(self) -> sqlite3.Connection:
        self._use_secret(self._home.catalog_secret(create=True))
        with suppress(FileExistsError):
            self._path.touch(0o600, exist_ok=False)
        self._connection = connect(self._path, "mode=rw")
        self._connection.executescript(f"{_NO_WAITING_FOR_DISK}; {_SCHEMA}")
        return self._connection

    def _write(
        self, to: sqlite3.Connection, extent: Extent, pages: Mapping[str, Any], rows: NewRows
    ) -> None:
        to.rollback()
        with closing(to.cursor()) as cursor:
            cursor.execute("BEGIN IMMEDIATE")
            if self._seal is None:
                cursor.execute("DELETE FROM pages")
            # With another seal, some other process has carried it forward meanwhile.
            if extent != self.extent and self._body(_SEAL) == self._seal:
                cursor.executemany("REPLACE INTO pages VALUES (?, ?)", self._sealed(extent, pages))
            cursor.executemany(
                "REPLACE INTO rows VALUES (?, ?, ?)",
                (
                    (kind, stream, self._tag(_subject(kind, head), body) + body)
                    for (kind, stream), (head, body) in rows.items()
                ),
            )
            cursor.execute("COMMIT")
            checkpoint_if_due(self._path, cursor)

    def _sealed(self, extent: Extent, pages: Mapping[str, Any]) -> Iterable[tuple[str, bytes]]:
        bodies = {name: _format(page) for name, page in pages.items()}
        digests = self._digests | {name: _digest(body) for name, body in bodies.items()}
        seal = _format([extent.size, extent.root.hex(), digests])
        return [*bodies.items(), (_SEAL, self._tag(_SEAL.encode(), seal) + seal)]

    def drop(self) -> None:
        self.close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                beside(self._path, suffix).unlink()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _subject(kind: str, head: Head) -> bytes:
    """A head's hash covers its stream's name and every event."""
    return b"%b %b" % (kind.encode(), head.hash)


def _format(value: Any) -> bytes:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
