"""A release file: the terms of whoever relies on the answer, over one suite or several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from evalledger.domain.errors import InputError
from evalledger.domain.events import Source
from evalledger.domain.metrics.paired import cases_needed, difference_interval, mean_difference
from evalledger.domain.model import Model, Name, Number
from evalledger.domain.policy import Limitation
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.projections.gate import decision
from evalledger.projections.gate.answer import STATUSES, Attempt, Check, CheckStatus
from evalledger.projections.gate.decision import Gate, Requirement
from evalledger.projections.gate.earning import pairing_of
from evalledger.projections.replay import Level, Replay, replay, require_match
from evalledger.projections.run import find_run


class Baseline(Model):
    """The suite's `metric` may fall short of that of `run` by less than `margin`."""

    run: Name
    metric: Name
    margin: Annotated[Number, Field(ge=0)] = 0


@dataclass(frozen=True)
class Terms:
    """`oldest` is the earliest time at which the deciding run may have started."""

    require_level: Level | None = None
    require_source: Source | None = None
    require_complete: bool = False
    allow_limitations: bool | list[str] = True
    oldest: str | None = None
    max_earlier_failures: int | None = None
    signers: Sequence[VerifierKey] = ()
    others: Sequence[Requirement] = field(default=())

    def requirements(self) -> list[Requirement]:
        """The terms on the deciding run, which the gate takes into account in choosing it."""
        found = [*map(_require_sign_off, self.signers), *self.others]
        if self.require_level:
            found.append(decision.require_level(self.require_level))
        if self.require_source:
            found.append(decision.require_source(self.require_source))
        if self.oldest:
            found.append(_require_age(self.oldest))
        return found


def _require_sign_off(key: VerifierKey) -> Requirement:
    def unmet(run: Replay) -> str | None:
        is_signed = any(each.key == str(key) for each in run.sign_offs)
        return None if is_signed else f"has no sign-off by {key.name}"

    return Requirement("signers", unmet, f"Have {key.name} run `evalledger sign-off` on it.")


def _require_age(oldest: str) -> Requirement:
    def unmet(run: Replay) -> str | None:
        return None if run.started_at >= oldest else f"is too old: it is of {run.started_at[:10]}"

    return Requirement("max_age_days", unmet, "Run the suite again.")


class TermResult(Model):
    """`status` is the best that the release can have, given this term."""

    term: str
    suite: str | None
    met: bool
    status: CheckStatus
    message: str
    advice: str | None = None
    cases_needed: int | None = None


class SuiteCheck(Check):
    suite: str


class ReleaseCheck(Check):
    """The weakest of its suites and terms. The fields about one run are the weakest suite's."""

    suites: list[SuiteCheck]
    terms: list[TermResult]


def _result(
    term: str, suite: str | None, problem: str | None, advice: str, **more: Any
) -> TermResult:
    status: CheckStatus = more.pop("status", "INSUFFICIENT_EVIDENCE") if problem else "QUALIFIED"
    when_met = more.pop("message", "Met.")
    return TermResult(
        term=term,
        suite=suite,
        met=not problem,
        status=status,
        message=problem or when_met,
        advice=advice if problem else None,
        **more,
    )


def _baseline(gate: Gate, baseline: Baseline, suite: str, run_id: str) -> TermResult:
    def untold(problem: str, advice: str, **more: Any) -> TermResult:
        return _result("baseline", suite, problem, advice, **more)

    try:
        before = find_run(gate.evidence, baseline.run)
    except InputError as error:
        return untold(f"For the baseline, {error.message}.", "Record it, or export it too.")
    after, found = gate.histories.attempt(run_id), require_match(replay(before))
    if found.voided or found.revocations or before.id == run_id:
        why = "is the deciding run itself" if before.id == run_id else "no longer counts"
        return untold(f"The baseline {before.id} {why}.", "Name another run, by its ID.")
    if before.started.rule_versions != after.started.rule_versions:
        return untold(f"The baseline {before.id} had other checks.", "Rescore it under this suite.")
    pairing = pairing_of(before, after.run)
    known = baseline.metric in found.metrics and baseline.metric in after.run.outcome.metrics
    pairs = list(pairing.values(baseline.metric).values()) if known else []
    if known and pairing.reading(baseline.metric).better == "lower":
        pairs = [(now, was) for was, now in pairs]
    is_mean = known and pairing.reading(baseline.metric).kind == "mean"
    interval = difference_interval(pairs) if is_mean else None
    if interval is None:
        problem = f"{baseline.metric} cannot be compared case by case with run {before.id}."
        return untold(problem, "Name a rate or a mean that both runs have, on the same cases.")
    told = (
        f"Against run {before.id}, {baseline.metric} gained {mean_difference(pairs):+.3g} "
        f"({interval[0]:+.3g} to {interval[1]:+.3g}) on {len(pairs):,} paired cases; "
        f"the margin is {baseline.margin}."
    )
    if interval[1] < -baseline.margin:
        return untold(told, "It is worse than the baseline. Fix the cause.", status="NOT_QUALIFIED")
    if 2 * len(pairing.cases) < after.started.plan.cases:
        return untold(f"{told} That is under half of its cases.", "Run the baseline on them all.")
    if interval[0] > -baseline.margin:
        return _result("baseline", suite, None, "", message=told)
    needed = cases_needed(pairs, baseline.margin)
    more = f"About {needed:,} cases like these would" if needed else "More cases are unlikely to"
    return untold(f"{told} That is too few to tell.", f"{more} show it.", cases_needed=needed)


def _results(
    gate: Gate, terms: Terms, check: SuiteCheck, baseline: Baseline | None
) -> Iterator[TermResult]:
    suite = check.suite
    if terms.max_earlier_failures is not None:
        count, most = check.earlier_failures, terms.max_earlier_failures
        problem = f"Its history has {count} failures, over {most}." if count > most else None
        yield _result("max_earlier_failures", suite, problem, "Ask whoever set the terms.")
    run = check.run_id and gate.replayed(gate.histories.attempt(check.run_id))
    if not run:
        return
    for each in terms.requirements():
        why = each.unmet(run)
        problem = why and f"Run {run.run_id} {why}."
        yield _result(each.name, suite, problem, each.advice, message=each.when_met)
    if terms.allow_limitations is not True:
        codes = {each.code for each in check.limitations}.difference(terms.allow_limitations or ())
        problem = f"It has the limitations {', '.join(sorted(codes))}." if codes else None
        yield _result("allow_limitations", suite, problem, "Clear them, or have them allowed.")
    if baseline:
        yield _baseline(gate, baseline, suite, run.run_id)


def decide_release(
    gate: Gate, terms: Terms, suites: Sequence[tuple[SuiteCheck, Baseline | None]]
) -> ReleaseCheck:
    """Each of `suites` was checked under `terms.requirements()`."""
    results = [each for pair in suites for each in _results(gate, terms, *pair)]
    if terms.require_complete:
        problem = None if gate.complete else "The bundle is not complete."
        results.append(_result("require_complete", None, problem, "Ask for `export --all`."))
    checks = [check for check, _ in suites]
    weakest = max(checks, key=lambda check: STATUSES.index(check.status))
    unmet = [each for each in results if not each.met]
    history: dict[str, Attempt] = {each.run_id: each for check in checks for each in check.history}
    limitations: list[Limitation] = [each for check in checks for each in check.limitations]
    reasons = [f"{check.suite}: {reason}" for check in checks for reason in check.reasons]
    reasons += [f"{each.suite}: {each.message}" if each.suite else each.message for each in unmet]
    advice = [hint for check in checks for hint in check.advice] + [e.advice for e in unmet]
    counts = ("earlier_attempts", "earlier_failures", "failures_elsewhere")
    members: dict[str, Any] = {name: getattr(weakest, name) for name in Check.model_fields} | {
        "status": max([weakest.status, *(each.status for each in results)], key=STATUSES.index),
        "reasons": list(dict.fromkeys(reasons)),
        "advice": list(dict.fromkeys(filter(None, advice))),
        "history": list(history.values()),
        "limitations": limitations,
        **{name: sum(getattr(check, name) for check in checks) for name in counts},
    }
    return ReleaseCheck(**members, suites=checks, terms=results)
