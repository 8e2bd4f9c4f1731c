"""One recorded run: its rules restored from the pins, and its trials with their content."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import islice, starmap
from typing import NamedTuple

from evalledger.domain import format1, streams
from evalledger.domain.entries import Entry, events_in
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import (
    ComparatorJudged,
    Event,
    OutputRecorded,
    Pinned,
    ProviderCalled,
    Reply,
    RunConcluded,
    RunResumed,
    RunStarted,
    RunSuspended,
    Stored,
    ToolCalled,
    TrustDecided,
)
from evalledger.domain.evidence import Evidence, RunKey
from evalledger.domain.model import maker
from evalledger.domain.paging import buffered
from evalledger.domain.pins import Document
from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.registry import restore_suite
from evalledger.domain.trials import BROKEN, Answer, Step, Trial
from evalledger.projections.fold import RunFold, StepEvent
from evalledger.projections.outcome import Outcome
from evalledger.projections.pins import read_document

DATASET_ROLES = ("dataset", "base")


class Call(NamedTuple):
    """A reply with the entry that holds its content, and the steps that led to it."""

    event: Reply
    entry: Entry
    steps: Sequence[tuple[StepEvent, Entry]] = ()


class RecordedTrial(NamedTuple):
    """A trial with the entries that hold its content. `gradings` are its judge calls, by check."""

    trial: Trial
    call: Call
    gradings: dict[str, Call]
    judged_entry: Entry


new_call, new_recorded_trial = maker(Call), maker(RecordedTrial)


def size_of(recorded: RecordedTrial) -> int:
    """Roughly, in bytes."""
    _, (_, entry, steps), gradings, _ = recorded
    size = len(entry.salted or b"")
    if steps or gradings:
        size += sum(len(step.state) + len(step.salted or b"") for _, step in steps)
        size += sum(len(each.entry.salted or b"") for each in gradings.values())
    return size


class RecordedRun:
    def __init__(self, evidence: Evidence, run_id: str, *, resuming: bool = False) -> None:
        """With `resuming`, the trials that a suspension judged for the time being are open."""
        self._resuming = resuming
        self.evidence = evidence
        self.id = run_id
        self.stream = streams.run_stream(run_id)
        first = evidence.first(self.stream)
        if first is None:
            raise EvidenceError("MISSING_EVENT", f"the start of run {run_id} is missing")
        self.started = first.event_of(RunStarted)
        self.started_at = str(first.member("time"))
        #: The calls of trials that were never judged, by case and repeat, then by judge.
        self.open_calls: dict[tuple[str, int], dict[str | None, Call]] = {}
        #: Once it is folded, the position at which its last writer started or resumed it.
        self.writer_began_at = 1
        self._fold: RunFold | None = None

    @cached_property
    def conclusion(self) -> RunConcluded | None:
        """What the run claims, without folding it."""
        last = self.evidence.last(self.stream)
        return last.event_of(RunConcluded) if last and last.name == RunConcluded.topic else None

    @cached_property
    def suite(self) -> Suite:
        started = self.started
        self.evidence.authority.check_member(started.by, *run_claim(self.id, started.declared_id))
        documents = {
            role: Document(pin, None)
            if role in started.unpinned
            else read_document(self.evidence, pin)
            for role, pin in started.pins.items()
            if role not in DATASET_ROLES
        }
        try:
            suite = restore_suite(started.rules, started.suite, documents).for_run(started)
            _ = suite.policy
        except (InputError, KeyError, TypeError) as error:
            raise EvidenceError(
                "BAD_RULES", f"run {self.id} has unusable rules: {error}"
            ) from error
        return suite

    def under(self, policy: Document) -> "RecordedRun":
        """The same events, to be folded under another policy."""
        other, documents = RecordedRun(self.evidence, self.id), self.suite.documents
        other.suite = restore_suite(
            self.suite.rules, self.suite.name, {**documents, "policy": policy}
        ).for_run(self.started)
        return other

    @property
    def dataset_size(self) -> int:
        """The number of cases that a whole run would have."""
        plan = self.started.plan
        pinned = self.evidence.first(self.started.pins["dataset"].stream) if plan.partial else None
        return (pinned and pinned.event_of(Pinned).cases) or plan.cases

    @property
    def was_recorded_as_it_happened(self) -> bool:
        is_asked = self.started.source in ("live", "target")
        return is_asked or (self.started.as_it_happened and not self.fold.took_answers_from_file)

    def _events(self) -> Iterator[tuple[Event, Entry]]:
        upgrade = format1.Upgrade(has_trust_rules=self.suite.has_trust_rules)
        events = events_in(islice(self.evidence.read(self.stream), 1, None))
        for pair in events:
            event, entry = pair
            if entry.name in format1.RETIRED_EVENTS:
                yield from ((each, entry) for each in upgrade(event))
            elif type(event) is RunSuspended:
                yield from self._suspension(entry, events)
            else:
                yield pair

    def _suspension(
        self, start: Entry, rest: Iterator[tuple[Event, Entry]]
    ) -> Iterator[tuple[Event, Entry]]:
        """Reads on to the run's resumption, since the events up to there then count for nothing."""
        provisional: list[tuple[Event, Entry]] = []
        for event, entry in rest:
            if type(event) is RunResumed:
                yield from ((start.event(), start), (event, entry))
                return
            if not _may_lapse(event):
                raise EvidenceError("IMPOSSIBLE_RUN", f"{entry.place} comes after a suspension")
            provisional.append((event, entry))
        if not self._resuming:
            yield from provisional
        yield start.event(), start

    def trials(self) -> Iterator[RecordedTrial]:
        """Fold the run from its start. All that it yields is verified once it is exhausted."""
        return buffered(self._trials(), size_of)

    def _trials(self) -> Iterator[RecordedTrial]:
        fold, self.open_calls = RunFold(self.started, self.suite), {}
        steps: dict[tuple[str, int], list[tuple[StepEvent, Entry]]] = {}
        for event, entry in self._events():
            trial = fold.apply(event)
            if type(event) is ToolCalled or (type(event) is ProviderCalled and event.step):
                steps.setdefault((event.case, event.repeat), []).append((event, entry))
            elif type(event) is ProviderCalled or type(event) is OutputRecorded:
                key = event.case, event.repeat
                own = () if event.judge else steps.pop(key, ())
                self.open_calls.setdefault(key, {})[event.judge] = new_call((event, entry, own))
            elif trial:
                calls = self.open_calls.pop((trial.reply.case, trial.reply.repeat))
                call = calls.pop(None)
                yield new_recorded_trial((trial, call, calls, entry))
            elif type(event) is RunResumed:
                self.writer_began_at = entry.position
                claim = resume_claim(self.id, entry.position - 1)
                self.evidence.authority.check_member(event.by, *claim)
        self._fold = fold

    @property
    def fold(self) -> RunFold:
        if self._fold is None:
            for _ in self._trials():
                pass
        assert self._fold is not None
        return self._fold

    def take_fold_of(self, other: "RecordedRun") -> None:
        """A fold reads no content, so it is the same through any view of the same events."""
        self._fold, self.writer_began_at = other.fold, other.writer_began_at

    @cached_property
    def outcome(self) -> Outcome:
        return self.fold.outcome()

    def gap(self, call: Call) -> str | None:
        """Why the answer that was judged is not at hand, or None if it is."""
        if self.started.retain != "all":
            return "not retained"
        for step, entry in call.steps:
            if gap := self._lack(step, entry):
                return gap
        return self._lack(call.event, call.entry) if call.event.error is None else None

    def _lack(self, event: Stored, entry: Entry) -> str | None:
        if entry.salted is None:
            return self.evidence.excuse(entry) if entry.commits_to_content else "not retained"
        return "redacted" if event.redacted else None


def _may_lapse(event: Event) -> bool:
    """No answer, and no trial that was judged in full, can be taken back by resuming."""
    if type(event) is ComparatorJudged:
        is_open = not event.results or any(result.undecided for result in event.results)
        return is_open and BROKEN not in event.facts
    is_unasked = type(event) is OutputRecorded and event.error == "CANCELLED"
    return is_unasked or type(event) is TrustDecided


def step_of(event: StepEvent, entry: Entry) -> Step:
    if not isinstance(content := entry.content() or {}, dict):
        raise EvidenceError("BAD_CONTENT", f"the content of {entry.place} is not an object")
    if isinstance(event, ToolCalled):
        return Step("tool", content, event.failed, latency_ms=event.latency_ms)
    return Step("provider", content, bool(event.error), event.model, event.latency_ms, event.usage)


def answer_of(call: Call) -> Answer:
    event, entry, recorded_steps = call
    steps = list(starmap(step_of, recorded_steps)) if recorded_steps else []
    output = entry.content()
    return Answer(
        output, event.error, event.provider, event.model, event.latency_ms, event.usage, steps
    )


def run_claim(run_id: str, declared_id: str) -> tuple[str, ...]:
    """What the key that starts a run attests."""
    return RunStarted.topic, run_id, declared_id


def resume_claim(run_id: str, after_position: int) -> tuple[str, ...]:
    return RunResumed.topic, run_id, str(after_position)


def run_ids(evidence: Evidence) -> list[str]:
    return list(map(streams.run_of, evidence.streams(streams.RUNS)))


def all_runs(evidence: Evidence) -> Iterator[RecordedRun]:
    return (RecordedRun(evidence, run_id) for run_id in run_ids(evidence))


def runs_with(evidence: Evidence, *keys: RunKey) -> list[RecordedRun]:
    """The runs that have any of these keys, oldest first. `keys_of` says which a run has."""
    return [RecordedRun(evidence, run_id) for run_id in evidence.find_runs(*keys)]


def find_run(evidence: Evidence, reference: str) -> RecordedRun:
    """By ID, `latest`, label or unique prefix, in that order. A reused label is its newest."""
    if streams.NAME.fullmatch(stream := streams.run_stream(reference)) and evidence.first(stream):
        return RecordedRun(evidence, reference)
    ids = run_ids(evidence)
    if named := ids if reference == "latest" else evidence.find_runs(("label", reference)):
        return RecordedRun(evidence, named[-1])
    matches = [run_id for run_id in ids if reference and run_id.startswith(reference)]
    if len(matches) == 1:
        return RecordedRun(evidence, matches[0])
    if matches:
        raise InputError(
            "AMBIGUOUS_RUN", f"{len(matches)} runs start with {reference!r}", "Give more of the ID."
        )
    raise InputError("UNKNOWN_RUN", f"there is no run {reference!r}", "See `evalledger runs`.")
