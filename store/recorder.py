"""The eventsourcing recorder of a ledger, whichever database is behind it.

It chains each event to its stream, adds it to the tree and signs the root, all in one transaction.
That transaction also reads the log before it writes, so the application opens it, and passes it to
`save` as `tip`.
"""

import logging
import os
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from io import BytesIO
from typing import Any, NoReturn
from uuid import UUID

from eventsourcing.persistence import (
    ApplicationRecorder,
    IntegrityError,
    Notification,
    StoredEvent,
)

from evalledger.domain import streams
from evalledger.domain.entries import (
    SALT_SIZE,
    Head,
    check_content_size,
    commitment,
    format_entry,
    header,
)
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.keys import SigningKey
from evalledger.domain.proofs.merkle import leaf_hash
from evalledger.store.clock import now
from evalledger.store.tables import LOWEST_STORED_LEVEL, EventRow, Mark, Tables
from evalledger.store.tip import Extent, Tip, turns_in

# A large import is one commit, and other writers wait for it.
LOCK_TIMEOUT_SECONDS = 600
PURGE_PATIENCE_SECONDS = 10.0

logger = logging.getLogger("evalledger")


def with_salt(content: bytes) -> bytes:
    check_content_size(content)
    return os.urandom(SALT_SIZE) + content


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

    def insert_events(self, stored_events: Sequence[Any], **kwargs: Any) -> None:
        """Chain `Unchained` events onto `tip`.

        No IDs are returned, since the event store would then make two more objects of each event.
        """
        if not stored_events:
            return
        tip: Tip = kwargs["tip"]
        time = now().encode()
        moved: dict[str, tuple[int, bytes]] = {}
        events, contents = [], []
        salt = BytesIO(os.urandom(SALT_SIZE * len(stored_events))).read
        for number, stored in enumerate(stored_events, tip.frontier.size + 1):
            stream, position, topic = stored.originator_id, stored.originator_version, stored.topic
            last, previous = moved.get(stream) or tip.heads[stream]
            if position != last + 1:
                raise IntegrityError(f"{stream} ends at {last}, and cannot take {position}")
            committed = None
            if stored.content is not None:
                check_content_size(stored.content)
                salted = salt(SALT_SIZE) + stored.content
                committed = commitment(salted)
                contents.append((number, salted))
            start = header(stream, position, topic, previous, committed)
            state = format_entry(start, time, stored.state)
            leaf = leaf_hash(state)
            moved[stream] = (position, leaf)
            events.append((number, stream, position, topic, state, leaf))

        self.insert_chained(tip, events, contents)
        if streams.ERASURES in moved:
            tip.tables.add_mark(Mark("erased", tip.frontier.size))
        for stream, head in moved.items():
            tip.growth.bases.setdefault(stream, tip.heads[stream])
            tip.heads[stream] = Head(*head)

    def insert_chained(
        self, tip: Tip, events: list[EventRow], contents: list[tuple[int, bytes]]
    ) -> None:
        tip.tables.insert("stored_events", events)
        tip.tables.insert("contents", contents)
        nodes = [
            (level, number, node)
            for level, first, hashes in tip.frontier.extend([event[-1] for event in events])
            if level >= LOWEST_STORED_LEVEL
            for number, node in enumerate(hashes, first)
        ]
        tip.tables.insert("tree_nodes", nodes)
        tip.growth.add(turns_in(events, events[0][0]))
        tip.growth.end = Extent(tip.frontier.size, tip.frontier.root())

    def sign(self, tip: Tip, key: SigningKey) -> Checkpoint:
        checkpoint = Checkpoint.sign(*tip.growth.end, key)
        tip.tables.set_checkpoint(checkpoint.note)
        return checkpoint

    def select_events(
        self,
        originator_id: UUID | str,
        *,
        gt: int | None = None,
        lte: int | None = None,
        desc: bool = False,
        limit: int | None = None,
    ) -> Sequence[StoredEvent]:
        with self.reading() as tables:
            rows = tables.stream_events(str(originator_id), gt, lte, desc, limit)
        return [StoredEvent(*row[1:5]) for row in rows]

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
        after = (start or 0) - inclusive_of_start
        with nullcontext(tables) if tables else self.reading() as source:
            return [Notification(*row) for row in source.notifications(after, stop, topics, limit)]

    def max_notification_id(self) -> int | None:
        with self.reading() as tables:
            return next((row[2] for row in tables.head()), None)

    def subscribe(self, gt: int | None = None, topics: Sequence[str] = ()) -> NoReturn:
        raise NotImplementedError("as on any SQLite recorder, poll the notification log instead")
