"""Which models pass now: for each suite, a row for each identity that the release gate weighs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from evalledger import wording
from evalledger.domain.identity import fields
from evalledger.reports import standing
from evalledger.reports.dossier import ReportedRun, Weighing


class SuiteTable(NamedTuple):
    """`runs` are oldest first. Each of `rows` is the run that speaks for an identity."""

    name: str
    runs: list[ReportedRun]
    rows: list[ReportedRun]

    @property
    def standing(self) -> str:
        """How many of its gated rows pass, once all have been weighed."""
        gated = [run for run in self.rows if not standing.is_ungated(run)]
        if not gated or not all(run.weighing for run in gated):
            return ""
        return f"{sum(map(passes_now, gated)):,} of {len(gated):,} passing now"

    @property
    def telling_settings(self) -> set[str]:
        """The settings in which its rows differ, and so which tell them apart."""
        every = [dict(fields(run.started.runtime.settings)) for run in self.rows]
        names = {name for each in every for name in each}
        return {name for name in names if any(e.get(name) != every[0].get(name) for e in every)}


def subject_of(run: ReportedRun) -> str:
    return wording.subject(vars(run.started.runtime))


def passes_now(run: ReportedRun) -> bool:
    return bool(run.gate and run.gate.passed and run.weighing and not run.weighing.superseded)


def _rank(run: ReportedRun) -> tuple[bool, ...]:
    has_passed = bool(run.gate and run.gate.passed)
    return passes_now(run), run.weighing is None, has_passed, standing.is_ungated(run)


def _speaker(attempts: list[ReportedRun], weighing: Weighing | None) -> ReportedRun:
    """The attempt that decided the gate, or else the newest."""
    decider = weighing and weighing.gate and weighing.gate.run_id
    return next((run for run in attempts if run.id == decider), attempts[-1]).weighed(weighing)


def suite_tables(
    runs: Iterable[ReportedRun], weighings: Mapping[str, Weighing]
) -> list[SuiteTable]:
    """The suite that ran last comes first. Passing rows lead, and the newest among equals."""
    suites: dict[str, list[ReportedRun]] = defaultdict(list)
    for run in runs:
        suites[run.started.suite].append(run)
    tables = []
    for name, own in suites.items():
        identities: dict[str, list[ReportedRun]] = defaultdict(list)
        for run in own:
            if run.counts:
                identities[run.started.declared_id].append(run)
        rows = [_speaker(each, weighings.get(wanted)) for wanted, each in identities.items()]
        rows.sort(key=lambda run: (_rank(run), run.started_at), reverse=True)
        tables.append(SuiteTable(name, own, rows))
    return sorted(tables, key=lambda table: table.runs[-1].started_at, reverse=True)
