"""An event as bytes, and the hash chain through a stream.

An event is serialised once. Those bytes are what is stored, hashed and exported:

    {"format":F,"stream":S,"position":N,"name":T,"prev":H,"content":C,"time":...,"data":{...}}

Positions count from 1. `prev` is the hex leaf hash of the stream's previous event, or 64 zeros.
`content` is null, or the hex SHA-256 of the *salted content*: 16 random bytes, then one line of
JSON. The members up to `content` have one spelling, so checking the chain parses nothing. `F` is
the format that the event was written under, and a stream may go on in a later one.
"""

from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import Any, NamedTuple, TypeVar

import orjson
from pydantic import ValidationError

from evalledger.domain.documents import parse_content
from evalledger.domain.errors import EvidenceError, InputError, UnavailableError
from evalledger.domain.events import EVENT_TYPES, Event
from evalledger.domain.format1 import RETIRED_EVENTS
from evalledger.domain.metrics import spelt
from evalledger.domain.model import describe, maker
from evalledger.domain.paging import in_pages
from evalledger.domain.proofs.merkle import HASH_SIZE, leaf_hash

FORMAT = 2
MAX_EVENT_BYTES = 65_535
MAX_CONTENT_BYTES = 64 * 2**20
SALT_SIZE = 16
NO_PREVIOUS = bytes(HASH_SIZE)
VERIFY_HINT = "Run `evalledger verify` to list all the damage, then restore a backup."

_DATA = b'","data":'
_OPENINGS = tuple(b'{"format":%d,' % number for number in range(FORMAT, 0, -1))
_OPENING_SIZE = len(_OPENINGS[0])
_READABLE = EVENT_TYPES | RETIRED_EVENTS

EventT = TypeVar("EventT", bound=Event)


class Draft(NamedTuple):
    """An event on its way into a stream, with the unsalted content that it will commit to."""

    stream: str
    event: Event
    content: bytes | None = None


new_draft = maker(Draft)


class Formatted(NamedTuple):
    """An event as `format_data` gave it, which is all that storing it needs."""

    topic: str
    data: bytes


class Head(NamedTuple):
    """The last event of a stream."""

    position: int = 0
    hash: bytes = NO_PREVIOUS


def commitment(salted: bytes) -> str:
    return sha256(salted).hexdigest()


def header(stream: str, position: int, name: str, previous: bytes, content: str | None) -> bytes:
    """The bytes that a new event in this place starts with."""
    content = "null" if content is None else f'"{content}"'
    return (
        f'{{"format":{FORMAT},"stream":"{stream}","position":{position},"name":"{name}",'
        f'"prev":"{previous.hex()}","content":{content},'
    ).encode()


def has_header(
    state: bytes, stream: str, position: int, name: str, previous: bytes, content: str | None
) -> bool:
    """Whether a stored event starts as one in this place must, in any format that is known."""
    start = header(stream, position, name, previous, content)
    return state.startswith(start) or (
        state.startswith(_OPENINGS) and state.startswith(start[_OPENING_SIZE:], _OPENING_SIZE)
    )


def _plain(value: object) -> object:
    return spelt(value) if isinstance(value, float) else value.__dict__


def format_data(event: Event | Formatted) -> bytes:
    if type(event) is Formatted:
        return event.data
    try:
        return orjson.dumps(event.__dict__, default=_plain)
    except orjson.JSONEncodeError as error:
        raise InputError("BAD_EVENT", f"cannot record {event.topic}: {error}") from error


def format_entry(start: bytes, time: bytes, data: bytes) -> bytes:
    """The stored bytes of an event, from its `header` and its `format_data`."""
    state = b'%b"time":"%b","data":%b}' % (start, time, data)
    if len(state) > MAX_EVENT_BYTES:
        raise InputError(
            "EVENT_TOO_LARGE",
            f"a {orjson.loads(state)['name']} event would take {len(state):,} bytes, "
            f"over {MAX_EVENT_BYTES:,}",
            "Use fewer checks, or shorter names and settings.",
        )
    return state


def check_content_size(content: bytes) -> None:
    if len(content) > MAX_CONTENT_BYTES:
        raise InputError(
            "CONTENT_TOO_LARGE",
            f"one output, case or document takes {len(content):,} bytes",
            f"The limit is {MAX_CONTENT_BYTES:,}.",
        )


def check_storable(draft: Draft) -> None:
    """Raise now what would otherwise fail the whole commit that `draft` is part of."""
    check_content_size(draft.content or b"")
    start = header(draft.stream, 2**63, draft.event.topic, NO_PREVIOUS, NO_PREVIOUS.hex())
    format_entry(start, b"0000-00-00T00:00:00.000Z", format_data(draft.event))


def format_too_new(what: str, version: object) -> UnavailableError:
    return UnavailableError(
        "NEWER_FORMAT",
        f"{what} has format {version}, and this evalledger reads format {FORMAT}",
        "Upgrade evalledger.",
    )


class Entry(NamedTuple):
    """An event as stored. `salted` is None where there is no content, or it is not at hand."""

    stream: str
    position: int
    name: str
    state: bytes
    salted: bytes | None

    @property
    def place(self) -> str:
        return f"{self.name} at position {self.position} of {self.stream}"

    @property
    def body(self) -> bytes | None:
        return None if self.salted is None else self.salted[SALT_SIZE:]

    @property
    def time(self) -> str:
        start = self.state.find(b'"time":"') + 8
        return self.state[start : self.state.find(b'"', start)].decode(errors="replace")

    def is_a(self, *event_types: type[Event]) -> bool:
        """Whether it is one of these events, in any version."""
        kind = self.name.partition(".")[0]
        return any(each.topic.partition(".")[0] == kind for each in event_types)

    @property
    def commits_to_content(self) -> bool:
        # The member after `prev`; no stream or event name can hold a quote.
        return self.state.partition(b'"content":')[2][:4] != b"null"

    def content(self) -> Any:
        """The content as a JSON value, or None where it is not at hand."""
        try:
            return None if self.salted is None else parse_content(self.salted[SALT_SIZE:])
        except ValueError as error:
            raise EvidenceError("BAD_CONTENT", f"the content of {self.place}: {error}") from error

    def member(self, name: str) -> Any:
        """One top-level member of the stored bytes, such as `time`."""
        try:
            return orjson.loads(self.state)[name]
        except (ValueError, KeyError, TypeError) as error:
            raise EvidenceError("BAD_EVENT", f"{self.place} is malformed", VERIFY_HINT) from error

    def event(self) -> Event:
        _, _, name, state, _ = self
        if (event_type := _READABLE.get(name)) is None:
            raise UnavailableError(
                "NEWER_FORMAT", f"{self.place} is unknown to this evalledger", "Upgrade evalledger."
            )
        data = state.partition(_DATA)[2][:-1]
        try:
            # Straight to the validator, which halves the cost of reading an event.
            event: Event = event_type.__pydantic_validator__.validate_json(data)
        except ValidationError as error:
            raise EvidenceError("BAD_EVENT", f"{self.place}: {describe(error)}") from error
        return event

    def event_of(self, event_type: type[EventT]) -> EventT:
        if not isinstance(event := self.event(), event_type):
            raise EvidenceError("BAD_EVENT", f"expected {event_type.topic}, found {self.place}")
        return event

    def check_link(self, previous: tuple[int, bytes]) -> bool:
        """Raise unless the event follows `previous`. Returns whether its content is absent."""
        stream, position, name, state, salted = self
        before, leaf = previous
        if position != before + 1:
            raise EvidenceError(
                "BROKEN_CHAIN", f"{self.place} follows position {before}", VERIFY_HINT
            )
        found = None if salted is None else commitment(salted)
        if has_header(state, stream, position, name, leaf, found):
            return False
        recorded = self.member("content")
        if not has_header(state, stream, position, name, leaf, recorded):
            raise EvidenceError(
                "BROKEN_CHAIN", f"{self.place} does not follow the event before it", VERIFY_HINT
            )
        if salted is not None:
            raise EvidenceError(
                "CONTENT_CHANGED", f"the content of {self.place} was changed", VERIFY_HINT
            )
        return True


new_entry = maker(Entry)


def content_size(item: tuple[Any, ...]) -> int:
    """Of an entry or a draft, whose last member is its content."""
    return len(item[-1] or b"")


def stored_size(item: tuple[Any, ...]) -> int:
    """The same, with the event's own bytes, which come just before."""
    return len(item[-2]) + len(item[-1] or b"")


def events_in(entries: Iterable[Entry]) -> Iterator[tuple[Event, Entry]]:
    for page in in_pages(entries, content_size):
        yield from zip(list(map(Entry.event, page)), page, strict=True)


def read_chain(
    entries: Iterable[Entry],
    stream: str,
    head: Head,
    excuse: Callable[[Entry], object] | None = None,
) -> Iterator[Entry]:
    """Yield a stream's events, checking each link and that they end at the proven `head`.

    The events are verified only once the iterator is exhausted. `excuse` sees each one whose
    content is absent.
    """
    previous = Head()[:]
    for entry in entries:
        if entry.check_link(previous) and excuse:
            excuse(entry)
        previous = entry.position, leaf_hash(entry.state)
        yield entry
    if previous != head:
        raise EvidenceError(
            "BROKEN_CHAIN", f"{stream} does not end at its signed last event", VERIFY_HINT
        )
