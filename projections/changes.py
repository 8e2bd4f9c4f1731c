"""The trials whose results differ between two runs, each with its cause."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Literal, NamedTuple

from evalledger.domain.documents import digest_bytes
from evalledger.domain.events import Reply, RunStarted
from evalledger.domain.model import Model
from evalledger.domain.suites.actions import is_vague
from evalledger.projections.cases import CaseItem, CaseResult, case_result
from evalledger.projections.run import RecordedRun, RecordedTrial

Cause = Literal["output", "trust_policy", "comparator", "dataset", "unknown"]


class Observed(NamedTuple):
    """A trial's result, and a fingerprint of its answer where that is at hand."""

    result: CaseResult
    answer: str | None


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
    return Observed(case_result(run.suite, recorded.trial), answer)


def fingerprint(call: Reply, output: bytes | None) -> str | None:
    return call.error or (None if output is None or call.redacted else digest_bytes(output))


def _by_check(result: CaseResult) -> dict[str | None, list[CaseItem]]:
    items = defaultdict(list)
    for item in result.items:
        items[item.check].append(item)
    return items


def _finding(item: CaseItem) -> tuple[object, ...]:
    """Comparators word their agreement differently, so only the reason for a fault counts."""
    reason = None if item.passed else item.reason
    return item.passed, item.undecided, reason, is_vague(item), item.score


def _judged_alike(before: CaseResult, after: CaseResult) -> bool:
    old, new = _by_check(before), _by_check(after)
    return before.passed == after.passed and all(
        list(map(_finding, old[check])) == list(map(_finding, new[check]))
        for check in old.keys() & new.keys()
    )


def _cause(
    before: Observed, after: Observed, old: RunStarted, new: RunStarted, same_answers: bool
) -> Cause | None:
    was, now = before.result, after.result
    trusted_alike = (was.published, was.trust_code) == (now.published, now.trust_code)
    if trusted_alike and _judged_alike(was, now):
        return None
    known = same_answers or (before.answer is not None and after.answer is not None)
    other_dataset = old.pins["dataset"].digest != new.pins["dataset"].digest
    if known and not same_answers and before.answer != after.answer:
        return "dataset" if now.fixture and other_dataset else "output"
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
        was, now = before[key].result, after[key].result
        shared = same_answers and not now.fixture
        if cause := _cause(before[key], after[key], old, new, shared):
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
