"""Pinned documents and datasets, read back from the evidence with their digests recomputed."""

from collections.abc import Iterator
from typing import Any

from evalledger.domain import streams
from evalledger.domain.documents import digest
from evalledger.domain.entries import Entry, content_size
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import CasePinned, CaseRestored, Pinned
from evalledger.domain.evidence import Evidence
from evalledger.domain.model import Model
from evalledger.domain.paging import buffered
from evalledger.domain.pins import (
    PUBLIC_KINDS,
    Dataset,
    DatasetHasher,
    Document,
    Pin,
    Row,
    base_of,
    names_in,
    new_row,
    parse_header,
)


class PinRecord(Model):
    kind: str
    name: str
    version: str
    digest: str
    cases: int | None
    base: Pin | None
    pinned_at: str

    @property
    def pin(self) -> Pin:
        return Pin.model_validate(self.model_dump(include=set(Pin.model_fields)))


def pin_record(entry: Entry) -> PinRecord:
    event = entry.event_of(Pinned)
    time = str(entry.member("time"))
    return PinRecord(**vars(event.pin), cases=event.cases, base=event.base, pinned_at=time)


def list_pins(evidence: Evidence) -> list[PinRecord]:
    firsts = map(evidence.first, evidence.streams(streams.PINS))
    return [pin_record(entry) for entry in firsts if entry]


def _pinned(evidence: Evidence, pin: Pin) -> tuple[Entry, Pinned]:
    entry = evidence.first(pin.stream)
    if entry is None:
        raise EvidenceError("MISSING_PIN", f"the {pin.kind} {pin} is named, but was never pinned")
    event = entry.event_of(Pinned)
    if event.pin != pin:
        raise _wrong_digest(pin, event.pin.digest)
    if entry.salted is None:
        evidence.excuse(entry)
    return entry, event


def _wrong_digest(pin: Pin, found: str) -> EvidenceError:
    return EvidenceError("WRONG_DIGEST", f"{pin} should hash to {pin.digest}, and gives {found}")


def read_document(evidence: Evidence, pin: Pin) -> Document:
    entry, _ = _pinned(evidence, pin)
    if entry.salted is None:
        if pin.kind in PUBLIC_KINDS:
            raise EvidenceError("CONTENT_MISSING", f"the {pin.kind} {pin} is left out")
        return Document(pin, None)
    body = entry.content()
    try:
        found = digest(body)
    except InputError as error:
        raise EvidenceError("BAD_CONTENT", f"{pin}: {error}") from error
    if found != pin.digest:
        raise _wrong_digest(pin, found)
    return Document(pin, body)


class DatasetReader:
    """Streams a pinned dataset. Once `rows` is exhausted, every row it gave is verified.

    The digest can be recomputed only from all the cases. With any of them `absent`, the others are
    bound only by their signed commitments, which are the writer's word.
    """

    def __init__(self, evidence: Evidence, pin: Pin) -> None:
        self.pin = pin
        self._evidence = evidence
        entry, self._event = _pinned(evidence, pin)
        self.base = self._event.base
        self._hasher = DatasetHasher({})
        self.header = self._checked_header(entry)
        self.absent = 0
        self.digest_recomputed = False
        self.rows = buffered(self._read(), lambda row: len(row.body or b""))

    def _checked_header(self, entry: Entry) -> dict[str, Any] | None:
        if entry.body is None:
            # `erase` never takes one, and without it the cases would be bound to no digest.
            if self._evidence.excuse(entry) == "erased":
                raise EvidenceError("CONTENT_MISSING", f"the header of {self.pin} is gone")
            return None
        try:
            header = parse_header(entry.body)
            self._hasher = DatasetHasher(header)
            if base_of(header) != self.base:
                raise ValueError("it names another base than its pin")
        except (ValueError, AttributeError, RecursionError, InputError) as error:
            raise EvidenceError("BAD_CONTENT", f"the header of {self.pin}: {error}") from error
        return header

    def _check_names(self, row: Row) -> None:
        """The digest covers a case's text, so its event must say what that text says."""
        try:
            if names_in(row.parse(), has_base=self.base is not None) != (row.id, row.base_case):
                raise ValueError("its text names another case")
        except (ValueError, InputError) as error:
            raise EvidenceError("BAD_CONTENT", f"{row.id} of {self.pin}: {error}") from error

    def finish(self) -> int:
        """Verify the rows that are left. Returns how many cases the dataset has."""
        for _ in self.rows:
            pass
        return self._event.cases or 0

    def _restored(self) -> dict[str, bytes]:
        """The cases that came back after an erasure, whose events follow all the others."""
        last = self._evidence.last(self.pin.stream)
        if last is None or not last.is_a(CaseRestored):
            return {}
        restored = {}
        for entry in self._evidence.read(self.pin.stream):
            if entry.is_a(CaseRestored) and entry.body is not None:
                restored[entry.event_of(CaseRestored).case] = entry.body
        return restored

    def _read(self) -> Iterator[Row]:
        hasher, count, cases = self._hasher, 0, self._event.cases
        restored = self._restored()
        entries = buffered(self._evidence.read(self.pin.stream), content_size)
        next(entries)
        for entry in entries:
            if (body := entry.body) is None:
                self._evidence.excuse(entry)
            if count == cases and entry.is_a(CaseRestored):
                continue
            event = entry.event_of(CasePinned)
            count += 1
            body = restored.pop(event.case, None) if body is None else body
            row = new_row((event.case, body, event.base_case))
            if body is None:
                self.absent += 1
            else:
                self._check_names(row)
                hasher.add(body)
            yield row
        if restored:
            problem = f"{min(restored)} of {self.pin} is restored, and was never erased"
            raise EvidenceError("BAD_CONTENT", problem)
        if count != cases:
            raise EvidenceError(
                "MISSING_EVENT", f"{self.pin} has {count} of its {self._event.cases} cases"
            )
        self.digest_recomputed = self.header is not None and not self.absent
        if self.digest_recomputed and hasher.digest() != self.pin.digest:
            raise _wrong_digest(self.pin, hasher.digest())


def read_dataset(evidence: Evidence, pin: Pin) -> Dataset:
    reader = DatasetReader(evidence, pin)
    return Dataset(pin, reader.header or {}, list(reader.rows), reader.base)
