"""Every event that a ledger can hold, under its stable name.

Events carry codes, counts, IDs and digests. Text is *content*: it is stored beside the event that
commits to it, and each docstring here says what that content is. A name is never reused: a change
of meaning gets a new version.
"""

from typing import ClassVar, Literal

from pydantic import Field, JsonValue

from evalledger.domain.agreement import JudgeReviews
from evalledger.domain.identity import Runtime
from evalledger.domain.metrics import Extended, Metric
from evalledger.domain.model import Count, Digest, Facts, Model, Name, Number
from evalledger.domain.pins import Pin
from evalledger.domain.policy import Limitation, Verdict

Purpose = Literal["qualification", "diagnostic", "rescore"]
Source = Literal["live", "target", "fake", "responses", "imported"]
# By how much of the asking the ledger saw for itself.
SOURCES_BY_STRENGTH: tuple[Source, ...] = ("fake", "imported", "responses", "target", "live")
Retain = Literal["all", "failures", "none"]
ReviewLabel = Literal["SUPPORTED", "PARTIALLY_SUPPORTED", "UNSUPPORTED", "AMBIGUOUS"]

MAX_REPEATS = 10_000
MAX_STEPS = 100_000


class Event(Model):
    topic: ClassVar[str]


class Attestation(Model):
    """A signature by one key, apart from the checkpoint; `authority` defines what is signed."""

    key: Name
    signature: Name


# The `ledger` stream


class LedgerCreated(Event):
    topic = "LedgerCreated.v1"
    origin: Name
    key: Name


class KeyAdded(Event):
    topic = "KeyAdded.v1"
    key: Name
    holder: Name | None = None
    by: Attestation


class KeyRetired(Event):
    topic = "KeyRetired.v1"
    key: Name
    by: Attestation


class RollbackAccepted(Event):
    """The ledger went on from an older state, and `lost_root` was given up. Content: the reason."""

    topic = "RollbackAccepted.v1"
    restored_size: Count
    lost_size: Count
    lost_root: Name


# One stream for each pin


class Pinned(Event):
    """Content: the document, or a dataset's header. `cases` counts the events that follow."""

    topic = "Pinned.v1"
    pin: Pin
    cases: Count | None = None
    base: Pin | None = None


class CasePinned(Event):
    """Content: the case, in canonical form."""

    topic = "CasePinned.v1"
    case: Name
    base_case: Name | None = None


# One stream for each run


class Plan(Model):
    """The cases that a run sets out to judge. With `partial`, they are not the whole dataset."""

    cases: Count
    digest: Digest
    repeats: int = Field(1, ge=1, le=MAX_REPEATS)
    partial: bool = False

    @property
    def trials(self) -> int:
        return self.cases * self.repeats


class Lineage(Model):
    """Digests that stay the same under new names and versions. `lineage` defines them.

    `cases` leaves out the cases' order and IDs, and `named_cases` only their order. `grading`
    covers how answers are judged, and `checks` has short digests of each check's name and rule.
    """

    candidate: Digest
    cases: Digest
    named_cases: Digest
    grading: Digest
    checks: list[Name]


class RunStarted(Event):
    """Fixes all that the verdict depends on, before any answer is known.

    `rules` names the code that judges and tallies. `pins` maps roles such as `dataset`, `base` and
    `policy` to pins; an import lists in `unpinned` the roles whose documents it never saw.
    `settings` is the effective configuration, which is not part of the identity. `edition` is the
    format that the run began under, which fixes the details of how its verdict is reached.
    `scorers` are those of another tool that replay runs again, by the keys that results name.
    `classes` names, for each check that sorts outputs, the classes that it knows.
    A run that a harness fills `as_it_happened` is on the record before its answers are known.
    """

    topic = "RunStarted.v1"
    suite: Name
    rules: Name
    rule_versions: dict[Name, Name]
    purpose: Purpose
    source: Source
    label: Name | None = None
    pins: dict[Name, Pin]
    unpinned: list[Name] = []
    runtime: Runtime
    identity: dict[str, JsonValue]
    declared_id: Digest
    plan: Plan
    retain: Retain
    totals_only: bool = False
    policy_chosen_after: bool = False
    source_run: Name | None = None
    source_file: Digest | None = None
    scorers: dict[Name, dict[Name, JsonValue]] = {}
    settings: Facts = {}
    classes: dict[Name, list[Name]] = {}
    edition: Literal[1, 2] = 1
    lineage: Lineage | None = None
    as_it_happened: bool = False
    tags: dict[Name, Name] = {}
    judge_reviews: JudgeReviews | None = None
    by: Attestation


class TrialEvent(Event):
    """An event about one trial: one repeat of one case."""

    case: Name
    repeat: Count = 0


class CallStarted(TrialEvent):
    """Durable before the request is sent. `judge` names the check, for a call to a judge.

    `waited_ms` is how long the trial waited after its last attempt had failed.
    """

    topic = "CallStarted.v1"
    judge: Name | None = None
    waited_ms: Count | None = None


class Stored(TrialEvent):
    """Its content is kept if the run retains outputs; else `discarded` is its commitment."""

    latency_ms: Number | None = None
    redacted: bool = False
    discarded: Name | None = None


class Reply(Stored):
    """An output, which is the content, or an `error` code.

    `provider` and `model` are the names that came back. A `fixture` came from the dataset.
    """

    judge: Name | None = None
    fixture: bool = False
    error: Name | None = None
    provider: Name | None = None
    model: Name | None = None
    usage: dict[Name, Count] | None = None


class ProviderCalled(Reply):
    """One attempt to answer, or with `step` one call on the way to an answer.

    The content of a step is the `messages` that are new since the step before, and the `reply`.
    """

    topic = "ProviderCalled.v1"
    step: bool = False


class ToolCalled(Stored):
    """A step. Content: the tool's `name`, its `arguments`, and its `result` if it gave one."""

    topic = "ToolCalled.v1"
    failed: bool = False


class OutputRecorded(Reply):
    """What the steps before it led to, where no single provider call gave the output."""

    topic = "OutputRecorded.v1"


class TrustDecided(TrialEvent):
    """Whether a trust rule lets the output by. It is `malformed` if no rule could read it."""

    topic = "TrustDecided.v2"
    accepted: bool
    code: Name | None = None
    malformed: bool = False


class Result(Model):
    """What one check found. `passed` is None where it measures, and passes no judgement.

    An `undecided` result is a miss that says nothing about the model, such as a judge's failure.
    """

    check: Name | None = None
    passed: bool | None
    undecided: bool = False
    reason: Name | None = None
    score: Extended | None = None
    predicted_class: Name | None = None
    facts: Facts = Field(default_factory=dict)


class ComparatorJudged(TrialEvent):
    """Ends a trial, even one with nothing to judge. Content: bounded failure details, if any.

    `cut_short` says why an output that was judged all the same had been stopped early. `facts`
    holds all else that the suite's tally reads.
    """

    topic = "ComparatorJudged.v2"
    results: list[Result]
    abstained: bool = False
    cut_short: Name | None = None
    facts: Facts = Field(default_factory=dict)


class TotalsReported(Event):
    """An imported file's own figures. Several such events add up."""

    topic = "TotalsReported.v1"
    metrics: dict[Name, Metric] = {}
    gates: dict[Name, list[Name]] = {}
    limitations: list[Limitation] = []
    verdict: Verdict | None = None
    observed_providers: list[Name] = []
    observed_models: list[Name] = []


class GateEvaluated(Event):
    """A claim that replay checks: the result of one gate, or of one threshold on `metric`."""

    topic = "GateEvaluated.v1"
    gate: str
    critical: bool
    passed: bool | None
    metric: Name | None = None
    actual: Name | None = None
    violations: Count | None = None
    violations_digest: Digest | None = None


class RunConcluded(Event):
    """A claim that replay checks. It is the last event of its stream."""

    topic = "RunConcluded.v1"
    verdict: Verdict | None
    qualification_id: Digest
    metrics_digest: Digest
    limitations: list[Name]


class RunAbandoned(Event):
    topic = "RunAbandoned.v1"
    cause: Literal["INTERRUPTED", "FAILED"]


class RunSuspended(Event):
    """The run ends for now, with trials that never got an answer.

    The events after it judge those trials as misses. They lapse if the run is resumed.
    """

    topic = "RunSuspended.v1"


class RunResumed(Event):
    topic = "RunResumed.v1"
    from_file: bool = False
    by: Attestation


# One stream of notes for each run


class Reviewed(Event):
    """A person's label for one item. Content: who gave it and their note, if stated."""

    topic = "Reviewed.v1"
    case: Name
    repeat: Count = 0
    item: Count
    label: ReviewLabel


class RunVoided(Event):
    """Content: the reason."""

    topic = "RunVoided.v1"
    by: Attestation


class SignedOff(Event):
    """A person's signature, with a key in their own name, on the run's last event and a date."""

    topic = "SignedOff.v1"
    run_head: Name
    date: Name
    by: Attestation


# The `revocations`, `erasures`, `timestamps` and `witnesses` streams


class Revoked(Event):
    """`target` is a pin's digest or a rule version; `name` is for people. Content: the reason.

    With `pinned_as`, it reaches only the runs that pinned the document under that name.
    """

    topic = "Revoked.v1"
    target: Name
    name: str
    pinned_as: Name | None = None


class ContentErased(Event):
    """The content at these positions of `stream` is gone. Content: the reason."""

    topic = "ContentErased.v1"
    stream: Name
    positions: list[Count]


class Timestamped(Event):
    """An RFC 3161 reply, in base64, for the earlier signed `checkpoint`."""

    topic = "Timestamped.v1"
    checkpoint: str
    reply: str


class Witnessed(Event):
    """An earlier signed `checkpoint`, with the cosignature of the witness whose key is `key`."""

    topic = "Witnessed.v1"
    key: Name
    checkpoint: str


# Keeping erased cases out, and letting them back


class ErasureTraced(Event):
    """In the `traces` stream. Content: a list of `Trace`, which is never disclosed."""

    topic = "ErasureTraced.v1"


class Readmitted(Event):
    """In `erasures`: the cases erased from these positions may return. Content: the reason."""

    topic = "Readmitted.v1"
    stream: Name
    positions: list[Count]


class CaseRestored(Event):
    """In a dataset's stream, after its cases. Content: an erased case again, in canonical form."""

    topic = "CaseRestored.v1"
    case: Name


EVENT_TYPES: dict[str, type[Event]] = {
    event_type.topic: event_type
    for event_type in (
        LedgerCreated,
        KeyAdded,
        KeyRetired,
        RollbackAccepted,
        Pinned,
        CasePinned,
        RunStarted,
        CallStarted,
        ProviderCalled,
        ToolCalled,
        OutputRecorded,
        TrustDecided,
        ComparatorJudged,
        TotalsReported,
        GateEvaluated,
        RunConcluded,
        RunAbandoned,
        RunSuspended,
        RunResumed,
        Reviewed,
        RunVoided,
        SignedOff,
        Revoked,
        ContentErased,
        Timestamped,
        Witnessed,
        ErasureTraced,
        Readmitted,
        CaseRestored,
    )
}
