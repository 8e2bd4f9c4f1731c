"""The term of a release file that holds a suite to an earlier run, case by case."""

from collections import defaultdict
from statistics import fmean
from typing import Annotated, NamedTuple

from pydantic import Field

from evalledger.domain.errors import InputError
from evalledger.domain.metrics.intervals import Interval
from evalledger.domain.metrics.paired import (
    Pair,
    cases_needed,
    difference_interval,
    mean_difference,
)
from evalledger.domain.model import Model, Name, Number
from evalledger.projections.gate.answer import STATUSES, Check, CheckStatus
from evalledger.projections.gate.decision import Gate
from evalledger.projections.gate.earning import pairing_of
from evalledger.projections.gate.history import Past
from evalledger.projections.run import find_run


class Baseline(Model):
    """The suite's `metric` may fall short of that of `run` by less than `margin`."""

    run: Name
    metric: Name
    margin: Annotated[Number, Field(ge=0)] = 0


class Finding(NamedTuple):
    message: str
    advice: str = ""
    status: CheckStatus = "INSUFFICIENT_EVIDENCE"
    cases_needed: int | None = None


class _Compared(NamedTuple):
    """Each case's value in the baseline and in `who`, in the order that makes a rise a gain."""

    who: str
    pairs: dict[str, Pair]
    scale: Interval | None
    #: How many cases both answered, whether or not the metric applies to them.
    shared: int = 0


def _compare(before: Past, after: Past, metric: str) -> _Compared:
    pairing = pairing_of(before, after)
    reading = pairing.reading(metric)
    is_known = metric in before.run.outcome.metrics and reading.kind in ("mean", "ratio")
    pairs = pairing.values(metric) if is_known else {}
    weight = len(pairs) if reading.is_total else 1
    pairs = {case: (was * weight, now * weight) for case, (was, now) in pairs.items()}
    if reading.better == "lower":
        pairs = {case: (now, was) for case, (was, now) in pairs.items()}
    scale = pairing.scale(metric) if pairs else None
    return _Compared(f"run {after.id}", pairs, scale, len(pairing.cases))


def _together(every: list[_Compared]) -> _Compared:
    by_case = defaultdict(list)
    for compared in every:
        for case, pair in compared.pairs.items():
            by_case[case].append(pair)
    pairs = {
        case: (fmean(was for was, _ in own), fmean(now for _, now in own))
        for case, own in by_case.items()
    }
    ends = [end for each in every for end in each.scale or ()]
    scale = (min(ends), max(ends)) if ends else None
    return _Compared(f"its {len(every)} attempts together", pairs, scale)


def _finding(compared: _Compared, baseline: Baseline, before: str) -> Finding:
    pairs = list(compared.pairs.values())
    if (interval := difference_interval(pairs, compared.scale)) is None:
        return Finding(
            f"{baseline.metric} cannot be compared case by case with run {before}.",
            "Name a rate, a mean or a class's figure that both runs have, on the same cases.",
        )
    told = (
        f"Against run {before}, {baseline.metric} gained {mean_difference(pairs):+.3g} "
        f"({interval[0]:+.3g} to {interval[1]:+.3g}) in {compared.who}, on {len(pairs):,} paired "
        f"cases; the margin is {baseline.margin}."
    )
    if interval[1] < -baseline.margin:
        advice = "It is worse than the baseline, and that stands. Fix it, under a new --subject."
        return Finding(told, advice, "NOT_QUALIFIED")
    if interval[0] > -baseline.margin:
        return Finding(told, status="QUALIFIED")
    needed = cases_needed(pairs, baseline.margin, compared.scale)
    more = f"About {needed:,} cases like these would" if needed else "More cases are unlikely to"
    return Finding(f"{told} That is too few to tell.", f"{more} show it.", cases_needed=needed)


def _grading(run: Past) -> object:
    judge = run.started.pins.get("judge")
    return run.started.rule_versions, judge and judge.digest


def hold_to_baseline(gate: Gate, baseline: Baseline, check: Check) -> Finding:
    """Trying again gains nothing here either: every attempt at the candidate is compared."""
    try:
        before = gate.histories.attempt(find_run(gate.evidence, baseline.run).id)
    except InputError as error:
        return Finding(f"For the baseline, {error.message}.", "Record it, or export it too.")
    after, found = gate.histories.attempt(str(check.run_id)), gate.replayed(before)
    if found.voided or found.revocations or before.id == after.id:
        why = "is the deciding run itself" if before.id == after.id else "no longer counts"
        return Finding(f"The baseline {before.id} {why}.", "Name another run, by its ID.")
    if _grading(before) != _grading(after):
        return Finding(
            f"The baseline {before.id} had other checks.",
            "Rescore it under this suite with --record, and name the rescored run.",
        )
    own = _compare(before, after, baseline.metric)
    findings = [_finding(own, baseline, before.id)]
    if own.pairs and 2 * own.shared < after.started.plan.cases:
        problem = f"The baseline {before.id} has under half of the suite's cases."
        findings.insert(0, Finding(problem, "Run the baseline on them all."))
    others = [
        _compare(before, gate.histories.attempt(each.run_id), baseline.metric)
        for each in check.history
        if each.relation != "history" and not each.voided
        if each.run_id not in (before.id, after.id)
    ]
    if others := [each for each in others if each.pairs]:
        alone = (_finding(each, baseline, before.id) for each in others)
        findings += [each for each in alone if each.status == "NOT_QUALIFIED"]
        findings.append(_finding(_together([own, *others]), baseline, before.id))
    return max(findings, key=lambda each: STATUSES.index(each.status))
