"""Pinning documents and recording runs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from evalledger.api.base import OpenLedger
from evalledger.domain.model import validated
from evalledger.workspace.config import RunOptions
from evalledger.workspace.opened import FilePath, Progress

if TYPE_CHECKING:
    from evalledger.domain.pins import Kind
    from evalledger.files.records import Records
    from evalledger.inputs.suites import SuiteReference
    from evalledger.projections.pins import PinRecord
    from evalledger.projections.summary import Summary
    from evalledger.recording.datasets import DatasetReference
    from evalledger.recording.recorder import Recorder


class Recording(OpenLedger):
    def pin(
        self,
        path: FilePath,
        *,
        kind: Kind | None = None,
        name: str | None = None,
        version: str | None = None,
        test_data: bool | None = None,
        id: str | None = None,
        columns: Sequence[str] | None = None,
        separator: str | None = None,
        sheet: str | None = None,
        encoding: str = "utf-8",
    ) -> PinRecord:
        """Bind a file's name and version to its digest. What the file itself states comes first.

        The options from `id` on are those of a suite file's `[dataset]`.
        """
        from evalledger.files.layout import Layout
        from evalledger.recording import pinning

        names = columns.split(",") if isinstance(columns, str) else columns and list(columns)
        stated = {"id": id, "columns": names, "separator": separator, "sheet": sheet}
        layout = validated(Layout, stated | {"encoding": encoding}, "BAD_USAGE", "Correct it.")
        workspace = self._workspace.with_flags({"test_data": test_data})
        return pinning.pin_file(workspace, Path(path), kind, name, version, layout)

    def run(
        self,
        suite: SuiteReference,
        *,
        datasets: Sequence[DatasetReference] = (),
        fake: bool = False,
        responses: Records | None = None,
        label: str | None = None,
        diagnostic: bool = False,
        limit: int | None = None,
        cases: bool = False,
        progress: Progress | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Record a run on an `endpoint`, a `target` function, `responses`, or `fake` answers.

        `limit` keeps a diagnostic live run to the first so many cases.
        """
        from evalledger.recording.starting import start_run

        return start_run(
            self._workspace.with_flags(options),
            suite,
            datasets,
            fake=fake,
            responses=responses,
            label=label,
            diagnostic=diagnostic,
            limit=limit,
            cases=cases,
            progress=progress,
        )

    def resume(
        self,
        run: str,
        *,
        responses: Records | None = None,
        as_pinned: bool = False,
        cases: bool = False,
        progress: Progress | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Finish a run that stopped, asking for no answer that it has.

        Options that would change its identity are refused. So is a suite file that has changed
        since, unless `as_pinned`.
        """
        from evalledger.recording.resume import resume

        workspace = self._workspace.with_flags(options)
        return resume(
            workspace, run, responses, as_pinned=as_pinned, cases=cases, progress=progress
        )

    def record(
        self,
        suite: SuiteReference,
        *,
        datasets: Sequence[DatasetReference] = (),
        label: str | None = None,
        diagnostic: bool = False,
        **options: Unpack[RunOptions],
    ) -> Recorder:
        """A run for your own harness to fill. It starts when its `with` block is entered."""
        from evalledger.inputs.suites import load_suite
        from evalledger.recording.recorder import Recorder
        from evalledger.recording.setup import declared_runtime, prepare
        from evalledger.recording.starting import declare

        workspace = self._workspace.with_flags(options)
        with self._app.snapshot() as snapshot:
            setup = prepare(snapshot, load_suite(suite), datasets)
        declared, planned = declare(
            setup,
            declared_runtime(workspace.settings, repeats=workspace.config.stated_repeats),
            "responses",
            setup.live_cases,
            label=label,
            diagnostic=diagnostic,
            repeats=workspace.config.stated_repeats,
        )
        return Recorder.starting(workspace, setup, declared, planned)

    def resume_recording(self, run: str, **options: Unpack[RunOptions]) -> Recorder:
        """Go on filling a run that stopped. Its tasks are those that have no answer yet."""
        from evalledger.recording.recorder import Recorder

        return Recorder.resuming(self._workspace.with_flags(options), run)
