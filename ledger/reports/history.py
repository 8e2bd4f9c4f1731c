"""A suite over time: its metrics run by run, with a line for each model."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from evalledger.domain.identity import FieldChange, changed_fields
from evalledger.reports.dossier import ReportedRun
from evalledger.reports.measures import Measure, Scale, by_name
from evalledger.reports.superseding import changed_terms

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
    """The dataset or the rules changed at `x`, just before `run`."""

    x: float
    run: ReportedRun
    changed: str
    changes: list[FieldChange]


class History(NamedTuple):
    """The newest `runs` of a suite, evenly spaced, each in a `slot` of that width."""

    runs: list[ReportedRun]
    earlier: int
    slot: float
    models: list[str]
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
    old, new = earlier.started, later.started
    return old.plan.digest == new.plan.digest and not changed_terms(old, new)


def _charts(runs: list[ReportedRun], slot: float) -> list[Chart]:
    series: dict[str, list[Point]] = defaultdict(list)
    ends: dict[tuple[str, str], Point] = {}
    for number, run in enumerate(runs):
        x = round((number + 0.5) * slot, 2)
        for measure in by_name(run.found).values() if run.found else ():
            if measure.values:
                end = ends.get(line := (measure.name, run.started.runtime.model))
                ends[line] = Point(
                    x, run, measure, end if end and _comparable(end.run, run) else None
                )
                series[measure.name].append(ends[line])
    charts = [
        Chart(name, Scale.shared_by([point.measure for point in points]), points)
        for name, points in series.items()
    ]
    return sorted(charts, key=_interest, reverse=True)[:_MOST_CHARTS]


def history_of(suite: list[ReportedRun]) -> History | None:
    """None for a suite that has been run only once. A wrong record is not charted."""
    every = [run for run in suite if not run.fault]
    if len(runs := every[-_MOST_RUNS:]) < 2:
        return None
    slot, shifts = 100 / len(runs), []
    for number, (old, new) in enumerate(pairwise(runs), 1):
        if changed := changed_terms(old.started, new.started):
            changes = changed_fields(old.started.identity, new.started.identity)
            shifts.append(Shift(round(number * slot, 2), new, " and ".join(changed), changes))
    models = list(dict.fromkeys(run.started.runtime.model for run in runs))
    return History(runs, len(every) - len(runs), slot, models, _charts(runs, slot), shifts)
