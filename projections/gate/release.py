"""A release file: the terms of whoever relies on the answer, over one suite or several."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evalledger.domain.events import Source
from evalledger.domain.model import Model
from evalledger.domain.policy import Limitation
from evalledger.domain.proofs.keys import VerifierKey
from evalledger.projections.gate import decision
from evalledger.projections.gate.answer import STATUSES, Attempt, Check, CheckStatus
from evalledger.projections.gate.baseline import Baseline, Finding, hold_to_baseline
from evalledger.projections.gate.decision import Gate, Requirement
from evalledger.projections.replay import Level, Replay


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
    others: Sequence[Requirement] = ()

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


def _result(term: str, suite: str | None, found: Finding) -> TermResult:
    met = found.status == "QUALIFIED"
    return TermResult(
        term=term,
        suite=suite,
        met=met,
        status=found.status,
        message=found.message,
        advice=None if met else found.advice,
        cases_needed=found.cases_needed,
    )


def _met_unless(problem: str | None, advice: str, when_met: str = "Met.") -> Finding:
    return Finding(problem, advice) if problem else Finding(when_met, status="QUALIFIED")


def _findings(
    gate: Gate, terms: Terms, check: Check, baseline: Baseline | None
) -> Iterator[tuple[str, Finding]]:
    """How one suite stands to each term, by the term's name."""
    if terms.max_earlier_failures is not None:
        count, most = check.earlier_failures, terms.max_earlier_failures
        problem = f"Its history has {count} failures, over {most}." if count > most else None
        yield "max_earlier_failures", _met_unless(problem, "Ask whoever set the terms.")
    if not check.run_id:
        return
    run = gate.replayed(gate.histories.attempt(check.run_id))
    for each in terms.requirements():
        why = each.unmet(run)
        yield each.name, _met_unless(why and f"Run {run.run_id} {why}.", each.advice, each.when_met)
    if terms.allow_limitations is not True:
        codes = {each.code for each in check.limitations}.difference(terms.allow_limitations or ())
        problem = f"It has the limitations {', '.join(sorted(codes))}." if codes else None
        yield "allow_limitations", _met_unless(problem, "Clear them, or have them allowed.")
    if baseline:
        yield "baseline", hold_to_baseline(gate, baseline, check)


def decide_release(
    gate: Gate, terms: Terms, suites: Iterable[tuple[SuiteCheck, Baseline | None]]
) -> ReleaseCheck:
    """Each of `suites` is checked under `terms.requirements()`.

    Check each as it is taken, and its baseline finds the trials that the gate has just read.
    """
    checks, results = list[SuiteCheck](), list[TermResult]()
    for check, baseline in suites:
        checks.append(check)
        findings = _findings(gate, terms, check, baseline)
        results += [_result(term, check.suite, found) for term, found in findings]
    if terms.require_complete:
        problem = None if gate.complete else "The bundle is not complete."
        found = _met_unless(problem, "Ask for `export --all`.")
        results.append(_result("require_complete", None, found))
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
