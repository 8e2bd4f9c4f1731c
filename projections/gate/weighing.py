"""Attempts under the policy that is asked about, which need not be their own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from evalledger.domain.metrics import Metric
from evalledger.domain.policy import Assessment, Measures, Policy, Threshold
from evalledger.domain.suites.base import Suite
from evalledger.domain.trials import Trial
from evalledger.projections.gate.history import Declared, Past
from evalledger.projections.run import RecordedRun

ACROSS_REPEATS = re.compile(r"pass[@^]|flipRate")


@dataclass
class Shortfall:
    """What no further answer could mend: broken gates, and missed thresholds with their figures."""

    gates: list[str] = field(default_factory=list)
    missed: list[tuple[Threshold, Metric]] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return bool(self.gates) or any(threshold.critical for threshold, _ in self.missed)

    def reasons(self) -> list[str]:
        return [
            *(f"Gate {gate} is broken." for gate in self.gates),
            *(f"{t.metric} is {found}; the policy requires {t}." for t, found in self._critical),
        ]

    @property
    def _critical(self) -> list[tuple[Threshold, Metric]]:
        return [each for each in self.missed if each[0].critical]


def _at_best(
    threshold: Threshold, measures: Measures, missing: int, suite: Suite, repeats: int
) -> Metric | None:
    """The metric had the `missing` trials, and all else that is unknown, gone its way.

    None where nothing bounds that.
    """
    name, rises = threshold.metric, threshold.operator == "min"
    graded = measures.if_answered or measures
    metric = graded.metrics.get(name, measures.metrics[name])
    if not missing and metric.value is not None:
        return None if name in graded.unmeasured else metric
    if name in measures.reach and (reach := measures.reach[name](missing, rises)) is not None:
        value = float(f"{reach:.14g}")
        return Metric(value=value, interval=[value, value])
    if metric.numerator is None or not metric.denominator:
        return None
    if repeats > 1 and ACROSS_REPEATS.search(name):
        return None
    if not (suite.rates_count_trials(repeats) or (threshold.value in (0, 1) and repeats == 1)):
        return None
    return Metric.rate(
        metric.numerator + missing * rises, metric.denominator + missing, repeats=repeats
    )


def shortfall(
    suite: Suite, policy: Policy, measures: Measures, missing: int = 0, repeats: int = 1
) -> Shortfall:
    """A figure that these trials do not give at all, such as flips with no repeats, is no miss."""
    found = Shortfall([gate for gate, cases in measures.gates.items() if cases])
    for threshold in policy.thresholds:
        metric = measures.metrics.get(threshold.metric)
        if metric is None or threshold.metric in measures.unmeasured:
            continue
        best = _at_best(threshold, measures, missing, suite, repeats)
        if best is not None and not threshold.met_by(best):
            found.missed.append((threshold, best if metric.value is None else metric))
    return found


def _is_excused(threshold: Threshold, measures: Measures) -> bool:
    """Whether a whole run only lacks what the figure needs, such as latencies or more repeats."""
    name = threshold.metric
    if name not in measures.reach or measures.metrics[name].value is not None:
        return False
    reach = measures.reach[name](0, threshold.operator == "min")
    return reach is not None and on_its_value(threshold).met_by(Metric(value=reach))


def on_its_value(threshold: Threshold) -> Threshold:
    return threshold.model_copy(update={"on": "value"})


def answered(run: RecordedRun) -> Iterator[tuple[str, Trial]]:
    """The trials that the model answered, each with when it was judged. A grade may be lacking."""
    time = run.started_at
    for recorded in run.trials():
        time, trial = max(time, recorded.judged_entry.time), recorded.trial
        if not (trial.is_unanswered and run.suite.is_open(trial)):
            yield time, trial


def judged(run: RecordedRun) -> Iterator[Trial]:
    """The trials that say something about the model."""
    return (trial for _, trial in answered(run) if not run.suite.is_open(trial))


def renamed(trial: Trial, case: str, repeat: int) -> Trial:
    if (trial.reply.case, trial.reply.repeat) == (case, repeat):
        return trial
    names = {"case": case, "repeat": repeat}
    return trial._replace(
        reply=trial.reply.model_copy(update=names), judged=trial.judged.model_copy(update=names)
    )


def measures_of(of: Declared | RecordedRun, trials: Iterable[Trial]) -> tuple[Measures, int]:
    tally, count = of.suite.tally(of.started.model_copy(update={"edition": 2})), 0
    for trial in trials:
        tally.add(trial)
        count += 1
    return tally.measures(), count


class Weighed:
    """One attempt under one policy: that of `asked`, or else its own."""

    def __init__(self, attempt: Past, asked: Declared | None = None) -> None:
        self.attempt = attempt
        self.run = run = attempt.run
        policy = asked and asked.suite.documents.get("policy")
        if asked and policy and asked.policy_digest != attempt.policy_digest:
            self.run = run.under(policy)
        self._policy = self.run.suite.policy or Policy()

    @property
    def is_whole(self) -> bool:
        """Whether it came to an end, with every case of its dataset."""
        run = self.attempt.run
        return run.conclusion is not None and not run.started.plan.partial

    @cached_property
    def lacks_answers(self) -> bool:
        return not self.is_whole or self.attempt.run.fold.open_trials > 0

    @cached_property
    def _assessed(self) -> tuple[Measures, Assessment]:
        return self.run.fold.assess(only_measured=self.run is not self.attempt.run)

    @cached_property
    def _so_far(self) -> tuple[Measures, int]:
        return measures_of(self.run, judged(self.run))

    @cached_property
    def by_its_end(self) -> Shortfall:
        """What a whole attempt's verdict rests on, in which unanswered calls may count."""
        if not self.is_whole or self.run.suite.policy is None:
            return Shortfall()
        measures, assessment = self._assessed
        fails = assessment.verdict == "NOT_QUALIFIED"
        missed: list[tuple[Threshold, Metric]] = [
            (each, measures.metrics.get(each.metric, Metric()))
            for each in assessment.thresholds
            if each.passed is False and (fails or not each.critical)
        ]
        found = Shortfall([gate for gate, cases in measures.gates.items() if cases], missed)
        if fails and not found.fails:
            found.gates.append("PUBLISHED_VERDICT")
        return found

    @cached_property
    def by_its_answers(self) -> Shortfall:
        """What stands however the trials that it lacks would have gone."""
        if not self.lacks_answers or self.run.started.totals_only:
            gates, missed = self.by_its_end.gates, self.by_its_end.missed
            return Shortfall(gates, [e for e in missed if not _is_excused(e[0], self._assessed[0])])
        measures, count = self._so_far
        repeats = self.run.started.plan.repeats
        missing = max(self.attempt.run.dataset_size * repeats - count, 0)
        found = shortfall(self.run.suite, self._policy, measures, missing, repeats)
        # A concluded run's own rules may excuse more than this sum does.
        return Shortfall() if self.is_whole and not self.by_its_end.fails else found

    @cached_property
    def has_a_miss(self) -> bool:
        """A case that it missed, or a mean or a budget that it was missing when it ended."""
        if not all(map(self.run.suite.passed, judged(self.run))):
            return True
        measures = self._so_far[0]
        return any(
            measures.metrics[each.metric].value is not None
            and not on_its_value(each).met_by(measures.metrics[each.metric])
            for each in self._policy.thresholds
            if each.critical and each.metric in measures.reach
        )
