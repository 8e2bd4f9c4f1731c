"""Decisions. Each works from verified events, under a trusted key."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from evalledger.api.base import OpenLedger
from evalledger.domain.events import Source
from evalledger.domain.streams import run_stream
from evalledger.workspace.config import RunOptions
from evalledger.workspace.opened import FilePath, witness_key

if TYPE_CHECKING:
    from evalledger.deciding.annotations import Affected
    from evalledger.inputs.suites import SuiteReference
    from evalledger.integrations.skillmux.rerank import RerankChoice
    from evalledger.projections.gate.answer import Check
    from evalledger.projections.identity import IdentityChain
    from evalledger.projections.replay import (
        Level,
        Replay,
        Replays,
    )
    from evalledger.recording.datasets import DatasetReference
    from evalledger.sharing.verification import Verification


class Deciding(OpenLedger):
    def replay(self, run: str) -> Replay:
        """Recompute a run and compare. If it differs, the error's `result` is the `Replay`."""
        from evalledger.cores import aside
        from evalledger.projections.replay import replay, require_match
        from evalledger.projections.run import find_run

        with self._app.snapshot() as snapshot:
            result = replay(find_run(snapshot, run), aside=aside)
            if result.status != "concluded":
                snapshot.survey()
                snapshot.last(run_stream(result.run_id))  # Its end must not have been cut off.
            return require_match(result)

    def replay_all(self) -> Replays:
        """Read the whole log against its root, and replay every run."""
        from evalledger.cores import aside
        from evalledger.projections.replay import replay_every_run

        with self._app.snapshot() as snapshot:
            snapshot.audit()
            return replay_every_run(snapshot, aside)

    def identity(self, run: str) -> IdentityChain:
        from evalledger.projections.identity import identity_chain
        from evalledger.projections.run import find_run

        with self._app.snapshot() as snapshot:
            return identity_chain(find_run(snapshot, run))

    def check(
        self,
        suite: SuiteReference | None = None,
        *,
        qualification_id: str | None = None,
        release: FilePath | None = None,
        datasets: Sequence[DatasetReference] = (),
        require_source: Source | None = None,
        require: Level | None = None,
        **options: Unpack[RunOptions],
    ) -> Check:
        """The release gate: for an ID, a release file, or what `run` would make of these arguments.

        `suite` may also be the name of a task that was imported, or recorded from a harness.
        """
        from evalledger.cores import aside
        from evalledger.deciding.release import Question, ask_gate, corruption_as_status
        from evalledger.projections.gate.decision import Gate

        question = Question(suite, qualification_id, release, datasets, require_source, require)
        config = self._workspace.config.with_flags(options)
        with corruption_as_status(), self._app.snapshot() as snapshot:
            snapshot.survey()
            # Read first, since checking a witness's checkpoint proves nothing about rollback.
            known = {"rollback_checked": snapshot.rollback_checked}
            return ask_gate(Gate(snapshot, aside=aside), config, question).model_copy(update=known)

    def verify(
        self,
        *,
        require: Level | None = None,
        tsa_roots: Sequence[FilePath] = (),
        witness_keys: Sequence[str] = (),
    ) -> Verification:
        """Read every event against the signed root. With `require`, also replay every run.

        Timestamps are checked against the PEM files in `tsa_roots`. Each of `witness_keys` must
        have cosigned every run.
        A failure's `result` is the `Verification`, which lists the problems.
        """
        from evalledger.sharing.verification import verify_ledger

        witnesses = list(map(witness_key, witness_keys))
        return verify_ledger(self._workspace, require, list(map(Path, tsa_roots)), witnesses)

    def void(self, run: str, reason: str) -> Affected:
        """Stop an attempt from counting at the release gate. It stays on show."""
        from evalledger.deciding.annotations import void

        return void(self._workspace, run, reason)

    def revoke(
        self,
        pin: str,
        reason: str,
        *,
        confirm: Callable[[Affected], bool] | None = None,
    ) -> Affected:
        """Withdraw a pin, by `name@version` or digest, or a rule version.

        `confirm` sees what it would reach, and decides.
        """
        from evalledger.deciding.annotations import revoke

        return revoke(self._workspace, pin, reason, confirm)

    def choose_k_rerank(self, *runs: str) -> RerankChoice:
        """Tabulate routing runs, by default all that compare with the newest, by `k_rerank`."""
        from evalledger.integrations.skillmux.rerank import choose_k_rerank

        with self._app.snapshot() as snapshot:
            snapshot.audit()
            return choose_k_rerank(snapshot, runs)
