"""Which content leaves the ledger. By default that is the rules, and no text from anyone."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from evalledger.domain import streams
from evalledger.domain.audit import erased_positions
from evalledger.domain.authority import Authority
from evalledger.domain.entries import Entry
from evalledger.domain.errors import InputError
from evalledger.domain.events import CasePinned, Pinned
from evalledger.domain.evidence import Evidence, RunKey
from evalledger.domain.pins import PUBLIC_KINDS, Pin

# By the event's name, less its version.
_KINDS = {
    **dict.fromkeys(("CasePinned", "CaseRestored"), "dataset cases"),
    **dict.fromkeys(("ProviderCalled", "ToolCalled", "OutputRecorded"), "outputs"),
    "ComparatorJudged": "failure details",
}

_MOST_BYTES_HELD = 2**26
_ENTRY_BYTES = 250

#: What events and rules hold, and so cannot be withheld.
ALWAYS_DISCLOSED = (
    "case IDs",
    "slice values",
    "class names",
    "the constants in checks",
    "labels",
    "tags",
    "subjects",
    "the names of suites, datasets, models, artifacts, checks and metrics",
)


@dataclass(frozen=True)
class Disclosure:
    """`content` is everything, and `notes` are people's reasons. `cases` narrows text to those.

    On their own, `cases` disclose the input, output and failure details of those cases.
    """

    failures: bool = False
    content: bool = False
    notes: bool = False
    cases: frozenset[str] = frozenset()

    @property
    def kinds(self) -> set[str]:
        kinds = {"rules"}
        if self.failures:
            kinds.add("failure details")
        if self.content or (self.cases and not self.failures):
            kinds.update(_KINDS.values())
        if self.content and not self.cases:
            kinds.update(("prompts", "dataset headers", "notes"))
        return kinds | {"notes"} if self.notes else kinds


def kind_of(entry: Entry) -> str:
    if entry.stream == streams.TRACES:
        return "traces of erased cases"  # No flag discloses these.
    if entry.name == Pinned.topic:
        kind = entry.event_of(Pinned).pin.kind
        return (
            "rules" if kind in PUBLIC_KINDS else {"dataset": "dataset headers"}.get(kind, "prompts")
        )
    return _kind_named(entry.name)


@lru_cache
def _kind_named(name: str) -> str:
    return _KINDS.get(name.partition(".")[0], "notes")


class Withholding(ABC):
    """Evidence that may lack content, for no worse reason than that it was not disclosed."""

    def __init__(self) -> None:
        self._held: dict[str, list[Entry]] = {}
        self._room = _MOST_BYTES_HELD

    @abstractmethod
    def _read(self, stream: str) -> Iterator[Entry]: ...

    def read(self, stream: str) -> Iterator[Entry]:
        if stream in self._held:
            return iter(self._held[stream])
        return self._holding(stream, self._read(stream))

    def _holding(self, stream: str, entries: Iterator[Entry]) -> Iterator[Entry]:
        """Keep a stream that fits, once it is verified, since it is mostly read several times."""
        held, size = list[Entry](), 0
        for entry in entries:
            yield entry
            size += _ENTRY_BYTES + len(entry.state) + len(entry.salted or b"")
            if size > self._room:
                held.clear()
                yield from entries
                return
            held.append(entry)
        self._held[stream] = held
        self._room -= size

    @cached_property
    def _erased(self) -> dict[str, set[int]]:
        return erased_positions(self.read(streams.ERASURES))

    def excuse(self, entry: Entry) -> str:
        return "erased" if entry.position in self._erased.get(entry.stream, ()) else "withheld"


class Disclosed(Withholding):
    """Evidence as its reader will see it, so that a report cannot show more than its bundle."""

    def __init__(
        self,
        evidence: Evidence,
        disclosure: Disclosure,
        datasets: Iterable[Pin] = (),
        quiet: Container[str] = (),
    ) -> None:
        """The `quiet` streams disclose no text, whatever the others do."""
        super().__init__()
        #: The runs that its reader will have, if not all.
        self.only_runs: Container[str] | None = None
        self._quiet = quiet
        self.checkpoint = evidence.checkpoint
        self._evidence = evidence
        self.disclosure, self.kinds = disclosure, disclosure.kinds
        self._cases = disclosure.cases
        self._base_cases: dict[str, set[str]] = {}
        if self._cases:
            self._follow_cases(datasets)

    def _follow_cases(self, datasets: Iterable[Pin]) -> None:
        """A chosen case needs its base case, and a misspelt one should not pass in silence."""
        unseen = set(self._cases)
        for pin in set(datasets):
            base = None
            for entry in self._evidence.read(pin.stream):
                event = entry.event()
                if isinstance(event, Pinned):
                    base = event.base
                elif isinstance(event, CasePinned) and event.case in self._cases:
                    unseen.discard(event.case)
                    if base and event.base_case:
                        self._base_cases.setdefault(base.stream, set()).add(event.base_case)
        if unseen:
            raise InputError(
                "UNKNOWN_CASE", f"these runs have no case {min(unseen)!r}", "Check its spelling."
            )

    @property
    def authority(self) -> Authority:
        return self._evidence.authority

    def _screen(self, entry: Entry) -> Entry:
        if entry.salted is None:
            return entry
        shown = kind_of(entry) in ({"rules"} if entry.stream in self._quiet else self.kinds)
        if shown and self._cases and (case := entry.member("data").get("case")):
            shown = case in self._cases or case in self._base_cases.get(entry.stream, ())
        return entry if shown else Entry(*entry[:4], None)

    def streams(self, prefix: str) -> list[str]:
        return self._evidence.streams(prefix)

    def find_runs(self, *keys: RunKey) -> list[str]:
        found, only = self._evidence.find_runs(*keys), self.only_runs
        return found if only is None else [run_id for run_id in found if run_id in only]

    def first(self, stream: str) -> Entry | None:
        return (entry := self._evidence.first(stream)) and self._screen(entry)

    def last(self, stream: str) -> Entry | None:
        return (entry := self._evidence.last(stream)) and self._screen(entry)

    def _read(self, stream: str) -> Iterator[Entry]:
        return map(self._screen, self._evidence.read(stream))
