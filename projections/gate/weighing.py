"""Attempts under the policy that is asked about, which need not be their own."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

from evalledger.domain.metrics import Metric, as_written
from evalledger.domain.policy import Measures, Policy, Threshold
from evalledger.domain.suites.base import Suite
from evalledger.domain.trials import Trial
from evalledger.projections.gate.history import Declared, Past
from evalledger.projections.run import RecordedRun

POOL_SIZE = 20
_ACROSS_REPEATS = re.compile(r"pass[@^]|flipRate")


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
    """The metric had the `missing` trials all gone its way. None where nothing bounds that."""
    metric, rises = measures.metrics[threshold.metric], threshold.operator == "min"
    if repeats > 1 and _ACROSS_REPEATS.search(threshold.metric):
        return None
    if metric.numerator is not None and metric.denominator is not None:
        if not (suite.rates_count_trials(repeats) or (threshold.value in (0, 1) and repeats == 1)):
            return None
        passes = metric.numerator + missing * rises
        return Metric.rate(passes, metric.denominator + missing, repeats=repeats)
    scale = measures.scales.get(threshold.metric)
    if scale is None or metric.exact is None or not metric.cases or metric.is_infinite:
        return None
    total = metric.exact * metric.cases + as_written(scale[rises]) * missing
    value = float(total / (metric.cases + missing))
    return Metric(value=value, interval=[value, value])


def shortfall(
    suite: Suite, policy: Policy, measures: Measures, missing: int = 0, repeats: int = 1
) -> Shortfall:
    """A figure that these trials do not give at all, such as flips with no repeats, is no miss."""
    found = Shortfall([gate for gate, cases in measures.gates.items() if cases])
    for threshold in policy.thresholds:
        metric = measures.metrics.get(threshold.metric)
        if metric is None or metric.value is None or threshold.metric in measures.unmeasured:
            continue
        best = _at_best(threshold, measures, missing, suite, repeats) if missing else metric
        if best is not None and not threshold.met_by(best):
            found.missed.append((threshold, metric))
    return found


def _judged(run: RecordedRun) -> Iterator[tuple[str, Trial]]:
    """The trials that say something about the model, each with when it was judged."""
    time = run.started_at
    for recorded in run.trials():
        time = max(time, recorded.judged_entry.time)
        if not run.suite.is_open(recorded.trial):
            yield time, recorded.trial


def _renamed(trial: Trial, case: str, repeat: int) -> Trial:
    if (trial.reply.case, trial.reply.repeat) == (case, repeat):
        return trial
    names = {"case": case, "repeat": repeat}
    return trial._replace(
        reply=trial.reply.model_copy(update=names), judged=trial.judged.model_copy(update=names)
    )


def _measures(of: Declared | RecordedRun, trials: Iterable[Trial]) -> tuple[Measures, int]:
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
    def by_its_end(self) -> Shortfall:
        """What a whole attempt's verdict rests on, in which unanswered calls may count."""
        if not self.is_whole or self.run.suite.policy is None:
            return Shortfall()
        measures, assessment = self.run.fold.assess(only_measured=self.run is not self.attempt.run)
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
            return self.by_its_end
        measures, count = _measures(self.run, (trial for _, trial in _judged(self.run)))
        repeats = self.run.started.plan.repeats
        missing = max(self.attempt.run.dataset_size * repeats - count, 0)
        found = shortfall(self.run.suite, self._policy, measures, missing, repeats)
        # A concluded run's own rules may excuse more than this sum does.
        return Shortfall() if self.is_whole and not self.by_its_end.fails else found

    @cached_property
    def has_a_miss(self) -> bool:
        return not all(self.run.suite.passed(trial) for _, trial in _judged(self.run))


def first_answers(attempts: Sequence[Weighed], asked: Declared) -> tuple[Shortfall, list[str]]:
    """Rule 2: how the first judged answer to each case fares, and the runs that gave the misses."""
    repeats, policy = asked.started.plan.repeats, asked.suite.policy or Policy()
    first, rest = attempts[0], attempts[1:]
    if not rest or (
        not first.lacks_answers
        and not first.run.started.totals_only
        and first.run.started.plan.repeats == repeats
        and first.attempt.last_written_at <= rest[0].run.started_at
    ):
        return Shortfall(), []  # They are that attempt's own, which rule 1 has weighed.
    stands_for_repeats = not any(_ACROSS_REPEATS.search(t.metric) for t in policy.thresholds)
    earliest: dict[str, list[tuple[str, int, int, Trial]]] = defaultdict(list)
    for number, each in enumerate(attempts):
        names = each.attempt.renaming_to(asked)
        # Or an attempt with few repeats could be drowned by a later one with many.
        copies = -(-repeats // each.run.started.plan.repeats) if stands_for_repeats else 1
        for place, (time, trial) in enumerate(_judged(each.attempt.run)):
            if case := trial.reply.case if names is None else names.get(trial.reply.case):
                kept = earliest[case]
                kept += [(time, number, place, trial)] * copies
                kept.sort(key=lambda answer: answer[:3])
                del kept[repeats:]
    measures, count = _measures(
        asked,
        (
            _renamed(trial, case, repeat)
            for case, kept in earliest.items()
            for repeat, (*_, trial) in enumerate(kept)
        ),
    )
    missing = max(asked.started.plan.cases * repeats - count, 0)
    answers = (answer for kept in earliest.values() for answer in kept)
    givers = sorted({number for _, number, _, trial in answers if not asked.suite.passed(trial)})
    found = shortfall(asked.suite, policy, measures, missing, repeats)
    return found, [attempts[number].attempt.id for number in givers]


class Pool:
    """Rule 5: the newest complete attempts, taken together, may outweigh a missed threshold."""

    def __init__(self, attempts: Sequence[Weighed], asked: Declared) -> None:
        self._asked = asked
        # A file can weigh against the model, but never for it.
        counted = [
            each
            for each in attempts
            if not each.run.started.totals_only
            and (each.attempt.run.was_recorded_as_it_happened or each.by_its_end.missed)
        ]
        newest_first = (each for each in reversed(counted) if each.is_whole)
        self.complete = list(islice((e for e in newest_first if _is_complete(e)), POOL_SIZE))
        is_full = len(self.complete) == POOL_SIZE
        self._window = counted[counted.index(self.complete[-1]) if is_full else 0 :]

    def _together(self, attempts: Sequence[Weighed]) -> dict[str, Metric]:
        trials = (
            _renamed(trial, f"{number}/{trial.reply.case}", trial.reply.repeat)
            for number, each in enumerate(attempts)
            for _, trial in _judged(each.attempt.run)
        )
        metrics = _measures(self._asked, trials)[0].metrics
        return {
            name: Metric.rate(each.numerator or 0, each.denominator) if each.denominator else each
            for name, each in metrics.items()
        }

    @cached_property
    def _figures(self) -> list[dict[str, Metric]]:
        """Also with the attempts that were cut short, or stopping the bad ones would lift it."""
        pools = [self.complete, self._window][: 1 + (len(self._window) > len(self.complete))]
        return list(map(self._together, pools))

    def figure(self, threshold: Threshold) -> Metric:
        return self._figures[0].get(threshold.metric, Metric())

    def outweighs(self, threshold: Threshold) -> bool:
        if not any(each.attempt.run.was_recorded_as_it_happened for each in self.complete):
            return False
        bound = threshold.model_copy(update={"on": "bound"})
        if not all(bound.met_by(each.get(threshold.metric, Metric())) for each in self._figures):
            return False
        newest = self.complete[0].run.outcome.metrics.get(threshold.metric, Metric())
        reach = newest.interval[threshold.operator == "min"] if newest.interval else newest.value
        return threshold.model_copy(update={"on": "value"}).met_by(Metric(value=reach))


def _is_complete(attempt: Weighed) -> bool:
    """Whole, and with no more unanswered calls than the policy puts up with."""
    if not attempt.lacks_answers:
        return True
    return not any(each.insufficient for each in attempt.run.outcome.limitations)
