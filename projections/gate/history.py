"""The attempts of one model at one suite, whatever else differs between them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from evalledger.domain.documents import digest
from evalledger.domain.events import SOURCES_BY_STRENGTH, Lineage, RunStarted
from evalledger.domain.evidence import Evidence
from evalledger.domain.lineage import (
    case_digests,
    fingerprint,
    lineage_of,
    name_key,
    pinned_candidate,
)
from evalledger.domain.pins import Pin, Row
from evalledger.domain.suites.base import Suite
from evalledger.domain.trials import Trial
from evalledger.projections.gate import lookup
from evalledger.projections.notes import Notes, read_notes
from evalledger.projections.pins import DatasetReader
from evalledger.projections.run import RecordedRun

# Under another suite's name, only this many of the newest misses are compared case by case.
_MOST_MISSES_COMPARED = 50
# Nor are datasets compared, and so read, if one is more than this many times the other.
_MOST_SIZE_RATIO = 10


class Cases:
    """The datasets of the evidence, as far as their text is at hand. Each is read once."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._digests: dict[Pin, tuple[str, str] | None] = {}
        self._names: dict[Pin, dict[bytes, list[str]]] = {}
        self._fields: dict[Pin, frozenset[str]] = {}
        self._marks: dict[tuple[Pin, frozenset[str]], set[str]] = {}

    def _rows(self, pin: Pin) -> Iterable[Row]:
        entry = self._evidence.first(pin.stream)
        return DatasetReader(self._evidence, pin).rows if entry and entry.salted else ()

    def digests(self, started: RunStarted) -> tuple[str, str] | None:
        if (pin := started.pins["dataset"]) not in self._digests:
            rows = list(self._rows(pin))
            is_whole = rows and all(row.body for row in rows)
            self._digests[pin] = case_digests(rows, started.pins.get("base")) if is_whole else None
        return self._digests[pin]

    def names(self, pin: Pin) -> dict[bytes, list[str]]:
        """The IDs of the cases, by fingerprint."""
        if pin not in self._names:
            names = self._names[pin] = defaultdict(list)
            for row in self._rows(pin):
                if row.body:
                    names[fingerprint(row)].append(row.id)
        return self._names[pin]

    def _fields_of(self, pin: Pin) -> frozenset[str]:
        if pin not in self._fields:
            first = next((row.parse() for row in self._rows(pin) if row.body), {})
            self._fields[pin] = frozenset(first) - {"id"}
        return self._fields[pin]

    def _marks_on(self, pin: Pin, fields: frozenset[str]) -> set[str]:
        if (pin, fields) not in self._marks:
            rows = (row.parse() for row in self._rows(pin) if row.body)
            self._marks[pin, fields] = {digest({f: row.get(f) for f in fields}) for row in rows}
        return self._marks[pin, fields]

    def overlap(self, one: Pin, other: Pin) -> bool:
        """Whether half of the smaller one's cases are in the other, which may have more fields."""
        names = self.names(one), self.names(other)
        enough = max(min(map(len, names)), 1) / 2
        if len(names[0].keys() & names[1].keys()) >= enough:
            return True
        fewer, more = sorted(map(self._fields_of, (one, other)), key=len)
        if not (fewer and fewer < more):
            return False
        return len(self._marks_on(one, fewer) & self._marks_on(other, fewer)) >= enough


class Declared:
    """What a run declared, or would declare: all that places it in a history."""

    def __init__(self, started: RunStarted, suite: Suite | None, cases: Cases) -> None:
        self.started = started
        self._suite = suite
        self._cases = cases

    @property
    def suite(self) -> Suite:
        assert self._suite is not None
        return self._suite

    @cached_property
    def lineage(self) -> Lineage | None:
        """A run of format 1 recorded none, so it is worked out where the text is at hand."""
        if self.started.lineage:
            return self.started.lineage
        has_text = all(each.body is not None for each in self.suite.documents.values())
        digests = self._cases.digests(self.started) if has_text else None
        return digests and lineage_of(self.suite, self.started.runtime, digests)

    @cached_property
    def candidate_marks(self) -> set[str]:
        return {pinned_candidate(self.started), *([self.lineage.candidate] if self.lineage else [])}

    @cached_property
    def case_marks(self) -> set[str]:
        return {
            self.started.pins["dataset"].digest,
            *([self.lineage.cases] if self.lineage else []),
        }

    @property
    def policy_digest(self) -> str | None:
        return self.started.pins["policy"].digest if "policy" in self.started.pins else None

    @property
    def strength(self) -> int:
        return SOURCES_BY_STRENGTH.index(self.started.source)

    def shares_a_check(self, other: "Declared") -> bool:
        if self.started.lineage and other.started.lineage:
            return not set(self.started.lineage.checks).isdisjoint(other.started.lineage.checks)
        theirs = other.suite.check_marks()
        return any(mark in theirs for mark in self.suite.check_marks())

    def has_the_checks_of(self, other: "Declared") -> bool:
        if self.started.lineage and other.started.lineage:
            return self.started.lineage.grading == other.started.lineage.grading
        own, theirs = (each.suite.grading(each.started.runtime) for each in (self, other))
        return bool(own == theirs)

    def is_as_hard_as(self, other: "Declared") -> bool:
        """Whether it has the same cases, checks and policy, and a source at least as strong."""
        same = self.policy_digest == other.policy_digest and self.case_marks & other.case_marks
        return bool(same) and self.strength >= other.strength and self.has_the_checks_of(other)

    def shares_most_cases(self, other: "Declared") -> bool:
        sizes = self.started.plan.cases, other.started.plan.cases
        if _MOST_SIZE_RATIO * min(sizes) < max(sizes) and not other.started.plan.partial:
            return False
        return self._cases.overlap(self.started.pins["dataset"], other.started.pins["dataset"])

    def renaming_to(self, other: "Declared") -> dict[str, str] | None:
        """From its case IDs to those of the same cases in `other`. None where they agree."""
        pins = self.started.pins["dataset"], other.started.pins["dataset"]
        named = [each.lineage.named_cases for each in (self, other) if each.lineage]
        if pins[0].digest == pins[1].digest or (len(named) == 2 and named[0] == named[1]):
            return None
        own, theirs = map(self._cases.names, pins)
        return {
            old: new for key in own for old, new in zip(own[key], theirs.get(key, ()), strict=False)
        }


class Past(Declared):
    """An attempt on the record. Making one reads only its first event."""

    def __init__(self, run: RecordedRun, cases: Cases) -> None:
        super().__init__(run.started, None, cases)
        self.run, self.id = run, run.id
        #: Its trials, while the gate keeps them from its replay.
        self.kept: list[Trial] = []

    def trials(self) -> Iterator[Trial]:
        return iter(self.kept) if self.kept else (each.trial for each in self.run.trials())

    @property
    def suite(self) -> Suite:
        return self.run.suite

    @cached_property
    def notes(self) -> Notes:
        return read_notes(self.run.evidence, self.id)

    @cached_property
    def last_written_at(self) -> str:
        last = self.run.evidence.last(self.run.stream)
        return last.time if last else self.run.started_at

    def was_answered_by(self, asked: Declared) -> bool:
        """An alias that has come to stand for another model is another candidate."""
        own, wanted = (
            name_key(each.runtime.expected_model or each.runtime.model)
            for each in (self.started, asked.started)
        )
        return own == wanted or wanted in map(
            name_key, self.run.outcome.identity["runtime"]["observedModels"]
        )


class History:
    """`attempts` are in the order in which they started."""

    def __init__(self, attempts: list[Past]) -> None:
        self.attempts = attempts
        self._places: dict[str, list[int]] = defaultdict(list)
        for place, attempt in enumerate(attempts):
            for mark in attempt.candidate_marks:
                self._places[mark].append(place)

    def at_candidate(self, asked: Declared, at_identity: list[Past]) -> list[Past]:
        marks = asked.candidate_marks.union(*(each.candidate_marks for each in at_identity))
        places = sorted({place for mark in marks for place in self._places.get(mark, ())})
        found = (self.attempts[place] for place in places)
        return [each for each in found if each in at_identity or each.was_answered_by(asked)]


class Histories:
    """Finds histories, and remembers what it has read, since a report asks for many."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self.cases = Cases(evidence)
        self._attempts: dict[str, Past] = {}
        self._found: dict[object, History] = {}

    def attempt(self, run_id: str) -> Past:
        if run_id not in self._attempts:
            self._attempts[run_id] = Past(RecordedRun(self._evidence, run_id), self.cases)
        return self._attempts[run_id]

    def at_identity(self, qualification_id: str) -> list[Past]:
        return list(map(self.attempt, self._evidence.find_runs(("attempt", qualification_id))))

    def of(self, asked: Declared) -> History:
        started = asked.started
        by_name = lookup.keys_by_name(started)
        by_cases = lookup.keys_by_cases(started, *asked.case_marks)
        checks = started.lineage.checks if started.lineage else asked.suite.check_marks()
        known = frozenset(by_name | by_cases), repr(checks)
        if known not in self._found:
            find = self._evidence.find_runs
            members = set(find(*by_name, ("attempt", started.declared_id)))
            unsure = lookup.keys_without_lineage(started)
            for each in map(self.attempt, set(find(*by_cases, *unsure)) - members):
                if each.case_marks & asked.case_marks and asked.shares_a_check(each):
                    members.add(each.id)
            misses = lookup.keys_of_misses(started, asked.lineage.checks if asked.lineage else [])
            others = [run_id for run_id in find(*misses) if run_id not in members]
            for each in map(self.attempt, others[-_MOST_MISSES_COMPARED:]):
                if asked.shares_most_cases(each):
                    members.add(each.id)
            ordered = find(*by_name, *by_cases, *unsure, *misses)
            self._found[known] = History([self.attempt(i) for i in ordered if i in members])
        return self._found[known]
