"""The ledger's tables and every query on them, in the SQL that both databases share.

Nothing read here is verified. An event's notification ID is its index in the tree plus one, and the
writer assigns it, because a database's own counter can skip or reuse numbers.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, Literal, NamedTuple

from evalledger.domain.entries import FORMAT
from evalledger.domain.events import EVENT_TYPES, Pinned, RunStarted

PAGE_SIZE = 512
# Lower nodes are hashed from their leaves when needed, which saves seven rows in eight.
LOWEST_STORED_LEVEL = 4

Rows = list[tuple[Any, ...]]


# eventsourcing's notification (ID, stream, position, name and state), then the event's leaf hash.
EventRow = tuple[int, str, int, str, bytes, bytes]


class Mark(NamedTuple):
    """Housekeeping for later writers. It is unsigned, is not evidence, and is not copied.

    At `size` events, content was `erased` and may still be in the files, or the ledger was `copied`
    or `moved` to `place`. While someone is `writing` the run `place`, its `size` keeps changing.
    """

    kind: Literal["erased", "copied", "moved", "writing"]
    size: int
    place: str = ""


def create_statements(blob: str, number: str, keyed: str = "") -> list[str]:
    """`keyed` is the option for tables that are always read by their key."""
    return [
        f"CREATE TABLE ledger_head (format {number} NOT NULL, checkpoint {blob} NOT NULL)",
        f"""CREATE TABLE stored_events (
            notification_id {number} PRIMARY KEY,
            originator_id TEXT NOT NULL,
            originator_version {number} NOT NULL,
            topic TEXT NOT NULL,
            state {blob} NOT NULL,
            hash {blob} NOT NULL,
            UNIQUE (originator_id, originator_version))""",
        f"""CREATE INDEX stream_starts ON stored_events (topic, notification_id)
            WHERE topic = '{RunStarted.topic}' OR topic = '{Pinned.topic}'""",
        f"CREATE TABLE contents (notification_id {number} PRIMARY KEY, salted {blob} NOT NULL)",
        f"""CREATE TABLE tree_nodes (
            level {number}, number {number}, hash {blob} NOT NULL,
            PRIMARY KEY (level, number)) {keyed}""",
        f"CREATE TABLE marks (kind TEXT NOT NULL, size {number} NOT NULL, place {blob} NOT NULL)",
    ]


# The tables whose loss or change is damage, with the types of their columns.
EVIDENCE: dict[str, dict[str, type]] = {
    "ledger_head": {"format": int, "checkpoint": bytes},
    "stored_events": {
        "notification_id": int,
        "originator_id": str,
        "originator_version": int,
        "topic": str,
        "state": bytes,
        "hash": bytes,
    },
    "contents": {"notification_id": int, "salted": bytes},
    "tree_nodes": {"level": int, "number": int, "hash": bytes},
}
# A ledger takes the present format with its first new event, so that older readers stand back.
SET_CHECKPOINT = f"UPDATE ledger_head SET format = {FORMAT}, checkpoint = ?"
# What each database is told to refuse.
APPEND_ONLY = {
    "stored_events": ("UPDATE", "DELETE"),
    "tree_nodes": ("UPDATE", "DELETE"),
    "contents": ("UPDATE",),
}


def select_head(checkpoint: str) -> str:
    highest_id = "(SELECT max(notification_id) FROM stored_events)"
    return f"SELECT format, {checkpoint}, {highest_id} FROM ledger_head"


def insertion(table: str, rows: Sequence[tuple[Any, ...]]) -> tuple[str, list[Any]]:
    """What follows INSERT in one statement for all the rows, and its parameters."""
    values = ",".join([f"({','.join('?' * len(rows[0]))})"] * len(rows))
    return f"INTO {table} VALUES {values}", list(chain(*rows))


def _between(column: str, after: int | None, last: int | None) -> str:
    bounds = [(f"{column} > ?", after), (f"{column} <= ?", last)]
    return " AND ".join(sql for sql, bound in bounds if bound is not None) or "TRUE"


def _given(*bounds: int | None) -> list[int]:
    return [bound for bound in bounds if bound is not None]


class Tables(ABC):
    """One open transaction."""

    @abstractmethod
    def query(self, sql: str, *parameters: Any) -> Rows:
        """Run a statement whose parameters are written `?`."""

    @abstractmethod
    def insert(self, table: str, rows: Sequence[tuple[Any, ...]]) -> None: ...

    @abstractmethod
    def as_bytes(self, column: str) -> str:
        """An expression that gives bytes or NULL, whatever was put in the column."""

    def head(self) -> Rows:
        """The format and checkpoint, with the highest notification ID."""
        return self.query(select_head(self.as_bytes("checkpoint")))

    def set_checkpoint(self, note: bytes) -> None:
        self.query(SET_CHECKPOINT, note)

    def _events(self, clause: str, *parameters: Any) -> Rows:
        """Rows of index, stream, position, name, state, hash and salted content."""
        return self.query(
            "SELECT e.notification_id - 1, originator_id, originator_version, topic,"
            f" coalesce({self.as_bytes('state')}, ?), coalesce({self.as_bytes('hash')}, ?),"
            f" {self.as_bytes('salted')} FROM stored_events e"
            f" LEFT JOIN contents c ON c.notification_id = e.notification_id {clause}",
            b"",
            b"",
            *parameters,
        )

    def pages(self, after: int | None = None, last: int | None = None) -> Iterator[Rows]:
        """The rows in commit order: all, or those after one notification ID and up to another."""
        while page := self._events(
            f"WHERE {_between('e.notification_id', after, last)}"
            f" ORDER BY e.notification_id LIMIT {PAGE_SIZE}",
            *_given(after, last),
        ):
            yield page
            after = page[-1][0] + 1

    def notifications(
        self, after: int, last: int | None, topics: Sequence[str], limit: int
    ) -> Rows:
        # Written out from the fixed table, because a partial index needs to see the values.
        names = " OR ".join(f"topic = '{EVENT_TYPES[topic].topic}'" for topic in topics)
        return self.query(
            "SELECT originator_id, originator_version, topic, state, notification_id"
            f" FROM stored_events WHERE {_between('notification_id', after, last)}"
            f" AND ({names or 'TRUE'}) ORDER BY notification_id LIMIT {int(limit)}",
            *_given(after, last),
        )

    def stream_events(
        self, stream: str, after: int | None, last: int | None, newest: bool, limit: int | None
    ) -> Rows:
        return self._events(
            f"WHERE originator_id = ? AND {_between('originator_version', after, last)}"
            f" ORDER BY originator_version {'DESC' if newest else 'ASC'}"
            + ("" if limit is None else f" LIMIT {int(limit)}"),
            stream,
            *_given(after, last),
        )

    def stream_rows(self, stream: str, last: int) -> Iterator[tuple[Any, ...]]:
        for after in range(0, last, PAGE_SIZE):
            yield from self.stream_events(stream, after, min(after + PAGE_SIZE, last), False, None)

    def stream_end(self, stream: str, *, last: bool) -> Rows:
        return self.stream_events(stream, None, None, last, 1)

    def event_at(self, index: int) -> Rows:
        return self._events("WHERE e.notification_id = ?", index + 1)

    def nodes(self, level: int, first: int, count: int) -> list[bytes]:
        """Stored hashes from one level, which is 0 or at least `LOWEST_STORED_LEVEL`."""
        column = f"coalesce({self.as_bytes('hash')}, ?)"
        if level == 0:
            sql = f"""SELECT {column} FROM stored_events
                WHERE notification_id > ? AND notification_id <= ? ORDER BY notification_id"""
        else:
            sql = f"""SELECT {column} FROM tree_nodes
                WHERE level = {level} AND number >= ? AND number < ? ORDER BY number"""
        return [row[0] for row in self.query(sql, b"", first, first + count)]

    def stray_contents(self, size: int) -> int:
        sql = "SELECT count(*) FROM contents WHERE notification_id {} ?"
        return int(self.query(sql.format("<"), 1)[0][0] + self.query(sql.format(">"), size)[0][0])

    def delete_content(self, stream: str, position: int) -> None:
        self.query(
            "DELETE FROM contents WHERE notification_id = (SELECT notification_id"
            " FROM stored_events WHERE originator_id = ? AND originator_version = ?)",
            stream,
            position,
        )

    def marks(self) -> list[Mark]:
        rows = self.query(f"SELECT kind, size, {self.as_bytes('place')} FROM marks")
        return [Mark(kind, size, place.decode(errors="replace")) for kind, size, place in rows]

    def add_mark(self, mark: Mark) -> None:
        self.insert("marks", [(mark.kind, mark.size, mark.place.encode(errors="replace"))])

    def drop_mark(self, mark: Mark) -> None:
        self.query("DELETE FROM marks WHERE kind = ? AND size = ?", mark.kind, mark.size)
