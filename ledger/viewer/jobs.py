"""What the pages ask the checker for."""

from dataclasses import replace
from typing import NamedTuple

from evalledger.domain.events import RunStarted
from evalledger.projections.comparison import Comparison, compare
from evalledger.projections.diff import Diff, diff
from evalledger.projections.run import RecordedRun
from evalledger.reports import items
from evalledger.reports.dossier import Dossier, Keep, ReportedRun, Weighing, drop, examine, weigh
from evalledger.viewer.checker import Job, Sitting
from evalledger.viewer.index import ItemIndex


class Examined(NamedTuple):
    """`run` is the `listed` one until it has been replayed."""

    listed: ReportedRun
    run: ReportedRun
    cases: ItemIndex | None = None


class Difference(NamedTuple):
    """`diff` has no changes, as `changes` holds them. It is None if a run did not replay."""

    listed: list[ReportedRun]
    runs: list[ReportedRun]
    diff: Diff | None
    changes: ItemIndex
    filters: dict[str, str]


class SideBySide(NamedTuple):
    """`result` is None if a run did not replay."""

    listed: list[ReportedRun]
    runs: list[ReportedRun]
    result: Comparison | None


LISTING = Job[Dossier]("listing", lambda sitting, _: sitting.dossier)


def _replayed(sitting: Sitting, listed: ReportedRun, keep: Keep) -> ReportedRun:
    run = examine(RecordedRun(sitting.evidence, listed.id), keep)
    if run.is_wrong:
        sitting.rule_out_damage()
    if run.replay:
        sitting.source.replays[run.id] = run.replay
    listed.fault = run.fault
    return run


def replaying(run_id: str) -> Job[Examined]:
    def work(sitting: Sitting, earlier: Examined | None) -> Examined:
        listed = sitting.dossier.by_id[run_id]
        if earlier and earlier.listed is listed:
            return earlier
        return Examined(listed, _replayed(sitting, listed, drop))

    return Job(("replay", run_id), work)


def indexing(run_id: str) -> Job[Examined]:
    """A replay that keeps the cases."""

    def work(sitting: Sitting, earlier: Examined | None) -> Examined:
        listed, index = sitting.dossier.by_id[run_id], ItemIndex()
        if earlier and earlier.listed is listed:
            return earlier
        if earlier is None:
            sitting.publish(job, Examined(listed, listed, index))
        # Jobs run in threads, where nothing forks, so it is this process that fills the index.
        run = _replayed(sitting, listed, lambda lines: index.extend(map(items.case_item, lines)))
        for group, cases in items.gate_groups(run).items():
            index.group(group, cases)
        return Examined(listed, run, index)

    job = Job(("cases", run_id), work, is_large=True)
    return job


def weighing(started: RunStarted, listed: int) -> Job[Weighing]:
    def work(sitting: Sitting, _: Weighing | None) -> Weighing:
        found = weigh(sitting.gate, sitting.terms, started, listed, has_wrong_run=True)
        if found.fault:
            sitting.rule_out_damage()
        return found

    return Job(("gate", started.declared_id, listed), work)


def differing(before: str, after: str) -> Job[Difference]:
    def work(sitting: Sitting, earlier: Difference | None) -> Difference:
        listed = [sitting.dossier.by_id[each] for each in (before, after)]
        if earlier and earlier.listed == listed:
            return earlier
        sides, changes = [sitting.do(indexing(run.id)) for run in listed], ItemIndex()
        runs = [replace(side.run, tally=None) for side in sides]
        if any(run.fault for run in runs):
            return Difference(listed, runs, None, changes, {})
        found = diff(RecordedRun(sitting.evidence, before), RecordedRun(sitting.evidence, after))
        changes.extend(items.change_items(found, *(s.cases.texts for s in sides if s.cases)))
        bare = found.model_copy(update={"changes": []})
        return Difference(listed, runs, bare, changes, items.change_filters(found))

    return Job(("diff", before, after), work, is_large=True)


def comparing(ids: list[str]) -> Job[SideBySide]:
    def work(sitting: Sitting, earlier: SideBySide | None) -> SideBySide:
        listed = [sitting.dossier.by_id[each] for each in ids]
        if earlier and earlier.listed == listed:
            return earlier
        runs = [sitting.do(replaying(each)).run for each in ids]
        if any(run.fault for run in runs):
            return SideBySide(listed, runs, None)
        return SideBySide(listed, runs, compare([RecordedRun(sitting.evidence, e) for e in ids]))

    return Job(("compare", *ids), work, is_large=True)
