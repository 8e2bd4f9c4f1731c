"""The Python API. Every command is a thin layer over one method here."""

from collections.abc import Callable, Iterator, Sequence
from os import fspath
from pathlib import Path
from typing import Self, Unpack

from evalledger import annotations, erasure, pinning
from evalledger.bundles.disclosure import Disclosure
from evalledger.bundles.export import Export, export_bundle
from evalledger.config import DEFAULT_FOLDER, RunOptions, load_config
from evalledger.domain.errors import InputError
from evalledger.domain.events import Source
from evalledger.domain.pins import Kind
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof
from evalledger.inputs.records import Records
from evalledger.inputs.suites import SuiteReference, load_suite
from evalledger.keys import Keyring, create_ledger
from evalledger.projections.diff import Diff, diff
from evalledger.projections.gate import Check
from evalledger.projections.identity import IdentityChain, identity_chain
from evalledger.projections.log import LoggedEvent
from evalledger.projections.notes import SignOff, read_revocations
from evalledger.projections.pins import PinRecord, list_pins
from evalledger.projections.replay import (
    Level,
    Replay,
    Replays,
    replay,
    replay_every_run,
    require_match,
)
from evalledger.projections.reviews import Reviews
from evalledger.projections.run import RecordedRun, find_run, run_ids
from evalledger.projections.summary import Summary, summarize, summarize_cached
from evalledger.release import ask_gate, corruption_as_status
from evalledger.runs.offline import Progress, run_offline
from evalledger.runs.rescore import Rescore, rescore
from evalledger.runs.setup import DatasetReference, prepare
from evalledger.verification import Verification, verify_ledger
from evalledger.workspace import FilePath, Workspace, load_credentials


class Ledger:
    """One ledger. `run` arguments name a run by its ID, a unique prefix, its label or `latest`.

    Methods raise `InputError` for bad input, having written nothing; `EvidenceError` where the
    evidence is wrong; and `UnavailableError` where it cannot be checked or written. A verdict that
    does not qualify is an answer, and raises nothing.
    """

    def __init__(
        self,
        location: FilePath | None = None,
        *,
        home: FilePath | None = None,
        keys: Sequence[str] = (),
        checkpoint: FilePath | None = None,
    ) -> None:
        """Name an existing ledger; by default, the one that the settings name.

        `keys`, if given, are the only verifier keys to trust. `checkpoint` is a file kept from
        before, which the ledger must extend.
        """
        config = load_config(ledger=location and fspath(location), home=home)
        self._workspace = Workspace.open(
            config, load_credentials(config.settings, keys, checkpoint)
        )
        self._app = self._workspace.app
        self.keys = Keyring(self._workspace)

    @classmethod
    def create(
        cls,
        location: FilePath | None = None,
        *,
        origin: str | None = None,
        home: FilePath | None = None,
    ) -> Self:
        """Make a ledger, and its first signing key. `origin` is its name in every checkpoint."""
        ledger = cls(location or load_config().settings.ledger or DEFAULT_FOLDER, home=home)
        create_ledger(ledger._workspace, origin)
        return ledger

    @property
    def location(self) -> str:
        return self._app.recorder.location

    def close(self) -> None:
        self._app.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # Recording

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
    ) -> Rescore:
        """Judge a run's outputs under another suite, dataset or policy, calling no provider."""
        return rescore(
            self._workspace,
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
        return annotations.review(self._workspace, run, labels)

    def void(self, run: str, reason: str) -> annotations.Affected:
        """Stop an attempt from counting at the release gate. It stays on show."""
        return annotations.void(self._workspace, run, reason)

    def revoke(self, pin: str, reason: str) -> annotations.Affected:
        """Withdraw a pin, by `name@version` or digest, or a rule version."""
        return annotations.revoke(self._workspace, pin, reason)

    def sign_off(self, run: str, *, signer: str | None = None) -> SignOff:
        """Sign a run that replays, with a key in the signer's name, which is made on first use."""
        return annotations.sign_off(self._workspace.with_flags({"signer": signer}), run)

    def erase(
        self,
        run: str,
        reason: str,
        *,
        cases: Sequence[str] = (),
        confirm: Callable[[erasure.Erasure], bool] | None = None,
    ) -> erasure.Erasure:
        """Destroy the content of some cases, or all. `confirm` sees what would go, and decides."""
        return erasure.erase(self._workspace, run, cases, reason, confirm)

    # Reading. These need no trusted key, and decide nothing.

    def pins(self) -> list[PinRecord]:
        with self._app.snapshot(need_trust=False) as snapshot:
            return list_pins(snapshot)

    def runs(self, limit: int | None = None) -> list[Summary]:
        """The runs, oldest first; with `limit`, only that many of the newest."""
        with self._app.snapshot(need_trust=False) as snapshot:
            revoked = read_revocations(snapshot)
            runs = (RecordedRun(snapshot, each) for each in run_ids(snapshot)[-(limit or 0) :])
            cached = snapshot.tables.cached_outcome
            return [summarize_cached(run, cached(run.stream), revoked) for run in runs]

    def show(self, run: str, *, cases: bool = False, details: bool = False) -> Summary:
        with self._app.snapshot(need_trust=False) as snapshot:
            return summarize(find_run(snapshot, run), cases=cases, details=details)

    def log(self, run: str | None = None) -> Iterator[LoggedEvent]:
        """The events of one run, or of the whole ledger, in order."""
        with self._app.snapshot(need_trust=False) as snapshot:
            stream = None if run is None else find_run(snapshot, run).stream
            for index, entry in snapshot.indexed(stream):
                yield LoggedEvent.of(index, entry)

    # Deciding. These work from verified events, under a trusted key.

    def replay(self, run: str) -> Replay:
        """Recompute a run and compare. If it differs, the error's `result` is the `Replay`."""
        with self._app.snapshot() as snapshot:
            result = replay(find_run(snapshot, run))
            if result.status != "concluded":
                snapshot.audit()  # Only the whole log shows that the run's end was not cut off.
            return require_match(result)

    def replay_all(self) -> Replays:
        """Read the whole log against its root, and replay every run."""
        with self._app.snapshot() as snapshot:
            snapshot.audit()
            return replay_every_run(snapshot)

    def identity(self, run: str) -> IdentityChain:
        with self._app.snapshot() as snapshot:
            return identity_chain(find_run(snapshot, run))

    def diff(self, before: str, after: str) -> Diff:
        with self._app.snapshot() as snapshot:
            return diff(find_run(snapshot, before), find_run(snapshot, after))

    def check(
        self,
        suite: SuiteReference | None = None,
        *,
        qualification_id: str | None = None,
        datasets: Sequence[DatasetReference] = (),
        require_source: Source | None = None,
        **options: Unpack[RunOptions],
    ) -> Check:
        """The release gate, for an ID or for the identity that `run` would give these arguments."""
        settings = self._workspace.with_flags(options).settings
        with corruption_as_status(), self._app.snapshot() as snapshot:
            snapshot.audit()
            result = ask_gate(snapshot, settings, suite, qualification_id, datasets, require_source)
        return result.model_copy(update={"rollback_checked": snapshot.rollback_checked})

    def verify(self, *, require: Level | None = None) -> Verification:
        """Read every event against the signed root. With `require`, also replay every run.

        A failure's `result` is the `Verification`, which lists the problems.
        """
        return verify_ledger(self._workspace, require)

    # Evidence for others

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
        disclosure = Disclosure(with_failures, with_content, with_notes, frozenset(cases))
        since = self._app.credentials.kept_checkpoint
        chosen = [runs] if isinstance(runs, str) else runs
        return export_bundle(self._workspace, chosen, Path(out), disclosure, since)
