"""A ledger over time: each suite's metrics run by run, and where the identity changed."""

from collections import defaultdict
from itertools import pairwise
from typing import NamedTuple

from evalledger.domain.identity import FieldChange, changed_fields
from evalledger.reports.dossier import Dossier, RunFile
from evalledger.reports.measures import Measure, Scale, gated, ungated

_MOST_RUNS = 60
_MOST_CHARTS = 12


class Point(NamedTuple):
    """`x` is in hundredths of the width. A line joins it to `previous`, of the same identity."""

    x: float
    run: RunFile
    measure: Measure
    previous: "Point | None"


class Chart(NamedTuple):
    name: str
    scale: Scale
    points: list[Point]


class Shift(NamedTuple):
    """The identity changed at `x`, just before `run`."""

    x: float
    run: RunFile
    changes: list[FieldChange]


class History(NamedTuple):
    """The newest `runs` of a suite, evenly spaced, each in a `slot` of that width."""

    suite: str
    runs: list[RunFile]
    earlier: int
    slot: float
    charts: list[Chart]
    shifts: list[Shift]


def _charts(runs: list[RunFile], slot: float) -> list[Chart]:
    series: dict[str, list[Point]] = defaultdict(list)
    # From the newest run back, so that the charts are those of today's policy.
    names = dict.fromkeys(
        each.metric for run in reversed(runs) if run.replay for each in run.replay.thresholds
    )
    for number, run in enumerate(runs):
        measures = [*gated(run.replay), *ungated(run.replay)] if run.replay else []
        for measure in {each.name: each for each in reversed(measures) if each.values}.values():
            points, x = series[measure.name], round((number + 0.5) * slot, 2)
            follows = number and points and points[-1].run is runs[number - 1]
            joins = follows and runs[number - 1].started.declared_id == run.started.declared_id
            points.append(Point(x, run, measure, points[-1] if joins else None))
    return [
        Chart(name, Scale.shared_by([point.measure for point in points]), points)
        for name in names or sorted(series)
        if (points := series[name])
    ][:_MOST_CHARTS]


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


def identities(dossier: Dossier) -> list[RunFile]:
    """The newest attempt at each identity that the release gate has weighed, newest first."""
    newest: dict[str, RunFile] = {}
    for run in reversed(dossier.runs):
        if run.counts:
            newest.setdefault(run.started.declared_id, run)
    return list(newest.values())
