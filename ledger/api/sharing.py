"""Evidence for others, and taking content back."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from evalledger.api.base import OpenLedger
from evalledger.domain.errors import InputError
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.workspace import opened
from evalledger.workspace.opened import FilePath

if TYPE_CHECKING:
    from evalledger.admin import erasure, readmission
    from evalledger.projections.notes import SignOff
    from evalledger.sharing.export import Export
    from evalledger.sharing.timestamps import Timestamp
    from evalledger.sharing.witnesses import Cosignature


class Sharing(OpenLedger):
    def checkpoint(self) -> Checkpoint:
        """The signed size and root. Its `note` is the C2SP text."""
        with self._app.snapshot() as snapshot:
            return snapshot.checkpoint

    def prove(self, index: int) -> tuple[InclusionProof, bytes]:
        """The proof that the event at `index` is in the ledger, and that event's bytes."""
        with self._app.snapshot() as snapshot:
            if not 0 <= index < snapshot.size:
                raise InputError(
                    "UNKNOWN_EVENT",
                    f"there is no event {index}",
                    f"The indexes run from 0 to {snapshot.size - 1}; `evalledger log` lists them.",
                )
            return snapshot.prove(index), snapshot.entry_at(index).state

    def export(
        self,
        out: FilePath,
        runs: Sequence[str] | None = None,
        *,
        with_failures: bool = False,
        with_content: bool = False,
        with_notes: bool = False,
        cases: Sequence[str] = (),
    ) -> Export:
        """Write a signed bundle of `runs`, or a complete one. By default it holds nobody's text.

        If the ledger was opened with a `checkpoint`, the bundle proves that it extends it.
        """
        from evalledger.reports.writing import bundle_page
        from evalledger.sharing.disclosure import Disclosure
        from evalledger.sharing.export import export_bundle

        disclosure = Disclosure(with_failures, with_content, with_notes, frozenset(cases))
        since = self._app.credentials.kept_checkpoint
        chosen = [runs] if isinstance(runs, str) else runs
        return export_bundle(self._workspace, chosen, Path(out), disclosure, since, bundle_page)

    def export_record(self, out: FilePath, run: str, *, generated_at: str | None = None) -> str:
        """Write a migration run as DepVerdict's qualification record. Returns the file's digest."""
        from evalledger.integrations.depverdict.record import export_record

        return export_record(self._workspace, run, Path(out), generated_at)

    def timestamp(self, url: str, *, tsa_roots: Sequence[FilePath] = ()) -> Timestamp:
        """Get an RFC 3161 token for the checkpoint from the authority at `url`, and record it."""
        from evalledger.sharing.timestamps import request_timestamp

        return request_timestamp(self._workspace, url, list(map(Path, tsa_roots)))

    def witness(self, url: str, witness_key: str) -> Cosignature:
        """Have the C2SP witness at `url` cosign the checkpoint, and record its cosignature."""
        from evalledger.sharing.witnesses import request_cosignature

        return request_cosignature(self._workspace, url, opened.witness_key(witness_key))

    def sign_off(self, run: str, *, signer: str | None = None) -> SignOff:
        """Sign a run that replays, with a key in the signer's name, which is made on first use."""
        from evalledger.deciding.annotations import sign_off

        return sign_off(self._workspace.with_flags({"signer": signer}), run)

    def erase(
        self,
        run: str,
        reason: str,
        *,
        cases: Sequence[str] = (),
        outputs_only: bool = False,
        confirm: Callable[[erasure.Erasure], bool] | None = None,
    ) -> erasure.Erasure:
        """Destroy the content of some cases, or all. `confirm` sees what would go, and decides.

        With `outputs_only`, the cases themselves stay.
        """
        from evalledger.admin import erasure

        return erasure.erase(
            self._workspace, run, cases, reason, confirm, outputs_only=outputs_only
        )

    def readmit(
        self, run: str, reason: str, *, cases: Sequence[str] = ()
    ) -> readmission.Readmission:
        """Record that erased cases may return. `run` may also be a dataset's `name@version`."""
        from evalledger.admin import readmission

        return readmission.readmit(self._workspace, run, cases, reason)
