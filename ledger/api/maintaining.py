"""Copying, backing up and recovering a ledger."""

from __future__ import annotations

from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING

from evalledger.api.base import OpenLedger
from evalledger.workspace.opened import FilePath

if TYPE_CHECKING:
    from evalledger.admin import maintenance, recovery


class Maintaining(OpenLedger):
    def copy(self, to: FilePath, *, move: bool = False) -> maintenance.Copy:
        """Make a ledger with the same root in a new folder or schema. This also restores a backup.

        Only one of the two may grow afterwards. With `move`, this one refuses further writes.
        """
        from evalledger.admin import maintenance

        return maintenance.copy_ledger(self._app, fspath(to), move=move)

    def backup(self, out: FilePath) -> maintenance.Copy:
        """Write the ledger as it stands, content included, to one file. Writers may carry on."""
        from evalledger.admin import maintenance

        return maintenance.back_up(self._app, Path(out))

    def rebuild(self) -> maintenance.Rebuild:
        """Build this machine's catalog again from the events, and finish any erasure's purge."""
        from evalledger.admin import maintenance

        return maintenance.rebuild(self._app)

    def recover(self, reason: str) -> recovery.Recovery:
        """Record that a rollback, fork or swap is accepted, and go on from the present state."""
        from evalledger.admin import recovery

        return recovery.recover(self._workspace, reason)
