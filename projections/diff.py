"""What differs between two runs, why, and whether it is more than noise."""

from collections.abc import Iterator

from evalledger.domain.errors import some_of
from evalledger.domain.identity import FieldChange, changed_fields
from evalledger.domain.metrics import Metric
from evalledger.domain.metrics.paired import difference_interval, mean_difference
from evalledger.domain.metrics.reading import Better
from evalledger.domain.model import Model
from evalledger.domain.policy import QUALIFYING
from evalledger.projections.changes import Change, Side, changes_between, observe
from evalledger.projections.pairing import Pairing, has_same_answers
from evalledger.projections.run import RecordedRun
from evalledger.projections.significance import Corrected, Paired, Shift, could_show
from evalledger.projections.summary import Summary, summarize


class MetricChange(Model):
    """A metric of either run. One that both have is `paired`, or else says why it is `untested`.

    `difference` is the mean of after less before on the paired cases, with its 95% `interval`.
    Where neither way is `better`, `paired` counts a rise as better, and nothing is a regression.
    """

    before: Metric | None
    after: Metric | None
    moved: bool
    better: Better | None = None
    paired: Paired | None = None
    adjusted_p_value: float | None = None
    difference: float | None = None
    interval: list[float] | None = None
    regression: bool = False
    improvement: bool = False
    untested: str | None = None

    @property
    def looks_worse(self) -> bool:
        """On the two runs' totals, whatever a test would say."""
        was, now = (each.value if each else None for each in (self.before, self.after))
        if was is None or now is None or self.better is None:
            return False
        return now < was if self.better == "higher" else now > was


class Unanswered(Model):
    """The trials that lack the model's answer or a grader's result. No test counts them."""

    before: int
    after: int


class Diff(Model):
    """`paired` is the exact McNemar test on whether a case passed as a whole.

    `regression`: that test or a metric's shows a significant change for the worse. Without one,
    `cannot_tell` says why the runs could not have shown it, where that is so.
    """

    before: Summary
    after: Summary
    verdict_lost: bool
    regression: bool
    improvement: bool
    cannot_tell: str | None
    identity_changes: list[FieldChange]
    metrics: dict[str, MetricChange]
    changes: list[Change]
    paired: Paired
    adjusted_p_value: float | None
    unanswered: Unanswered
    different_cases: list[str]
    only_before: list[str]
    only_after: list[str]


def _read(run: RecordedRun) -> Side:
    return {
        (each.call.event.case, each.call.event.repeat): observe(run, each) for each in run.trials()
    }


class _Tests:
    """The test of every metric that both runs have, and of the cases as a whole."""

    def __init__(self, pairing: Pairing, metrics: list[str], comparisons: int) -> None:
        self.pairing = pairing
        self.readings = {name: pairing.reading(name) for name in metrics}
        self._pairs = {name: pairs for name in metrics if (pairs := pairing.values(name))}
        self._shifts = {n: Shift.of(p, self.readings[n].better) for n, p in self._pairs.items()}
        self.whole = Shift.of(pairing.passes(), "higher", by_sign=True)
        self.of_metrics = [s for name, s in self._shifts.items() if self.readings[name].better]
        # Where a check's pass is the bad result, so is the pass of a case.
        self.counts_whole = not any(r.check and r.better == "lower" for r in self.readings.values())
        self.deciding = self.of_metrics + [self.whole] * self.counts_whole
        self.corrected = Corrected(self.deciding, comparisons)

    def shows(self, way: int) -> bool:
        return any(way * s.net > 0 and self.corrected.is_significant(s) for s in self.deciding)

    def change(self, name: str, before: Metric | None, after: Metric | None) -> MetricChange:
        moved = (before and before.exact) != (after and after.exact)
        if (reading := self.readings.get(name)) is None:
            return MetricChange(before=before, after=after, moved=moved)
        found = MetricChange(before=before, after=after, moved=moved, better=reading.better)
        if (shift := self._shifts.get(name)) is None:
            return found.model_copy(update={"untested": reading.untested or "no case is paired"})
        pairs = list(self._pairs[name].values()) if reading.kind == "mean" else []
        interval = difference_interval(pairs)
        decides = reading.better is not None and self.corrected.is_significant(shift)
        tested = {
            "paired": shift.paired,
            "adjusted_p_value": reading.better and self.corrected.p_value(shift),
            "difference": mean_difference(pairs),
            "interval": interval and list(interval),
            "regression": decides and shift.net < 0,
            "improvement": decides and shift.net > 0,
        }
        return found.model_copy(update=tested)


def _doubts(tests: _Tests, metrics: dict[str, MetricChange]) -> Iterator[str]:
    """Why finding no regression would not mean that there is none, the gravest reason first."""
    pairing = tests.pairing
    paired = len(pairing.cases)
    if not paired and any(run.started.totals_only for run in pairing.runs):
        yield "a run has totals only, and no cases to pair"
    if not paired:
        yield "no case was answered in both runs"
    if 2 * paired < pairing.expected:
        yield f"only {paired:,} of {pairing.expected:,} cases were answered in both runs"
    for check, count in sorted(pairing.open_cases.items()):
        if 2 * (paired - count) < pairing.expected:
            yield f"{check} has no result on {count:,} of the {paired:,} paired cases"
    if not tests.of_metrics:
        yield "the runs share no metric that can be tested"
    if fallen := [n for n, r in tests.readings.items() if r.untested and metrics[n].looks_worse]:
        yield f"{some_of(fallen)} got worse, and cannot be tested case by case"
    is_worse = any(shift.net < 0 for shift in tests.deciding)
    if is_worse and not could_show(paired, tests.corrected.tests):
        yield f"some results got worse, and too few cases ({paired:,}) are paired to test that"


def diff(first: RecordedRun, second: RecordedRun, *, comparisons: int = 1) -> Diff:
    """The tests allow for there being so many `comparisons` in all."""
    before, after = _read(first), _read(second)
    old, new = summarize(first), summarize(second)
    old_trials, new_trials = ((each.trial for each in side.values()) for side in (before, after))
    pairing = Pairing(first, second, old_trials, new_trials)
    tests = _Tests(pairing, [name for name in old.metrics if name in new.metrics], comparisons)
    metrics = {
        name: tests.change(name, old.metrics.get(name), new.metrics.get(name))
        for name in old.metrics | new.metrics
    }
    regression, same_answers = tests.shows(-1), has_same_answers(first, second)
    cases_before, cases_after = ({case for case, _ in side} for side in (before, after))
    return Diff(
        before=old,
        after=new,
        verdict_lost=old.verdict in QUALIFYING and new.falls_short,
        regression=regression,
        improvement=tests.shows(1),
        cannot_tell=None if regression else next(_doubts(tests, metrics), None),
        identity_changes=changed_fields(old.identity, new.identity),
        metrics=metrics,
        changes=changes_between(
            before, after, first.started, second.started, same_answers=same_answers
        ),
        paired=tests.whole.paired,
        adjusted_p_value=tests.corrected.p_value(tests.whole) if tests.counts_whole else None,
        unanswered=Unanswered(before=pairing.unanswered[0], after=pairing.unanswered[1]),
        different_cases=pairing.different,
        only_before=sorted(cases_before - cases_after),
        only_after=sorted(cases_after - cases_before),
    )
