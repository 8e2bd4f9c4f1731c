"""One recorded run: its rules restored from the pins, and its trials with their content."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from evalledger.domain import streams
from evalledger.domain.entries import Entry
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import ProviderCalled, RunResumed, RunStarted
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import Document
from evalledger.domain.suites.base import Answer, Suite, Trial
from evalledger.domain.suites.registry import restore_suite
from evalledger.projections.fold import RunFold
from evalledger.projections.outcome import Outcome
from evalledger.projections.pins import read_document

DATASET_ROLES = ("dataset", "base")


class Call(NamedTuple):
    event: ProviderCalled
    entry: Entry


class RecordedTrial(NamedTuple):
    """A trial with the entries that hold its content. `gradings` are its judge calls, by check."""

    trial: Trial
    call: Call
    gradings: dict[str, Call]
    judged_entry: Entry


class RecordedRun:
    def __init__(self, evidence: Evidence, run_id: str) -> None:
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
        self._fold: RunFold | None = None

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
            suite = restore_suite(started.rules, started.suite, documents)
            _ = suite.policy
        except (InputError, KeyError, TypeError) as error:
            raise EvidenceError(
                "BAD_RULES", f"run {self.id} has unusable rules: {error}"
            ) from error
        return suite

    def trials(self) -> Iterator[RecordedTrial]:
        """Fold the run from its start. All that it yields is verified once it is exhausted."""
        fold, self.open_calls = RunFold(self.started, self.suite), {}
        entries = self.evidence.read(self.stream)
        next(entries)
        for entry in entries:
            event = entry.event()
            trial = fold.apply(event)
            if type(event) is ProviderCalled:
                calls = self.open_calls.setdefault((event.case, event.repeat), {})
                calls[event.judge] = Call(event, entry)
            elif trial:
                calls = self.open_calls.pop((trial.call.case, trial.call.repeat))
                call = calls.pop(None)
                yield RecordedTrial(trial, call, calls, entry)  # type: ignore[arg-type]
            elif type(event) is RunResumed:
                claim = resume_claim(self.id, entry.position - 1)
                self.evidence.authority.check_member(event.by, *claim)
        self._fold = fold

    @property
    def fold(self) -> RunFold:
        if self._fold is None:
            for _ in self.trials():
                pass
        assert self._fold is not None
        return self._fold

    @cached_property
    def outcome(self) -> Outcome:
        return self.fold.outcome()

    def gap(self, call: Call) -> str | None:
        """Why the answer that was judged is not at hand, or None if it is."""
        if self.started.retain != "all":
            return "not retained"
        if call.event.error is None and call.entry.salted is None:
            was_kept = call.entry.commits_to_content
            return self.evidence.excuse(call.entry) if was_kept else "not retained"
        return "redacted" if call.event.redacted else None


def answer_of(call: Call) -> Answer:
    event = call.event
    output = call.entry.content()
    return Answer(output, event.error, event.provider, event.model, event.latency_ms, event.usage)


def run_claim(run_id: str, declared_id: str) -> tuple[str, ...]:
    """What the key that starts a run attests."""
    return RunStarted.topic, run_id, declared_id


def resume_claim(run_id: str, after_position: int) -> tuple[str, ...]:
    return RunResumed.topic, run_id, str(after_position)


def run_ids(evidence: Evidence) -> list[str]:
    return [name.removeprefix(streams.RUNS) for name in evidence.streams(streams.RUNS)]


def all_runs(evidence: Evidence) -> Iterator[RecordedRun]:
    return (RecordedRun(evidence, run_id) for run_id in run_ids(evidence))


def find_run(evidence: Evidence, reference: str) -> RecordedRun:
    """By ID, `latest`, label or unique prefix, in that order. A reused label is its newest."""
    if streams.NAME.fullmatch(stream := streams.run_stream(reference)) and evidence.first(stream):
        return RecordedRun(evidence, reference)
    ids = run_ids(evidence)
    for run_id in reversed(ids):
        run = RecordedRun(evidence, run_id)
        if reference in ("latest", run.started.label):
            return run
    matches = [run_id for run_id in ids if reference and run_id.startswith(reference)]
    if len(matches) == 1:
        return RecordedRun(evidence, matches[0])
    if matches:
        raise InputError(
            "AMBIGUOUS_RUN", f"{len(matches)} runs start with {reference!r}", "Give more of the ID."
        )
    raise InputError("UNKNOWN_RUN", f"there is no run {reference!r}", "See `evalledger runs`.")
