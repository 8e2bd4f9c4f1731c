"""A ledger over time: each suite's metrics run by run, and where the identity changed."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from evalledger.domain.identity import FieldChange, changed_fields
from evalledger.reports.dossier import Dossier, ReportedRun
from evalledger.reports.measures import Measure, Scale, by_name

_MOST_RUNS = 60
_MOST_CHARTS = 30


class Point(NamedTuple):
    """`x` is in hundredths of the width. A line joins it to `previous`, if measured alike."""

    x: float
    run: ReportedRun
    measure: Measure
    previous: "Point | None"


class Chart(NamedTuple):
    name: str
    scale: Scale
    points: list[Point]


class Shift(NamedTuple):
    """The identity changed at `x`, just before `run`."""

    x: float
    run: ReportedRun
    changes: list[FieldChange]


class History(NamedTuple):
    """The newest `runs` of a suite, evenly spaced, each in a `slot` of that width."""

    suite: str
    runs: list[ReportedRun]
    earlier: int
    slot: float
    charts: list[Chart]
    shifts: list[Shift]


def _interest(chart: Chart) -> tuple[bool, ...]:
    """What missed a threshold comes first, then what has one, then what moved."""
    measures = [point.measure for point in chart.points]
    return (
        any(each.tone in ("bad", "warn") for each in measures),
        any(each.threshold for each in measures),
        len({each.values[0] for each in measures}) > 1,
    )


def _comparable(earlier: ReportedRun, later: ReportedRun) -> bool:
    is_same = earlier.started.declared_id == later.started.declared_id
    return is_same and earlier.started.plan.digest == later.started.plan.digest


def _charts(runs: list[ReportedRun], slot: float) -> list[Chart]:
    series: dict[str, list[Point]] = defaultdict(list)
    for number, run in enumerate(runs):
        x = round((number + 0.5) * slot, 2)
        for measure in by_name(run.replay).values() if run.replay else ():
            if measure.values:
                points = series[measure.name]
                follows = points and points[-1].run is runs[number - 1]
                joins = follows and _comparable(points[-1].run, run)
                points.append(Point(x, run, measure, points[-1] if joins else None))
    charts = [
        Chart(name, Scale.shared_by([point.measure for point in points]), points)
        for name, points in series.items()
    ]
    return sorted(charts, key=_interest, reverse=True)[:_MOST_CHARTS]


def histories(dossier: Dossier) -> list[History]:
    """For each suite that has been run more than once. A wrong record is not charted."""
    suites = defaultdict(list)
    for run in dossier.runs:
        if not run.fault:
            suites[run.started.suite].append(run)
    found = []
    for suite, every in suites.items():
        runs = every[-_MOST_RUNS:]
        slot = 100 / len(runs)
        shifts = [
            Shift(round(number * slot, 2), new, changes)
            for number, (old, new) in enumerate(pairwise(runs), 1)
            if (changes := changed_fields(old.started.identity, new.started.identity))
        ]
        if len(runs) > 1:
            earlier = len(every) - len(runs)
            found.append(History(suite, runs, earlier, slot, _charts(runs, slot), shifts))
    return found


def identities(dossier: Dossier) -> list[ReportedRun]:
    """The newest attempt at each identity that the release gate has weighed, newest first."""
    newest: dict[str, ReportedRun] = {}
    for run in reversed(dossier.runs):
        if run.counts:
            newest.setdefault(run.started.declared_id, run)
    return list(newest.values())
