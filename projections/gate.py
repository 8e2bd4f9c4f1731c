"""The release gate: may this exact identity ship?

It weighs every attempt at the identity, so that retrying until green, interrupting a failing run
and importing typed totals get nothing through. The evidence must be able to prove absence.
"""

from typing import Literal

from evalledger.domain.documents import digest
from evalledger.domain.events import RunStarted, Source
from evalledger.domain.evidence import Evidence
from evalledger.domain.identity import FieldChange, Identity, changed_fields
from evalledger.domain.model import Model
from evalledger.domain.policy import QUALIFYING, Verdict
from evalledger.domain.trials import ANSWERED_ERRORS
from evalledger.projections.fold import Status
from evalledger.projections.notes import Revocation, Void
from evalledger.projections.replay import Level, Replay, replay, require_match
from evalledger.projections.run import RecordedRun, runs_with

CheckStatus = Verdict | Literal["MISSING", "IDENTITY_MISMATCH", "REVOKED", "CORRUPTED"]
_FROM_DECIDER = ("run_id", "source", "evidence", "level", "revocations")


class Attempt(Model):
    run_id: str
    label: str | None
    source: Source
    status: Status
    started_at: str
    verdict: Verdict | None
    level: Level
    voided: Void | None

    @classmethod
    def of(cls, result: Replay) -> "Attempt":
        return cls(**{name: getattr(result, name) for name in cls.model_fields})


class Check(Model):
    """`run_id`, `source`, `evidence` and `level` describe the attempt that decided the status.

    `failures_elsewhere` counts the model's failed runs under the suite's other identities.
    `complete` is False for a bundle that cannot rule out attempts that it leaves out.
    """

    status: CheckStatus
    reasons: list[str]
    qualification_id: str | None = None
    run_id: str | None = None
    source: Source | None = None
    evidence: dict[Level, int] | None = None
    level: Level | None = None
    attempts: list[Attempt] = []
    identity_changes: list[FieldChange] = []
    revocations: list[Revocation] = []
    failures_elsewhere: int = 0
    complete: bool = True
    rollback_checked: bool = False

    @property
    def passed(self) -> bool:
        return self.status in QUALIFYING


def ids_of(run: RecordedRun) -> set[str]:
    """The IDs that a run is an attempt at: the one it declared, and the one it concluded with."""
    conclusion = run.conclusion
    return {run.started.declared_id, *([conclusion.qualification_id] if conclusion else [])}


def check_id(evidence: Evidence, wanted: str, require_source: Source | None = None) -> Check:
    attempts = runs_with(evidence, ("attempt", wanted))
    result = weigh([replay(run) for run in attempts], evidence, wanted, require_source)
    if not attempts:
        return result
    first = attempts[0].started
    others = _failures(evidence, first.suite, first.runtime.model) - {run.id for run in attempts}
    return result.model_copy(update={"failures_elsewhere": len(others)})


def check_identity(
    evidence: Evidence, suite: str, identity: Identity, require_source: Source | None = None
) -> Check:
    result = check_id(evidence, digest(identity), require_source)
    if result.attempts:
        return result
    model = identity["runtime"]["model"]
    siblings = runs_with(evidence, ("attempt of suite and model", suite, model))
    if not (siblings := siblings or runs_with(evidence, ("attempt of suite", suite))):
        return result
    drifts = [(changed_fields(run.started.identity, identity), run) for run in reversed(siblings)]
    changes, nearest = min(drifts, key=lambda drift: len(drift[0]))
    drifted = ", ".join(change.field for change in changes)
    reasons = [f"No run has this identity. The nearest, {nearest.id}, differs in {drifted}."]
    if any(each.field == "runtime.settings.host" and each.after is None for each in changes):
        reasons.append("That run was live. To ask about it, give --endpoint as it was given.")
    return Check(
        status="IDENTITY_MISMATCH",
        reasons=reasons,
        qualification_id=result.qualification_id,
        identity_changes=changes,
        failures_elsewhere=len(_failures(evidence, suite, model)),
    )


def counts_at_gate(started: RunStarted) -> bool:
    return started.purpose == "qualification" and started.runtime.mode == "real"


def _failures(evidence: Evidence, suite: str, model: str) -> set[str]:
    return set(evidence.find_runs(("failure of suite and model", suite, model)))


def weigh(
    results: list[Replay], evidence: Evidence, wanted: str, require_source: Source | None = None
) -> Check:
    """Decide from the replays of every attempt at `wanted`, oldest first."""
    if not results:
        reason = "No run has this identity. Fake, diagnostic and rescored runs do not count."
        return Check(status="MISSING", reasons=[reason], qualification_id=wanted)
    status, decider, reasons = _decide(list(map(require_match, results)), require_source)
    if status in QUALIFYING and (doubts := _doubts(results, evidence)):
        status, reasons = "QUALIFIED_WITH_LIMITATIONS", doubts + reasons
    return Check(
        status=status,
        reasons=reasons,
        qualification_id=wanted,
        **{name: getattr(decider, name) for name in _FROM_DECIDER if decider},
        attempts=list(map(Attempt.of, results)),
    )


def _decide(
    results: list[Replay], require_source: Source | None
) -> tuple[CheckStatus, Replay | None, list[str]]:
    for result in results:
        if result.revocations:
            return "REVOKED", result, [f"{each.name} was revoked." for each in result.revocations]
    standing = [result for result in results if not result.voided]
    if not standing:
        return "MISSING", None, ["Every attempt at this identity was voided."]
    for result in standing:
        if result.verdict == "NOT_QUALIFIED":
            stands = f"Run {result.run_id} did not qualify, and that stands until it is voided."
            return "NOT_QUALIFIED", result, [stands, *result.reasons()]
    for result in standing:
        if result.status != "concluded":
            reason = f"Run {result.run_id} is {result.status}. Resume it or void it."
            return "INSUFFICIENT_EVIDENCE", result, [reason]
    granting = [result for result in standing if not _why_no_grant(result, require_source)]
    if not granting:
        return "INSUFFICIENT_EVIDENCE", standing[-1], _why_no_grant(standing[-1], require_source)
    # The weaker verdict stands here too, or a retry could shed a limitation.
    decider = min(reversed(granting), key=lambda result: result.verdict == "QUALIFIED")
    assert decider.verdict is not None
    return decider.verdict, decider, decider.reasons()


def _why_no_grant(result: Replay, require_source: Source | None) -> list[str]:
    run = f"Run {result.run_id}"
    if result.verdict is None:
        return [f"{run} has no verdict: it has no policy, or leaves cases out."]
    if result.verdict not in QUALIFYING:
        return [f"{run} gave too little evidence.", *result.reasons()]
    if result.level == "reported":
        return [f"{run} has only reported totals, which can deny but never grant."]
    if require_source not in (None, result.source):
        return [f"{run} has the source {result.source}, and {require_source} is required."]
    return []


def _doubts(results: list[Replay], evidence: Evidence) -> list[str]:
    doubts = [
        f"Run {result.run_id} was voided after answers had been judged."
        for result in results
        if result.voided
        and (
            result.totals_only
            or result.counts.answered
            or ANSWERED_ERRORS & {*result.counts.errors}
        )
    ]
    return doubts + [
        f"The ledger gave up a history of {lost.lost_size} events, perhaps with attempts."
        for lost in evidence.authority.rollbacks
        if lost.lost_size > lost.restored_size
    ]


def related_runs(evidence: Evidence, chosen: list[RecordedRun]) -> list[RecordedRun]:
    """`chosen`, the runs that they rescore, and every other attempt at those identities."""
    sources = [run.started.source_run for run in chosen if run.started.source_run]
    named = chosen + runs_with(evidence, *(("run", each) for each in sources))
    keys = [("run", run.id) for run in named]
    keys += [("qualification", run.started.declared_id) for run in named]
    return runs_with(evidence, *keys)
