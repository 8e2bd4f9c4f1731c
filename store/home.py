"""What a user keeps outside every ledger: signing keys, trusted keys and the newest checkpoints.

    keys/<hash>.key         one signing key
    trusted/<hash>.vkey     one verifier key
    checkpoints.sqlite      the newest checkpoint of each origin, and the origin at each location,
                            and the histories that bundles are held against
    forks/<hash>.*          evidence to send to someone else
    catalogs/<hash>.sqlite  the catalog of the ledger at one location
    catalog.secret          what the catalogs are authenticated with

Checkpoints are in SQLite so that racing processes can never move one backward.
"""

import os
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import SigningKey, VerifierKey
from evalledger.store.files import CHECKPOINTS_FILE, cannot_write, write_file

_LOCK_TIMEOUT_SECONDS = 30
_SECRET_SIZE = 32
_SCHEMA = (
    "CREATE TABLE IF NOT EXISTS checkpoints (origin TEXT PRIMARY KEY, size INTEGER, note BLOB)",
    "CREATE TABLE IF NOT EXISTS locations (location TEXT PRIMARY KEY, origin TEXT)",
    # `keys` is the last event of the `ledger` stream, by its hash, if the history is complete.
    "CREATE TABLE IF NOT EXISTS histories"
    " (id BLOB PRIMARY KEY, origin TEXT, keys BLOB, record BLOB, leaves BLOB)",
)


KeyT = TypeVar("KeyT", SigningKey, VerifierKey)


class Memory(NamedTuple):
    """What was last seen: the origin at one location, and each origin's checkpoint."""

    origin_here: str | None
    notes: dict[str, bytes]


class KeptHistory(NamedTuple):
    id: bytes
    record: bytes
    leaves: bytes


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._checkpoints = folder / CHECKPOINTS_FILE

    def _key_file(self, kind: str, key: VerifierKey, suffix: str) -> Path:
        return self.folder / kind / (sha256(str(key).encode()).hexdigest()[:24] + suffix)

    def _write(self, path: Path, text: str) -> None:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            path.parent.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise cannot_write(self.folder, error) from error
        write_file(path, f"{text}\n".encode(), private=True)

    def save_key(self, key: SigningKey) -> None:
        self._write(self._key_file("keys", key.verifier, ".key"), key.reveal())
        self.trust(key.verifier)

    def signing_key(self, verifier: VerifierKey) -> SigningKey | None:
        path = self._key_file("keys", verifier, ".key")
        return self._read(path, SigningKey) if path.exists() else None

    def signing_keys(self) -> list[SigningKey]:
        return [self._read(path, SigningKey) for path in sorted(self.folder.glob("keys/*.key"))]

    def trust(self, key: VerifierKey) -> None:
        self._write(self._key_file("trusted", key, ".vkey"), str(key))

    def trusted_keys(self) -> list[VerifierKey]:
        paths = sorted(self.folder.glob("trusted/*.vkey"))
        return [self._read(path, VerifierKey) for path in paths]

    def trusts_any(self, keys: Container[VerifierKey]) -> bool:
        return any(key in keys for key in self.trusted_keys())

    @staticmethod
    def _read(path: Path, kind: type[KeyT]) -> KeyT:
        try:
            return kind.parse(path.read_text(encoding="utf-8"))
        except (OSError, UnicodeError, InputError) as error:
            raise UnavailableError(
                "HOME_UNUSABLE", f"cannot read the key in {path}", "Restore or remove that file."
            ) from error

    def catalog_path(self, location: str) -> Path:
        name = sha256(_key(location).encode()).hexdigest()[:24]
        return self.folder.absolute() / "catalogs" / f"{name}.sqlite"

    def catalog_secret(self, *, create: bool) -> bytes:
        """Raises `OSError` where there is none."""
        path = self.folder / "catalog.secret"
        with suppress(FileNotFoundError):
            if len(secret := path.read_bytes()) == _SECRET_SIZE:
                return secret
        if not create:
            raise FileNotFoundError(path)
        write_file(path, secret := os.urandom(_SECRET_SIZE), private=True)
        return secret

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        uri = f"{self._checkpoints.absolute().as_uri()}?mode=rw"
        try:
            connection = sqlite3.connect(uri, uri=True, timeout=_LOCK_TIMEOUT_SECONDS)
            with closing(connection), connection:
                yield connection
        except (sqlite3.Error, OverflowError) as error:
            raise UnavailableError(
                "HOME_UNUSABLE", f"cannot use the checkpoints in {self._checkpoints}: {error}"
            ) from error

    def recall(self, location: str) -> Memory:
        if not self._checkpoints.exists():
            return Memory(None, {})
        with self._database() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                return Memory(None, {})
            here = database.execute(
                "SELECT origin FROM locations WHERE location = ?", [_key(location)]
            )
            origin = here.fetchone()
            notes = dict(database.execute("SELECT origin, note FROM checkpoints"))
        return Memory(origin and origin[0], notes)

    def _select(self, table: str, query: str, parameter: object) -> list[Any]:
        """No rows where the table has yet to be made. Reading makes nothing."""
        if not self._checkpoints.exists():
            return []
        with self._database() as database:
            if not database.execute(
                "SELECT 1 FROM sqlite_master WHERE name = ?", [table]
            ).fetchone():
                return []
            return database.execute(query, [parameter]).fetchall()

    def checkpoint_of(self, origin: str) -> bytes | None:
        rows = self._select("checkpoints", "SELECT note FROM checkpoints WHERE origin = ?", origin)
        return rows[0][0] if rows else None

    def histories(self, origin: str) -> list[KeptHistory]:
        query = "SELECT id, record, leaves FROM histories WHERE origin = ? ORDER BY rowid"
        return [KeptHistory(*row) for row in self._select("histories", query, origin)]

    def knows_keys(self, keys: bytes) -> bool:
        return bool(self._select("histories", "SELECT 1 FROM histories WHERE keys = ?", keys))

    def keep_history(
        self, origin: str, kept: KeptHistory, keys: bytes | None, replaced: Iterable[bytes]
    ) -> None:
        with self._writing() as database:
            database.executemany("DELETE FROM histories WHERE id = ?", zip(replaced))
            row = [kept.id, origin, keys, kept.record, kept.leaves]
            database.execute("REPLACE INTO histories VALUES (?, ?, ?, ?, ?)", row)

    def keep_exhibit(self, data: bytes, suffix: str) -> Path:
        path = self.folder.absolute() / "forks" / (sha256(data).hexdigest()[:24] + suffix)
        self._write(path, data.decode().removesuffix("\n"))
        return path

    def damaged(self) -> UnavailableError:
        return UnavailableError(
            "HOME_UNUSABLE",
            f"a history in {self._checkpoints} is damaged",
            "Restore that file. Removing it forgets every checkpoint that this machine has seen.",
        )

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            self._checkpoints.touch(0o600)
        except OSError as error:
            raise cannot_write(self.folder, error) from error
        with self._database() as database:
            database.execute("BEGIN IMMEDIATE")
            for statement in _SCHEMA:
                database.execute(statement)
            yield database

    def remember(self, checkpoint: Checkpoint, location: str, *, go_back: bool = False) -> None:
        with self._writing() as database:
            if go_back:
                database.execute("DELETE FROM histories WHERE origin = ?", [checkpoint.origin])
            database.execute(
                "INSERT INTO checkpoints VALUES (?, ?, ?) ON CONFLICT (origin) DO UPDATE"
                " SET size = excluded.size, note = excluded.note WHERE excluded.size > size OR ?",
                [checkpoint.origin, checkpoint.size, checkpoint.note, go_back],
            )
            database.execute(
                "REPLACE INTO locations VALUES (?, ?)", [_key(location), checkpoint.origin]
            )


def _key(location: str) -> str:
    """A path need not be valid Unicode, and SQLite's text must be."""
    return location.encode(errors="backslashreplace").decode()
