"""Pinning documents and recording runs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from evalledger import pinning
from evalledger.api.base import OpenLedger
from evalledger.config import RunOptions
from evalledger.domain.errors import InputError
from evalledger.domain.pins import Kind
from evalledger.inputs.records import Records
from evalledger.inputs.suites import SuiteReference, load_suite
from evalledger.projections.pins import PinRecord
from evalledger.projections.summary import Summary
from evalledger.runs.offline import Progress, run_offline
from evalledger.runs.setup import DatasetReference, prepare
from evalledger.workspace import FilePath


class Recording(OpenLedger):
    def pin(
        self,
        path: FilePath,
        *,
        kind: Kind | None = None,
        name: str | None = None,
        version: str | None = None,
        test_data: bool | None = None,
    ) -> PinRecord:
        """Bind a file's name and version to its digest. What the file itself states comes first."""
        workspace = self._workspace.with_flags({"test_data": test_data})
        return pinning.pin_file(workspace, Path(path), kind, name, version)

    def run(
        self,
        suite: SuiteReference,
        *,
        datasets: Sequence[DatasetReference] = (),
        fake: bool = False,
        responses: Records | None = None,
        label: str | None = None,
        diagnostic: bool = False,
        cases: bool = False,
        progress: Progress | None = None,
        **options: Unpack[RunOptions],
    ) -> Summary:
        """Record a run on the dataset's own answers (`fake`), or on `responses`."""
        workspace = self._workspace.with_flags(options)
        if fake == (responses is not None):
            raise InputError(
                "BAD_USAGE", "a run needs one source of answers", "Give --fake or --responses."
            )
        with self._app.snapshot() as snapshot:
            setup = prepare(snapshot, load_suite(suite), datasets)
        return run_offline(
            workspace,
            setup,
            responses,
            label=label,
            diagnostic=diagnostic,
            cases=cases,
            progress=progress,
        )
