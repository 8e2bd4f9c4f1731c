"""Turning the files of other tools into recorded runs."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evalledger.api.base import OpenLedger
from evalledger.workspace.opened import FilePath

if TYPE_CHECKING:
    from evalledger.importing.pipeline import Imported


class Importing(OpenLedger):
    def import_files(
        self,
        *paths: FilePath,
        label: str | None = None,
        datasets: Sequence[FilePath] = (),
        policy: FilePath | None = None,
        mapping: FilePath | None = None,
        test_data: bool | None = None,
        subject: Mapping[str, str] | None = None,
        artifacts: Mapping[str, FilePath] | None = None,
        tags: Mapping[str, str] | None = None,
        progress: Callable[[int, int], None] | None = None,
    ) -> "Imported":
        """Record the runs in these files and folders. Those recorded before are left alone.

        Several runs get the labels `label-1`, `label-2` and so on. `progress` counts files.
        With `mapping`, a TOML file that names their columns, the files are tables of results.
        """
        from evalledger.importing.pipeline import import_files
        from evalledger.integrations.importers import IMPORTERS, table_importer

        return import_files(
            self._workspace.with_flags(
                {"test_data": test_data, "subject": subject, "artifacts": artifacts, "tags": tags}
            ),
            IMPORTERS if mapping is None else table_importer(Path(mapping)),
            list(map(Path, paths)),
            label=label,
            datasets=list(map(Path, datasets)),
            policy=None if policy is None else Path(policy),
            progress=progress,
        )
