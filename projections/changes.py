"""The trials whose results differ between two runs, each with its cause."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from evalledger.domain.documents import digest_bytes
from evalledger.domain.events import Reply, Result, RunStarted
from evalledger.domain.model import Model
from evalledger.domain.suites.actions import is_vague
from evalledger.domain.suites.base import Suite
from evalledger.domain.suites.terms import Decided
from evalledger.domain.trials import Trial
from evalledger.projections.cases import CaseResult, case_result
from evalledger.projections.run import RecordedRun, RecordedTrial

Cause = Literal["output", "trust_policy", "comparator", "dataset", "unknown"]


class Observed(NamedTuple):
    """A trial under its rules, and a fingerprint of its answer where that is at hand."""

    suite: Suite
    trial: Trial
    answer: str | None

    @property
    def result(self) -> CaseResult:
        return case_result(self.suite, self.trial)


Side = Mapping[tuple[str, int], Observed]


class Change(Model):
    """`direction` is None where the result changed without going from pass to fail or back."""

    case: str
    repeat: int
    cause: Cause
    direction: Literal["better", "worse"] | None
    before: CaseResult
    after: CaseResult


def observe(run: RecordedRun, recorded: RecordedTrial) -> Observed:
    answer = fingerprint(recorded.call.event, recorded.call.entry.body)
    return Observed(run.suite, recorded.trial, answer)


def fingerprint(call: Reply, output: bytes | None) -> str | None:
    return call.error or (None if output is None or call.redacted else digest_bytes(output))


def _finding(result: Result) -> tuple[object, ...]:
    """Comparators word their agreement differently, so only the reason for a fault counts."""
    reason = None if result.passed else result.reason
    return result.passed, result.undecided, reason, is_vague(result), result.score


def _findings(trial: Trial) -> dict[str | None, list[tuple[object, ...]]]:
    by_check = defaultdict(list)
    for result in trial.judged.results:
        by_check[result.check].append(_finding(result))
    return by_check


def _judged_alike(before: Observed, after: Observed) -> bool:
    old, new = _findings(before.trial), _findings(after.trial)
    return before.suite.passed(before.trial) == after.suite.passed(after.trial) and all(
        old[check] == new[check] for check in old.keys() & new.keys()
    )


def _cause(
    before: Observed, after: Observed, old: RunStarted, new: RunStarted, same_answers: bool
) -> Cause | None:
    was, now = Decided.of(before.trial), Decided.of(after.trial)
    trusted_alike = (was.published, was.code) == (now.published, now.code)
    if trusted_alike and _judged_alike(before, after):
        return None
    known = same_answers or (before.answer is not None and after.answer is not None)
    other_dataset = old.pins["dataset"].digest != new.pins["dataset"].digest
    if known and not same_answers and before.answer != after.answer:
        return "dataset" if after.trial.reply.fixture and other_dataset else "output"
    rules = ("comparator",) if trusted_alike else ("contract", "trust")
    other_rule = any(old.rule_versions.get(rule) != new.rule_versions.get(rule) for rule in rules)
    if not known:
        return "unknown" if other_rule or other_dataset else "output"
    if other_dataset and not other_rule:
        return "dataset"
    return "comparator" if trusted_alike else "trust_policy"


def changes_between(
    before: Side, after: Side, old: RunStarted, new: RunStarted, *, same_answers: bool
) -> list[Change]:
    changes = []
    for key in sorted(before.keys() & after.keys()):
        shared = same_answers and not after[key].trial.reply.fixture
        if cause := _cause(before[key], after[key], old, new, shared):
            was, now = before[key].result, after[key].result
            flip: Literal["better", "worse"] = "better" if now.passed else "worse"
            changes.append(
                Change(
                    case=key[0],
                    repeat=key[1],
                    cause=cause,
                    direction=None if was.passed == now.passed else flip,
                    before=was,
                    after=now,
                )
            )
    return changes
