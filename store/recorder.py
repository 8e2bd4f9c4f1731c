"""What a ledger adds to an eventsourcing recorder, whichever database is behind it.

A commit reads the tree before it writes, so it cannot be one stock `insert_events` call. The
application opens the transaction and hands it to the recorder.
"""

import logging
import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from eventsourcing.persistence import ApplicationRecorder, Notification

from evalledger.domain.errors import EvidenceError, InputError, UnavailableError
from evalledger.domain.events import EVENT_TYPES
from evalledger.store.tables import Tables

# A large import is one commit, and other writers wait for it.
LOCK_TIMEOUT_SECONDS = 600
PURGE_PATIENCE_SECONDS = 10.0
NOT_PERMITTED = "NOT_PERMITTED"
_POSTGRES = ("postgresql://", "postgres://")
# Taken for a folder's name, a mistyped URL would be printed, and `init` would create it.
_MEANT_FOR_A_DATABASE = re.compile(r"://|postgres(?:ql)?:|:[^/\\]*@|password\s*=", re.IGNORECASE)

logger = logging.getLogger("evalledger")


class CommitInDoubt(UnavailableError):
    """The database was asked to commit, and whether it did is not known.

    It `can_be_settled` where the next transaction is sure to see the outcome.
    """

    def __init__(self, location: str, cause: str, *, can_be_settled: bool = False) -> None:
        super().__init__(
            "COMMIT_IN_DOUBT",
            f"the write to {location} was not confirmed, and may have been recorded: {cause}",
            "The ledger is whole either way. See `evalledger runs` or `log` before repeating it.",
        )
        self.can_be_settled = can_be_settled


class LedgerRecorder(ApplicationRecorder):
    #: Names the place of the ledger, for messages and for the home folder. It holds no secret.
    location: str
    #: A backup is a file that is read and never written.
    is_backup = False

    @abstractmethod
    def reading(self) -> AbstractContextManager[Tables]:
        """A transaction that sees one state throughout, and creates nothing."""

    @abstractmethod
    def writing(self) -> AbstractContextManager[Tables]:
        """A transaction that excludes other writers from its start, and is durable at its end."""

    @abstractmethod
    def creating(self) -> AbstractContextManager[Tables]:
        """A transaction on new, empty tables. The ledger exists only once it has ended."""

    @abstractmethod
    def _scrub(self, patience: float) -> bool:
        """Clear deleted rows out of the files. Returns False if this user may not."""

    @abstractmethod
    def close(self) -> None: ...

    def purge(self, *, wait: bool = True) -> None:
        """Remove what deleted content left behind in the database's files."""
        with self.reading() as tables:
            pending = [mark for mark in tables.marks() if mark.kind == "erased"]
        if not pending:
            return
        if self._scrub(PURGE_PATIENCE_SECONDS if wait else 0):
            with self.writing() as tables:
                for mark in pending:
                    tables.drop_mark(mark)
        elif wait:
            logger.warning(
                "The text can no longer be read, but stays in the server's files until the "
                "tables' owner writes to the ledger or runs `evalledger rebuild`."
            )

    def insert_events(self, stored_events: Sequence[Any], **kwargs: Any) -> Sequence[int]:
        """Insert `EventRow`s in the open transaction, which is passed as `tables`."""
        kwargs["tables"].insert("stored_events", stored_events)
        return range(stored_events[0][0], stored_events[-1][0] + 1)

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
        tables: Tables | None = None,
    ) -> Sequence[Notification]:
        """The notification log, as the open transaction `tables` sees it if one is given."""
        conditions = [f"notification_id {'>=' if inclusive_of_start else '>'} {int(start or 0)}"]
        if stop is not None:
            conditions.append(f"notification_id <= {int(stop)}")
        if topics:
            # Written out from the fixed table, because a partial index needs to see the values.
            names = " OR ".join(f"topic = '{EVENT_TYPES[topic].topic}'" for topic in topics)
            conditions.append(f"({names})")
        with nullcontext(tables) if tables else self.reading() as source:
            rows = source.query(
                "SELECT originator_id, originator_version, topic, state, notification_id"
                f" FROM stored_events WHERE {' AND '.join(conditions)}"
                f" ORDER BY notification_id LIMIT {int(limit)}"
            )
        return [Notification(*row) for row in rows]


def open_recorder(location: str) -> LedgerRecorder:
    """Touches nothing until a transaction begins. `location` on the result is safe to show."""
    if location.startswith(_POSTGRES):
        if not (find_spec("psycopg") and find_spec("psycopg_pool")):
            raise UnavailableError(
                "MISSING_EXTRA",
                "a ledger on PostgreSQL needs psycopg, which is not installed",
                "Install evalledger with its `postgres` extra.",
            )
        from evalledger.store.postgres import PostgresLedgerRecorder

        return PostgresLedgerRecorder(location)
    if not location or _MEANT_FOR_A_DATABASE.search(location):
        raise bad_location("the ledger is neither a folder nor a postgresql:// URL")
    from evalledger.store.sqlite import SQLiteLedgerRecorder

    return SQLiteLedgerRecorder(Path(location))


def bad_location(problem: str) -> InputError:
    return InputError(
        "BAD_LOCATION",
        problem,
        "A URL reads postgresql://USER@HOST:PORT/DATABASE?schema=NAME, with any @ / ? & % or space "
        "inside a part percent-encoded. A password is best left to ~/.pgpass or PGPASSWORD.",
    )


def no_ledger(location: str) -> InputError:
    return InputError(
        "NO_LEDGER",
        f"there is no ledger at {location}",
        "Create one with `evalledger init`, or name another with --ledger.",
    )


def ledger_exists(location: str) -> InputError:
    return InputError(
        "LEDGER_EXISTS",
        f"there is already a ledger at {location}",
        "Use it as it is, or name another place.",
    )


def damaged_database(cause: object) -> EvidenceError:
    return EvidenceError(
        "DATABASE_DAMAGED", f"the ledger's database is damaged: {cause}", "Restore a backup."
    )


def not_permitted(location: str, cause: object) -> UnavailableError:
    return UnavailableError(
        NOT_PERMITTED,
        f"cannot do that to the ledger at {location}: {cause}",
        "Check its permissions, or the role's grants. Reading needs no right to write.",
    )


def purge_pending(cause: str = "a reader still holds the old pages") -> UnavailableError:
    return UnavailableError(
        "PURGE_PENDING",
        f"the erasure is recorded, but the text is still in the database's files: {cause}",
        "The next write finishes it, as does `evalledger rebuild`.",
    )
