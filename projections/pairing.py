"""Two runs side by side: the cases that they share, and each metric's value on each of those.

A case's value is what its suite's own tally makes of that case alone, so every metric of every
suite can be paired. Only the repeats that both runs answered count, which keeps the sides alike.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from itertools import chain
from typing import Any, NamedTuple

from evalledger.domain.metrics import Metric
from evalledger.domain.metrics.classes import Cell, Cells
from evalledger.domain.metrics.intervals import Interval
from evalledger.domain.metrics.paired import Pair
from evalledger.domain.metrics.reading import Better, Reading
from evalledger.domain.trials import Trial
from evalledger.projections.fold import FLIP_RATE
from evalledger.projections.identity import open_datasets
from evalledger.projections.run import RecordedRun

_MOST_REMEMBERED = 4096
_BETTER: dict[str, Better] = {"min": "higher", "max": "lower"}


class Measured(NamedTuple):
    """One case in one run. `open_checks` gave no result, as when their judge was down."""

    values: dict[str, float]
    passes: int
    open_checks: set[str]
    cells: dict[str, Cells]


def _case_value(metric: Metric) -> float | None:
    return None if metric.denominator is None and metric.cases == 0 else metric.value


def _likeness(trials: Sequence[Trial]) -> str:
    """All that a tally can read of these trials, but for the name of their case."""
    seen: list[Any] = []
    for trial in trials:
        calls = (*trial.steps, *trial.failed_attempts)
        for part in (trial.reply, trial.trust, trial.judged, *trial.judged.results, *calls):
            seen.append(part and [v for k, v in vars(part).items() if k not in ("case", "results")])
    return repr(seen)


class _Side:
    """The trials that one run put to its model, by case and repeat."""

    def __init__(self, run: RecordedRun, trials: Iterable[Trial]) -> None:
        self.run = run
        self.cases: dict[str, dict[int, Trial]] = defaultdict(dict)
        fixtures, self.unanswered = set(), 0
        for trial in trials:
            if trial.reply.fixture:
                fixtures.add(trial.reply.case)
            elif trial.is_unanswered:
                self.cases.setdefault(trial.reply.case, {})
                self.unanswered += 1
            else:
                self.cases[trial.reply.case][trial.reply.repeat] = trial
                self.unanswered += bool(run.suite.open_checks(trial))
        self.planned = run.started.plan.cases - len(fixtures)
        # Most cases of a run end in one of a few ways, so each way is tallied once.
        self._remembered: dict[str, Measured] = {}

    def measure(self, case: str, repeats: Iterable[int]) -> Measured:
        trials = [self.cases[case][repeat] for repeat in repeats]
        if (found := self._remembered.get(likeness := _likeness(trials))) is None:
            found = self._tally(trials)
            if len(self._remembered) < _MOST_REMEMBERED:
                self._remembered[likeness] = found
        return found

    def _tally(self, trials: list[Trial]) -> Measured:
        suite = self.run.suite
        tally = suite.tally(self.run.started)
        for trial in trials:
            tally.add(trial)
        measures = tally.measures()
        metrics = measures.metrics.items()
        values = {name: v for name, metric in metrics if (v := _case_value(metric)) is not None}
        passes, open_checks = sum(map(suite.passed, trials)), map(suite.open_checks, trials)
        cells: dict[str, Cells] = {name: each.cells() for name, each in measures.confusion.items()}
        found = Measured(values, passes, set[str]().union(*open_checks), cells)
        if len(trials) > 1 and not found.open_checks:
            values.setdefault(FLIP_RATE, float(0 < passes < len(trials)))
        return found


def has_same_answers(first: RecordedRun, second: RecordedRun) -> bool:
    return (first.started.source_run or first.id) == (second.started.source_run or second.id)


def _same_cases(first: RecordedRun, second: RecordedRun, names: set[str]) -> set[str]:
    """An ID alone proves nothing, since it may be a row's number. A column may have been added."""
    digests = {run.started.pins["dataset"].digest for run in (first, second)}
    if len(digests) == 1 or has_same_answers(first, second):
        return names
    old, new = open_datasets(first)[0], open_datasets(second)[0]
    if old is None or new is None:
        return set()
    earlier, same = {row.id: row for row in old.rows if row.body and row.id in names}, set()
    for row in new.rows:
        if not (row.body and (other := earlier.get(row.id))):
            continue
        if row.body == other.body or _only_adds_fields(
            first.suite.substance(other.parse()), second.suite.substance(row.parse())
        ):
            same.add(row.id)
    return same


def _only_adds_fields(one: dict[str, Any], other: dict[str, Any]) -> bool:
    fewer, more = sorted((one, other), key=len)
    return bool(fewer.keys() - {"id"}) and fewer.items() <= more.items()


class Pairing:
    """`different` names the cases that share an ID, but were edited or cannot be compared."""

    def __init__(
        self,
        first: RecordedRun,
        second: RecordedRun,
        before: Iterable[Trial],
        after: Iterable[Trial],
    ) -> None:
        old, new = _Side(first, before), _Side(second, after)
        shared = old.cases.keys() & new.cases.keys()
        same = _same_cases(first, second, shared)
        self.runs = first, second
        self.different = sorted(shared - same)
        #: For each run, the trials that lack an answer from the model or a result from a grader.
        self.unanswered = old.unanswered, new.unanswered
        #: How many cases the smaller run set out to ask.
        self.expected = min(old.planned, new.planned)
        self.cases: dict[str, tuple[Measured, Measured]] = {}
        for case in sorted(same):
            if repeats := sorted(old.cases[case].keys() & new.cases[case].keys()):
                self.cases[case] = old.measure(case, repeats), new.measure(case, repeats)

    @cached_property
    def open_cases(self) -> Counter[str]:
        """For each check, the paired cases on which it gave no result."""
        checks = (was.open_checks | now.open_checks for was, now in self.cases.values())
        return Counter(check for each in checks for check in each)

    @cached_property
    def _cases_by_metric(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for case, (was, _) in self.cases.items():
            for name in was.values:
                found[name].append(case)
        return found

    def reading(self, metric: str) -> Reading:
        """A policy that bounds the metric, or its check, from one side says which way is better."""
        reading = Reading("lower") if metric == FLIP_RATE else self.runs[1].suite.reading(metric)
        policies = [run.suite.policy for run in reversed(self.runs) if run.suite.policy]
        for name in (metric, reading.check):
            for policy in policies:
                ways = {_BETTER[each.operator] for each in policy.thresholds if each.metric == name}
                if len(ways) == 1:
                    return reading._replace(better=ways.pop())
        return reading

    def passes(self) -> dict[str, Pair]:
        """For each case, how many of its trials passed as a whole."""
        return {
            case: (was.passes, now.passes)
            for case, (was, now) in self.cases.items()
            if not (was.open_checks or now.open_checks)
        }

    def values(self, metric: str) -> dict[str, Pair]:
        """Each case's value before and after, such that their means can be compared.

        For a geometric mean those are logarithms. For a percentile they are 1 where the case lies
        above the lower of the two runs' percentiles, and 0 elsewhere. For a ratio they are the
        case's shares in it, to first order.
        """
        reading = self.reading(metric)
        if reading.untested:
            return {}
        if reading.influence:
            return self._shares(reading.influence, str(reading.check))
        if reading.parts:
            return {
                case: pair for part in reading.parts for case, pair in self.values(part).items()
            }
        pairs, absent = {}, 0.0 if reading.is_omitted_at_zero else None
        for case in self.cases if reading.is_omitted_at_zero else self._cases_by_metric[metric]:
            was, now = self.cases[case]
            before, after = was.values.get(metric, absent), now.values.get(metric, absent)
            is_open = reading.check in was.open_checks or reading.check in now.open_checks
            if before is not None and after is not None and not is_open:
                pairs[case] = before, after
        if reading.kind == "geometric mean":
            return {case: (_log(was), _log(now)) for case, (was, now) in pairs.items()}
        if reading.kind == "percentile" and pairs:
            mark = min(run.outcome.metrics[metric].value or 0 for run in self.runs)
            return {case: (int(was > mark), int(now > mark)) for case, (was, now) in pairs.items()}
        return pairs

    def scale(self, metric: str) -> Interval | None:
        """The least and the most that one of a metric's `values` could be, where that is known."""
        reading = self.reading(metric)
        if not reading.influence:
            return reading.scale
        cases, pooled = self._cells(str(reading.check))
        slope = reading.influence(pooled)
        expected, said = ({cell[side] for cell in pooled} for side in (0, 1))
        slopes = [slope((str(one), other)) for one in expected for other in {*said, None}]
        weight = 2 * len(cases) * max(sum(was.values()) for was, _ in cases.values())
        return weight * min(slopes), weight * max(slopes)

    def _cells(self, check: str) -> tuple[dict[str, tuple[Cells, Cells]], Cells]:
        """Those of each case, and their sum over both runs."""
        cases = {
            case: (was.cells[check], now.cells[check])
            for case, (was, now) in self.cases.items()
            if check in was.cells and check in now.cells
        }
        pooled = Counter[Cell]()
        for cells in chain.from_iterable(cases.values()):
            pooled.update(cells)
        return cases, pooled

    def _shares(
        self, influence: Callable[[Cells], Callable[[Cell], float]], check: str
    ) -> dict[str, Pair]:
        """The slopes are those of both runs pooled, so swapping a case's sides leaves them be."""
        cases, pooled = self._cells(check)
        slope = cache(influence(pooled))

        def share(cells: Cells) -> float:
            return 2 * len(cases) * sum(slope(cell) * count for cell, count in cells.items())

        return {case: (share(was), share(now)) for case, (was, now) in cases.items()}


def _log(value: float) -> float:
    return math.log(value) if value > 0 else -math.inf
