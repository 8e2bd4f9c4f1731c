"""What a ledger adds to an eventsourcing recorder, whichever database is behind it.

A commit reads the tree before it writes, so it cannot be one stock `insert_events` call. The
application opens the transaction and hands it to the recorder.
"""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from eventsourcing.persistence import ApplicationRecorder, Notification

from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import EVENT_TYPES
from evalledger.store.tables import Tables


class LedgerRecorder(ApplicationRecorder):
    #: Names the place of the ledger, for messages and for the home folder. It holds no secret.
    location: str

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
    def purge(self) -> None:
        """Remove what deleted content left behind in the database's files."""

    @abstractmethod
    def close(self) -> None: ...

    def insert_events(self, stored_events: Sequence[Any], **kwargs: Any) -> Sequence[int]:
        """Insert `EventRow`s in the open transaction, which is passed as `tables`."""
        kwargs["tables"].insert("stored_events", stored_events)
        return range(stored_events[0].id, stored_events[-1].id + 1)

    def select_notifications(
        self,
        start: int | None,
        limit: int,
        stop: int | None = None,
        topics: Sequence[str] = (),
        *,
        inclusive_of_start: bool = True,
    ) -> Sequence[Notification]:
        conditions = [f"notification_id {'>=' if inclusive_of_start else '>'} {int(start or 0)}"]
        if stop is not None:
            conditions.append(f"notification_id <= {int(stop)}")
        if topics:
            # Written out from the fixed table, because a partial index needs to see the values.
            names = " OR ".join(f"topic = '{EVENT_TYPES[topic].topic}'" for topic in topics)
            conditions.append(f"({names})")
        with self.reading() as tables:
            rows = tables.query(
                "SELECT originator_id, originator_version, topic, state, notification_id"
                f" FROM stored_events WHERE {' AND '.join(conditions)}"
                f" ORDER BY notification_id LIMIT {int(limit)}"
            )
        return [Notification(*row) for row in rows]


def open_recorder(location: str) -> LedgerRecorder:
    """Touches nothing until a transaction begins."""
    from evalledger.store.sqlite import SQLiteLedgerRecorder

    return SQLiteLedgerRecorder(Path(location))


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
