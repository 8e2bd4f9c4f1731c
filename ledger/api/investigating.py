"""Reading runs, and finding out what went wrong in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from evalledger.api.base import OpenLedger
from evalledger.inputs.filters import Filters, run_filter
from evalledger.projections.listing import RunLine, parse_line, parse_summary, summary_json
from evalledger.workspace.catalog import LINE, SUMMARY, list_runs
from evalledger.workspace.config import JudgeOptions
from evalledger.workspace.opened import FilePath

if TYPE_CHECKING:
    from evalledger.files.records import Records
    from evalledger.inputs.suites import SuiteReference
    from evalledger.projections.comparison import Comparison
    from evalledger.projections.diff import Diff
    from evalledger.projections.log import LoggedEvent
    from evalledger.projections.pins import PinRecord
    from evalledger.projections.reviews import Reviews
    from evalledger.projections.summary import Summary
    from evalledger.recording.datasets import DatasetReference
    from evalledger.recording.rescore import Rescore


class Investigating(OpenLedger):
    """`pins`, `runs`, `show` and `log` decide nothing, and so need no trusted key."""

    def pins(self) -> list[PinRecord]:
        from evalledger.projections.pins import list_pins

        with self._app.snapshot(need_trust=False) as snapshot:
            return list_pins(snapshot)

    def runs(self, limit: int | None = None, **filters: Unpack[Filters]) -> list[Summary]:
        """The runs, oldest first; with `limit`, only that many of the newest that fit."""
        wanted = run_filter(self._workspace.config, **filters)
        with self._app.snapshot(need_trust=False) as snapshot:
            return list_runs(snapshot, limit, SUMMARY, parse_summary, wanted)

    def run_lines(self, limit: int | None = None, **filters: Unpack[Filters]) -> list[RunLine]:
        """As `runs`, with only what a table shows of each. It is much quicker for many runs."""
        wanted = run_filter(self._workspace.config, **filters)
        with self._app.snapshot(need_trust=False) as snapshot:
            return list_runs(snapshot, limit, LINE, parse_line, wanted)

    def _runs_as_json(self, limit: int | None, **filters: Unpack[Filters]) -> list[bytes]:
        """For `runs --json`, which would otherwise parse each summary only to print it again."""
        wanted = run_filter(self._workspace.config, **filters)
        with self._app.snapshot(need_trust=False) as snapshot:
            return list_runs(snapshot, limit, SUMMARY, summary_json, wanted)

    def show(self, run: str, *, cases: bool = False, details: bool = False) -> Summary:
        from evalledger.projections.run import find_run
        from evalledger.projections.summary import summarize

        with self._app.snapshot(need_trust=False) as snapshot:
            return summarize(find_run(snapshot, run), cases=cases, details=details)

    def log(self, run: str | None = None) -> Iterator[LoggedEvent]:
        """The events of one run, or of the whole ledger, in order."""
        from evalledger.projections.log import LoggedEvent
        from evalledger.projections.run import find_run

        with self._app.snapshot(need_trust=False) as snapshot:
            stream = None if run is None else find_run(snapshot, run).stream
            for index, entry in snapshot.indexed(stream):
                yield LoggedEvent.of(index, entry)

    def diff(self, before: str, after: str) -> Diff:
        """Read `cannot_tell` as well as `regression`: the runs may be unable to show one."""
        from evalledger.projections.diff import diff
        from evalledger.projections.run import find_run

        with self._app.snapshot() as snapshot:
            return diff(find_run(snapshot, before), find_run(snapshot, after))

    def compare(self, *runs: str) -> Comparison:
        """Several runs side by side, each tested against the first."""
        from evalledger.projections.comparison import compare
        from evalledger.projections.run import find_run

        with self._app.snapshot() as snapshot:
            return compare([find_run(snapshot, each) for each in runs])

    def rescore(
        self,
        run: str,
        suite: SuiteReference | None = None,
        *,
        datasets: Sequence[DatasetReference] = (),
        policy: FilePath | None = None,
        record: bool = False,
        label: str | None = None,
        cases: bool = False,
        **options: Unpack[JudgeOptions],
    ) -> Rescore:
        """Judge a run's outputs under another suite, dataset or policy. The model is not asked.

        A judge is asked where its recorded replies do not serve. That is logged beforehand, and
        such a rescore is always recorded.
        """
        from evalledger.inputs.suites import load_suite
        from evalledger.recording.rescore import rescore

        return rescore(
            self._workspace.with_flags(options),
            run,
            None if suite is None else load_suite(suite),
            datasets,
            None if policy is None else Path(policy),
            record=record,
            label=label,
            cases=cases,
        )

    def review(self, run: str, labels: Records | None = None) -> Reviews:
        """Record people's labels, if any are given, and set all of them against the comparator."""
        from evalledger.deciding.annotations import review

        return review(self._workspace, run, labels)
