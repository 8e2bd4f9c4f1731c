"""What differs between two runs, why, and whether it is more than noise."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from evalledger.domain.documents import digest_bytes
from evalledger.domain.events import Reply, RunStarted
from evalledger.domain.identity import FieldChange, changed_fields
from evalledger.domain.metrics import Metric
from evalledger.domain.metrics.paired import mcnemar_p_value
from evalledger.domain.model import Model
from evalledger.domain.suites.actions import is_vague
from evalledger.projections.cases import CaseItem, CaseResult, case_result
from evalledger.projections.run import RecordedRun, RecordedTrial
from evalledger.projections.summary import Summary, summarize

SIGNIFICANCE = 0.05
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


class Paired(Model):
    """An exact McNemar test on the cases that both runs put to the model."""

    cases: int
    better: int
    worse: int
    p_value: float

    @classmethod
    def of(cls, outcomes: Iterable[tuple[str, bool, bool]]) -> "Paired":
        """Repeats are not independent, so a case counts once, by its net change."""
        net: dict[str, int] = defaultdict(int)
        for case, before, after in outcomes:
            net[case] += after - before
        better, worse = sum(n > 0 for n in net.values()), sum(n < 0 for n in net.values())
        return cls(
            cases=len(net), better=better, worse=worse, p_value=mcnemar_p_value(worse, better)
        )

    @property
    def is_regression(self) -> bool:
        return self.worse > self.better and self.p_value < SIGNIFICANCE


class MetricChange(Model):
    """`paired` is there for a metric that counts the passes of one check."""

    before: Metric | None
    after: Metric | None
    moved: bool
    paired: Paired | None = None


class Diff(Model):
    """`regression`: significantly more cases went from pass to fail than the other way."""

    before: Summary
    after: Summary
    identity_changes: list[FieldChange]
    metrics: dict[str, MetricChange]
    changes: list[Change]
    paired: Paired
    regression: bool
    only_before: list[str]
    only_after: list[str]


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


def _side(run: RecordedRun) -> Side:
    observed = (observe(run, recorded) for recorded in run.trials())
    return {(each.result.id, each.result.repeat): each for each in observed}


def _passes(result: CaseResult, check: str) -> bool:
    return any(item.check == check and item.passed for item in result.items)


def diff(first: RecordedRun, second: RecordedRun) -> Diff:
    before, after = _side(first), _side(second)
    old, new = summarize(first), summarize(second)
    same_answers = (old.source_run or old.run_id) == (new.source_run or new.run_id)
    pairs = [
        (before[key].result, after[key].result)
        for key in before.keys() & after.keys()
        if not after[key].result.fixture
    ]
    checks = {item.check for was, _ in pairs for item in was.items}
    metrics = {}
    for name in old.metrics | new.metrics:
        was, now = old.metrics.get(name), new.metrics.get(name)
        outcomes = ((a.id, _passes(a, name), _passes(b, name)) for a, b in pairs)
        metrics[name] = MetricChange(
            before=was,
            after=now,
            moved=(was and was.exact) != (now and now.exact),
            paired=Paired.of(outcomes) if name in checks and was and now else None,
        )
    paired = Paired.of((was.id, was.passed, now.passed) for was, now in pairs)
    cases_before, cases_after = ({case for case, _ in side} for side in (before, after))
    return Diff(
        before=old,
        after=new,
        identity_changes=changed_fields(old.identity, new.identity),
        metrics=metrics,
        changes=changes_between(
            before, after, first.started, second.started, same_answers=same_answers
        ),
        paired=paired,
        regression=paired.is_regression,
        only_before=sorted(cases_before - cases_after),
        only_after=sorted(cases_after - cases_before),
    )
