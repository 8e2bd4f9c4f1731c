"""Connections to a SQLite file, including one on a disk where nothing can be written.

SQLite up to 3.51.2 can lose a commit if one connection checkpoints the write-ahead log while
another starts it afresh (sqlite.org/wal.html#walresetbug). Its automatic checkpoints hold no write
lock, and the other modes go on without one when it is busy. So only `checkpoint` is ever used.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from evalledger.store.files import draft_folder
from evalledger.store.recorder import LOCK_TIMEOUT_SECONDS

# SQLite cannot be interrupted while it waits, so a long wait is made of short ones.
SHORT_WAIT_SECONDS = 0.2
# A log that starts afresh is cut to this size, so a longer file means that a checkpoint is due.
_LOG_BYTES = 4 * 2**20
_LOG_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
# Where a database's header says that it is in WAL mode, and how.
_WAL_MODE_AT, _WAL_MODE = 18, b"\2\2"
# Larger pages would make a large commit quicker still, and a small one slower.
_PAGE_BYTES = 8192
_MOVE_BYTES = 8 * 2**20
# The defaults of most of these depend on how SQLite was built.
_PRAGMAS = (
    "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
    "PRAGMA trusted_schema = OFF; PRAGMA wal_autocheckpoint = 0;"
    f"PRAGMA journal_size_limit = {_LOG_BYTES}"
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


def checkpoint(path: Path, holder: sqlite3.Cursor) -> bool:
    """Copy the log into the database while `holder` keeps writers out. True if all of it went."""
    holder.execute("BEGIN IMMEDIATE")
    try:
        with closing(connect(path, "mode=rw")) as copier:
            busy, frames, copied = copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchone()
    finally:
        holder.execute("ROLLBACK")
    return not busy and frames == copied


def checkpoint_if_due(path: Path, holder: sqlite3.Cursor) -> None:
    # The commit before this stands whatever happens, and the next writer tries again.
    with suppress(OSError, sqlite3.Error):
        if os.stat(f"{path}-wal").st_size > _LOG_BYTES:  # noqa: PTH116 - it runs at every commit
            checkpoint(path, holder)


def empty_log(path: Path) -> bool:
    """Leave no older copy of any page in the log. False if a reader or a writer was in the way."""
    # `psow` keeps a commit from being padded with more frames.
    with closing(connect(path, "mode=rw&psow=1")) as connection:
        try:
            if not checkpoint(path, connection.cursor()):
                return False
            # The first write after a whole checkpoint starts the log afresh. This one is one page.
            connection.executescript("PRAGMA journal_size_limit = 0; PRAGMA user_version = 0")
        except sqlite3.OperationalError as error:
            if primary_code(error) != sqlite3.SQLITE_BUSY:
                raise
            return False
        frame: int = _FRAME_HEADER_BYTES + connection.execute("PRAGMA page_size").fetchone()[0]
        return beside(path, "-wal").stat().st_size <= _LOG_HEADER_BYTES + frame


@contextmanager
def building(draft: Path, folder: Path) -> Iterator[sqlite3.Connection]:
    """A new database, which goes into `draft` when the block ends.

    SQLite opens files only by name. So it works in one in `folder` that loses its name once open.
    """
    with ExitStack() as naming, ExitStack() as stack:
        scratch = naming.enter_context(draft_folder(folder)) / "scratch"
        built = stack.enter_context(scratch.open("w+b", buffering=0))
        connection = stack.enter_context(closing(connect(scratch, "mode=rw")))
        connection.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
        connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN")
        if os.name != "nt":
            naming.close()
        yield connection
        connection.commit()
        connection.close()
        with draft.open("wb") as file:
            # From the end, so that the two together take no more room than one.
            for start in reversed(range(0, built.seek(0, os.SEEK_END), _MOVE_BYTES)):
                file.seek(built.seek(start))
                file.write(built.readall())
                built.truncate(start)
            file.seek(_WAL_MODE_AT)
            file.write(_WAL_MODE)


def _revision(path: Path) -> dict[Path, tuple[int, ...]]:
    """What any write changes: the size and time of the file, and of its log unless empty."""
    revision: dict[Path, tuple[int, ...]] = {}
    for file in (path, beside(path, "-wal")):
        with suppress(FileNotFoundError):
            if (status := file.stat()).st_size:
                revision[file] = (status.st_ino, status.st_size, status.st_mtime_ns)
    return revision


class Pool:
    """As many connections to an existing file as there are transactions at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._idle: list[sqlite3.Connection] = []
        self._is_closed = False

    def take(self) -> sqlite3.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            # Unlike `mode=ro`, this removes its side files when the last connection closes.
            return connect(self._path, "mode=rw")

    def give_back(self, connection: sqlite3.Connection) -> None:
        connection.rollback()
        self._idle.append(connection)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        self._is_closed = True
        with suppress(IndexError):
            while True:
                self._idle.pop().close()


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
