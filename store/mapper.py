"""Between events and what a recorder stores, by a fixed table of names.

The stock mapper would import whatever class a row names.
"""

from typing import Any, NamedTuple

from eventsourcing.persistence import Mapper, StoredEvent

from evalledger.domain.entries import Entry, Formatted, format_data
from evalledger.domain.events import Event


class Placed(NamedTuple):
    """An event at its position in a stream, which is what eventsourcing saves."""

    originator_id: str
    originator_version: int
    event: Event | Formatted
    content: bytes | None = None


class Unchained(StoredEvent):
    """Its `state` is the event's data alone. The recorder adds the header, and salts `content`."""

    content: bytes | None

    def __init__(self, placed: Placed) -> None:
        # The frozen base class would take three times as long to set these.
        fields = self.__dict__
        fields["originator_id"], fields["originator_version"], event, fields["content"] = placed
        fields["topic"], fields["state"] = event.topic, format_data(event)


class LedgerMapper(Mapper[str]):
    def to_stored_event(self, domain_event: Any) -> Unchained:
        return Unchained(domain_event)

    def to_domain_event(self, stored_event: StoredEvent) -> Placed:
        """It is not verified, and has no content. Evidence is read through a snapshot."""
        stream, position = str(stored_event.originator_id), stored_event.originator_version
        entry = Entry(stream, position, stored_event.topic, stored_event.state, None)
        return Placed(stream, position, entry.event())
